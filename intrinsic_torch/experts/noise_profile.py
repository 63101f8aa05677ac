"""Describing noise in a few numbers.

A noise profile is the noise's strength at three scales, for brightness and (in colour) for hue, followed
by its unevenness: 0 for white Gaussian noise of a known strength, 1 for any other. White noise has the
same strength, σ, at every scale; a camera's grows with scale because neighbouring pixels share it.

Profiles are `(B, size, h, w)`: one for each square of `CELL` pixels, or 1×1 for the whole image.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import root
from intrinsic_torch.images.filters import box_mean, pad_to_multiple

CELL = 8
FLOOR = 0.1 / 255
"""Strengths are compared as logarithms above this, a tenth of a grey level."""
_SCALES = (1, 3, 8)


def profile_size(channels: int) -> int:
    return len(_SCALES) * min(channels, 2) + 1


def white_profile(sigma: Tensor, channels: int) -> Tensor:
    """The 1×1 profiles of white noise with `(B,)` standard deviations."""
    return F.pad(sigma.view(-1, 1).expand(-1, profile_size(channels) - 1), (0, 1))[..., None, None]


def mapped_profile(sigma: Tensor, channels: int) -> Tensor:
    """The profiles of white noise with a `(B, 1, H, W)` deviation for each pixel."""
    cells = root(F.avg_pool2d(pad_to_multiple(sigma.square(), CELL), CELL))
    return F.pad(cells.expand(-1, profile_size(channels) - 1, -1, -1), (0, 0, 0, 0, 0, 1))


def measured_profile(noise: Tensor) -> Tensor:
    """The profiles of known `(B, C, H, W)` noise, cell by cell, marked as uneven.

    A cell is too small to measure the coarse scales in, so only the strength varies, not the spectrum.
    """
    channels = noise.shape[1]
    noise = noise - noise.mean((2, 3), keepdim=True)
    powers = []
    for scale in _SCALES:
        pooled = F.avg_pool2d(noise, scale) * scale
        brightness = pooled.mean(1, keepdim=True)
        powers.append(brightness.square().mean((1, 2, 3)) * channels)
        if channels > 1:
            powers.append((pooled - brightness).square().mean((1, 2, 3)) * channels / (channels - 1))
    local = F.avg_pool2d(noise.square().mean(1, keepdim=True), CELL, ceil_mode=True)
    local = box_mean(local, 1, "cut")
    local = local / local.mean((2, 3), keepdim=True).clamp_min(1e-20)
    return torch.cat([(torch.stack(powers, 1)[..., None, None] * local).sqrt(), torch.ones_like(local)], 1)


def overall_profile(profile: Tensor) -> Tensor:
    """The 1×1 profile of the whole image."""
    strengths = root(profile[:, :-1].square().mean((2, 3), keepdim=True))
    return torch.cat([strengths, profile[:, -1:].mean((2, 3), keepdim=True)], 1)


def noise_level(profile: Tensor) -> Tensor:
    """The `(B, 1, h, w)` standard deviations of single pixels."""
    if profile.shape[1] == profile_size(1):
        return profile[:, :1]
    return root((profile[:, :1].square() + 2 * profile[:, 1:2].square()) / 3)


def scaled_profile(profile: Tensor, factor: Tensor | float) -> Tensor:
    """The profile of the same noise multiplied by a number, or by `(B, 1, 1, 1)` numbers."""
    return torch.cat([profile[:, :-1] * factor, profile[:, -1:]], 1)


def profile_planes(profile: Tensor) -> Tensor:
    """A profile as the pipeline's context."""
    return torch.cat([2 * (profile[:, :-1] + FLOOR).sqrt() - 0.5, profile[:, -1:] / 2], 1)


def profile_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """A gauge's training loss. Below about a grey level, noise cannot be told from the photo's own."""
    if estimate.shape != truth.shape:
        truth = overall_profile(truth)
    ratio = (estimate[:, :-1] + 1 / 255) / (truth[:, :-1] + 1 / 255)
    return ratio.log().abs().mean() + 0.3 * (estimate[:, -1] - truth[:, -1]).square().mean()
