"""Measuring the noise in images of any size: by a model's own gauge, or by a plain estimator."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.denoising.normalisation import to_working_range
from intrinsic_torch.denoising.tiling import in_tiles, sample_windows
from intrinsic_torch.experts.noise_gauge import LocalGauge
from intrinsic_torch.experts.noise_profile import CELL, white_profile
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.filters import pad_to_multiple

_WINDOW, _WINDOWS_ACROSS = 96, 8
_TILE, _HALO = 512, 24
_BLOCK = 8
_FLATTEST_SHARE = 0.25


@torch.no_grad()
def estimated_profile(model: Pipeline, images: Tensor, centre: Tensor, gain: Tensor) -> Tensor:
    """The noise profiles that `(B, C, H, W)` images have in the working range."""
    items = zip(images.split(1), centre.split(1), gain.split(1), strict=True)
    return torch.cat([_profile(model, *item) for item in items])


def _profile(model: Pipeline, image: Tensor, centre: Tensor, gain: Tensor) -> Tensor:
    gauge = model.gauge

    def working(pixels: Tensor) -> Tensor:
        return pad_to_multiple(to_working_range(pixels, centre, gain), CELL)

    if isinstance(gauge, LocalGauge):
        votes = in_tiles(lambda piece, _: gauge.votes(working(piece)), image, _TILE, _HALO, CELL, CELL)
        return gauge.profile(votes)
    windows = working(sample_windows(image, _WINDOW, _WINDOWS_ACROSS)[0])
    if gauge is None:
        return white_profile(white_noise_level(windows), image.shape[1])
    return gauge.profile(torch.cat(gauge.votes(windows).split(1), 2))


def white_noise_level(windows: Tensor) -> Tensor:
    """The deviation of white noise in `(N, C, h, w)` pieces of an image, made of whole 8×8 blocks.

    Blocks are chosen by their low frequencies and measured by their high ones. White noise is independent
    in the two, so choosing the flattest blocks does not choose the quietest noise.

    >>> round(float(white_noise_level(0.1 * torch.randn(4, 1, 96, 96))), 1)
    0.1
    """
    blocks = F.pixel_unshuffle(windows, _BLOCK).movedim(1, -1).reshape(-1, _BLOCK, _BLOCK)
    # Borders and clipped highlights have no noise, and say nothing about the rest.
    blocks = blocks[(blocks == blocks.flatten(1).median(1).values[:, None, None]).sum((1, 2)) < 60]
    if not len(blocks):
        return windows.new_zeros(())
    places = torch.arange(_BLOCK, device=windows.device)
    cosines = F.normalize(torch.cos(places[:, None] * (2 * places + 1) * math.pi / (2 * _BLOCK)), dim=1)
    power, frequency = (cosines @ blocks @ cosines.T).square(), places[:, None] + places
    structure = power[:, (frequency > 0) & (frequency < _BLOCK)].sum(1)
    flattest = structure.topk(math.ceil(_FLATTEST_SHARE * len(blocks)), largest=False).indices
    return power[flattest][:, frequency >= _BLOCK].mean().sqrt()
