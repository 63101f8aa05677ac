"""Train every parameter of a denoiser through the solver, from scratch or from a shipped model."""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from intrinsic_torch.colour import luma
from intrinsic_torch.data.batches import Batch, Pair, seeded_batches
from intrinsic_torch.data.noisy import NoiseMix, NoisyCrops
from intrinsic_torch.data.photos import clean_pair, public_photos
from intrinsic_torch.data.polyu import polyu
from intrinsic_torch.denoising.api import denoise
from intrinsic_torch.denoising.exposure import to_working_range, working_range
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.datasets import denoising_pairs
from intrinsic_torch.experiments.learned_training import new_model, train_and_save
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig, bounded, one_of, positive
from intrinsic_torch.experiments.scoring import Denoiser, score_denoisers, with_noise
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.noise_gauge import (
    noise_level,
    profile_error,
    profile_planes,
    profile_size,
    scaled_profile,
)
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import channels_last, load_model
from intrinsic_torch.training import trainer


@dataclass
class Config(ExperimentConfig):
    channels: int = one_of(1, (1, 3))
    # Without `init`, start from the shipped model for these channels, not from scratch.
    from_shipped: bool = False
    stage: StageLayout = field(default_factory=StageLayout)
    stages: int = bounded(1, 1, 8)
    gauge_width: int = bounded(48, 2, 256)
    noise: NoiseMix = field(default_factory=NoiseMix)
    crop: int = bounded(96, 16)
    # How many steps' batches are made at once. A GPU wants many.
    bulk: int = positive(4)
    train: trainer.TrainSettings = field(default_factory=trainer.TrainSettings)
    # The white noise that clean photos are scored with, in grey levels of 255.
    sigmas: list[float] = field(default_factory=lambda: [15.0, 25.0, 50.0])

    @property
    def shipped(self) -> str:
        return "grey" if self.channels == 1 else "colour"


def denoising_loss(model: Pipeline, batch: Batch) -> Tensor:
    """The root mean squared error, evened out over noise levels, plus the gauge's own error."""
    assert batch.context is not None and model.gauge is not None
    for stage in model.stages:
        stage.bound_weights()
    truth, use_gauge, factor = batch.context.split([model.architecture.context, 1, 1], 1)
    estimate = model.gauge(batch.observed[:, None])
    profile = scaled_profile(torch.lerp(truth, estimate.detach(), use_gauge), factor)
    noise = model(batch.observed - 0.5, profile_planes(profile, batch.observed))
    error = ((batch.observed - noise - batch.target).square().mean((1, 2, 3)) + (0.5 / 255) ** 2).sqrt()
    typical = 0.15 * (noise_level(truth) + 2 / 255) ** 0.65
    return (error / typical).mean() + 0.2 * profile_error(estimate, truth)


def train(config: Config, run: Run) -> Metrics:
    start = config.init or (config.shipped if config.from_shipped else None)
    if start is None:
        stages = [config.stage] * config.stages
        context = profile_size(config.channels)
        model = new_model(Architecture("denoise", config.channels, context, stages, config.gauge_width))
    else:
        model = load_model(start, "denoise")
        if model.gauge is None:
            raise InputError(f"{start}: a model of the paper's kind goes on training with experiment=denoise")
    model = channels_last(model.to(run.device).requires_grad_())
    channels = model.architecture.channels
    validation = denoising_pairs(config.data, "validation", grey=channels == 1)
    crops = NoisyCrops(_training_pairs(config, channels), config.noise, channels, config.crop, run.device)
    before = {} if start is None else _score(model, validation, config, run, "before")

    steps = train_and_save(
        model,
        seeded_batches(crops, config.train.batch_size, config.seed, run.device, config.bulk),
        denoising_loss,
        config.train,
        run,
        lambda step: _score(model, validation, config, run, "model", step)["model"],
    )
    return before | _score(model, validation, config, run, "model", steps)


def evaluate(config: Config, run: Run) -> Metrics:
    model = load_model(run.model_to_score(config, config.shipped), "denoise", run.device)
    pairs = denoising_pairs(config.data, config.data.split, grey=model.architecture.channels == 1)
    return _score(model, pairs, config, run, "model")


def _training_pairs(config: Config, channels: int) -> list[Pair]:
    pairs = denoising_pairs(config.data, "train", grey=channels == 1)
    if config.data.name == "bsd" and config.noise.real:
        real = polyu("train", config.data.root)
        pairs += (
            real
            if channels == 3
            else [Pair(each.name, luma(each.observed), luma(each.target)) for each in real]
        )
    if config.data.name == "bsd" and channels == 1:
        pairs += public_photos("Train400", config.data.root)
    return [_as_seen_by_the_model(pair) for pair in pairs]


def _as_seen_by_the_model(pair: Pair) -> Pair:
    exposure = working_range(pair.observed[None])
    observed, target = (to_working_range(image[None], *exposure)[0] for image in (pair.observed, pair.target))
    return (
        clean_pair(pair.name, target) if pair.observed is pair.target else Pair(pair.name, observed, target)
    )


def _score(model: Pipeline, pairs: list[Pair], config: Config, run: Run, name: str, step: int = 0) -> Metrics:
    """Real pairs as they are, and clean photos with seeded, unclipped white noise at each of `sigmas`."""
    unaided = partial(denoise, model=model)
    if pairs[0].observed is not pairs[0].target:
        return score_denoisers({"input": torch.clone, name: unaided}, pairs, run, name, step)
    metrics: Metrics = {}
    for sigma in config.sigmas:
        methods: dict[str, Denoiser] = {
            "input": torch.clone,
            name: partial(unaided, sigma=sigma / 255),
            f"{name}, sigma estimated": unaided,
        }
        noisy = with_noise(pairs, sigma / 255, config.seed)
        for method, scores in score_denoisers(methods, noisy, run, f"{name}_{sigma:g}", step).items():
            metrics.setdefault(method, {}).update(
                {f"{key}_{sigma:g}": scores[key] for key in ("psnr", "ssim")}
            )
    return metrics
