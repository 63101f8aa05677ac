"""The paper's training, for either task: boost the experts, then learn their weights through the solver.

Batches here are in the pipeline's terms: `observed` is its input and `target` the component.
"""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from tqdm import trange

from intrinsic_torch.data.batches import Sampler, held_out_batch, seeded_batches
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.fitting import fit
from intrinsic_torch.experiments.run import Run
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.boosting import Booster
from intrinsic_torch.experts.mixture import ExpertBoost
from intrinsic_torch.experts.pipeline import Pipeline, Stage
from intrinsic_torch.io.archive import read_archive, write_archive
from intrinsic_torch.models import load_model
from intrinsic_torch.settings import bounded, one_of, positive
from intrinsic_torch.training import trainer
from intrinsic_torch.training.gradients import Loss

_SHARE_OF_PIXELS = 0.25  # neighbouring patches say nearly the same, so a crop gives only some of its own
_VALIDATION_SAMPLES = 20_000
_CURVE_POINTS = 25


@dataclass
class BoostSettings:
    patches: str = one_of("multiscale", ("basic", "multiscale"))
    n_experts: int = bounded(1000, 1, 50_000)
    bandwidth: float = positive(384.0)  # in squared grey levels
    shared_prototypes: bool = False
    criterion: str = one_of("squared", ("squared", "lorentzian"))
    samples: int = bounded(300_000, 100)
    random_share: float = bounded(0.25, 0, 1)
    ridge: float = positive(1.0)


@dataclass
class BoostedConfig(ExperimentConfig):
    boost: BoostSettings = field(default_factory=BoostSettings)
    train: trainer.TrainSettings = field(default_factory=trainer.TrainSettings)  # of the weights
    # Beyond the paper: gradients train the prototypes and coefficients along with the weights.
    refine_experts: bool = False
    crop_size: int = bounded(128, 8, 4096)


@dataclass
class Task:
    """What differs between shading and denoising."""

    architecture: Architecture  # its stages are filled in here
    filters: str
    grey_level: float  # one 8-bit step, in the pipeline's units
    train: Sampler
    validation: Sampler
    loss: Loss


def starting_model(config: ExperimentConfig, task: str, run: Run) -> Pipeline | None:
    """The model that `init` names, if any."""
    if config.init is None:
        return None
    model = load_model(config.init, task, run.device)
    if not is_boosted(model):
        experiment = "finetune" if task == "denoise" else "shading_finetune"
        raise InputError(f"{config.init}: a learned model goes on training with experiment={experiment}")
    return model


def is_boosted(model: Pipeline) -> bool:
    return [stage.descriptor != "learned" for stage in model.architecture.stages] == [True]


def without_weights(model: Pipeline) -> Pipeline:
    """The same experts with every α at 1."""
    model = copy.deepcopy(model)
    model.get_parameter("stages.0.experts.alpha").data.fill_(1)
    return model


