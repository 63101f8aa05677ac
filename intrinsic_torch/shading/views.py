"""Look at a picture several ways and average, which cancels much of a small network's error."""

import torch
from torch import Tensor

from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.shading.model import estimate_log_shading
from intrinsic_torch.shading.upsampling import enlarge_shading, shrink

VIEW_PIXELS = {"scene": (512 * 512, 320 * 320, 192 * 192), "page": (288 * 288,)}
"""The areas at which each kind of model sees a picture. The first is the working size."""


def averaged_log_shading(model: Pipeline, image: Tensor, known: Tensor, floor: Tensor) -> Tensor:
    """Log shading of one picture at the working size: the mean over sizes, each seen both ways up.

    A model of the paper's kind gets the one look that its method describes.
    """
    if not model.architecture.context:
        return estimate_log_shading(model, image, known)[-1]
    estimates = []
    for index, pixels in enumerate(VIEW_PIXELS[model.architecture.subject]):
        small, inside = shrink(image, known, pixels) if index else (image, known)
        estimate = _both_ways_up(model, small, inside, sideways=index % 2 == 1)
        if small.shape != image.shape:
            estimate = enlarge_shading(estimate, small, image, known, floor).log()
        estimates.append(estimate)
    return torch.stack(estimates).mean(0)


def _both_ways_up(model: Pipeline, image: Tensor, known: Tensor | None, sideways: bool) -> Tensor:
    def look(turns: int) -> Tensor:
        mask = None if known is None else known.rot90(turns, (2, 3))
        return estimate_log_shading(model, image.rot90(turns, (2, 3)), mask)[-1].rot90(-turns, (2, 3))

    estimate = (look(int(sideways)) + look(sideways + 2)) / 2
    return estimate.mean(1, keepdim=True) if image.shape[1] == 1 else estimate.expand_as(image)
