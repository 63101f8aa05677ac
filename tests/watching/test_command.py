import json
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import cycle

import av
import numpy as np
import pytest
from PIL import Image

from intrinsic_torch import Scene
from intrinsic_torch.cli.main import main


@pytest.fixture
def watch(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            code = main(["watch", *line.split()])
        except SystemExit as stop:
            code = stop.code
        out, err = capfd.readouterr()
        return code, list(map(json.loads, out.splitlines())), err.splitlines()

    return run


def test_several_files_with_their_scenes_masks_and_pictures(watch, film, tmp_path):
    film.write("yard.mp4", film.crossing()[:20])
    (tmp_path / "masks").mkdir()
    Image.new("L", (128, 96), 255).save("masks/road.png")
    code, (start, end), _ = watch("yard.mp4 road=yard.mp4 --scene scenes --ignore masks -o events")
    assert (code, start["source"], end["event"], end["frame"], end["time"]) == (0, "yard", "end", 19, 1.9)
    assert sorted(path.name for path in (tmp_path / "scenes").iterdir()) == [
        "road.safetensors",
        "yard.safetensors",
    ]
    assert list((tmp_path / "events").iterdir()) == [tmp_path / start["picture"]]
    left, top, width, _ = start["box"]
    red, green, _ = np.asarray(Image.open(start["picture"]))[top - 2 : top, left : left + width].mean((0, 1))
    assert red > 200 > 2 * green


def test_a_change_of_size_is_a_move_and_the_mask_follows_it(watch, film, tmp_path):
    larger = film.walk(film.crossing()[:20], 12, range(0, 120, 12), top=4).repeat(2, 1).repeat(2, 2)
    film.write("a.ts", film.empty(12))
    film.write("b.ts", np.concatenate([larger[:3], larger]))
    (tmp_path / "both.ts").write_bytes((tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes())
    Image.fromarray((np.arange(96) < 40)[:, None].repeat(128, 1)).save("mask.png")
    code, events, _ = watch("both.ts --ignore mask.png")
    assert (code, [event["event"] for event in events]) == (0, ["moved", "start", "end"])
    assert events[1]["box"][1] == pytest.approx(112, abs=4) and events[2]["time"] == 3.4


def test_a_source_that_fails_leaves_the_others_running(watch, film, tmp_path):
    film.write("whole.mkv", film.crossing())
    content = (tmp_path / "whole.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(content[: len(content) * 6 // 10])
    (tmp_path / "text.mp4").write_text("no video")
    code, events, errors = watch("cut.mkv text.mp4")
    assert (code, [event["event"] for event in events]) == (1, ["start", "end"])
    assert "cut.mkv: the file is cut short" in min(errors) and "text.mp4: cannot read" in max(errors)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing.mp4", "missing.mp4: no such file"),
        ("clip.mp4", "at least 3 frames"),
        ("clip.mp4 --ignore small.png", "small.png is 5×5"),
        ("clip.mp4 --scene small.png", "not a scene file"),
        ("clip.mp4 b=clip.mp4 --scene a.safetensors", "must be a folder"),
        ("clip.mp4 CLIP=clip.mp4", "two sources have this name"),
        ("../up=clip.mp4 -o events", "the name before ="),
        (". -o .", "another folder"),
        ("rtsp://admin:hunter2/x@127.0.0.1/", "not a valid URL"),
        ("rtsp://admin:a@hunter2/x@127.0.0.1/", "not a valid URL"),
        ("rtsp://admin:a$hunter2@127.0.0.1/", "write a plain $ as %24"),
        ("rtsp://admin:$UNSET_FOR_THIS_TEST@127.0.0.1/hunter2", "$UNSET_FOR_THIS_TEST is not set"),
        ("rstp://admin:hunter2@127.0.0.1/", "a URL starts with"),
        ("admin:hunter2@127.0.0.1/", "a URL starts with"),
        ("a/b=rtsp://admin:hunter2@127.0.0.1/", "the name before ="),
        ("clip.mp4 --min-area rtsp://admin:hunter2@127.0.0.1/", "expected a number"),
        ("clip.mp4 -o rtsp://admin:hunter2@127.0.0.1/", "on a disk"),
        ("clip.mp4 --wrong rtsp://admin:hunter2@127.0.0.1/", "unrecognized"),
    ],
)
def test_bad_input_is_refused_in_a_line_without_secrets(watch, film, line, message):
    film.write("clip.mp4", film.empty(2))
    Image.new("L", (5, 5)).save("small.png")
    code, events, [error] = watch(line)
    assert code and not events and message in error and "hunter2" not in error


def test_stdin_gives_events_at_once_and_a_closed_stdout_ends_the_run(launch, film, tmp_path):
    film.write(tmp_path / "clip.ts", film.crossing())
    content = (tmp_path / "clip.ts").read_bytes()
    process = launch("-", "--scene", "scene.safetensors").process
    process.stdin.write(content[: len(content) * 2 // 3])
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["source"] == "stdin"
    process.stdout.close()
    with suppress(OSError):
        process.stdin.write(content[len(content) * 2 // 3 :] + content)
        process.stdin.flush()
    assert process.wait(120) == 1
    assert process.stderr.read().decode().splitlines() == [
        "intrinsic-torch: stdout: nothing reads the events any more"
    ]
    assert Scene.load(tmp_path / "scene.safetensors").size == (96, 128)


def test_a_folder_is_watched_until_ctrl_c_which_ends_what_is_open(launch, film, tmp_path):
    (tmp_path / "door" / "monday").mkdir(parents=True)
    running = launch("door", "-o", "door/events").listen()
    for number, frame in enumerate(film.crossing()[:18]):
        Image.fromarray(frame).save(tmp_path / "door" / "monday" / f"{number}.png")
    assert running.until("start")["source"] == "door"
    code, errors = running.stop(signal.SIGINT)
    assert (code, [event["event"] for event in running.events]) == (0, ["start", "end"])
    assert ", 0 dropped" in errors


@contextmanager
def rtsp_camera(folder, port, frames, write):
    """A server that asks for a password, and a stream of `frames` over and over, until it is killed."""

    def paced():
        for frame in cycle(frames):
            time.sleep(0.1)
            yield frame

    def publish():
        url = f"rtsp://camera:camera@127.0.0.1:{port}/yard"
        while server.poll() is None:
            with suppress(av.FFmpegError):
                write(url, paced(), "rtsp", rtsp_transport="tcp")

    users = [("camera", "camera", "publish"), ("admin", "hunter2@#", "read")]
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "authInternalUsers": [{"user": a, "pass": b, "permissions": [{"action": c}]} for a, b, c in users],
        "paths": {"yard": {}},
    }
    (folder / "server.yml").write_text(json.dumps(settings))
    server = subprocess.Popen(["mediamtx", "server.yml"], cwd=folder)
    (publisher := threading.Thread(target=publish)).start()
    try:
        yield
    finally:
        server.kill()
        server.wait()
        publisher.join()


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="the RTSP server mediamtx is not on the PATH")
def test_an_rtsp_camera_that_is_killed_and_restarted(launch, film, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    frames = film.walk(film.empty(30), 4, range(0, 120, 8))
    url = f"yard=rtsp://admin:$PASSWORD@127.0.0.1:{port}/yard?token=hunter2"
    with rtsp_camera(tmp_path, port, frames, film.write):
        running = launch(url, "-o", "out", "--scene", "out/scene.safetensors", PASSWORD="hunter2@#").listen()
        running.until("start")
    lost = running.until("lost")
    with rtsp_camera(tmp_path, port, frames, film.write):
        back, start = running.until("back"), running.until("start")
        code, errors = running.stop(signal.SIGTERM)
    assert code == 0 and "trying again" in errors and "dropped" in errors
    assert (
        "box" not in lost and lost["time"] < back["time"] and lost["frame"] <= back["frame"] < start["frame"]
    )
    starts, ends = (
        [each["id"] for each in running.events if each["event"] == kind] for kind in ("start", "end")
    )
    assert starts == sorted(ends)
    assert Scene.load(tmp_path / "out" / "scene.safetensors").size == (96, 128)
    assert "hunter2" not in f"{errors} {running.events} {list(tmp_path.rglob('*'))}"
