"""Small networks that estimate the noise profile from a noisy image alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from intrinsic_torch.devices import full_precision
from intrinsic_torch.experts.noise_profile import CELL, FLOOR, profile_size
from intrinsic_torch.images.filters import box_mean
from intrinsic_torch.images.layouts import channels_last

_OCTAVES = 3
# In cells. A local gauge pools votes this far each way, which spans about one training crop.
_REACH = 6
# How much the whole image's votes count beside the neighbours'. They decide where nothing near is trusted.
_SHARE_OF_WHOLE = 0.25


class NoiseGauge(nn.Module):
    """One profile for an image. Each cell votes from its filter energies, and says how far to trust it."""

    statistics = 1

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(
            nn.Conv2d(channels, width // 2, 4, stride=2, bias=False) for _ in range(_OCTAVES)
        )
        self.vote = nn.Sequential(
            nn.Conv2d(_OCTAVES * self.statistics * (width // 2) + channels, width, 1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"),
            nn.ReLU(),
            nn.Conv2d(width, width + 1, 1),
        )
        self.verdict = nn.Sequential(
            nn.Linear(self.statistics * width, width), nn.ReLU(), nn.Linear(width, profile_size(channels))
        )

    def forward(self, images: Tensor) -> Tensor:
        """The profiles of `(B, C, H, W)` images of whole cells."""
        return self.profile(self.votes(images))

    def votes(self, images: Tensor) -> Tensor:
        """`(B, 1 + width, h, w)`: each cell's trust and its vote. They depend on pixels up to 24 away."""
        images = channels_last(images - 0.5)
        energies = []
        for octave, convolution in enumerate(self.filters):
            assert isinstance(convolution, nn.Conv2d)
            images = F.avg_pool2d(images, 2) if octave else images
            kernels = convolution.weight - convolution.weight.mean((2, 3), keepdim=True)
            responses = F.conv2d(F.pad(images, (1, 1, 1, 1), mode="reflect"), kernels, stride=2)
            energies += self._log_energies(responses.to(images.dtype).square(), CELL // 2 ** (octave + 1))
        features = [4 * F.avg_pool2d(images, 2), *(each / 4 + 2 for each in energies)]
        return self.vote(torch.cat(features, 1)).to(images.dtype)

    def profile(self, votes: Tensor) -> Tensor:
        with full_precision(votes.device):
            evidence = self._evidence(votes[:, 1:], votes[:, :1].sigmoid() + 1e-6)
            verdict = self.verdict(evidence.movedim(1, -1)).movedim(-1, 1)
        return torch.cat([(2 * verdict[:, :-1] - 3).clamp_max(1).exp(), verdict[:, -1:].sigmoid()], 1)

    def _log_energies(self, squares: Tensor, side: int) -> list[Tensor]:
        return [(F.avg_pool2d(squares, side) + FLOOR**2).log()]

    def _evidence(self, votes: Tensor, trust: Tensor) -> Tensor:
        return (votes * trust).sum((2, 3), keepdim=True) / trust.sum((2, 3), keepdim=True)


class LocalGauge(NoiseGauge):
    """A profile for each cell, from its own vote and the consensus around it."""

    statistics = 2

    def _log_energies(self, squares: Tensor, side: int) -> list[Tensor]:
        # The geometric mean passes over edges and stars, which the plain mean takes for noise.
        return [*super()._log_energies(squares, side), F.avg_pool2d((squares + FLOOR**2).log(), side)]

    def _evidence(self, votes: Tensor, trust: Tensor) -> Tensor:
        weighted = torch.cat([trust, votes * trust], 1)
        pooled = box_mean(weighted, _REACH, "cut") + _SHARE_OF_WHOLE * weighted.mean((2, 3), keepdim=True)
        return torch.cat([votes, pooled[:, 1:] / pooled[:, :1]], 1)
