"""`watch` beside tidied MOG2 with the same tracker, and on eight cameras. docs/watching.md has the method."""

import itertools
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.footage import CAMPUS_UNLABELLED, mog2_masks, read_frames
from benchmarks.harness import Comparison, Contender, Settings
from intrinsic_torch import watch
from intrinsic_torch.data.street import Street
from intrinsic_torch.images.resampling import shrink
from intrinsic_torch.io.captures import Capture, in_memory
from intrinsic_torch.scene.view import live_factor
from intrinsic_torch.watching.events import EventWriter
from intrinsic_torch.watching.metrics import event_scores, labelled_shares, with_crossings
from intrinsic_torch.watching.options import PATIENCE
from intrinsic_torch.watching.session import MIN_AREA
from intrinsic_torch.watching.tracking import Tracker

Events = list[dict[str, Any]]

PROGRAM = [sys.executable, "-c", "from intrinsic_torch.cli.main import main; raise SystemExit(main())"]
FPS = 25  # The default of `watch`.
MOG2_SCORE = 3.0  # Its masks have no scores. With this one, an event takes three frames, as ours do.
CAMERAS, CAMERA_FPS = 8, 5


def comparisons(settings: Settings) -> Iterator[Comparison]:
    street = Street(100, 96, 128, traffic=0) if settings.quick else Street(410, 240, 320, traffic=0)
    yield _crossings(settings, "the generated street", np.stack(list(street.images())))
    if settings.data and not settings.quick:
        root = settings.data / "scenes"
        yield _crossings(settings, "towers", read_frames(root / "towers.mp4")[60:490])
        yield _crossings(settings, "lake", read_frames(root / "lake"))
        yield _campus(settings, root / "campus")
    yield from _cameras(settings)


def mog2_events(frames: np.ndarray) -> Events:
    """Its masks go to the tracker at the size at which `watch` works."""
    size, events = frames.shape[1:3], []
    factor, tracker = live_factor(size), Tracker(MIN_AREA, PATIENCE)
    writer = EventWriter("frames", itertools.count(1))
    for number, mask in enumerate(mog2_masks(frames)):
        shares = shrink(torch.from_numpy(mask)[None, ..., None].float(), factor)[0, ..., 0].numpy()
        changes = tracker.step(np.where(shares >= 0.5, MOG2_SCORE, -1), number, 1 / FPS)
        capture = Capture(number, number / FPS, time.time(), size, in_memory(mask))
        events += writer.objects(changes, capture, factor)
    return [event.fields for event in events + writer.objects(tracker.clear(), capture, factor)]


def _beside_mog2(
    settings: Settings, name: str, frames: np.ndarray, quality: Callable[[Events], str]
) -> Comparison:
    timed = partial(Contender, quality=quality, items=len(frames))
    contenders = [timed("watch", lambda: list(watch(frames, fps=FPS, device=settings.device)))]
    if find_spec("cv2"):
        contenders.append(timed("tidied MOG2, same tracker", partial(mog2_events, frames), peer=True))
    return Comparison("events", f"a frame of {name}", contenders)


def _crossings(settings: Settings, name: str, frames: np.ndarray) -> Comparison:
    from skimage.data import astronaut

    pasted, crossings = with_crossings(frames, astronaut())

    def quality(events: Events) -> str:
        scores = event_scores(events, crossings)
        return f"{scores.false} false; {scores.found} of {scores.objects} found"

    return _beside_mog2(settings, name, pasted, quality)


def _campus(settings: Settings, folder: Path) -> Comparison:
    truth = read_frames(folder / "masks") > 0

    def quality(events: Events) -> str:
        shares = np.array(labelled_shares(events, truth, CAMPUS_UNLABELLED))
        return f"{(shares < 0.25).sum()} false; {(shares >= 0.25).sum()} true"

    return _beside_mog2(settings, "campus", read_frames(folder / "frames"), quality)


def _cameras(settings: Settings) -> Iterator[Comparison]:
    """Each camera is an H.264 video on a local web server, which `watch` plays at its own rate."""
    seconds, size = (4, (96, 128)) if settings.quick else (40, (720, 1280))
    frames = list(Street(50, *size, days=0.01).images())
    with TemporaryDirectory() as name, _served(name) as address:
        to_and_fro = itertools.cycle(frames + frames[::-1])
        write_video(Path(name, "street.mkv"), itertools.islice(to_and_fro, seconds * CAMERA_FPS), CAMERA_FPS)
        sources = [f"camera{number}={address}/street.mkv" for number in range(CAMERAS)]
        options = ["-o", f"{name}/events", "--device", str(settings.device)]
        ours = Contender("intrinsic-torch watch", partial(_until_lost, [*sources, *options]), _kept_up)
        case = f"{CAMERAS} {size[1]}×{size[0]} cameras for {seconds} s, start-up included"
        yield Comparison("watch", case, [ours])


def write_video(path: Path, frames: Iterator[np.ndarray], rate: int) -> None:
    """As a camera encodes: quickly, with no frame held back."""
    import av

    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream("libx264", rate, {"preset": "veryfast", "tune": "zerolatency"})
        for frame in frames:
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


@contextmanager
def _served(folder: str) -> Iterator[str]:
    class Handler(SimpleHTTPRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _until_lost(arguments: list[str]) -> str:
    """Run the command until every camera's video has ended. Returns its stderr."""
    pipe = subprocess.PIPE
    with subprocess.Popen([*PROGRAM, "watch", *arguments], stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout
        list(itertools.islice((line for line in process.stdout if '"lost"' in line), CAMERAS))
        process.send_signal(signal.SIGINT)
        return process.communicate()[1]


def _kept_up(errors: str) -> str:
    reports = re.findall(r"(camera\d): (\d+) frames, (\d+) dropped; longest delay (\S+) s", errors)
    frames, dropped, delays = np.array(list({name: rest for name, *rest in reports}.values()), float).T
    return f"{dropped.sum():.0f} of {frames.sum():.0f} frames dropped; longest delay {delays.max():.2f} s"
