"""Foreground masks from what the light leaves unexplained."""

import torch
from torch import Tensor

from intrinsic_torch.scene.grids import box_mean, dilate, spatial_median

FAINTEST = 0.1
SURE = 6.0
DARK_NOISE = 8.0
HALF = 0.45
NOISE_QUANTILE = 0.7


def deviation(pictures: Tensor, backgrounds: Tensor) -> Tensor:
    """(B, 1, h, w) root mean square over the channels of the log ratio of (B, h, w, C) pictures."""
    squares = (pictures / backgrounds).log_().square_()
    return (squares @ squares.new_full((squares.shape[3],), 1 / squares.shape[3])).sqrt_()[:, None]


def learn_noise(deviations: Tensor) -> Tensor:
    """Each pixel's usual deviation, (h, w): high on leaves, water, clocks and sharp edges."""
    rank = max(1, int(NOISE_QUANTILE * len(deviations)))
    return box_mean(deviations)[:, 0].movedim(0, -1).contiguous().kthvalue(rank).values


def follow_noise(noise: Tensor, deviations: Tensor, objects: Tensor) -> Tensor:
    """Nudge the same quantile along a stream. Objects count for little, or they would hide themselves."""
    steps = (box_mean(deviations) > noise).float() - (1 - NOISE_QUANTILE)
    return (noise * (0.05 * (steps * (1 - 0.9 * objects)).sum((0, 1))).exp()).clamp_(1e-3, 4)


def foreground_masks(deviations: Tensor, backgrounds: Tensor, noise: Tensor) -> Tensor:
    """(B, 1, h, w) zeros and ones: blobs that stand out from the noise, cut at a share of their own height."""
    smooth = box_mean(deviations)
    noisier = spatial_median(smooth / (noise + 1e-3)).clamp_(min=0.7)
    dark = DARK_NOISE / backgrounds[:, None, ..., backgrounds.shape[3] // 2]
    threshold = torch.maximum(SURE * noisier * noise, dark.clamp_(min=FAINTEST))
    cores = (box_mean((smooth > threshold).float(), 2) > 0.6).float()
    likely = (deviations > torch.maximum(0.6 * threshold, HALF * dilate(smooth, 2))).float()
    blobs = cores
    for _ in range(2):
        blobs = dilate(blobs, 2).mul_(likely)
    closed = -dilate(-dilate(blobs, 2), 2)
    return (box_mean(closed) > 0.4).float()
