"""Footage as a stream of frames, and the kind of footage that is a list of image files."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.images import read_image
from intrinsic_torch.io.picture import Picture

SAMPLES = 9

Skip = Callable[[str], None]
"""Told of each frame that is left out, in a line that names it and the cause."""


@dataclass(frozen=True)
class Frame:
    picture: Picture
    number: int
    """Its place in the footage, from 0."""
    timestamp: int | None = None
    """In a video, its time and its duration in ticks of the stream's time base."""
    duration: int = 0

    @property
    def size(self) -> tuple[int, int]:
        return self.picture.pixels.shape[0], self.picture.pixels.shape[1]

    def has_size(self, size: tuple[int, int], name: object, skip: Skip) -> bool:
        if self.size != size:
            skip(f"{name}: it is {self.size[1]}×{self.size[0]}, and the footage is {size[1]}×{size[0]}")
        return self.size == size


class ImageSequence:
    """Image files as footage. Its size is the commonest among a few, since the first may be odd."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.samples: list[Frame] = []
        stride = max(1, len(paths) // SAMPLES)
        for start in range(stride):
            for number in range(start, len(paths), stride):
                with suppress(InputError):
                    self.samples.append(Frame(read_image(paths[number]), number))
            if self.samples:
                break
        else:
            read_image(paths[0])  # Raises, with the cause.
        self.size = Counter(frame.size for frame in self.samples).most_common(1)[0][0]
        self.samples = [frame for frame in self.samples if frame.size == self.size]

    def __len__(self) -> int:
        return len(self.paths)

    def frames(self, skip: Skip, wanted: Callable[[int], bool] = lambda _: True) -> Iterator[Frame]:
        for number, path in enumerate(self.paths):
            if not wanted(number):
                continue
            try:
                frame = Frame(read_image(path), number)
            except InputError as error:
                skip(str(error))
                continue
            if frame.has_size(self.size, path, skip):
                yield frame
