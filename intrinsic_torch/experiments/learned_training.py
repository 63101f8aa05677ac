"""Gradient training of a learned model inside a run: its checkpoint, curves and saved result."""

from collections.abc import Callable

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.experiments.run import Run
from intrinsic_torch.experts.architecture import Architecture
from intrinsic_torch.experts.descriptors import LearnedDescriptor
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import save_model
from intrinsic_torch.training import trainer
from intrinsic_torch.training.gradients import Loss


def new_model(architecture: Architecture) -> Pipeline:
    """A model to train from scratch."""
    model = Pipeline(architecture)
    for stage in model.stages:
        if isinstance(stage.descriptor, LearnedDescriptor):
            stage.descriptor.start_as_identity()
    return model


def train_and_save(
    model: Pipeline,
    batches: Callable[[int], Batch],
    loss: Loss,
    settings: trainer.TrainSettings,
    run: Run,
    score: Callable[[int], dict[str, float]],
) -> int:
    """Return the number of steps taken. `score(step)` gives the model's scores on the validation split."""

    def log(name: str, value: float, step: int) -> None:
        run.dashboard.scalars({name: value}, step)

    def validate(step: int) -> None:
        run.dashboard.scalars({f"validation/{name}": value for name, value in score(step).items()}, step)
        run.dashboard.histogram("alpha", model.stages[-1].experts.alpha.abs(), step)

    steps = trainer.train(model, batches, loss, settings, run.state_folder / "training.pt", log, validate)
    if run.is_main:
        save_model(model, run.model_path, half=True)
    run.say(f"Trained for {steps} steps. Scores on the validation split:")
    return steps
