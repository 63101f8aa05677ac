"""A small network that tells objects from the shadows they cast and from errors in the estimated light."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.archive import read_archive
from intrinsic_torch.scene.grids import box_mean

WEIGHTS = Path(__file__).with_name("segmenter.safetensors")
FEATURES = 6


def describe(ratio: Tensor, level: Tensor, noise: Tensor) -> Tensor:
    """The network's input, from (B, C, h, w) log ratios, the background's level and the usual deviation."""
    red, green, blue = ratio.expand(-1, 3, -1, -1).unbind(1)
    # Written in place: fresh memory of this size costs more than the arithmetic.
    features = ratio.new_empty(FEATURES, *red.shape)
    brightness, warmth, greenness, texture, deviation, behind = features
    torch.log(level[:, 0], out=behind)
    torch.add(red, blue, out=brightness)
    torch.sub(red, blue, out=warmth).mul_(4)
    torch.sub(brightness, green, alpha=2, out=greenness).mul_(-4)
    brightness.add_(green).mul_(4 / 3)
    torch.sub(behind, box_mean(behind[:, None])[:, 0], out=texture).mul_(4)
    for change in features[:4]:
        change *= change.abs().add_(0.25).rsqrt_()
    deviation[:, None].copy_(noise).add_(0.004).log_().add_(3.7)
    behind -= 4.5
    return features.transpose(0, 1)


class Segmenter(nn.Module):
    """Features to one logit for each pixel. It works at half and quarter size, and sees about 70 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Conv2d(FEATURES, 16, 4, stride=2, padding=1)
        self.down = nn.Conv2d(16, 32, 2, stride=2)
        self.wide = nn.ModuleList(nn.Conv2d(32, 32, 3, padding=gap, dilation=gap) for gap in (1, 2, 4, 1))
        self.up = nn.Conv2d(32, 64, 1)
        self.merge = nn.Conv2d(16, 16, 3, padding=1)
        self.head = nn.Conv2d(16, 4, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        features = features.contiguous(memory_format=torch.channels_last)
        if height % 4 or width % 4:
            features = F.pad(features, (0, -width % 4, 0, -height % 4), mode="replicate")
        fine = self.fine(features).relu_()
        coarse = self.down(fine)
        for layer in self.wide:
            coarse = layer(coarse.relu()).add_(coarse)
        merged = self.merge(F.pixel_shuffle(self.up(coarse.relu_()), 2).add_(fine).relu_()).relu_()
        return F.pixel_shuffle(self.head(merged).contiguous(), 2)[..., :height, :width]


def load_segmenter(path: str | Path) -> Segmenter:
    with torch.device("meta"):  # A real start would draw from the caller's random generator.
        model = Segmenter()
    try:
        model.load_state_dict(read_archive(path, "segmenter")[1], assign=True)
    except RuntimeError as error:
        raise InputError(f"{path}: its weights do not fit the segmenter") from error
    return model.requires_grad_(False)


@cache
def shipped_segmenter(device: torch.device) -> Segmenter:
    return load_segmenter(WEIGHTS).to(device)
