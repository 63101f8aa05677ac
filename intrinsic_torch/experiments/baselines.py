"""The Retinex baselines of the shading experiments, trained on the error that a model is trained on."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from intrinsic_torch.data.batches import Batch, Pair
from intrinsic_torch.data.log_crops import in_logs
from intrinsic_torch.experiments.scoring import ShadingEstimator
from intrinsic_torch.shading.baselines import Retinex
from intrinsic_torch.shading.log_losses import LOG_LOSSES
from intrinsic_torch.shading.model import log_input
from intrinsic_torch.training.gradients import Loss

_MOST_PIXELS, _LONGEST_SIDE = 2_000_000, 1024  # ample for three parameters
# The log derivatives at which Retinex's search may start to take an edge for paint.
_THRESHOLDS = (0.03, 0.06, 0.12, 0.25, 0.5, 1.0)


def log_loss(name: str) -> Loss:
    """One of `LOG_LOSSES`, for a module that works on log images."""
    return lambda model, batch: LOG_LOSSES[name](
        model(batch.observed), batch.observed, batch.target, batch.mask
    )


def fitted_baselines(
    training: Sequence[Pair], device: torch.device, loss: str
) -> dict[str, ShadingEstimator]:
    """The `input` as its own shading, `retinex` and, for colour images, `colour_retinex`.

    Both are fitted to one of `LOG_LOSSES` on whole images: crops hide the drift from a dropped edge.
    """
    methods: dict[str, ShadingEstimator] = {"input": lambda image, _: image.mean(1, keepdim=True)}
    has_colour = any(len(pair.observed) == 3 for pair in training)
    pairs = [_middle(pair) for pair in training]
    pairs = pairs[:: math.ceil(sum(pair.target[0].numel() for pair in pairs) / _MOST_PIXELS)]
    for name, colour in [("retinex", False), ("colour_retinex", True)][: 1 + has_colour]:
        images = [in_logs(pair, colour).as_batch().to(device) for pair in pairs]
        methods[name] = in_linear_light(_fitted(Retinex(colour).to(device), images, log_loss(loss)))
    return methods


def in_linear_light(module: nn.Module) -> ShadingEstimator:
    """An estimator from a module that works on log images."""
    return lambda image, mask: torch.exp(module(log_input(image, mask)[0]))


def _middle(pair: Pair) -> Pair:
    starts = (max(side - _LONGEST_SIDE, 0) // 2 for side in pair.target.shape[1:])
    return pair.cropped(*(slice(start, start + _LONGEST_SIDE) for start in starts))


def _fitted(retinex: Retinex, images: list[Batch], loss: Loss) -> Retinex:
    """The error has several valleys, so a search over thresholds comes before the descent."""

    @torch.no_grad()
    def error_at(threshold: float) -> float:
        retinex.log_slope.fill_(math.log(-float(retinex.offset) / threshold))
        return sum(float(loss(retinex, image)) for image in images)

    start = error_at(min(_THRESHOLDS, key=error_at)) or 1.0
    optimizer = torch.optim.LBFGS(
        retinex.parameters(), max_iter=12, tolerance_change=1e-3, line_search_fn="strong_wolfe"
    )

    def relative_error() -> Tensor:
        optimizer.zero_grad()
        errors = []
        for image in images:  # one graph at a time
            errors.append(loss(retinex, image) / start)
            errors[-1].backward()
        return torch.stack(errors).sum().detach()

    optimizer.step(relative_error)
    return retinex.requires_grad_(False)
