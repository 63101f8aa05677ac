"""Training in several processes under `torchrun`. A plain run is one worker."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from intrinsic_torch.data.batches import Batch


def worker_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def worker_rank() -> int:
    return int(os.environ.get("RANK", "0")) if worker_count() > 1 else 0


def worker_device(device: torch.device) -> torch.device:
    """This worker's own GPU, where `device` leaves the choice open."""
    if worker_count() > 1 and device.type == "cuda" and device.index is None:
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    return device


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other workers, if there are any and they have not met already."""
    if worker_count() == 1 or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def agreed(value: float, device: torch.device) -> float:
    """The largest of the workers' values, so that all of them act alike."""
    if worker_count() == 1:
        return value
    shared = torch.tensor(value, device=device)
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return float(shared)


def in_turns(lot: Callable[[int], Batch], first: int) -> list[Batch]:
    """A lot of examples for each worker, from the `first` on. Each makes one and hands it to the others."""
    own = lot(first + worker_rank()).map(torch.Tensor.contiguous)
    lots = [own if rank == worker_rank() else own.map(torch.empty_like) for rank in range(worker_count())]
    for rank, each in enumerate(lots if worker_count() > 1 else ()):
        for tensor in each.tensors().values():
            dist.broadcast(tensor, rank)
    return lots
