"""The one gradient trainer: for the paper's α weights and for learned models alike."""

import io
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from tqdm import tqdm

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import write_bytes
from intrinsic_torch.settings import bounded, limited, positive
from intrinsic_torch.training.gradients import Loss, gradient_pass
from intrinsic_torch.training.muon import Muon
from intrinsic_torch.training.workers import agreed, process_group, worker_count, worker_rank


@dataclass
class TrainSettings:
    """The learning rate rises, then falls to zero by whichever of `steps` and `minutes` ends first."""

    steps: int = bounded(1000, 0)
    # 0 sets no time limit. A run that the clock ends cannot be repeated exactly.
    minutes: float = bounded(0.0, 0)
    # Over all workers together.
    batch_size: int = positive(8)
    learning_rate: float = positive(1e-3)
    # These two apply to convolution kernels. In long runs, high momentum overshoots and silences ReLUs.
    weight_decay: float = bounded(0.0, 0)
    momentum: float = limited(0.95, "at least 0 and below 1", lambda value: 0 <= value < 1)
    # Experts, biases and all else but kernels learn this many times faster.
    expert_speed: float = positive(1.0)
    warmup_steps: int = bounded(20, 0)
    max_gradient_norm: float = positive(1.0)
    log_every: int = positive(10)
    validate_every: int = positive(100)
    checkpoint_seconds: float = bounded(10.0, 0)
    # On CUDA, compute in bfloat16 and replay a recorded step. Needs fixed solver steps and batch shapes.
    # On a CPU, use Winograd's convolution.
    accelerate: bool = False


class _State:
    """Everything that a run needs to go on from where it stopped."""

    def __init__(self, model: nn.Module, settings: TrainSettings) -> None:
        self.model, self.step, self.seconds = model, 0, 0.0
        self.trainable = [each for each in model.parameters() if each.requires_grad]
        rate, self.expert_speed = settings.learning_rate, settings.expert_speed
        self.optimizers: list[torch.optim.Optimizer] = []
        if kernels := [each for each in self.trainable if each.ndim == 4]:
            self.optimizers.append(Muon(kernels, rate, settings.weight_decay, settings.momentum))
        if others := [each for each in self.trainable if each.ndim != 4]:
            self.optimizers.append(torch.optim.Adam(others, rate, betas=(0.9, 0.99)))

    def descend(self, rate: float, max_norm: float) -> None:
        nn.utils.clip_grad_norm_(self.trainable, max_norm)
        for parameter in self.trainable:
            # One overflowing batch must not ruin a long run, and testing for it would stall the device.
            assert parameter.grad is not None
            parameter.grad.nan_to_num_(0, 0, 0)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate if isinstance(optimizer, Muon) else rate * self.expert_speed
            optimizer.step()
        self.step += 1

    def save(self, path: Path) -> None:
        optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
        torch.save((self.model.state_dict(), optimizers, self.step, self.seconds), content := io.BytesIO())
        write_bytes(path, content.getvalue())

    def load(self, path: Path) -> None:
        try:
            weights, optimizers, self.step, self.seconds = torch.load(path, "cpu", weights_only=True)
            self.model.load_state_dict(weights)
            for optimizer, saved in zip(self.optimizers, optimizers, strict=True):
                optimizer.load_state_dict(saved)
        except Exception as error:  # Unpickling damaged bytes can raise almost anything.
            raise InputError(
                f"{path}: cannot resume: damaged, or from another model; delete it to restart"
            ) from error


def train(
    model: nn.Module,
    batches: Callable[[int], Batch],
    loss: Loss,
    settings: TrainSettings,
    checkpoint: Path | None = None,
    *,
    name: str = "training",
    after_step: Callable[[], object] = lambda: None,
    log: Callable[[dict[str, float], int], object] = lambda values, step: None,
    validate: Callable[[int], object] = lambda step: None,
) -> int:
    """Train the parameters that require gradients, in place, and return the number of steps taken.

    `batches(step)` is the whole batch of a step, on the model's device; workers each take a share, so
    `loss(model, batch)` must be a mean over examples. An existing `checkpoint` is resumed. Only the
    first worker writes it, and calls `log(values, step)` and `validate(step)`. `after_step()` puts the
    parameters back within their bounds, and also runs before the first step.
    """
    if settings.batch_size % worker_count():
        raise InputError(f"batch_size {settings.batch_size} cannot be shared by {worker_count()} workers")
    state, device, leads = _State(model, settings), next(model.parameters()).device, worker_rank() == 0
    if checkpoint is not None and checkpoint.exists():
        state.load(checkpoint)
    after_step()
    started, saved_at = time.monotonic() - state.seconds, state.seconds
    losses = []

    def progress() -> float:
        state.seconds = time.monotonic() - started
        by_clock = agreed(state.seconds / (60 * settings.minutes), device) if settings.minutes else 0.0
        return max(state.step / settings.steps, by_clock) if settings.steps else 1.0

    bar = tqdm(total=settings.steps, initial=state.step, desc=name, mininterval=1, disable=not leads)
    with process_group(device), bar:
        compute_gradients = gradient_pass(model, loss, settings.accelerate)
        done = progress()
        while done < 1:
            losses.append(compute_gradients(batches(state.step)[worker_rank() :: worker_count()]).clone())
            warmth = min((state.step + 1) / (settings.warmup_steps + 1), 1)
            rate = settings.learning_rate * warmth * min((1 - done) / 0.7, 1)
            state.descend(rate, settings.max_gradient_norm)
            after_step()
            bar.update()
            done = progress()
            if state.step % settings.log_every == 0 or done >= 1:
                mean_loss = float(torch.stack(losses).nanmean())
                losses.clear()
                if math.isnan(mean_loss):
                    raise InputError(f"training diverged by step {state.step}: lower learning_rate")
                bar.set_postfix(loss=f"{mean_loss:.4g}", refresh=False)
                if leads:
                    log({"loss/train": mean_loss, "learning_rate": rate}, state.step)
            if leads and (state.step % settings.validate_every == 0 or done >= 1):
                with torch.no_grad():
                    validate(state.step)
            if (
                leads
                and checkpoint
                and (state.seconds - saved_at >= settings.checkpoint_seconds or done >= 1)
            ):
                state.save(checkpoint)
                saved_at = state.seconds
    return state.step
