"""Train every parameter of a denoiser through the solver, from scratch or from a shipped model."""

from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch, Pair, seeded_batches
from intrinsic_torch.data.camera import Draws, quantise
from intrinsic_torch.data.noisy import NoiseMix, NoisyCrops
from intrinsic_torch.data.photos import clean_pair
from intrinsic_torch.data.synthetic.graphics import GRAPHICS
from intrinsic_torch.denoising.api import denoise
from intrinsic_torch.denoising.exposure import to_working_range, working_range
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.datasets import denoising_pairs
from intrinsic_torch.experiments.learned_training import new_model, train_and_save
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig, bounded, one_of, positive
from intrinsic_torch.experiments.scoring import Denoiser, score_denoisers, with_noise
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.noise_profile import (
    CELL,
    noise_level,
    overall_profile,
    profile_error,
    profile_planes,
    profile_size,
    white_profile,
)
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.filters import pad_to_multiple
from intrinsic_torch.models import channels_last, load_model
from intrinsic_torch.training import trainer

_SCORED_SIDE = 128


@dataclass
class Config(ExperimentConfig):
    channels: int = one_of(1, (1, 3))
    # Without `init`, start from the shipped model for these channels, not from scratch.
    from_shipped: bool = False
    stage: StageLayout = field(default_factory=StageLayout)
    stages: int = bounded(1, 1, 8)
    gauge_width: int = bounded(48, 2, 256)
    local_gauge: bool = False
    noise: NoiseMix = field(default_factory=NoiseMix)
    crop: int = bounded(96, 16)
    # How many steps' batches are made at once. A GPU wants many.
    bulk: int = positive(4)
    train: trainer.TrainSettings = field(default_factory=trainer.TrainSettings)
    # The white noise that clean photos are scored with, in grey levels of 255.
    sigmas: list[float] = field(default_factory=lambda: [15.0, 25.0, 50.0])
    # Validation also scores this many crops of each kind of noise and of graphics in the mix.
    crops_of_each_kind: int = bounded(0, 0)

    @property
    def shipped(self) -> str:
        return "grey" if self.channels == 1 else "colour"


def denoising_loss(model: Pipeline, batch: Batch) -> Tensor:
    """The root mean squared error, evened out over noise levels, plus the gauge's own error."""
    assert batch.context is not None and model.gauge is not None
    for stage in model.stages:
        stage.bound_weights()
    truth, told = batch.context[:, :-1], batch.context[:, -1:, :1, :1]
    estimate = model.gauge(pad_to_multiple(batch.observed, CELL))
    profile = torch.where(told < 0, estimate.detach(), white_profile(told, model.architecture.channels))
    noise = model(batch.observed - 0.5, profile_planes(profile))
    error = ((batch.observed - noise - batch.target).square().mean((1, 2, 3)) + (0.5 / 255) ** 2).sqrt()
    typical = 0.15 * (noise_level(overall_profile(truth)).flatten() + 2 / 255) ** 0.65
    return (error / typical).mean() + 0.2 * profile_error(estimate, truth)


def train(config: Config, run: Run) -> Metrics:
    start = config.init or (config.shipped if config.from_shipped else None)
    if start is None:
        stages, context = [config.stage] * config.stages, profile_size(config.channels)
        model = new_model(
            Architecture(
                "denoise",
                config.channels,
                context,
                stages,
                config.gauge_width,
                local_gauge=config.local_gauge,
            )
        )
    else:
        model = load_model(start, "denoise")
        if model.gauge is None:
            raise InputError(f"{start}: a model of the paper's kind goes on training with experiment=denoise")
    model = channels_last(model.to(run.device).requires_grad_())
    channels = model.architecture.channels
    validation = denoising_pairs(config.data, "validation", grey=channels == 1)
    crops = NoisyCrops(_training_pairs(config, channels), config.noise, channels, config.crop, run.device)
    score = partial(_score, model, validation, _of_each_kind(validation, config), config, run)
    before = {} if start is None else score("before")

    steps = train_and_save(
        model,
        seeded_batches(crops, config.train.batch_size, config.seed, run.device, config.bulk),
        denoising_loss,
        config.train,
        run,
        lambda step: score("model", step)["model"],
    )
    return before | score("model", steps)


