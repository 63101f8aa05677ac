"""Training batches for a denoiser: white noise, a simulated camera's, and real pairs, mixed.

A batch's `context` is the true noise profile, followed by two settings for the loss: whether the
estimator is to be told the gauge's profile instead, and a factor by which that is to be off.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.colour import luma
from intrinsic_torch.data.batches import Batch, Crops, Pair, concatenate
from intrinsic_torch.data.camera import Draws, photograph, quantise
from intrinsic_torch.data.photos import clean_pair
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.noise_gauge import measured_profile, white_profile

_SMALLER_COPIES = (0.8, 0.6)


@dataclass
class NoiseMix:
    """Relative shares of each kind of noise. A kind for which there are no images is left out."""

    white: float = 0.5
    camera: float = 0.35
    real: float = 0.15
    # The range of white noise, in grey levels of 255.
    lowest_sigma: float = 0.0
    highest_sigma: float = 78.0

    def __post_init__(self) -> None:
        if min(self.white, self.camera, self.real) < 0 or not 0 <= self.lowest_sigma <= self.highest_sigma:
            raise InputError("noise: shares must not be negative, nor lowest_sigma be above highest_sigma")


class NoisyCrops:
    """Makes batches with `channels` channels from clean photos and from noisy pairs."""

    def __init__(
        self, pairs: Sequence[Pair], mix: NoiseMix, channels: int, size: int, device: torch.device
    ) -> None:
        self.mix, self.channels, self.size = mix, channels, size
        photos = [pair.target.to(device) for pair in pairs if pair.observed is pair.target]
        real = [pair for pair in pairs if pair.observed is not pair.target]
        photos += [_resized(photo, scale) for scale in _SMALLER_COPIES for photo in photos]
        self.kinds = []
        if photos:
            self.photos = Crops([clean_pair("", photo) for photo in photos], device)
            self.kinds += [(mix.white, self._white), (mix.camera, self._camera)]
        if real:
            self.real = Crops(real, device)
            self.kinds.append((mix.real, self._real))
        if not sum(share for share, _ in self.kinds):
            raise InputError("noise: no kind of noise that this data allows has a share")

    def __call__(self, count: int, generator: torch.Generator) -> Batch:
        batches, made, share_so_far = [], 0, 0.0
        for share, make in self.kinds:
            share_so_far += share
            if wanted := round(count * share_so_far / sum(share for share, _ in self.kinds)) - made:
                batches.append(make(Draws(wanted, generator)))
                made += wanted
        return concatenate(batches)

    def _clean(self, size: int, draws: Draws) -> Tensor:
        """Crops with their contrast, brightness and colours varied, so that a few photos go further."""
        crops = self.photos.sample(draws.count, size, draws.generator).target
        if self.channels == 3:
            order = (draws.uniform(channels=3) * draws.chance(0.3)).argsort(dim=1, stable=True)
            crops = crops.gather(1, order.expand_as(crops))
            crops = torch.lerp(
                luma(crops).expand_as(crops), crops, 1 + draws.uniform(-0.8, 0.6) * draws.chance(0.3)
            )
        level = crops.mean((1, 2, 3), keepdim=True)
        varied = (crops - level) * draws.log_uniform(0.4, 1.7) + level + draws.uniform(-0.2, 0.3)
        return torch.where(draws.chance(0.4), varied, crops).clamp(0, 1)

    def _white(self, draws: Draws) -> Batch:
        clean = self._clean(self.size, draws)
        # Denser at the lower levels, where most pictures are.
        spread = draws.uniform() * draws.uniform(0.45, 1.15).clamp_max(1)
        sigma = (self.mix.lowest_sigma + (self.mix.highest_sigma - self.mix.lowest_sigma) * spread) / 255
        noisy = clean + sigma * draws.normal_like(clean)
        noisy = torch.where(draws.chance(0.25), quantise(noisy), noisy)
        return _batch(
            noisy, clean, white_profile(sigma.flatten(), self.channels), draws, gauged=0.2, doubt=0.0
        )

    def _camera(self, draws: Draws) -> Batch:
        # Cameras resolve less for each pixel than small web photos do.
        clean = self._clean(self.size, draws)
        zoom = (draws.log_uniform(0.3, 1.3).clamp_max(1)[:, 0]) * torch.eye(2, 3, device=clean.device)
        grid = F.affine_grid(zoom, list(clean.shape), align_corners=False)
        clean = F.grid_sample(clean, grid, "bicubic", "reflection", align_corners=False).clamp(0, 1)
        noisy = photograph(clean.expand(-1, 3, -1, -1), draws.generator)
        noisy = noisy if self.channels == 3 else quantise(luma(noisy))
        return _batch(noisy, clean, measured_profile(noisy - clean), draws, gauged=0.7, doubt=0.25)

    def _real(self, draws: Draws) -> Batch:
        crops = self.real.sample(draws.count, self.size, draws.generator)
        return _batch(
            crops.observed,
            crops.target,
            measured_profile(crops.observed - crops.target),
            draws,
            gauged=0.8,
            doubt=0.2,
        )


def _batch(noisy: Tensor, clean: Tensor, profile: Tensor, draws: Draws, gauged: float, doubt: float) -> Batch:
    """Blank out part of a few pictures, as borders and highlights do, so the gauge learns to skip them."""
    columns = torch.linspace(0, 1, noisy.shape[3], device=noisy.device)
    blank = (columns < draws.uniform(0, 0.85)) ^ draws.chance(0.5)
    blank = (
        torch.where(draws.chance(0.5), blank, blank.mT)
        & draws.chance(0.03)
        & (blank.float().mean(3, True) < 0.85)
    )
    fill = draws.uniform(-0.5, 1.5).clamp(0, 1)
    settings = [draws.chance(gauged).float(), (doubt * draws.normal_like(fill)).exp()]
    context = torch.cat([profile, *(each.flatten(1) for each in settings)], 1)
    return Batch(torch.where(blank, fill, noisy), torch.where(blank, fill, clean), context=context)


def _resized(photo: Tensor, scale: float) -> Tensor:
    size = [max(round(length * scale), 1) for length in photo.shape[1:]]
    return F.interpolate(photo[None], size, mode="bicubic", antialias=True)[0].clamp(0, 1)
