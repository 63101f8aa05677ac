"""Measuring the noise in images of any size: by a model's own gauge, or by a plain estimator."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import root
from intrinsic_torch.denoising.normalisation import to_working_range
from intrinsic_torch.denoising.tiling import Region, in_tiles, sample_windows, tile_side
from intrinsic_torch.experts.noise_gauge import LocalGauge
from intrinsic_torch.experts.noise_profile import CELL, white_profile
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.filters import pad_to_multiple

_WINDOW, _WINDOWS_ACROSS = 96, 8
_TILE, _HALO = 512, 24
_BLOCK = 8
_FLATTEST_SHARE = 0.25


def estimated_profile(model: Pipeline, images: Tensor, centre: Tensor, gain: Tensor) -> Tensor:
    """The noise profiles that `(B, C, H, W)` images have in the working range."""
    gauge = model.gauge
    if isinstance(gauge, LocalGauge):

        def vote(piece: Tensor, region: Region) -> Tensor:
            working = to_working_range(piece, centre[region[0]], gain[region[0]])
            return gauge.votes(pad_to_multiple(working, CELL))

        return gauge.profile(in_tiles(vote, images, tile_side(_TILE, images.device), _HALO, CELL, CELL))
    windows = to_working_range(
        sample_windows(images, _WINDOW, _WINDOWS_ACROSS), centre[:, None], gain[:, None]
    )
    padded = pad_to_multiple(windows.flatten(0, 1), CELL)
    if gauge is None:
        return white_profile(white_noise_level(padded.unflatten(0, windows.shape[:2])), images.shape[1])
    return gauge.profile(gauge.votes(padded).unflatten(0, windows.shape[:2]).transpose(1, 2).flatten(2, 3))


def white_noise_level(windows: Tensor) -> Tensor:
    """The `(B,)` deviations of white noise in `(B, N, C, h, w)` pieces of images, made of whole 8×8 blocks.

    Blocks are chosen by their low frequencies and measured by their high ones. White noise is independent
    in the two, so choosing the flattest blocks does not choose the quietest noise.

    >>> round(float(white_noise_level(0.1 * torch.randn(1, 4, 1, 96, 96))), 1)
    0.1
    """
    blocks = F.pixel_unshuffle(windows.flatten(1, 2)[:, :, None], _BLOCK).movedim(2, -1).flatten(1, 3)
    # Borders and clipped highlights have no noise, and say nothing about the rest.
    is_noisy = (blocks == blocks.median(2, keepdim=True).values).sum(2) < 60
    places = torch.arange(_BLOCK, device=windows.device, dtype=windows.dtype)
    cosines = F.normalize(torch.cos(places[:, None] * (2 * places + 1) * math.pi / (2 * _BLOCK)), dim=1)
    power, frequency = (
        (blocks @ torch.kron(cosines, cosines).T).square(),
        (places[:, None] + places).flatten(),
    )
    low, high = (frequency > 0) & (frequency < _BLOCK), frequency >= _BLOCK
    rank = (power * low).sum(2).where(is_noisy, torch.inf).argsort(1).argsort(1)
    counted = (rank < _FLATTEST_SHARE * is_noisy.sum(1, keepdim=True))[..., None] & high
    return root((power * counted).sum((1, 2)) / counted.sum((1, 2)).clamp_min(1))
