"""The work on one camera's footage: decoding, computing and encoding overlap, a few frames at a time."""

import math
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from tqdm import tqdm

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.frames import Frame, ImageSequence
from intrinsic_torch.io.images import write_image
from intrinsic_torch.io.masks import read_mask
from intrinsic_torch.io.video import DEFAULT_RATE, Video
from intrinsic_torch.io.video_writer import check_holds, write_video

if TYPE_CHECKING:
    from intrinsic_torch.scene.scene import Analysis, Scene

Item = TypeVar("Item")
Source = Path | list[Path]
"""A video, or image files in order."""
Say = Callable[[str], None]

WORKERS = 2
BATCH_PIXELS = 1_000_000
BATCHES_IN_FLIGHT = 3
CHECKED_FRAMES = 50


@dataclass(frozen=True)
class Settings:
    device: str
    estimator: str | None
    lights: int
    progress: bool


@dataclass(frozen=True)
class Correction:
    strength: float
    exposure_only: bool
    ignore: Path | None

    def options(self, size: tuple[int, int]) -> dict[str, Any]:
        """For `Scene.analyse`."""
        ignore = read_mask(self.ignore) if self.ignore else None
        if ignore is not None and ignore.shape != size:
            found, needed = ("{1}×{0}".format(*each) for each in (ignore.shape, size))
            raise InputError(f"the mask {self.ignore} is {found} but the frames are {needed}")
        return {"strength": self.strength, "exposure_only": self.exposure_only, "ignore": ignore}


class _Skips:
    """Names each frame that is left out, once however often the footage is read, and counts them."""

    def __init__(self, say: Say) -> None:
        self.say = say
        self._lines: set[str] = set()
        self.losses: list[str] = []

    def __call__(self, line: str) -> None:
        if line not in self._lines:
            self._lines.add(line)
            self.say(f"{line}; skipped")

    def summarise(self, name: Path) -> None:
        """Call it once the outputs are written: it fails the job if part of an input was missing."""
        if count := len(self._lines):
            self.say(f"{name}: {count} frame{'s' * (count > 1)} skipped")
        if self.losses:
            raise InputError("; ".join(dict.fromkeys(self.losses)))


@dataclass(frozen=True)
class Learning:
    name: Path
    sources: list[Source]
    settings: Settings
    output: Path

    @property
    def outputs(self) -> list[Path]:
        return [self.output]

    def run(self, say: Say) -> None:
        skips = _Skips(say)
        readers = [_open(source, skips) for source in self.sources]
        for source, reader in zip(self.sources, readers, strict=True):
            _check_size(reader, readers[0].size, source if isinstance(source, Path) else source[0], self.name)
        _learn(readers, self.settings, skips).save(self.output)
        skips.summarise(self.name)


