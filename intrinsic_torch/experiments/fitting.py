"""Gradient training inside a run. This is the one place that joins the trainer to the dashboard."""

from collections.abc import Callable, Iterable
from statistics import fmean

import torch
from torch import nn

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.run import Run
from intrinsic_torch.experts.architecture import Architecture
from intrinsic_torch.experts.descriptors import LearnedDescriptor
from intrinsic_torch.experts.pipeline import Pipeline, Stage
from intrinsic_torch.solver.strategies import ToTolerance
from intrinsic_torch.training import trainer
from intrinsic_torch.training.gradients import Loss

_FIRST_ROUNDS = ("grey", "grey_gauge", "training", "gauge")


def new_model(architecture: Architecture) -> Pipeline:
    """A model to train from scratch."""
    model = Pipeline(architecture)
    for stage in model.stages:
        if isinstance(stage.descriptor, LearnedDescriptor):
            stage.descriptor.start_as_identity()
    return model


def chosen_rounds(first: list[str], further: Iterable[str], wanted: list[str] | None) -> list[str]:
    """The names of the rounds to run: those that are `wanted`, or else the `first` and the `further` ones."""
    if unfit := [name for name in further if name in _FIRST_ROUNDS or not name.isidentifier()]:
        raise InputError(f"further.{unfit[0]}: a round needs a plain name of its own, such as third")
    names = [*first, *further]
    if unknown := [name for name in wanted or () if name not in names]:
        raise InputError(f"rounds: there is no {unknown[0]}; choose from {', '.join(names)}")
    return names if wanted is None else wanted


@torch.no_grad()
def round_as_saved(model: nn.Module) -> None:
    """Round the kernels as a model file does, so that a run can equally go on from one."""
    for each in model.parameters():
        each.copy_(each.half() if each.ndim == 4 else each)


def fit(
    model: nn.Module,
    loss: Loss,
    settings: trainer.TrainSettings,
    run: Run,
    *,
    batches: Callable[[int], Batch],
    held_out: Batch,
    score: Callable[[int], dict[str, float]] = lambda step: {},
    phase: str = "training",
) -> int:
    """Train `model` in place, resuming if the run has begun this `phase`, and return the number of steps.

    The `loss` of the `held_out` examples is plotted beside that of the `batches`, on the same scale.
    `score(step)` gives further validation curves.
    """
    stages = [each for each in model.modules() if isinstance(each, Stage)]

    def bound_weights() -> None:
        for stage in stages:
            if stage.layout.solver_steps:
                stage.bound_weights()

    def plot(values: dict[str, float], step: int) -> None:
        run.dashboard.scalars({f"{phase}/{name}": value for name, value in values.items()}, step)

    def log(values: dict[str, float], step: int) -> None:
        steps = [stage.solver.steps for stage in stages if isinstance(stage.solver, ToTolerance)]
        plot(values | ({"solver_steps": sum(steps)} if steps else {}), step)

    @torch.no_grad()
    def plot_held_out_loss(step: int) -> None:
        size = settings.batch_size
        parts = [held_out[start : start + size] for start in range(0, len(held_out), size)]
        losses = [float(loss(model, part)) for part in parts]
        plot({"loss/validation": fmean(losses, [len(part) for part in parts])}, step)

    def validate(step: int) -> None:
        plot_held_out_loss(step)
        plot({f"validation/{name}": value for name, value in score(step).items()}, step)
        if stages:
            run.dashboard.histogram(f"{phase}/alpha", stages[-1].experts.alpha.abs(), step)

    checkpoint = run.state_folder / f"{phase}.pt"
    if run.is_main and not checkpoint.exists():
        plot_held_out_loss(0)
    return trainer.train(
        model,
        batches,
        loss,
        settings,
        checkpoint,
        name=phase,
        after_step=bound_weights,
        log=log,
        validate=validate,
    )
