"""Scores for a shading estimate. Images are `(..., C, H, W)`, masks `(..., 1, H, W)`; one score an image."""

import torch
from torch import Tensor

_WINDOW, _STEP = 20, 10
_TINY = 1e-12


def mean_removed_error(estimate: Tensor, truth: Tensor, mask: Tensor | None = None) -> Tensor:
    """The mean squared difference of two log images, once each channel's free constant is taken out."""
    difference = estimate - truth
    inside = torch.ones_like(difference) if mask is None else mask.to(difference).expand_as(difference)
    count = inside.sum((-2, -1), keepdim=True).clamp_min(1)
    centred = difference - (difference * inside).sum((-2, -1), keepdim=True) / count
    return ((centred.square() * inside).sum((-2, -1), keepdim=True) / count).mean((-3, -2, -1))


def albedo_errors(estimate: Tensor, truth: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The standard deviation of the log ratio of two linear albedos: in their grey, and in their hue.

    Each is floored at 1% of its mean, except the truth's grey. Hue is each log channel less their mean.
    """

    def floored_log(albedo: Tensor) -> Tensor:
        return albedo.maximum(0.01 * albedo.mean((-3, -2, -1), keepdim=True)).clamp_min(_TINY).log()

    grey, true_grey = (each.mean(-3, keepdim=True) for each in (estimate, truth))
    hues = [logs - logs.mean(-3, keepdim=True) for logs in map(floored_log, (estimate, truth))]
    return (
        mean_removed_error(floored_log(grey), true_grey.clamp_min(_TINY).log(), mask).sqrt(),
        mean_removed_error(hues[0], hues[1], mask).sqrt(),
    )


def local_error(estimate: Tensor, truth: Tensor, mask: Tensor | None = None) -> Tensor:
    """Squared error in grey after fitting one scale to each 20×20 window, as a share of the truth's energy.

    An image narrower than a window is covered by windows of its own width.
    """
    estimate, truth = estimate.mean(-3, keepdim=True), truth.mean(-3, keepdim=True)
    if mask is not None:
        estimate, truth = estimate * mask, truth * mask
    # The score ignores the estimate's scale, so the guard against empty windows must too.
    estimate = estimate / estimate.detach().abs().amax((-2, -1), keepdim=True).clamp_min(_TINY)
    estimate, truth = _windows(estimate), _windows(truth)
    energy = estimate.square().sum((-2, -1), keepdim=True)
    scale = (estimate * truth).sum((-2, -1), keepdim=True) / energy.clamp_min(_TINY)
    return (scale * estimate - truth).square().flatten(-5).sum(-1) / (
        truth.square().flatten(-5).sum(-1).clamp_min(_TINY)
    )


def lmse(
    shading: Tensor, albedo: Tensor, true_shading: Tensor, true_albedo: Tensor, mask: Tensor | None = None
) -> Tensor:
    """The local mean squared error of Grosse et al. (2009), for images in linear light. Differentiable."""
    return (local_error(shading, true_shading, mask) + local_error(albedo, true_albedo, mask)) / 2


def _windows(image: Tensor) -> Tensor:
    height, width = image.shape[-2:]
    return image.unfold(-2, min(_WINDOW, height), _STEP).unfold(-2, min(_WINDOW, width), _STEP)
