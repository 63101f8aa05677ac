"""The frames of a folder into which a camera drops stills."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

import numpy as np

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.captures import Capture, Outage, in_memory
from intrinsic_torch.io.fitting import without_data
from intrinsic_torch.io.folders import in_natural_order
from intrinsic_torch.io.formats import is_image_name
from intrinsic_torch.io.images import read_image

POLL_SECONDS, BATCH_SECONDS = 0.1, 0.3
RECENT_SECONDS = 60.0  # Older stills that are there at the start make no events.
PAST_STILLS = 10
UPLOAD_SECONDS = 30.0  # A still that stays unreadable for this long is damaged.
GROWING_BACKLOGS = 3  # After this many in a row, it is no burst: the camera outruns the processor.

Version = tuple[float, int]
"""When a file last changed, and its size."""


class Stills:
    """Takes each image once it has stopped changing, and again if it is replaced. `output` is left out."""

    def __init__(self, folder: Path, output: Path | None, warn: Callable[[str], None]) -> None:
        self._folder, self._warn = folder.resolve(), warn
        self._output = output and output.resolve()
        self._count, self._origin, self._time = 0, 0.0, 0.0
        self._backlog, self._growths, self._seconds_each = 0, 0, 1e-3
        self._unreadable: dict[str, tuple[float, str]] = {}

    def frames(self, stop: Event) -> Iterator[Capture | Outage]:
        """Dropped stills are counted, so they leave gaps in the frames' numbers."""
        before = self._scan()
        taken = {path: each for path, each in before.items() if each[0] < time.time() - RECENT_SECONDS}
        for path in sorted(taken, key=taken.__getitem__)[-PAST_STILLS:]:
            yield from self._read(path, taken[path], past=True)
        pause = 0.0
        while not stop.wait(pause):
            began, now = time.monotonic(), self._scan()
            pause = max(POLL_SECONDS, 4 * (time.monotonic() - began))
            if not os.path.isdir(self._folder):  # noqa: PTH112 (It never raises.)
                yield Outage(self._time, time.time(), "the folder is gone")
                continue
            taken = {path: each for path, each in taken.items() if now.get(path) == each}
            ready = {
                path: each
                for path, each in now.items()
                if path not in taken and (before.get(path) == each or each[0] < time.time() - POLL_SECONDS)
            }
            before, taken = now, taken | ready
            yield from self._take(ready)
            self._report_damage()

    def _take(self, ready: dict[str, Version]) -> Iterator[Capture]:
        """A burst is taken whole. Only a backlog that keeps growing is thinned, to keep up."""
        began, paths = time.monotonic(), in_natural_order(map(Path, ready))
        affordable = max(1, int(BATCH_SECONDS / self._seconds_each))
        self._growths = self._growths + (len(paths) > max(self._backlog, affordable)) if paths else 0
        stride = -(-len(paths) // affordable) if self._growths >= GROWING_BACKLOGS else 1
        for left, path in zip(range(len(paths))[::-1], paths, strict=True):
            if left % stride:
                self._count += 1
            else:
                yield from self._read(str(path), ready[str(path)])
        if paths:
            self._seconds_each = max((time.monotonic() - began) / -(-len(paths) // stride), 1e-3)
        self._backlog = len(paths)

    def _read(self, path: str, version: Version, past: bool = False) -> Iterator[Capture]:
        self._unreadable.pop(path, None)
        try:
            colour = without_data(read_image(path)).colour
        except InputError as error:  # If it is half written, it will change and be read again.
            self._unreadable[path] = time.monotonic(), str(error)
            return
        pixels = np.broadcast_to(colour, (*colour.shape[:2], 3))  # Infrared stills may be grey files.
        self._origin = self._origin or version[0]
        self._time, self._count = max(self._time, version[0] - self._origin), self._count + 1
        yield Capture(self._count - 1, self._time, version[0], pixels.shape[:2], in_memory(pixels), past)

    def _report_damage(self) -> None:
        for path, (since, cause) in list(self._unreadable.items()):
            if time.monotonic() - since > UPLOAD_SECONDS:
                del self._unreadable[path]
                if Path(path).exists():
                    self._warn(f"{cause}; skipped")

    def _scan(self) -> dict[str, Version]:
        """`list_images` would sort the whole folder each time."""
        versions = {}
        for parent, folders, names in os.walk(self._folder):
            folders[:] = [each for each in folders if each[0] != "." and Path(parent, each) != self._output]
            for name in names:
                if name[0] != "." and is_image_name(name):
                    with suppress(OSError):
                        status = os.stat(path := parent + os.sep + name)  # noqa: PTH116 (Far quicker.)
                        versions[path] = max(status.st_mtime, status.st_ctime), status.st_size
        return versions
