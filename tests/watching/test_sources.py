import io
import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from intrinsic_torch import InputError
from intrinsic_torch.io import stills, streams
from intrinsic_torch.io.captures import Capture, Outage
from intrinsic_torch.io.sources import Source, parse_sources
from intrinsic_torch.watching import inbox


def jpeg(level, size=(64, 48)):
    Image.new("RGB", size, (level,) * 3).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def level(capture):
    return round(capture.read(1).mean())


def test_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("URL", "rtsp://u:p@gate/1")
    (tmp_path / "a=b.mp4").touch()
    given = ["a=b.mp4", "door=a=b.mp4", "-", "rtsp://u:p@cam.local:554/x?y=z", "http://[::1]/", "$URL", "."]
    names = ["a=b", "door", "stdin", "cam.local", "--1", "gate", tmp_path.name]
    assert [source.name for source in parse_sources(given)] == names


@given(st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=12))
def test_any_password_comes_through_from_the_environment(monkeypatch, password):
    monkeypatch.setenv("SECRET", password)
    [source] = parse_sources(["rtsp://admin:$SECRET@camera/live?token=${SECRET}"])
    parts = urlsplit(source.url)
    assert (unquote(parts.password), parse_qs(parts.query)["token"]) == (password, [password])
    assert repr(source) == repr(Source("camera"))


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("http://camera/live?token=$SECRET", "http://camera/live?token=u%3Ap%2F"),
        ("http://$SECRET@camera/", "http://u:p%2F@camera/"),
        ("http://camera/${SECRET}live", "http://camera/u:p/live"),
    ],
)
def test_a_variable_is_escaped_as_its_place_needs(monkeypatch, given, url):
    monkeypatch.setenv("SECRET", "u:p/")
    assert parse_sources([given])[0].url == url


class Camera(BaseHTTPRequestHandler):
    """Serves a snapshot, or MJPEG that stalls after five frames."""

    def do_GET(self):
        if "refused" in self.path:
            return self.send_error(401)
        self.send_response(200)
        is_snapshot = "snapshot" in self.path
        self.send_header(
            "Content-Type", "image/jpeg" if is_snapshot else "multipart/x-mixed-replace;boundary=b"
        )
        self.end_headers()
        if is_snapshot:
            return self.wfile.write(jpeg(77))
        with suppress(OSError):
            for picture in [jpeg(100)] * 30 + [jpeg(100, (80, 60))] * 5:
                head = f"--b\r\nContent-Type: image/jpeg\r\nContent-Length: {len(picture)}\r\n\r\n"
                self.wfile.write(head.encode() + picture + b"\r\n")
            self.rfile.read(1)
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def served():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield lambda path: Source("camera", url=f"http://u:hunter2@127.0.0.1:{server.server_port}/{path}")
        server.shutdown()


class NoWaiting:
    def __init__(self):
        self.waits = []

    def is_set(self):
        return False

    def wait(self, seconds):
        self.waits += [seconds] * (seconds > 0)


def test_mjpeg_is_followed_through_a_change_of_size_and_a_stall(served, monkeypatch):
    monkeypatch.setattr(streams, "STALL_SECONDS", 1.0)
    items = list(islice(streams.live_frames(served("video"), NoWaiting()), 38))
    [outage] = [item for item in items if isinstance(item, Outage)]
    items.remove(outage)
    assert outage.cause == "no picture for 1 s"
    assert [item.number for item in items] == list(range(37))
    assert [item.size for item in items[29:]] == [(48, 64), *[(60, 80)] * 5, (48, 64), (48, 64)]
    assert items[31].read(2).shape == (30, 40, 3) and level(items[31]) == 100


def test_a_snapshot_url_is_polled_and_never_lost(served):
    assert list(map(level, islice(streams.live_frames(served("snapshot.jpg"), NoWaiting()), 3))) == [77] * 3


