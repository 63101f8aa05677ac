"""Foreground masks from what the estimated light leaves unexplained."""

import torch
from torch import Tensor

from intrinsic_torch.scene.grids import box_mean, dilate, magnitude, spatial_median

FAINTEST = 0.11  # The least log contrast of an object.
SURE = 5.0  # How many times its usual deviation a pixel must stray.
DARK_NOISE = 8.0  # The least change in levels, which matters in the dark.
DEEPEST_SHADOW = 0.6  # In logs.
SHADOW_REACH = 16  # In working pixels, from the object that casts it.
NOISE_QUANTILE = 0.7


def log_ratio(pictures: Tensor, backgrounds: Tensor) -> Tensor:
    """(B, h, w, C) pictures over their backgrounds, as (B, C, h, w) logs."""
    return (pictures / backgrounds).permute(0, 3, 1, 2).contiguous().log_()


def learn_noise(deviations: Tensor) -> Tensor:
    """Each pixel's usual deviation, (h, w): high on leaves, water, clocks and sharp edges."""
    rank = max(1, int(NOISE_QUANTILE * len(deviations)))
    return box_mean(deviations)[:, 0].movedim(0, -1).contiguous().kthvalue(rank).values


def follow_noise(noise: Tensor, deviations: Tensor, objects: Tensor) -> Tensor:
    """Nudge the same quantile along a stream. Objects count for little, or they would hide themselves."""
    steps = (box_mean(deviations) > noise).float() - (1 - NOISE_QUANTILE)
    return (noise * (0.05 * (steps * (1 - 0.9 * objects)).sum((0, 1))).exp()).clamp_(1e-3, 4)


def foreground_masks(ratio: Tensor, backgrounds: Tensor, noise: Tensor) -> Tensor:
    """(B, 1, h, w) zeros and ones: blobs that stand out from the noise, cut at a share of their height."""
    level = backgrounds[:, None, ..., backgrounds.shape[3] // 2].contiguous()
    deviations = magnitude(ratio)
    smooth = box_mean(deviations)
    noisier = spatial_median(smooth / (noise + 1e-3)).clamp_(min=0.7)
    threshold = torch.maximum(SURE * noisier * noise, (DARK_NOISE / level).clamp_(min=FAINTEST))
    strong = (smooth > threshold).float()
    solid = 1 - _only_light(ratio, level, strong)
    blobs = (box_mean(strong * solid, 2) > 0.45).float()
    likely = solid.mul_(deviations > torch.maximum(0.8 * threshold, 0.45 * dilate(smooth, 2)))
    for _ in range(2):
        blobs = dilate(blobs, 2).mul_(likely)
    closed = -dilate(-dilate(blobs, 2), 2)
    return (box_mean(closed) > 0.4).float()


def _only_light(ratio: Tensor, level: Tensor, strong: Tensor) -> Tensor:
    """Ones where the change is light that was never stored: an object's own shadow, or a patch of sun.

    Such a change is moderate and nearly grey. So is a grey car, so it must also either keep the
    texture beneath it, or be a darkening beside something that is surely an object.
    """
    blurred = box_mean(ratio)
    brightness = blurred.mean(1, keepdim=True)
    greyish = (magnitude(blurred - brightness) < 0.02 + 0.22 * brightness.abs()) & (
        brightness.abs() < DEEPEST_SHADOW
    )

    behind = level.log()
    seen = behind + ratio[:, ratio.shape[1] // 2, None]
    known, found = (_texture(plane) for plane in (behind, seen))
    shared, energy = box_mean(torch.cat([known * found, known.square() + found.square()], 1), 2).split(1, 1)
    kept = shared / (energy / 2 + 0.05)

    # Grey trousers lie below the rest of a person, and a shadow lies to one side.
    sure = (box_mean(strong * ~greyish) > 0.7).float()
    in_line = dilate(sure, SHADOW_REACH, axes=(-2,))
    beside = dilate(in_line, SHADOW_REACH, axes=(-1,)) > in_line
    return (greyish & ((kept > 0.55) | (beside & (brightness < 0) & (kept > 0.1)))).float()


def _texture(plane: Tensor) -> Tensor:
    """Fine detail, limited so that one strong edge cannot outweigh the texture around it."""
    return (plane - box_mean(plane)).mul_(25).clamp_(-1, 1)
