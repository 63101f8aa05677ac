"""Train every parameter of a denoiser through the solver, from scratch or from a shipped model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor, nn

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
from intrinsic_torch.experiments.fitting import chosen_rounds, fit, new_model, round_as_saved
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.experiments.scoring import Denoiser, score_denoisers, with_noise
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.noise_gauge import NoiseGauge
from intrinsic_torch.experts.noise_profile import profile_size
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import channels_last, load_model, save_model
from intrinsic_torch.settings import bounded, one_of, positive
from intrinsic_torch.training import trainer
from intrinsic_torch.training.colour_start import colour_from_grey
from intrinsic_torch.training.gradients import Loss
from intrinsic_torch.training.workers import worker_rank

_SCORED_SIDE = 128


@dataclass
class Round:
    train: trainer.TrainSettings = field(default_factory=trainer.TrainSettings)
    noise: NoiseMix = field(default_factory=NoiseMix)


@dataclass
class Start(Round):
    """The first two rounds of a model: all of it, and then its gauge."""

    gauge_train: trainer.TrainSettings = field(default_factory=lambda: trainer.TrainSettings(steps=0))
    gauge_noise: NoiseMix = field(default_factory=NoiseMix)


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
    # Without `init`, a colour model starts from a grey one that is trained like this.
    grey: Start | None = None
    # Only these rounds, by name. To go on from the result of earlier ones, give it as `init`.
    rounds: list[str] | None = None
    # The white noise that clean photos are scored with, in grey levels of 255.
    sigmas: list[float] = positive([15.0, 25.0, 50.0])  # noqa: RUF009
    # Validation also scores this many crops of each kind of noise and of graphics in the mix.
    crops_of_each_kind: int = bounded(0, 0)

    @property
    def shipped(self) -> str:
        return "grey" if self.channels == 1 else "colour"


def train(config: Config, run: Run) -> Metrics:
    first = [*(["grey"] if config.grey else []), "training", "gauge"]
    chosen = chosen_rounds(first, config.further, config.rounds)
    start = config.init or (config.shipped if config.from_shipped else None)
    if start is None and config.grey and config.channels == 3 and "grey" in chosen:
        start = _grey_start(config, config.grey, run)
    model = _new_model(config) if start is None else _trained_model(start, config)
    training = _Training(model, config, run)
    before = {} if start is None else training.score("before")
    steps = training.all_of_it(Round(config.train, config.noise), "training") if "training" in chosen else 0
    if "gauge" in chosen:
        training.gauge(Round(config.gauge_train, config.gauge_noise), "gauge")
    for number, (name, each) in enumerate(config.further.items(), 2):
        if name in chosen:
            training.hold_gauge()
            steps += training.all_of_it(each, name, number)
    if run.is_main:
        save_model(training.model, run.model_path, half=True)
    run.say(f"Trained for {steps} steps. Scores on the validation split:")
    return before | training.score("model", steps)


class _Training:
    """A model with its data. Each round draws its batches from the seed plus its own number."""

    def __init__(self, model: Pipeline, config: Config, run: Run) -> None:
        self.model = channels_last(model.to(run.device).requires_grad_())
        self.config, self.run, grey = config, run, model.architecture.channels == 1
        self.validation = denoising_pairs(config.data, "validation", grey=grey)
        self.pairs = denoising_pairs(config.data, "train", grey=grey)
        kinds = _of_each_kind(self.validation, config)
        self.score = partial(_score, self.model, self.validation, kinds, config, run)

    def all_of_it(self, settings: Round, name: str, number: int = 0) -> int:
        return self._fit(
            self.model, _loss, settings, name, number, lambda step: self.score("model", step)["model"]
        )

    def gauge(self, settings: Round, name: str) -> None:
        assert self.model.gauge is not None
        if settings.train.steps:
            self._fit(self.model.gauge, _gauge_loss, settings, name, 1, lambda step: {})

    def hold_gauge(self) -> None:
        assert self.model.gauge is not None
        self.model.gauge.requires_grad_(False)
        round_as_saved(self.model)

    def _fit(
        self,
        part: nn.Module,
        loss: Loss,
        settings: Round,
        name: str,
        number: int,
        score: Callable[[int], dict[str, float]],
    ) -> int:
        config, run, size = self.config, self.run, settings.train.batch_size
        crops = partial(_crops, config=replace(config, noise=settings.noise), run=run)
        return fit(
            part,
            loss,
            settings.train,
            run,
            batches=seeded_batches(crops(self.pairs), size, config.seed + number, run.device, config.bulk),
            held_out=held_out_batch(crops(self.validation), 8 * size, run.device),
            score=score,
            phase=name,
        )


def _grey_start(config: Config, start: Start, run: Run) -> str:
    """Train a grey model, and return its file."""
    training = _Training(_new_model(replace(config, channels=1)), config, run)
    training.all_of_it(start, "grey")
    training.gauge(Round(start.gauge_train, start.gauge_noise), "grey_gauge")
    path = run.state_folder / f"grey_{worker_rank()}.safetensors"
    save_model(training.model, path, half=True)
    torch.manual_seed(config.seed)  # As if this file had been given as `init`.
    return str(path)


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


def _gauge_loss(gauge: NoiseGauge, batch: Batch) -> Tensor:
    return gauge_loss(gauge, batch.observed, batch.tensors()["context"][:, :-1])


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
