"""One forward and backward pass: plain, across workers, or replayed from a CUDA graph."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.experts.quantised import chains_run_by
from intrinsic_torch.training.winograd import run_chain
from intrinsic_torch.training.workers import worker_count

Loss = Callable[[Any, Batch], Tensor]


class _Objective(nn.Module):
    """The model and its loss as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.model, batch)


def gradient_pass(model: nn.Module, loss: Loss, accelerate: bool) -> Callable[[Batch], Tensor]:
    """A function that sets the gradient of each trainable parameter for a batch, and returns the loss."""
    on_cuda = accelerate and next(model.parameters()).is_cuda
    objective: nn.Module = _Objective(model, loss)
    if worker_count() > 1:
        objective = DistributedDataParallel(objective, find_unused_parameters=True)

    def run(batch: Batch) -> Tensor:
        model.zero_grad()
        with (
            torch.autocast(batch.observed.device.type, torch.bfloat16, enabled=on_cuda, cache_enabled=False),
            chains_run_by(run_chain) if accelerate and batch.observed.is_cpu else nullcontext(),
        ):
            value = objective(batch)
        value.backward()
        for parameter in model.parameters():
            if parameter.requires_grad and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return value.detach()

    return _Replay(run) if on_cuda and worker_count() == 1 else run


class _Replay:
    """These models are so small that launching their kernels takes longer than running them."""

    def __init__(self, run: Callable[[Batch], Tensor]) -> None:
        self.run = run
        self.graph = torch.cuda.CUDAGraph()
        self.inputs: Batch | None = None

    def __call__(self, batch: Batch) -> Tensor:
        if self.inputs is None:
            self.inputs = batch.map(torch.clone)
            self.value = self._record(self.inputs)
        for name, tensor in batch.tensors().items():
            getattr(self.inputs, name).copy_(tensor)
        self.graph.replay()
        return self.value

    def _record(self, batch: Batch) -> Tensor:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            with torch.cuda.stream(stream):
                self.run(batch)  # Libraries choose their kernels and allocate on a first call.
            with torch.cuda.graph(self.graph, stream=stream):
                return self.run(batch)
