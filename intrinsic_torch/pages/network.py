"""The outline network: it marks the page, and any writing, in a thumbnail of a photo."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from intrinsic_torch.images.filters import box_mean
from intrinsic_torch.models import AUXILIARY_WEIGHTS, load_auxiliary

WEIGHTS = AUXILIARY_WEIGHTS / "outline.safetensors"
KIND = "outline network"
SIDE = 160
"""Every photo is squeezed to a square of this side."""
WIDTHS = (16, 24, 48, 64, 96)  # From a half of the size to a thirty-second.


class OutlineNetwork(nn.Module):
    """A small U-shaped network that sees the whole thumbnail."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Conv2d(8, WIDTHS[0], 2, 2)
        self.shrink = nn.ModuleList(nn.Conv2d(*pair, 3, 2, 1) for pair in pairwise(WIDTHS))
        self.descent = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in WIDTHS[1:])
        self.summary = nn.Conv2d(WIDTHS[-1], WIDTHS[-1], 1)
        self.ascent = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in WIDTHS[1:])
        self.grow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS[1:]))
        self.head = nn.Conv2d(WIDTHS[1], 3 * 4, 3, padding=1)

    def forward(self, thumbnails: Tensor) -> Tensor:
        """From (B, 3, SIDE, SIDE) sRGB, logits at half size: the page, writing, and the page's edge."""
        merged = self.entry(_features(thumbnails).contiguous(memory_format=torch.channels_last)).relu_()
        levels = []
        for shrink, layer in zip(self.shrink, self.descent, strict=True):
            coarse = shrink(merged).relu_()
            levels.append(merged := layer(coarse).add_(coarse).relu_())
        merged = levels.pop() + self.summary(merged.mean((2, 3), keepdim=True))
        for layer, grow in zip(self.ascent[:0:-1], self.grow[::-1], strict=True):
            grown = grow(layer(merged).add_(merged).relu_())
            merged = F.interpolate(grown, scale_factor=2, mode="bilinear").add_(levels.pop()).relu_()
        return F.pixel_shuffle(self.head(self.ascent[0](merged).add_(merged).relu_()), 2).contiguous()


@torch.no_grad()
def _features(thumbnails: Tensor) -> Tensor:
    """Brightness and hue against the middle's, and their faint edges amplified: a pale desk has no others."""
    red, green, blue = (thumbnails + 0.06).log().split(1, 1)
    planes = torch.cat([green, 2 * (red - blue), 2 * (2 * green - red - blue)], 1)
    middle = planes[..., SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4].mean((2, 3), keepdim=True)
    detail = planes - box_mean(planes)
    planes = torch.cat([planes - middle, 3 * detail], 1)
    planes *= planes.abs().mul_(0.3).add_(0.02).rsqrt_()
    line = torch.linspace(-1, 1, SIDE, device=thumbnails.device).square()
    off_centre = torch.maximum(line, line[:, None]).expand_as(green)
    return torch.cat([planes, 2 * green + 1, 2 * off_centre - 1], 1)


def outline_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """`truth` has the page and the writing. Missing a part of the page that is written on costs the most."""
    page, writing = truth.split(1, 1)
    around = box_mean(page)
    edge = 4 * around * (1 - around)
    weights = torch.cat([1 + 2 * edge + page * writing, torch.full_like(page, 0.4), torch.ones_like(page)], 1)
    return 3 * F.binary_cross_entropy_with_logits(logits, torch.cat([truth, edge], 1), weights)


def load_network(path: str | Path) -> OutlineNetwork:
    return load_auxiliary(OutlineNetwork, KIND, path)


@cache
def shipped_network() -> OutlineNetwork:
    return load_network(WEIGHTS)


def predict(preview: Tensor) -> Tensor:
    """(2, SIDE / 2, SIDE / 2) logits of the page and of writing, averaged over a photo's quarter turns."""
    thumbnail = F.interpolate(preview, (SIDE, SIDE), mode="bilinear", antialias=True)
    logits = shipped_network()(torch.cat([thumbnail.rot90(turn, (2, 3)) for turn in range(4)]))
    return torch.stack([each[:2].rot90(-turn, (1, 2)) for turn, each in enumerate(logits)]).mean(0)
