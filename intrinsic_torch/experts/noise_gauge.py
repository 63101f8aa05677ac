"""Describing noise in a few numbers, and estimating them from a noisy image alone.

A noise profile is the noise's strength at three scales, for brightness and (in colour) for hue, followed
by its unevenness: 0 for white noise of one strength everywhere, 1 for a camera's. White noise has the
same strength, σ, at every scale; a camera's grows with scale because neighbouring pixels share it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from intrinsic_torch.devices import full_precision

_SCALES = (1, 3, 8)
_CELL = 8
# Strengths are compared as logarithms above this floor, a tenth of a grey level.
_FLOOR = 0.1 / 255


def profile_size(channels: int) -> int:
    return len(_SCALES) * min(channels, 2) + 1


def white_profile(sigma: Tensor, channels: int) -> Tensor:
    """The `(B, size)` profiles of white noise with `(B,)` standard deviations."""
    return F.pad(sigma[:, None].expand(-1, profile_size(channels) - 1), (0, 1))


def measured_profile(noise: Tensor) -> Tensor:
    """The `(B, size)` profiles of known `(B, C, H, W)` camera noise."""
    channels = noise.shape[1]
    noise = noise - noise.mean((2, 3), keepdim=True)
    powers = []
    for scale in _SCALES:
        pooled = F.avg_pool2d(noise, scale) * scale
        brightness = pooled.mean(1, keepdim=True)
        powers.append(brightness.square().mean((1, 2, 3)) * channels)
        if channels > 1:
            powers.append((pooled - brightness).square().mean((1, 2, 3)) * channels / (channels - 1))
    return F.pad(torch.stack(powers, 1).sqrt(), (0, 1), value=1.0)


def noise_level(profile: Tensor) -> Tensor:
    """The `(B,)` standard deviations of single pixels."""
    if profile.shape[1] == profile_size(1):
        return profile[:, 0]
    return torch.linalg.vector_norm(profile[:, :2].repeat_interleave(2, 1)[:, 1:], dim=1) / 3**0.5


def scaled_profile(profile: Tensor, factor: Tensor | float) -> Tensor:
    """The profile of the same noise multiplied by a number, or by `(B, 1)` numbers."""
    return torch.cat([profile[:, :-1] * factor, profile[:, -1:]], 1)


def profile_planes(profile: Tensor, like: Tensor) -> Tensor:
    """A profile as the pipeline's context for the images `like`."""
    values = torch.cat([2 * (profile[:, :-1] + _FLOOR).sqrt() - 0.5, profile[:, -1:] / 2], 1)
    return values[..., None, None].expand(-1, -1, *like.shape[2:])


def profile_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """The gauge's training loss. Below about a grey level, noise cannot be told from the photo's own."""
    ratio = (estimate[:, :-1] + 1 / 255) / (truth[:, :-1] + 1 / 255)
    return ratio.log().abs().mean() + 0.3 * (estimate[:, -1] - truth[:, -1]).square().mean()


class NoiseGauge(nn.Module):
    """Each 8×8 cell votes on the profile from its filter energies, and says how far to trust its vote."""

    cell = _CELL

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(
            nn.Conv2d(channels, width // 2, 4, stride=2, bias=False) for _ in range(3)
        )
        self.vote = nn.Sequential(
            nn.Conv2d(3 * (width // 2) + channels, width, 1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width + 1, 1),
        )
        self.verdict = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, profile_size(channels))
        )

    def forward(self, windows: Tensor) -> Tensor:
        """`(B, size)` profiles from `(B, N, C, h, w)`: N windows of each image, in whole cells."""
        images = windows.flatten(0, 1) - 0.5
        features = [4 * F.avg_pool2d(images, _CELL)]
        for octave, convolution in enumerate(self.filters):
            assert isinstance(convolution, nn.Conv2d)
            kernels = convolution.weight - convolution.weight.mean((2, 3), keepdim=True)
            planes = F.pad(F.avg_pool2d(images, 2**octave), (1, 1, 1, 1), mode="reflect")
            energy = F.avg_pool2d(F.conv2d(planes, kernels, stride=2).square(), _CELL // 2 ** (octave + 1))
            features.append((energy.float() + _FLOOR**2).log() / 4 + 2)
        votes = (
            self.vote(torch.cat(features, 1))
            .float()
            .unflatten(0, windows.shape[:2])
            .movedim(2, -1)
            .flatten(1, 3)
        )
        trust = votes[..., :1].sigmoid() + 1e-6
        consensus = (votes[..., 1:] * trust).sum(1) / trust.sum(1)
        with full_precision(windows.device):
            verdict = self.verdict(consensus)
        return torch.cat([(2 * verdict[:, :-1] - 3).clamp_max(1).exp(), verdict[:, -1:].sigmoid()], 1)