def boost_model(
    task: Task, config: BoostedConfig, run: Run, label: str, start: Pipeline | None = None, **changes: object
) -> Pipeline:
    """A frozen model with `boost.n_experts` experts, on top of any in `start`. `changes` vary `boost`."""
    settings = replace(config.boost, **changes)  # type: ignore[arg-type]
    layout = StageLayout(
        descriptor=settings.patches,
        filters=task.filters,
        n_experts=settings.n_experts,
        bandwidth=settings.bandwidth * task.grey_level**2,
        shared_prototypes=settings.shared_prototypes,
    )
    earlier = None if start is None else only_stage(start)
    if earlier is not None:
        layout = replace(earlier.layout, n_experts=earlier.layout.n_experts + settings.n_experts)
    model = Pipeline(replace(task.architecture, stages=[layout])).to(run.device)
    stage = only_stage(model)

    generator = torch.Generator(run.device).manual_seed(config.seed)
    booster = Booster(
        *patch_samples(stage, task.train, settings.samples, generator),
        layout.bandwidth,
        shared=layout.shared_prototypes,
        criterion=settings.criterion,
        grey_level=task.grey_level,
        random_share=settings.random_share,
        ridge=settings.ridge,
        seed=config.seed,
    )
    held_out = patch_samples(stage, task.validation, min(settings.samples, _VALIDATION_SAMPLES), generator)
    state = run.state_folder / f"boosting_{label}.safetensors"
    if state.exists():
        _, saved = read_archive(state, "boosting")
        booster.adopt(saved["prototypes"], saved["coefficients"])
        booster.unused.copy_(saved["unused"])
    elif earlier is not None:
        booster.adopt(earlier.experts.prototypes, earlier.experts.coefficients)

    saved_at, total = time.monotonic(), layout.n_experts
    progress = {"initial": len(booster), "total": total, "mininterval": 1, "disable": not run.is_main}
    for count in trange(len(booster) + 1, total + 1, desc=f"boosting {label}", unit="expert", **progress):
        booster.step()
        if count in (1, total) or count % -(-total // _CURVE_POINTS) == 0:
            _log_errors(booster, held_out, run, label)
        if run.is_main and (count == total or time.monotonic() - saved_at >= config.train.checkpoint_seconds):
            prototypes, coefficients = booster.experts()
            tensors = {
                "prototypes": prototypes,
                "coefficients": coefficients,
                "unused": booster.unused.bool(),
            }
            write_archive(state, "boosting", {}, tensors)
            saved_at = time.monotonic()

    stage.experts = ExpertBoost(*booster.experts(), layout.bandwidth)
    if earlier is not None:
        stage.experts.alpha.data[: earlier.layout.n_experts] = earlier.experts.alpha
    _show_prototypes(stage, run, label)
    return model.requires_grad_(False)


def learn_weights(
    model: Pipeline,
    task: Task,
    config: BoostedConfig,
    run: Run,
    label: str,
    score: Callable[[int], dict[str, float]],
) -> None:
    """Train α, and any refinement, in place. `score(step)` gives the validation scores to plot."""
    only_stage(model).experts.requires_grad_(config.refine_experts).alpha.requires_grad_()
    fit(
        model,
        task.loss,
        config.train,
        run,
        batches=seeded_batches(task.train, config.train.batch_size, config.seed, run.device),
        held_out=held_out_batch(task.validation, 4 * config.train.batch_size, run.device),
        score=score,
        phase=label,
    )
    model.requires_grad_(False)


def only_stage(model: Pipeline) -> Stage:
    (stage,) = model.stages
    assert isinstance(stage, Stage)
    return stage


def patch_samples(
    stage: Stage, sample: Sampler, count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """`(count, d)` patches from random crops, and the component's `(count, K)` filter responses."""
    patches, targets, found, empty_draws = [], [], 0, 0
    while found < count:
        batch = sample(8, generator)
        inside = torch.ones_like(batch.target, dtype=torch.bool) if batch.mask is None else batch.mask
        responses = batch.target.new_full((len(stage.bank), *batch.target.shape), torch.nan)
        places = zip(stage.bank.centres(responses.unbind()), stage.bank.inside(inside), strict=True)
        for (place, kept), response in zip(places, stage.bank.apply(batch.target), strict=True):
            place.copy_(response.where(kept, torch.nan))
        responses = responses.flatten(1).T
        drawn = torch.rand(len(responses), generator=generator, device=responses.device) < _SHARE_OF_PIXELS
        drawn &= responses.isfinite().all(1)
        ((every_patch, _),) = stage.descriptor(batch.observed, None)
        patches.append(every_patch[drawn])
        targets.append(responses[drawn])
        found += len(targets[-1])
        empty_draws = 0 if len(targets[-1]) else empty_draws + 1
        if empty_draws == 100:
            raise InputError("the images are black, or their masks are empty: there is nothing to learn from")
    return torch.cat(patches)[:count], torch.cat(targets)[:count]


def _log_errors(booster: Booster, held_out: tuple[Tensor, Tensor], run: Run, label: str) -> None:
    patches, targets = held_out
    with torch.no_grad():
        estimates, _ = ExpertBoost(*booster.experts(), booster.mixture.bandwidth)(patches)
    errors = {
        "train": booster.error(),
        "validation": booster.criterion.loss(estimates, booster.criterion.encode(targets)).mean(),
    }
    run.dashboard.scalars(
        {f"boosting_{label}/loss/{name}": float(each) for name, each in errors.items()}, len(booster)
    )


def _show_prototypes(stage: Stage, run: Run, label: str) -> None:
    """The first gate's first prototypes. A multiscale one is three 3×3 windows, fine at the top."""
    from torchvision.utils import make_grid

    tiles = stage.experts.prototypes.detach()[0, :144]
    tiles = tiles.view(len(tiles), 1, -1, 5 if stage.layout.descriptor == "basic" else 3)
    tiles = 0.5 + 0.5 * tiles / tiles.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-12)
    grid = make_grid(tiles, nrow=12 if stage.layout.descriptor == "basic" else 18, padding=1, pad_value=1)
    run.dashboard.pictures(f"prototypes_{label}", {"prototypes": [grid]})