def evaluate(config: Config, run: Run) -> Metrics:
    model = load_model(run.model_to_score(config, config.shipped), "denoise", run.device)
    pairs = denoising_pairs(config.data, config.data.split, grey=model.architecture.channels == 1)
    kinds = _of_each_kind(pairs, config) if config.data.split == "validation" else {}
    return _score(model, pairs, kinds, config, run, "model")


def _training_pairs(config: Config, channels: int) -> list[Pair]:
    pairs = denoising_pairs(config.data, "train", grey=channels == 1)
    # Public sets are ordinary 8-bit pictures, but a user's may have any range.
    return [_as_seen_by_the_model(pair) for pair in pairs] if config.data.name == "folder" else pairs


def _as_seen_by_the_model(pair: Pair) -> Pair:
    exposure = working_range(pair.observed[None])
    observed, target = (to_working_range(image[None], *exposure)[0] for image in (pair.observed, pair.target))
    if pair.observed is pair.target:
        return clean_pair(pair.name, target)
    return replace(pair, observed=observed, target=target)


def _of_each_kind(pairs: list[Pair], config: Config) -> dict[str, Batch]:
    """Crops of each simulated noise, and of graphics with light white noise, the same in every run."""
    photos = [pair for pair in pairs if pair.observed is pair.target]
    if not (photos and config.crops_of_each_kind):
        return {}
    # With photos alone under the noise, a few flat graphics cannot sway the mean.
    mix = replace(config.noise, white=1.0, graphics=0.0)
    crops = NoisyCrops(photos, mix, len(photos[0].target), _SCORED_SIDE, torch.device("cpu"))

    def draws() -> Draws:
        return Draws(config.crops_of_each_kind, torch.Generator().manual_seed(0))

    kinds = {name: make(draws()) for name, make in crops.kinds.items() if name != "white"}
    for index, kind in enumerate(GRAPHICS if config.noise.graphics else ()):
        clean = quantise(crops.graphics(index, each := draws()))
        kinds[kind.__name__] = Batch(quantise(clean + 8 / 255 * each.normal_like(clean)), clean)
    return kinds


@torch.no_grad()
def _score(
    model: Pipeline,
    pairs: list[Pair],
    kinds: dict[str, Batch],
    config: Config,
    run: Run,
    name: str,
    step: int = 0,
) -> Metrics:
    """Real pairs as they are, and clean photos with seeded, unclipped white noise at each of `sigmas`."""
    unaided: dict[str, Denoiser] = {"input": torch.clone, name: partial(denoise, model=model)}
    photos = [pair for pair in pairs if pair.observed is pair.target]
    real = [pair for pair in pairs if pair.observed is not pair.target]
    metrics = score_denoisers(unaided, real, run, name, step) if real else {}
    for sigma in config.sigmas if photos else ():
        methods: dict[str, Denoiser] = {
            **unaided,
            name: partial(denoise, model=model, sigma=sigma / 255),
            f"{name}, sigma estimated": unaided[name],
        }
        noisy = with_noise(photos, sigma / 255, config.seed)
        for method, scores in score_denoisers(methods, noisy, run, f"{name}_{sigma:g}", step).items():
            metrics.setdefault(method, {}).update(
                {f"{key}_{sigma:g}": scores[key] for key in ("psnr", "ssim")}
            )
    for kind, batch in kinds.items():
        batch = batch.to(run.device)
        for method, apply in unaided.items():
            decibels = psnr(apply(batch.observed), batch.target.clamp(0, 1))
            metrics.setdefault(method, {})[f"psnr_{kind}"] = float(decibels.mean())
    return metrics
