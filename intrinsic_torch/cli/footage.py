"""The work on one camera's footage: decoding, computing and encoding overlap, a few frames at a time."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from intrinsic_torch.cli.cameras import Camera
from intrinsic_torch.cli.report import say, with_progress
from intrinsic_torch.cli.streaming import in_batches, in_threads, read_ahead, sharing_cores
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.frames import Frame, ImageSequence
from intrinsic_torch.io.images import write_image
from intrinsic_torch.io.masks import check_mask_size, read_mask
from intrinsic_torch.io.video import DEFAULT_RATE, Video
from intrinsic_torch.io.video_writer import check_holds, write_video

if TYPE_CHECKING:
    from intrinsic_torch.scene.scene import Analysis, Scene

Reader = Video | ImageSequence

WORKERS = 2
BATCH_PIXELS, BATCH_FRAMES = 5_000_000, 12
BATCHES_IN_FLIGHT = 3
CHECKED_FRAMES = 50


class _Skips:
    """Names each frame that is left out, once however often the footage is read, and counts them."""

    def __init__(self) -> None:
        self._lines: set[str] = set()
        self.losses: list[str] = []

    def __call__(self, line: str) -> None:
        if line not in self._lines:
            self._lines.add(line)
            say(f"{line}; skipped")

    def summarise(self, name: Path) -> None:
        """Call it once the outputs are written: it fails the job if part of an input was missing."""
        if count := len(self._lines):
            say(f"{name}: {count} frame{'s' * (count > 1)} skipped")
        if self.losses:
            raise InputError("; ".join(dict.fromkeys(self.losses)))


def learn_scene(cameras: Sequence[Camera], output: Path, options: Namespace) -> None:
    skips = _Skips()
    readers = [_open(camera, skips) for camera in cameras]
    for camera, reader in zip(cameras, readers, strict=True):
        _check_size(reader, readers[0].size, camera.files[0], cameras[0].path)
    _learn(readers, options, skips).save(output)
    skips.summarise(cameras[0].path)


def deshadow(camera: Camera, scene_file: Path | None, outputs: dict[Any, Path], options: Namespace) -> None:
    """The keys of `outputs` are ("video", 0), ("frame", number) and ("mask", number)."""
    skips, rate = _Skips(), options.fps and Fraction(options.fps).limit_denominator(1001)
    reader, video = _open(camera, skips, rate), outputs.get(("video", 0))
    source = reader if isinstance(reader, Video) else None
    if video:
        check_holds(video, source)
    ignore = options.ignore and read_mask(options.ignore)
    if options.ignore:
        check_mask_size(options.ignore, ignore, reader.size, "the frames are")
    scene = _load(scene_file, reader, camera, options) if scene_file else _learn([reader], options, skips)
    kinds, numbers = map(set, zip(*outputs, strict=True))
    analyse = partial(
        scene.analyse,
        masks="mask" in kinds,
        strength=options.strength,
        exposure_only=options.exposure_only or kinds == {"mask"},  # Masks alone need no finer light.
        ignore=ignore,
    )
    frames = reader.frames(skips, lambda number: bool(video) or number in numbers)
    rate = source.rate if source else rate or DEFAULT_RATE
    recognised = {}
    with (
        write_video(video, reader.size, source, rate) if video else nullcontext() as append,
        sharing_cores(WORKERS),
    ):
        counted = with_progress(frames, len(reader), "deshadowing")
        for frame, result, index in _analysed(counted, reader.size, analyse):
            picture = frame.picture.with_pixels(result.normalized[index])
            if append:
                append(replace(frame, picture=picture))
            if path := outputs.get(("frame", frame.number)):
                write_image(path, picture)
            if path := outputs.get(("mask", frame.number)):
                write_image(path, result.foreground[index] * np.uint8(255))
            recognised[frame.number] = result.recognised[index]
        _check_camera(recognised.values(), scene_file)
    if foreign := [number + 1 for number, verdict in recognised.items() if verdict is False]:
        say(f"{camera.path}: left as they were, since they do not show the scene: {_frame_list(foreign)}")
    skips.summarise(camera.path)


def _analysed(
    frames: Iterable[Frame], size: tuple[int, int], analyse: Callable[[np.ndarray], "Analysis"]
) -> Iterator[tuple[Frame, "Analysis", int]]:
    """Each frame with the result for its batch, and its place in that."""

    def analyse_batch(batch: list[Frame]) -> "Analysis":
        pixels = [frame.picture.pixels for frame in batch]
        return analyse(np.stack(pixels) if len(pixels) > 1 else pixels[0][None])

    pixels = min(BATCH_PIXELS, BATCH_FRAMES * size[0] * size[1])
    batches = read_ahead(in_batches(frames, lambda frame: [frame.picture], pixels), ahead=1)
    for batch, future in in_threads(analyse_batch, batches, WORKERS, BATCHES_IN_FLIGHT):
        yield from ((frame, future.result(), index) for index, frame in enumerate(batch))


def _open(camera: Camera, skips: _Skips, rate: Fraction | None = None) -> Reader:
    return Video(camera.path, rate, skips.losses.append) if camera.is_video else ImageSequence(camera.files)


def _learn(readers: list[Reader], options: Namespace, skips: _Skips) -> "Scene":
    from intrinsic_torch.scene.sampling import sample_stride
    from intrinsic_torch.scene.scene import Scene

    count, stride = sum(map(len, readers)), 1
    if len(readers) == 1 and isinstance(readers[0], Video):
        stride = sample_stride(count, options.lights)  # The other frames need not be turned into RGB.
    frames = (
        frame.picture.pixels
        for reader in readers
        for frame in reader.frames(skips, lambda at: at % stride == 0)
    )

    def decoded() -> Generator[np.ndarray, None, None]:
        with sharing_cores(WORKERS):  # With the decoder, until the last frame is read.
            yield from read_ahead(with_progress(frames, -(-count // stride), "learning"))

    with closing(decoded()) as pictures:
        estimator = options.estimator or "interpolation"
        return Scene.fit(pictures, estimator=estimator, lights=options.lights, device=options.device)


def _load(path: Path, reader: Reader, camera: Camera, options: Namespace) -> "Scene":
    from intrinsic_torch.scene.scene import Scene

    scene = Scene.load(path, options.device)
    scene.estimator = options.estimator or scene.estimator
    _check_size(reader, scene.size, camera.path, path)

    def verdicts(frames: Iterable[Frame]) -> list[bool | None]:
        quickly = partial(scene.analyse, masks=False, exposure_only=True)
        return [quickly(frame.picture.pixels[None]).recognised[0] for frame in frames]

    # A video's samples are its opening frames, which may be a title or another camera's.
    if False in verdicts(reader.samples):
        spread = range(0, len(reader), -(-len(reader) // CHECKED_FRAMES))
        _check_camera(verdicts(reader.frames(lambda _: None, spread.__contains__)), path)
    return scene


def _check_size(reader: Reader, size: tuple[int, int], name: Path, other: Path) -> None:
    if reader.size != size:
        raise InputError(
            f"{name}: its frames are {reader.size[1]}×{reader.size[0]} and those of {other} are "
            f"{size[1]}×{size[0]}: it comes from another camera"
        )


def _check_camera(verdicts: Iterable[bool | None], scene_file: Path | None) -> None:
    counts = Counter(verdicts)
    if counts[False] > counts[True]:
        raise InputError(
            f"the footage does not show {scene_file or 'one view'}: "
            "it comes from another camera, or the camera has been moved"
        )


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