@dataclass(frozen=True)
class Deshadowing:
    name: Path
    source: Source
    settings: Settings
    scene: Path | None
    video: Path | None
    images: dict[int, Path]
    """Where each frame goes, by its number. Those that are missing here are not written."""
    masks: dict[int, Path]
    rate: Fraction | None
    correction: Correction

    @property
    def outputs(self) -> list[Path]:
        return [*filter(None, [self.video]), *self.images.values(), *self.masks.values()]

    def run(self, say: Say) -> None:
        skips = _Skips(say)
        reader = _open(self.source, skips, self.rate)
        source = reader if isinstance(reader, Video) else None
        if self.video:
            check_holds(self.video, source)
        options = self.correction.options(reader.size)
        options["exposure_only"] |= not (self.video or self.images)  # Masks alone need no finer light.
        with ExitStack() as stack:
            scene = self._load(self.scene, reader) if self.scene else _learn([reader], self.settings, skips)
            rate = source.rate if source else self.rate or DEFAULT_RATE
            append = (
                stack.enter_context(write_video(self.video, reader.size, source, rate))
                if self.video
                else None
            )
            verdicts = self._stream(scene, reader, skips, append, options)
            self._check_camera(verdicts.values())
        if foreign := [number + 1 for number, verdict in verdicts.items() if verdict is False]:
            say(f"{self.name}: left as they were, since they do not show the scene: {_frame_list(foreign)}")
        skips.summarise(self.name)

    def _load(self, path: Path, reader: Video | ImageSequence) -> "Scene":
        from intrinsic_torch.scene.scene import Scene

        scene = Scene.load(path, self.settings.device)
        scene.estimator = self.settings.estimator or scene.estimator
        _check_size(reader, scene.size, self.name, path)

        def verdicts(frames: Iterable[Frame]) -> list[bool | None]:
            quickly = partial(scene.analyse, masks=False, exposure_only=True)
            return [quickly(frame.picture.pixels[None]).recognised[0] for frame in frames]

        # A video's samples are its opening frames, which may be a title or another camera's.
        if False in verdicts(reader.samples):
            spread = range(0, len(reader), -(-len(reader) // CHECKED_FRAMES))
            self._check_camera(verdicts(reader.frames(lambda _: None, spread.__contains__)))
        return scene

    def _check_camera(self, verdicts: Iterable[bool | None]) -> None:
        counts = Counter(verdicts)
        if counts[False] > counts[True]:
            raise InputError(
                f"the footage does not show {self.scene or 'one view'}: "
                "it comes from another camera, or the camera has been moved"
            )

    def _stream(
        self,
        scene: "Scene",
        reader: Video | ImageSequence,
        skips: _Skips,
        append: Callable[[Frame], None] | None,
        options: dict[str, Any],
    ) -> dict[int, bool | None]:
        """Return whether each frame, by its number, shows the scene."""

        def wanted(number: int) -> bool:
            return bool(append) or number in self.images or number in self.masks

        def analyse(frames: list[Frame]) -> "Analysis":
            pixels = [frame.picture.pixels for frame in frames]
            stack = np.stack(pixels) if len(pixels) > 1 else pixels[0][None]
            return scene.analyse(stack, masks=bool(self.masks), **options)

        def write(frames: list[Frame], result: "Analysis") -> None:
            for index, frame in enumerate(frames):
                picture = frame.picture.with_pixels(result.normalized[index])
                if append:
                    append(replace(frame, picture=picture))
                if frame.number in self.images:
                    write_image(self.images[frame.number], picture)
                if frame.number in self.masks:
                    write_image(self.masks[frame.number], result.foreground[index] * np.uint8(255))
                verdicts[frame.number] = result.recognised[index]

        verdicts: dict[int, bool | None] = {}
        pending: deque[tuple[list[Frame], Future[Analysis]]] = deque()

        def write_oldest() -> None:
            frames, result = pending.popleft()
            write(frames, result.result())

        frames = _progress(reader.frames(skips, wanted), len(reader), "deshadowing", self.settings)
        with _sharing_cores(), ThreadPoolExecutor(WORKERS) as workers:
            for batch in _read_ahead(_batches(frames, max(1, BATCH_PIXELS // math.prod(reader.size)))):
                pending.append((batch, workers.submit(analyse, batch)))
                if len(pending) > BATCHES_IN_FLIGHT:
                    write_oldest()
            while pending:
                write_oldest()
        return verdicts


def _frame_list(numbers: list[int]) -> str:
    """Ascending numbers, with runs joined.

    >>> _frame_list([1, 2, 3, 7])
    'frames 1-3, 7'
    """
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    names = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"frame{'s' * (len(numbers) > 1)} {', '.join(names)}"


def _open(source: Source, skips: _Skips, rate: Fraction | None = None) -> Video | ImageSequence:
    return Video(source, rate, skips.losses.append) if isinstance(source, Path) else ImageSequence(source)


def _check_size(reader: Video | ImageSequence, size: tuple[int, int], name: Path, other: Path) -> None:
    if reader.size != size:
        raise InputError(
            f"{name}: its frames are {reader.size[1]}×{reader.size[0]} and those of {other} are "
            f"{size[1]}×{size[0]}: it comes from another camera"
        )


def _learn(readers: list[Video | ImageSequence], settings: Settings, skips: _Skips) -> "Scene":
    from intrinsic_torch.scene.sampling import sample_stride
    from intrinsic_torch.scene.scene import Scene

    count, stride = sum(map(len, readers)), 1
    if len(readers) == 1 and isinstance(readers[0], Video):
        stride = sample_stride(count, settings.lights)  # The other frames need not be turned into RGB.
    frames = (
        frame.picture.pixels
        for reader in readers
        for frame in reader.frames(skips, lambda at: at % stride == 0)
    )
    return Scene.fit(
        _read_ahead(_progress(frames, -(-count // stride), "learning", settings)),
        estimator=settings.estimator or "interpolation",
        lights=settings.lights,
        device=settings.device,
    )


@contextmanager
def _sharing_cores() -> Iterator[None]:
    """Give each worker its share of the cores. Torch's idle threads spin, and would take the codecs' time."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(max(1, before // WORKERS))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _progress(items: Iterable[Item], total: int, doing: str, settings: Settings) -> Iterable[Item]:
    shown = settings.progress and sys.stderr.isatty()
    return tqdm(items, doing, total, leave=False, unit="frame", disable=not shown)


def _batches(frames: Iterable[Frame], count: int) -> Iterator[list[Frame]]:
    """Up to `count` frames in a row that can be stacked: an archive may mix grey and colour files."""
    for _, alike in groupby(frames, lambda frame: (frame.picture.pixels.shape, frame.picture.pixels.dtype)):
        while batch := list(islice(alike, count)):
            yield batch


def _read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, made in another thread, a few ahead of their use."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as reader:
        ahead = deque(reader.submit(list, islice(remaining, 1)) for _ in range(BATCHES_IN_FLIGHT))
        while made := ahead.popleft().result():
            ahead.append(reader.submit(list, islice(remaining, 1)))
            yield made[0]
