"""Gradient training inside a run. This is the one place that joins the trainer to the dashboard."""

from collections.abc import Callable
from statistics import fmean

import torch
from torch import nn

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.experiments.run import Run
from intrinsic_torch.experts.architecture import Architecture
from intrinsic_torch.experts.descriptors import LearnedDescriptor
from intrinsic_torch.experts.pipeline import Pipeline, Stage
from intrinsic_torch.solver.strategies import ToTolerance
from intrinsic_torch.training import trainer
from intrinsic_torch.training.gradients import Loss


def new_model(architecture: Architecture) -> Pipeline:
    """A model to train from scratch."""
    model = Pipeline(architecture)
    for stage in model.stages:
        if isinstance(stage.descriptor, LearnedDescriptor):
            stage.descriptor.start_as_identity()
    return model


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
