"""What the denoisers minimise. A model estimates the noise, on the 0 to 1 scale."""

import torch
from torch import Tensor

from intrinsic_torch.experts.noise_gauge import NoiseGauge
from intrinsic_torch.experts.noise_profile import (
    CELL,
    noise_level,
    overall_profile,
    profile_error,
    profile_planes,
    white_profile,
)
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.filters import pad_to_multiple

GREY_LEVEL = 1 / 255


def squared_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """The paper's loss, in squared grey levels."""
    return ((estimate - truth) / GREY_LEVEL).square().mean()


def gauge_loss(gauge: NoiseGauge, noisy: Tensor, true_profile: Tensor) -> Tensor:
    return profile_error(gauge(pad_to_multiple(noisy, CELL)), true_profile)


def denoising_loss(
    model: Pipeline, noisy: Tensor, clean: Tensor, true_profile: Tensor, sigma: Tensor
) -> Tensor:
    """The root mean squared error, evened out over noise levels, plus the gauge's own error.

    The model is told each image's `(B, 1, 1, 1)` `sigma`. Where that is negative, it goes by its gauge.
    """
    assert model.gauge is not None
    estimate = model.gauge(pad_to_multiple(noisy, CELL))
    profile = torch.where(sigma < 0, estimate.detach(), white_profile(sigma, model.architecture.channels))
    noise = model(noisy - 0.5, profile_planes(profile))
    error = ((noisy - noise - clean).square().mean((1, 2, 3)) + (0.5 / 255) ** 2).sqrt()
    typical = 0.15 * (noise_level(overall_profile(true_profile)).flatten() + 2 / 255) ** 0.65
    return (error / typical).mean() + 0.2 * profile_error(estimate, true_profile)
