"""Train every parameter of a denoiser through the solver, from scratch or from a shipped model."""

from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch, Pair, held_out_batch, seeded_batches
from intrinsic_torch.data.camera import Draws, quantise
from intrinsic_torch.data.noisy import NoiseMix, NoisyCrops
from intrinsic_torch.data.sets import denoising_pairs
from intrinsic_torch.data.synthetic.graphics import GRAPHICS
from intrinsic_torch.denoising.api import denoise
from intrinsic_torch.denoising.loss import denoising_loss, gauge_loss
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.denoising.normalisation import to_working_range, working_range
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.fitting import fit, new_model
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.experiments.scoring import Denoiser, score_denoisers, with_noise
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.noise_profile import (
    profile_size,
)
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import channels_last, load_model, save_model
from intrinsic_torch.settings import bounded, one_of, positive
from intrinsic_torch.training import trainer
from intrinsic_torch.training.colour_start import colour_from_grey

_SCORED_SIDE = 128


@dataclass
class Round:
    train: trainer.TrainSettings = field(default_factory=trainer.TrainSettings)
    noise: NoiseMix = field(default_factory=NoiseMix)


@dataclass
class Config(ExperimentConfig):
    # With 3, a grey `init` becomes the start of a colour model.
    channels: int = one_of(1, (1, 3))
    # Fine-tuning: start from the shipped model for these channels, or from `init` with its own.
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
    # Then the gauge, which is cheap, trains further by itself, on more of what it finds hard.
    gauge_train: trainer.TrainSettings = field(default_factory=lambda: trainer.TrainSettings(steps=0))
    gauge_noise: NoiseMix = field(default_factory=NoiseMix)
    # Then the gauge is held still, and the rest learns to work with it, in rounds that each start afresh.
    further: dict[str, Round] = field(default_factory=dict)
    # The name of the further round to begin with, where `init` is the result of all that comes before it.
    begin_with: str | None = None
    # The white noise that clean photos are scored with, in grey levels of 255.
    sigmas: list[float] = positive([15.0, 25.0, 50.0])  # noqa: RUF009
    # Validation also scores this many crops of each kind of noise and of graphics in the mix.
    crops_of_each_kind: int = bounded(0, 0)

    @property
    def shipped(self) -> str:
        return "grey" if self.channels == 1 else "colour"


def train(config: Config, run: Run) -> Metrics:
    start = config.init or (config.shipped if config.from_shipped else None)
    model = _new_model(config) if start is None else _trained_model(start, config)
    model = channels_last(model.to(run.device).requires_grad_())
    channels = model.architecture.channels
    validation = denoising_pairs(config.data, "validation", grey=channels == 1)
    score = partial(_score, model, validation, _of_each_kind(validation, config), config, run)
    before = {} if start is None else score("before")

    pairs = denoising_pairs(config.data, "train", grey=channels == 1)

    def train_stages(each: Round, phase: str, seed: int) -> int:
        crops = partial(_crops, config=replace(config, noise=each.noise), run=run)
        return fit(
            model,
            _loss,
            each.train,
            run,
            batches=seeded_batches(crops(pairs), each.train.batch_size, seed, run.device, config.bulk),
            held_out=held_out_batch(crops(validation), 8 * each.train.batch_size, run.device),
            score=lambda step: score("model", step)["model"],
            phase=phase,
        )

    steps, names = 0, list(config.further)
    if config.begin_with is None:
        steps = train_stages(Round(config.train, config.noise), "training", config.seed)
        if config.gauge_train.steps:
            _train_gauge(model, pairs, validation, replace(config, noise=config.gauge_noise), run)
    assert model.gauge is not None
    model.gauge.requires_grad_(False)
    for index in range(names.index(config.begin_with) if config.begin_with else 0, len(names)):
        steps += train_stages(config.further[names[index]], names[index], config.seed + 2 + index)
    if run.is_main:
        save_model(model, run.model_path, half=True)
    run.say(f"Trained for {steps} steps. Scores on the validation split:")
    return before | score("model", steps)


def evaluate(config: Config, run: Run) -> Metrics:
    model = load_model(run.model_to_score(config, config.shipped), "denoise", run.device)
    pairs = denoising_pairs(config.data, config.data.split, grey=model.architecture.channels == 1)
    kinds = _of_each_kind(pairs, config) if config.data.split == "validation" else {}
    return _score(model, pairs, kinds, config, run, "model")


def _new_model(config: Config) -> Pipeline:
    stages, context = [config.stage] * config.stages, profile_size(config.channels)
    return new_model(
        Architecture(
            "denoise", config.channels, context, stages, config.gauge_width, local_gauge=config.local_gauge
        )
    )


def _trained_model(source: str, config: Config) -> Pipeline:
    model = load_model(source, "denoise")
    if model.gauge is None:
        raise InputError(f"{source}: a model of the paper's kind goes on training with experiment=denoise")
    gains_colour = config.channels > model.architecture.channels and not config.from_shipped
    return colour_from_grey(model) if gains_colour else model


def _loss(model: Pipeline, batch: Batch) -> Tensor:
    assert batch.context is not None
    profile, sigma = batch.context[:, :-1], batch.context[:, -1:, :1, :1]
    return denoising_loss(model, batch.observed, batch.target, profile, sigma)


def _train_gauge(
    model: Pipeline, training: list[Pair], validation: list[Pair], config: Config, run: Run
) -> None:
    assert model.gauge is not None
    settings = config.gauge_train
    fit(
        model.gauge,
        lambda gauge, batch: gauge_loss(gauge, batch.observed, batch.tensors()["context"][:, :-1]),
        settings,
        run,
        batches=seeded_batches(
            _crops(training, config, run), settings.batch_size, config.seed + 1, run.device, config.bulk
        ),
        held_out=held_out_batch(_crops(validation, config, run), 8 * settings.batch_size, run.device),
        phase="gauge",
    )


def _crops(pairs: list[Pair], config: Config, run: Run) -> NoisyCrops:
    # Public sets are ordinary 8-bit pictures, but a user's may have any range.
    if config.data.name == "folder":
        pairs = [_in_working_range(pair) for pair in pairs]
    return NoisyCrops(pairs, config.noise, len(pairs[0].target), config.crop, run.device)


def _in_working_range(pair: Pair) -> Pair:
    exposure = working_range(pair.observed[None])
    return pair.map(lambda image: to_working_range(image[None], *exposure)[0])


def _of_each_kind(pairs: list[Pair], config: Config) -> dict[str, Batch]:
    """Crops of each simulated noise, and of graphics with light white noise, the same in every run."""
    photos = [pair for pair in pairs if pair.kind == "clean"]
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
    photos = [pair for pair in pairs if pair.kind == "clean"]
    real = [pair for pair in pairs if pair.kind != "clean"]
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
