"""The pipeline as a shading estimator: linear light in, log shading out."""

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.filters import fill_unknown, masked_mean
from intrinsic_torch.shading.cues import ALL_PLANES, LOCAL_PLANES, cues

BLACK = 0.004
"""Added before the logarithm, as a share of the image's mean, so that noise near zero stays small."""


def estimate_log_shading(
    model: Pipeline, image: Tensor, mask: Tensor | None = None, unrolled: bool = False
) -> list[Tensor]:
    """Log shading after each stage, in the model's channels, for a `(B, 1 or 3, H, W)` image.

    Pixels that are black or outside the `(B, 1, H, W)` mask say nothing about the light, and are
    replaced by their surroundings. Scaling the image scales the shading alike.
    """
    architecture = model.architecture
    if architecture.context not in (0, LOCAL_PLANES, ALL_PLANES):
        raise InputError(f"a shading model takes 0, {LOCAL_PLANES} or {ALL_PLANES} context planes")
    log_image, known, level = log_input(
        image.mean(1, keepdim=True) if architecture.channels == 1 else image, mask
    )
    log_image = log_image.expand(-1, 3, -1, -1)
    context = cues(log_image, known, architecture.context) if architecture.context else None
    estimates = model.estimates(log_image[:, : architecture.channels], context, unrolled=unrolled)
    return [estimate + level.log() for estimate in estimates]


def log_input(image: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The log of the image over its mean, with unknown pixels filled in; which are known; and that mean."""
    image = image.clamp_min(0)
    known = known_pixels(image, mask)
    level = mean_brightness(image, known)
    return fill_unknown((image / level + BLACK).log(), known), known, level


def known_pixels(image: Tensor, mask: Tensor | None) -> Tensor:
    """1 where a pixel is inside the mask and not black, otherwise 0."""
    lit = image.amax(1, keepdim=True) > 0
    return (lit if mask is None else lit & mask).to(image.dtype)


def mean_brightness(image: Tensor, known: Tensor) -> Tensor:
    """`(B, 1, 1, 1)`; 1 for an image with no known pixel."""
    level = masked_mean(image, known).mean(1, keepdim=True)
    return torch.where(level > 0, level, 1.0)
