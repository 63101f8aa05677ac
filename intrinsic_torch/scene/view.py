"""What a camera sees when nothing changes, and how its frames are brought into line with that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from intrinsic_torch.devices import cache_sized, full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.filters import sampled
from intrinsic_torch.images.frames import size_text, with_colours
from intrinsic_torch.images.resampling import enlarge, shifted, shrink
from intrinsic_torch.scene.landmarks import Landmarks

# A scene's pictures are in "levels": white is 255, and OFFSET is added to calm ratios in the dark.
OFFSET = 8.0
LOWEST, HIGHEST = 1.0, 60_000.0  # Positive, and within half precision.
FULL_SIZE_PIXELS, LIVE_FULL_SIZE_PIXELS, WORKING_PIXELS = 260_000, 150_000, 100_000
LONGEST_SIDE = 16_384
PLAIN_MISFIT = 0.1
BATCH_PIXELS = 320_000  # More at once would outgrow a processor's cache.

Item = TypeVar("Item")


def working_factor(size: tuple[int, ...], most: int = WORKING_PIXELS, whole: int = FULL_SIZE_PIXELS) -> int:
    """Light is estimated on frames that are this many times smaller each way."""
    pixels = size[0] * size[1]
    return 1 if pixels <= whole else math.ceil(math.sqrt(pixels / most))


def live_factor(size: tuple[int, ...]) -> int:
    """The same for a live stream, where a camera's small stream must not cost more than its large one."""
    return working_factor(size, whole=LIVE_FULL_SIZE_PIXELS)


