"""What the learned shading models minimise. Shading estimates are logs; everything else is linear light."""

import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.images.filters import masked_mean
from intrinsic_torch.shading.metrics import lmse
from intrinsic_torch.shading.model import BLACK, known_pixels, mean_brightness
from intrinsic_torch.shading.page_scores import fitted_to

EARLIER_STAGE_WEIGHT = 0.3
LARGEST_LOG_ERROR = 5.0
"""Errors are cut to this before they are exponentiated, so that a wild early step cannot overflow."""


def shading_loss(
    estimates: list[Tensor], image: Tensor, truth: Tensor, mask: Tensor | None, subject: str
) -> Tensor:
    """The error that is scored, plus errors in the log shading's level and edges.

    LMSE looks through small windows, so alone it would leave wide shadows in the albedo.
    """
    known = known_pixels(image, mask)
    truth = truth.clamp_min(BLACK * mean_brightness(truth, known))
    albedo = image / truth
    errors = [estimate - truth.log() for estimate in estimates]
    if subject != "page":  # Blank paper fixes a page's level; nothing fixes a scene's.
        errors = [error - masked_mean(error, known) for error in errors]
    *earlier, error = errors
    ratio = error.clamp(-LARGEST_LOG_ERROR, LARGEST_LOG_ERROR).exp()
    edges = _edge_error(error, known)
    if subject == "page":
        loss = 6 * _page_error(albedo / ratio, albedo, known) + 0.6 * _mean_size(error, known) + edges
    else:
        # Each picture counts by the root of its error, so that hopeless ones do not drown the rest.
        local = (lmse(truth * ratio, albedo / ratio, truth, albedo, known) + 1e-3).sqrt().mean()
        grey = error.mean(1, keepdim=True)
        whole = 0.8 * _root_mean_square(grey, known) + 2 * _root_mean_square(error - grey, known)
        loss = 2.5 * local + whole + 4 * edges
    return loss + EARLIER_STAGE_WEIGHT * sum(_mean_size(each, known) for each in earlier)


def _mean_size(error: Tensor, known: Tensor) -> Tensor:
    return masked_mean(error.abs(), known).mean()


def _root_mean_square(error: Tensor, known: Tensor) -> Tensor:
    return (masked_mean(error.square(), known).mean(1) + 1e-5).sqrt().mean()


def _edge_error(error: Tensor, known: Tensor) -> Tensor:
    """Differences between neighbours at three scales: ghosts of print, and the rims of shadows."""
    total = error.new_zeros(())
    for _ in range(3):
        total = total + _mean_size(error.diff(dim=2), known[:, :, 1:] * known[:, :, :-1])
        total = total + _mean_size(error.diff(dim=3), known[..., 1:] * known[..., :-1])
        error, known = F.avg_pool2d(error, 2), F.avg_pool2d(known, 2).floor()
    return total / 2


def _page_error(albedo: Tensor, clean: Tensor, known: Tensor) -> Tensor:
    """The root mean squared error in sRGB, after one gain for each channel."""
    albedo, clean = fitted_to(albedo, clean, known)
    return _root_mean_square(albedo - clean, known)
