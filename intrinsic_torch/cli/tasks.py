"""What a file command tells the runner."""

import argparse
import atexit
import gc
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intrinsic_torch.cli.planning import Job, Plan

if TYPE_CHECKING:
    from intrinsic_torch.io.picture import Picture


class Task(ABC):
    """One job is read while another is computed and others are written.

    A job that is too long to hold in memory leaves out `read` and `write`, and streams within `compute`.
    On Ray the task is pickled, and the three steps of a job run in turn on a worker, without `prepare`.
    """

    unit = "file"
    """What the progress bar and the summary count."""
    batch_pixels = 0
    """Up to this size, `compute` may get the pages of several jobs, and then gives a result for each page."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options

    @abstractmethod
    def plan(self, plan: Plan) -> None:
        """Add the jobs."""

    def prepare(self, device: str) -> None:  # noqa: B027
        """Load what every job needs, so that a fault in it ends the run with one line."""

    def read(self, job: Job) -> list["Picture"]:
        """The job's pages, checked to fit its outputs. It runs while torch loads, so it must not need it."""
        return []

    @abstractmethod
    def compute(self, job: Job, pages: list["Picture"]) -> Any: ...

    def write(self, job: Job, pages: list["Picture"], result: Any) -> str | None:
        """Write `job.outputs`, and return what there is to tell the user about the job."""
        return None


def preload_model(model: str | None, purpose: str, device: str) -> None:
    """For `Task.prepare`: import torch, check the device and load the model, if one is named."""
    with _quick_start():
        import torch

        from intrinsic_torch.devices import resolve_device
        from intrinsic_torch.experts.backbone import backbone_weights
        from intrinsic_torch.models import model_for

        found = resolve_device(device)
        if model is not None and model_for(model, purpose, found).architecture.has_guide:
            backbone_weights(found, torch.float32)


@contextmanager
def _quick_start() -> Iterator[None]:
    """Two settings for torch's import that only a process of our own may choose."""
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Far fewer page faults in large tensors.
    atexit.register(_skip_last_collection)
    gc.disable()  # The import makes many lasting objects, which it would search again and again.
    try:
        yield
        gc.freeze()
        gc.unfreeze()  # Together, these move them to the oldest generation.
    finally:
        gc.enable()


def _skip_last_collection() -> None:
    """Collecting torch's objects at exit takes half a second. But nanobind's modules would report a leak."""
    if not any(each.__module__ == "nanobind" for each in type.__subclasses__(type)):
        gc.freeze()
