"""Denoising as Tappen, Adelson and Freeman (2006) describe it: boosted experts on six filters, in grey."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch, Crops, Pair, Sampler
from intrinsic_torch.data.sets import denoising_pairs
from intrinsic_torch.denoising.api import denoise
from intrinsic_torch.denoising.loss import GREY_LEVEL, squared_error
from intrinsic_torch.experiments import boosted
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.scoring import Denoiser, score_denoisers, with_noise
from intrinsic_torch.experts.architecture import Architecture
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import load_model, save_model
from intrinsic_torch.settings import bounded

SHIPPED_MODEL = "denoise_small"


@dataclass
class Config(boosted.BoostedConfig):
    sigma: float = bounded(10.0, 0.1, 255)  # of the noise that is added to clean photos, in grey levels


def train(config: Config, run: Run) -> Metrics:
    start = boosted.starting_model(config, "denoise", run)
    training, validation, scored = (
        denoising_pairs(config.data, split, grey=True) for split in ("train", "validation", config.data.split)
    )
    sigma = _known_sigma(config, training)
    task = boosted.Task(
        Architecture("denoise", sigma=sigma or _noise_level(training)),
        filters="six",
        grey_level=GREY_LEVEL,
        train=_sampler(training, config, run),
        validation=_sampler(validation, config, run),
        loss=lambda model, batch: squared_error(model(batch.observed), batch.target),
    )
    model = boosted.boost_model(task, config, run, "experts", start)
    validation = with_noise(validation, config.sigma * GREY_LEVEL)

    def validate(step: int) -> dict[str, float]:
        methods = {"estimate": partial(denoise, sigma=sigma, model=model)}
        return score_denoisers(methods, validation, run, "progress", step)["estimate"]

    boosted.learn_weights(model, task, config, run, "weights", validate)
    if run.is_main:
        save_model(model, run.model_path)
    return _score(model, scored, config, run)


def evaluate(config: Config, run: Run) -> Metrics:
    model = load_model(run.model_to_score(config, SHIPPED_MODEL), "denoise", run.device)
    pairs = denoising_pairs(config.data, config.data.split, grey=model.architecture.channels == 1)
    return _score(model, pairs, config, run)


def _score(model: Pipeline, pairs: Sequence[Pair], config: Config, run: Run) -> Metrics:
    sigma = _known_sigma(config, pairs)
    methods: dict[str, Denoiser] = {
        "input": lambda noisy: noisy,
        "non_local_means": partial(_non_local_means, sigma=sigma or _noise_level(pairs)),
    }
    if boosted.is_boosted(model):
        methods["unweighted"] = partial(denoise, sigma=sigma, model=boosted.without_weights(model))
    methods["model"] = partial(denoise, sigma=sigma, model=model)
    methods["learned"] = partial(denoise, sigma=sigma)  # the shipped model that `denoise` uses by default
    return score_denoisers(methods, with_noise(pairs, config.sigma * GREY_LEVEL), run, config.data.split)


def _known_sigma(config: Config, pairs: Sequence[Pair]) -> float | None:
    """None for real pairs: a model has to measure their noise, as it would for a user."""
    return config.sigma * GREY_LEVEL if pairs[0].kind == "clean" else None


def _noise_level(pairs: Sequence[Pair]) -> float:
    """The standard deviation of the noise in the observed images, kept above zero."""
    variance = fmean(
        float((pair.observed - pair.target).square().mean()) / (2 if pair.kind == "two_shots" else 1)
        for pair in pairs
    )
    return max(variance**0.5, 0.1 * GREY_LEVEL)


def _sampler(pairs: Sequence[Pair], config: Config, run: Run) -> Sampler:
    """Noisy crops and their noise, which is drawn afresh for clean photos."""
    crops, sigma = Crops(pairs, run.device), _known_sigma(config, pairs)

    def sample(count: int, generator: torch.Generator) -> Batch:
        batch = crops.sample(count, config.crop_size, generator)
        if sigma is None:
            return Batch(batch.observed, batch.observed - batch.target)
        noise = sigma * torch.randn(batch.target.shape, generator=generator, device=run.device)
        return Batch(batch.target + noise, noise)

    return sample


def _non_local_means(noisy: Tensor, sigma: float) -> Tensor:
    """scikit-image's, told the true noise level, with the settings that its documentation suggests."""
    from skimage.restoration import denoise_nl_means

    image = noisy[0].movedim(0, -1).cpu().numpy()
    clean = denoise_nl_means(
        image, patch_size=5, patch_distance=6, h=0.8 * sigma, sigma=sigma, channel_axis=-1
    )
    return torch.from_numpy(clean).reshape(image.shape).movedim(-1, 0)[None].to(noisy)
