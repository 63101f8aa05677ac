"""The Retinex baselines of the shading experiments, trained on the error that a model is trained on."""

from collections.abc import Sequence

import torch
from torch import nn

from intrinsic_torch.data.batches import Pair, seeded_batches
from intrinsic_torch.data.log_crops import log_crops
from intrinsic_torch.experiments.scoring import ShadingEstimator
from intrinsic_torch.shading.baselines import Retinex
from intrinsic_torch.shading.log_losses import LOG_LOSSES
from intrinsic_torch.shading.model import log_input
from intrinsic_torch.training import trainer
from intrinsic_torch.training.gradients import Loss

_RETINEX_TRAINING = trainer.TrainSettings(steps=100, batch_size=8, learning_rate=0.2, warmup_steps=0)
_RETINEX_CROP = 127


def log_loss(name: str) -> Loss:
    """One of `LOG_LOSSES`, for a module that works on log images."""
    return lambda model, batch: LOG_LOSSES[name](
        model(batch.observed), batch.observed, batch.target, batch.mask
    )


def fitted_baselines(
    training: Sequence[Pair], device: torch.device, loss: str
) -> dict[str, ShadingEstimator]:
    """The `input` as its own shading, `retinex` and, for colour images, `colour_retinex`.

    Both are trained through the solver on one of `LOG_LOSSES`, just as a model's weights are.
    """
    methods: dict[str, ShadingEstimator] = {"input": lambda image, _: image.mean(1, keepdim=True)}
    has_colour = any(len(pair.observed) == 3 for pair in training)
    for name, colour in [("retinex", False), ("colour_retinex", True)][: 1 + has_colour]:
        retinex, crops = Retinex(colour).to(device), log_crops(training, _RETINEX_CROP, device, colour)
        batches = seeded_batches(crops, _RETINEX_TRAINING.batch_size, 0, device)
        trainer.train(retinex, batches, log_loss(loss), _RETINEX_TRAINING, name=name)
        methods[name] = in_linear_light(retinex.requires_grad_(False))
    return methods


def in_linear_light(module: nn.Module) -> ShadingEstimator:
    """An estimator from a module that works on log images."""
    return lambda image, mask: torch.exp(module(log_input(image, mask)[0]))
