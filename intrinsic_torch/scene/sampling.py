"""An even sample of footage of any length, and background images from its short windows."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.filters import spatial_median, temporal_quantile
from intrinsic_torch.images.frames import each_frame, with_colours
from intrinsic_torch.images.resampling import shrink
from intrinsic_torch.scene.view import (
    HIGHEST,
    LOWEST,
    OFFSET,
    check_sides,
    live_factor,
    log_planes,
    working_factor,
)

FEWEST_FRAMES = 3
FULL_SIZE_FRAMES, LIVE_FULL_SIZE_FRAMES = 12, 4


@dataclass
class Sample:
    pictures: list[Tensor]
    """Frames in levels and half precision, at the working size."""
    originals: list[Tensor]
    """A few at full size, if that is larger."""
    factor: int
    white: float
    tensors: bool


class EvenSample:
    """Between half of `capacity` and all of it, evenly spaced over a stream whose length is not known."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.stride = capacity, 1
        self._kept: dict[int, tuple[Tensor, float]] = {}

    def wants(self, index: int) -> bool:
        return index % self.stride == 0

    def add(self, index: int, picture: Tensor) -> None:
        # Scaled to its own peak, half precision holds a picture of any range.
        peak = float(picture.amax().clamp(min=1e-30))
        self._kept[index] = (picture.div(peak).clamp_(min=-1).half(), peak)
        if len(self._kept) > self.capacity:
            self.stride *= 2
            self._kept = {index: each for index, each in self._kept.items() if self.wants(index)}

    def brightest(self) -> float:
        """The level that the brighter frames reach, leaving out their highlights."""
        tops = [
            peak * float(picture.flatten()[:: picture.numel() // 2000 | 1].float().quantile(0.98))
            for picture, peak in self._kept.values()
        ]
        return sorted(tops)[int(0.9 * len(tops))]

    def take(self, white: float) -> list[Tensor]:
        """Hand over the pictures in levels, in order."""
        return [
            picture.copy_(picture.float().mul_(255 * peak / white).add_(OFFSET).clamp_(LOWEST, HIGHEST))
            for picture, peak in map(self._kept.pop, list(self._kept))
        ]


def sample_footage(frames: Any, wanted: int, device: torch.device | None, live: bool) -> Sample:
    """From `wanted` frames to twice as many, if there are enough. A `live` sample is lighter."""
    working, count = EvenSample(2 * wanted), 0
    full = EvenSample(LIVE_FULL_SIZE_FRAMES if live else FULL_SIZE_FRAMES)
    for index, footage in enumerate(each_frame(frames)):
        if index == 0:
            first, factor = footage, (live_factor if live else working_factor)(footage.size)
            check_sides(footage.size)
            device = device or (footage.source.device if footage.is_tensor else torch.device("cpu"))
        count += 1
        if device and working.wants(index):
            frame = footage.read(0, 1, device)
            working.add(index, shrink(frame, factor)[0] / footage.scale)
            if factor > 1 and full.wants(index):
                full.add(index, frame[0].div_(footage.scale))
    if count < FEWEST_FRAMES:
        raise InputError(f"learning a scene takes at least {FEWEST_FRAMES} frames, and there are {count}")
    top = working.brightest()
    white = 1.0 if first.scale == 255 or 0.25 <= top <= 1.5 or top < 1e-20 else top
    pictures, originals = working.take(white), full.take(white)
    colours = max(picture.shape[2] for picture in pictures)
    pictures, originals = ([with_colours(each, colours) for each in some] for some in (pictures, originals))
    return Sample(pictures, originals, factor, white, first.is_tensor)


def sample_stride(count: int, wanted: int) -> int:
    """Of `count` frames, `sample_footage` keeps one in this many."""
    return 1 << (max(count - 1, 0) // (2 * max(wanted, 1))).bit_length()


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` indices, spread from the first to the last."""
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.float64).round().long().tolist()


def window_background(pictures: list[Tensor], centre: int, window: int) -> Tensor:
    """The median of the pictures around `centre`, which drops whatever passes through.

    The window holds only pictures under the same light, so it spans many frames of video and few of a
    time-lapse.
    """
    own = pictures[centre].float()
    cells = log_planes(shrink(own[None], 4))
    members = [own]
    for step in range(1, min(window // 2, centre, len(pictures) - 1 - centre) + 1):
        pair = torch.stack([pictures[centre - step], pictures[centre + step]]).float()
        change = cells - log_planes(shrink(pair, 4))
        gain = spatial_median(change)
        if ((change - gain).abs() > 0.06).float().mean((1, 2, 3)).max() > 0.12:
            break
        members += pair.mul_(gain.exp().permute(0, 2, 3, 1))
    return pictures[centre] if len(members) == 1 else temporal_quantile(torch.stack(members), 0.5).half()
