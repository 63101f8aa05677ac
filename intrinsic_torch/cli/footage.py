"""The work on one camera's footage: decoding, computing and encoding overlap, a few frames at a time."""

import math
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from tqdm import tqdm

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.frames import Frame, ImageSequence
from intrinsic_torch.io.images import write_image
from intrinsic_torch.io.video import DEFAULT_RATE, Video
from intrinsic_torch.io.video_writer import check_holds, write_video

if TYPE_CHECKING:
    from intrinsic_torch.scene.scene import Scene

Item = TypeVar("Item")
Source = Path | list[Path]
"""A video, or image files in order."""
Say = Callable[[str], None]

BATCH_PIXELS = 2_000_000
BATCHES_IN_FLIGHT = 3


@dataclass(frozen=True)
class Settings:
    device: str
    estimator: str | None
    lights: int
    progress: bool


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
        with _sharing_cores():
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

    @property
    def outputs(self) -> list[Path]:
        return [*filter(None, [self.video]), *self.images.values(), *self.masks.values()]

    def run(self, say: Say) -> None:
        skips = _Skips(say)
        reader = _open(self.source, skips, self.rate)
        source = reader if isinstance(reader, Video) else None
        if self.video:
            check_holds(self.video, source)
        with _sharing_cores(), ExitStack() as stack:
            scene = self._load(self.scene, reader) if self.scene else _learn([reader], self.settings, skips)
            rate = source.rate if source else self.rate or DEFAULT_RATE
            append = (
                stack.enter_context(write_video(self.video, reader.size, source, rate))
                if self.video
                else None
            )
            verdicts = self._stream(scene, reader, skips, append)
            self._check_camera(verdicts)
        if verdicts[False]:
            say(f"{self.name}: {verdicts[False]} frames do not show the scene, and are left as they were")
        skips.summarise(self.name)

    def _load(self, path: Path, reader: Video | ImageSequence) -> "Scene":
        from intrinsic_torch.scene.scene import Scene

        scene = Scene.load(path, self.settings.device)
        scene.estimator = self.settings.estimator or scene.estimator
        _check_size(reader, scene.size, self.name, path)
        samples = (scene.analyse(frame.picture.pixels[None], masks=False) for frame in reader.samples)
        self._check_camera(Counter(sample.recognised[0] for sample in samples))
        return scene

    def _check_camera(self, verdicts: Counter[bool | None]) -> None:
        if verdicts[False] > verdicts[True]:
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
    ) -> Counter[bool | None]:
        def wanted(number: int) -> bool:
            return bool(append) or number in self.images or number in self.masks

        def write(frames: list[Frame], pictures: np.ndarray, masks: np.ndarray | None) -> None:
            for index, frame in enumerate(frames):
                picture = frame.picture.with_pixels(pictures[index])
                if append:
                    append(replace(frame, picture=picture))
                if frame.number in self.images:
                    write_image(self.images[frame.number], picture)
                if masks is not None and frame.number in self.masks:
                    write_image(self.masks[frame.number], masks[index] * np.uint8(255))

        verdicts: Counter[bool | None] = Counter()
        writing: deque[Future[None]] = deque()
        frames = _progress(reader.frames(skips, wanted), len(reader), "deshadowing", self.settings)
        with ThreadPoolExecutor(1) as writer:
            for batch in _read_ahead(_batches(frames, max(1, BATCH_PIXELS // math.prod(reader.size)))):
                result = scene.analyse(
                    np.stack([frame.picture.pixels for frame in batch]), masks=bool(self.masks)
                )
                verdicts.update(result.recognised)
                writing.append(writer.submit(write, batch, result.normalized, result.foreground))
                if len(writing) > BATCHES_IN_FLIGHT:
                    writing.popleft().result()
        for written in writing:
            written.result()
        return verdicts


def _open(source: Source, skips: _Skips, rate: Fraction | None = None) -> Video | ImageSequence:
    return Video(source, rate, skips.losses.append) if isinstance(source, Path) else ImageSequence(source)


def _check_size(reader: Video | ImageSequence, size: tuple[int, int], name: Path, other: Path) -> None:
    if reader.size != size:
        raise InputError(
            f"{name}: its frames are {reader.size[1]}×{reader.size[0]} and those of {other} are "
            f"{size[1]}×{size[0]}: it comes from another camera"
        )


def _learn(readers: list[Video | ImageSequence], settings: Settings, skips: _Skips) -> "Scene":
    from intrinsic_torch.scene.scene import Scene

    frames = (frame.picture.pixels for reader in readers for frame in reader.frames(skips))
    return Scene.fit(
        _read_ahead(_progress(frames, sum(map(len, readers)), "learning", settings)),
        estimator=settings.estimator or "interpolation",
        lights=settings.lights,
        device=settings.device,
    )


@contextmanager
def _sharing_cores() -> Iterator[None]:
    """Leave half the cores to the codecs. Torch's idle threads spin, and would take their time."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(max(1, before // 2))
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