def groups(items: Sequence[Item], size: Sequence[int], device: torch.device) -> list[Sequence[Item]]:
    """Runs of as many items as are best handled at once, if each stands for a picture of this size."""
    count = max(1, cache_sized(BATCH_PIXELS, device) // (size[0] * size[1]))
    return [items[start : start + count] for start in range(0, len(items), count)]


def check_sides(size: tuple[int, ...]) -> None:
    if max(size) > LONGEST_SIDE:
        raise InputError(f"the frames are {size_text(size)}, and a side may be {LONGEST_SIDE} at most")


def log_planes(pictures: Tensor) -> Tensor:
    """(B, h, w, C) pictures in levels as (B, C, h, w) logs, with white near 0."""
    planes = pictures.permute(0, 3, 1, 2).to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    return planes.mul_(1 / 255).log_()


def from_log_planes(planes: Tensor) -> Tensor:
    return planes.exp().mul_(255).clamp_(LOWEST, HIGHEST).permute(0, 2, 3, 1).contiguous()


@dataclass(frozen=True)
class Alignment:
    """Frames at the working size, moved back onto the view, with what was noticed about each."""

    pictures: Tensor
    drifts: list[list[int]]
    grey: list[bool]
    recognised: list[bool | None]
    """Whether the frame shows this view; None where it is too dark or too plain to tell."""
    doubtful: list[bool]
    """Whether it matches poorly although it is light enough to tell. `fit` leaves such a frame out."""
    usable: list[bool]
    """False for another view, and for no picture at all: a dead sensor, or a filler frame."""

    @property
    def untouched(self) -> bool:
        return not any(self.grey) and not any(map(any, self.drifts))


class View:
    """The reflectance (H, W, C) in levels. `match` is how well this camera's frames typically fit it."""

    def __init__(self, reflectance: Tensor, match: float, factor: int | None = None) -> None:
        self.reflectance, self.match = reflectance, match
        self.size = (reflectance.shape[0], reflectance.shape[1])
        self.factor = factor or working_factor(self.size)
        self.working = shrink(reflectance[None], self.factor)[0]
        self.logs = log_planes(self.working[None])
        self._landmarks = Landmarks(self.working)
        self._tint = self.working / with_colours(self.working, 1)
        level, spread, colour = summary(self.working[None])
        self._dusk, self._twilight = max(OFFSET + 30, 0.6 * float(level)), 0.4 * float(level)
        self._has_picture, self._has_colour = bool(spread > 4), bool(colour > 4)

    def align(self, pictures: Tensor) -> Alignment:
        """Bring (B, h, w, C) working-size frames into line. Grey frames borrow the view's colours."""
        drifts, match = self._landmarks.locate(pictures)
        level, spread, colour = summary(pictures)
        chance = self._landmarks.chance
        is_grey, is_blank = (colour < 1.5) & self._has_colour, (spread < 1) & self._has_picture
        # Dusk, fog and infrared light can leave little to match, so such frames are never turned away.
        telling = (level > self._dusk) & (spread > 12) & ~is_grey & (self.match > max(0.2, 2.5 * chance))
        needed = chance + 0.13 * (self.match - chance)
        matching = match > needed
        if (telling & ~matching).any():
            # Compression can wipe the grain off plain ground, which leaves nothing to match but its tones.
            telling &= matching | (self._misfit(pictures) > PLAIN_MISFIT)
        # A view's own match fades with the light, so a dim frame must match far less to be a stranger.
        foreign = match < needed * ((level - self._dusk) / self._twilight).clamp(0, 1).sqrt()
        flags = [is_grey, is_blank, telling & (matching | foreign), matching, telling & ~matching]
        grey, blank, tells, fits, doubtful = torch.stack(flags).tolist()
        steps = drifts.tolist()
        if any(grey) or any(map(any, steps)):
            moved = [
                shifted(picture, -down, -right)
                for picture, (down, right) in zip(pictures, steps, strict=True)
            ]
            pictures = torch.stack(
                [each * self._tint if flag else each for each, flag in zip(moved, grey, strict=True)]
            )
        recognised = [verdict if sure else None for verdict, sure in zip(fits, tells, strict=True)]
        usable = [
            verdict is not False and not empty for verdict, empty in zip(recognised, blank, strict=True)
        ]
        return Alignment(pictures, steps, grey, recognised, doubtful, usable)

    def _misfit(self, pictures: Tensor) -> Tensor:
        """How far the better half of each picture is from the view under one gain, in logs."""
        ratios = sampled((pictures / self.working).permute(0, 3, 1, 2), 600).flatten(2).log()
        return (ratios - ratios.median(2, keepdim=True).values).abs_().amax(1).median(1).values

    def corrections(self, alignment: Alignment, light: Tensor, colours: int) -> Iterator[Tensor]:
        """What to multiply the full frames by to undo a (B, C, h, w) log light, or a (B, C, 1, 1) gain."""
        gains = light.neg().exp_().permute(0, 2, 3, 1).contiguous()
        for gain, grey, usable in zip(gains, alignment.grey, alignment.usable, strict=True):
            if not usable:
                gain.fill_(1)
            elif grey:
                gain.copy_(with_colours(gain, 1))
        gains = with_colours(gains, min(colours, gains.shape[3]))
        return self._pieces(gains) if light.shape[2:] == (1, 1) else self.onto_frames(alignment, gains)

    def onto_frames(self, alignment: Alignment, maps: Tensor) -> Iterator[Tensor]:
        """Working-size maps of the view, moved and enlarged to lie on the frames, a few at a time."""
        for each, drift in zip(maps, alignment.drifts, strict=True):
            if any(drift):
                each.copy_(shifted(each, *drift))
        for each in self._pieces(maps):
            with full_precision(maps.device):
                enlarged = enlarge(each, self.factor, self.size)
            yield enlarged

    def _pieces(self, maps: Tensor) -> Iterator[Tensor]:
        return (maps[span[0] : span[-1] + 1] for span in groups(range(len(maps)), self.size, maps.device))


def summary(pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each (B, h, w, C) picture's mean level, spread and strongest colour, from a sample of pixels."""
    sample = sampled(pictures.permute(0, 3, 1, 2), 600).contiguous().flatten(2).float()
    green = sample[:, sample.shape[1] // 2, None]
    level = green.mean((1, 2))
    spread = (sample - sample.mean(2, keepdim=True)).square_().mean((1, 2)).sqrt_()
    return level, spread, (sample - green).abs_().amax((1, 2))
