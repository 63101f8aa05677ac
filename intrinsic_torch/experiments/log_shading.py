"""Shading in the log domain: training crops, the image errors, and the Retinex baselines fitted to them."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from intrinsic_torch.data.batches import Batch, Crops, Pair, seeded_batches
from intrinsic_torch.experiments.scoring import ShadingEstimator, as_batch
from intrinsic_torch.shading.baselines import Retinex, log_grey
from intrinsic_torch.shading.metrics import lmse, mean_removed_error
from intrinsic_torch.shading.model import log_input
from intrinsic_torch.training import trainer

# The paper's log images run from 0 to 255. Spread over the range of an 8-bit photo, one level is this much.
GREY_LEVEL = math.log(256) / 255
_RETINEX_TRAINING = trainer.TrainSettings(steps=100, batch_size=8, learning_rate=0.2, warmup_steps=0)
_RETINEX_CROP = 127


def _log_error(model: nn.Module, batch: Batch) -> Tensor:
    return mean_removed_error(model(batch.observed), batch.target, batch.mask).mean() / GREY_LEVEL**2


def _local_error(model: nn.Module, batch: Batch) -> Tensor:
    estimate, image = model(batch.observed), log_grey(batch.observed)
    parts = (estimate, image - estimate, batch.target, image - batch.target)
    shading, albedo, true_shading, true_albedo = (part.exp() for part in parts)
    return lmse(shading, albedo, true_shading, true_albedo, batch.mask).mean()


LOSSES = {"mse": _log_error, "lmse": _local_error}


def log_crops(
    pairs: Sequence[Pair], size: int, device: torch.device, colour: bool = False
) -> Callable[[int, torch.Generator], Batch]:
    """Draws crops of log images and their grey log shading, prepared as `decompose` prepares its input."""
    logs = []
    for pair in pairs:
        batch = as_batch(pair)
        observed = batch.observed.expand(-1, 3, -1, -1) if colour else batch.observed.mean(1, keepdim=True)
        log_image, known, _ = log_input(observed, batch.mask)
        log_shading, known, _ = log_input(batch.target.mean(1, keepdim=True), known > 0)
        logs.append(Pair(pair.name, log_image[0], log_shading[0], known[0] > 0))
    crops = Crops(logs, device)
    return lambda count, generator: crops.sample(count, size, generator)


def with_random_contrast(
    crops: Callable[[int, torch.Generator], Batch], jitter: float
) -> Callable[[int, torch.Generator], Batch]:
    """Scale each crop's log shading and log albedo by two log-normal factors, of spread `jitter`."""

    def sample(count: int, generator: torch.Generator) -> Batch:
        batch = crops(count, generator)
        draws = torch.randn(2, count, 1, 1, 1, generator=generator, device=batch.target.device)
        shading, albedo = (jitter * draws).exp() * torch.stack([batch.target, batch.observed - batch.target])
        return Batch(shading + albedo, shading, batch.mask)

    return sample if jitter else crops


def fitted_baselines(
    training: Sequence[Pair], device: torch.device, loss: str
) -> dict[str, ShadingEstimator]:
    """The `input` as its own shading, `retinex` and, for colour images, `colour_retinex`.

    Both are trained through the solver on one of `LOSSES`, just as a model's weights are.
    """
    methods: dict[str, ShadingEstimator] = {"input": lambda image, _: image.mean(1, keepdim=True)}
    has_colour = any(len(pair.observed) == 3 for pair in training)
    for name, colour in [("retinex", False), ("colour_retinex", True)][: 1 + has_colour]:
        retinex, crops = Retinex(colour).to(device), log_crops(training, _RETINEX_CROP, device, colour)
        batches = seeded_batches(crops, _RETINEX_TRAINING.batch_size, 0, device)
        trainer.train(retinex, batches, LOSSES[loss], _RETINEX_TRAINING)
        methods[name] = in_linear_light(retinex.requires_grad_(False))
    return methods


def in_linear_light(module: nn.Module) -> ShadingEstimator:
    """An estimator from a module that works on log images."""
    return lambda image, mask: torch.exp(module(log_input(image, mask)[0]))
