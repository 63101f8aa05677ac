"""An even sample of footage of any length, and background images from its short windows."""

import torch
from torch import Tensor

from intrinsic_torch.scene.grids import spatial_median
from intrinsic_torch.scene.reflectance import temporal_median
from intrinsic_torch.scene.resampling import to_cells
from intrinsic_torch.scene.view import HIGHEST, LOWEST, OFFSET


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


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` indices, spread from the first to the last."""
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.float64).round().long().tolist()


def window_background(pictures: list[Tensor], centre: int, window: int) -> Tensor:
    """The median of the pictures around `centre`, which drops whatever passes through.

    The window holds only pictures under the same light, so it spans many frames of video and few of a
    time-lapse.
    """
    own = pictures[centre].float()
    cells = to_cells(own[None]).log_()
    members = [own]
    for step in range(1, min(window // 2, centre, len(pictures) - 1 - centre) + 1):
        pair = torch.stack([pictures[centre - step], pictures[centre + step]]).float()
        change = cells - to_cells(pair).log_()
        gain = spatial_median(change)
        if ((change - gain).abs() > 0.06).float().mean((1, 2, 3)).max() > 0.12:
            break
        members += pair.mul_(gain.exp().permute(0, 2, 3, 1))
    return pictures[centre] if len(members) == 1 else temporal_median(torch.stack(members)).half()
