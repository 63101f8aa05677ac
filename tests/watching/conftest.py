import json
import os
import queue
import subprocess
import sys
import threading
from functools import cache

import av
import numpy as np
import pytest
from skimage import data


class Film:
    """Makes 128×96 footage of a photo, with a little noise."""

    @staticmethod
    @cache
    def view(other=False):
        photo = data.chelsea()[50:242:2, 100:356:2] if other else data.coffee()[8:392:4, 40:552:4]
        return photo * 0.7 + 30

    def empty(self, count, other=False):
        noise = np.random.default_rng(count).normal(0, 1.5, (count, 96, 128, 1))
        return (self.view(other) + noise).astype(np.uint8)

    def walk(self, frames, first, lefts, top=56):
        """Put a 12×24 figure at each of `lefts` in turn. None leaves it out."""
        for frame, left in zip(frames[first:], lefts, strict=False):
            if left is not None:
                frame[top : top + 12, left : left + 12] = (40, 90, 200)
                frame[top + 12 : top + 24, left : left + 12] = (30, 160, 90)
        return frames

    def crossing(self):
        """In frames 12 to 21 of 36."""
        return self.walk(self.empty(36), 12, range(0, 120, 12))

    @staticmethod
    def write(target, frames, kind=None, codec="libx264", **options):
        with av.open(str(target), "w", kind, options=options) as container:
            stream = container.add_stream(codec, 10, {"tune": "zerolatency", "g": "5", "crf": "16"})
            for frame in frames:
                if not stream.codec_context.is_open:
                    stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())


@pytest.fixture(scope="session")
def film():
    return Film()


class Running:
    """The real command, in a process of its own."""

    def __init__(self, arguments, folder, environment):
        code = "import sys; from intrinsic_torch.cli.main import main; sys.exit(main())"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        line = [sys.executable, "-c", code, "watch", *arguments]
        self.process = subprocess.Popen(line, cwd=folder, env=os.environ | environment, **pipes)
        self.events, self._lines = [], queue.Queue()

    def listen(self):
        def read():
            for line in self.process.stdout:
                self._lines.put(line)
            self._lines.put(b"")

        threading.Thread(target=read).start()
        return self

    def until(self, kind):
        """The next event of this kind."""
        while True:
            line = self._lines.get(timeout=120)
            assert line, self.process.stderr.read()
            self.events.append(json.loads(line))
            if self.events[-1]["event"] == kind:
                return self.events[-1]

    def stop(self, signal):
        """The exit code and stderr."""
        self.process.send_signal(signal)
        self.events += map(json.loads, iter(lambda: self._lines.get(timeout=120), b""))
        return self.process.wait(120), self.process.stderr.read().decode()


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(*arguments, **environment):
        started.append(Running(arguments, tmp_path, environment))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