def test_a_camera_that_refuses_is_tried_ever_more_slowly(served):
    outages = list(islice(streams.live_frames(served("refused"), stop := NoWaiting()), 8))
    assert all("401" in outage.cause and "hunter2" not in outage.cause for outage in outages)
    assert stop.waits == [0.5, 1, 2, 4, 8, 15, 15]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
@pytest.mark.parametrize("kind", ["mpegts", "matroska", "h264"])
def test_a_named_pipe_gives_every_frame_with_its_time(film, tmp_path, kind):
    film.write(tmp_path / "clip", film.empty(12), kind)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[(tmp_path / "clip").read_bytes()]).start()
    times = [capture.time for capture in streams.recorded_frames(Source("pipe", pipe))]
    assert times == pytest.approx(np.arange(12) / 10)


class Uploads:
    """Stands for `stop`, and makes one change to the folder before each scan."""

    def __init__(self, *changes):
        self.changes = [step for change in changes for step in (change, list, list)]

    def wait(self, _):
        return not self.changes or (self.changes.pop(0)() and False)


def test_stills_are_taken_in_order_once_whole_and_again_when_replaced(tmp_path, monkeypatch):
    def put(**files):
        return lambda: [(tmp_path / f"{name}.jpg").write_bytes(content) for name, content in files.items()]

    monkeypatch.setattr(stills, "UPLOAD_SECONDS", 0)
    (tmp_path / "events").mkdir()
    half = jpeg(30)[:-40]
    uploads = Uploads(
        put(a10=jpeg(20), a9=jpeg(10), **{"events/1": jpeg(1), ".a11": jpeg(2)}),
        put(a11=half),
        put(a11=jpeg(30)),
        put(a9=jpeg(40, (66, 48))),
    )
    taken = list(stills.Stills(tmp_path, tmp_path / "events", (warnings := []).append).frames(uploads))
    assert [(each.number, level(each)) for each in taken] == [(0, 10), (1, 20), (2, 30), (3, 40)]
    assert len(warnings) == 1 and "a11.jpg" in warnings[0]


def test_only_the_last_old_stills_are_read_and_they_are_marked(tmp_path, monkeypatch):
    monkeypatch.setattr(stills, "RECENT_SECONDS", -1)
    for number in range(15):
        (tmp_path / f"{number}.jpg").write_bytes(jpeg(number))
    assert [each.past for each in stills.Stills(tmp_path, None, print).frames(Uploads(list))] == [True] * 10


@pytest.mark.parametrize(("batches", "drops"), [([40], False), ([4, 8, 16, 32], True)])
def test_a_burst_of_stills_is_kept_and_a_growing_backlog_is_thinned(tmp_path, monkeypatch, batches, drops):
    def upload(count):
        return lambda: [(tmp_path / f"{count}_{each}.jpg").write_bytes(jpeg(9)) for each in range(count)]

    monkeypatch.setattr(stills, "BATCH_SECONDS", 0)
    monkeypatch.setattr(stills, "POLL_SECONDS", -1)
    uploads = Uploads()
    uploads.changes = list(map(upload, batches))
    numbers = [each.number for each in stills.Stills(tmp_path, None, print).frames(uploads)]
    assert numbers[-1] == sum(batches) - 1 and (len(numbers) < sum(batches)) == drops


def test_a_lossy_inbox_drops_what_is_stale_but_no_outage(monkeypatch):
    def put(numbers):
        for number in numbers:
            box.put(Capture(number, 0, 0, (1, 1), print))

    box, outage = inbox.Inbox(lossy=True), Outage(0, 0, "gone")
    put(range(100))
    box.put(outage)
    later = time.monotonic() + 1
    monkeypatch.setattr(inbox.time, "monotonic", lambda: later)
    put(range(100, 103))
    box.end(InputError("at the end"))
    items = iter(box)
    assert [getattr(item, "number", item) for _, item in islice(items, 4)] == [outage, 100, 101, 102]
    with pytest.raises(InputError):
        next(items)
