"""Choosing a device, and the few things that differ between devices."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
import torch.distributed as dist

from intrinsic_torch.errors import InputError


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """The named device, checked to exist. "auto" takes the first of CUDA, MPS and the CPU that works."""
    present = {"cuda": torch.cuda.device_count, "mps": torch.mps.device_count, "cpu": lambda: 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count() and _works(kind)))
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in present:
        raise InputError(f"unknown device {str(name)!r}: choose auto, cpu, cuda, cuda:N or mps")
    if (device.index or 0) >= present[device.type]():
        raise InputError(f"device {str(name)!r} is not available on this machine")
    return device


def shared_device(name: str, workers: int) -> torch.device:
    """As `resolve_device`, for processes that exchange tensors, of which `workers` are on this machine."""
    if name == "auto":  # Decided without a trial, so that every worker decides alike.
        name = "cpu" if _why_not_shared(torch.device("cuda"), workers) else "cuda"
    device = resolve_device(name)
    if cause := _why_not_shared(device, workers):
        raise InputError(f"device {name!r} cannot be used by several workers: {cause}")
    return device


def _why_not_shared(device: torch.device, workers: int) -> str | None:
    if device.type == "mps":
        return "torch cannot exchange MPS tensors; use device=cpu"
    if device.type == "cuda" and not (dist.is_available() and dist.is_nccl_available()):
        return "this build of torch has no NCCL; use device=cpu"
    if device.type == "cuda" and workers > (torch.cuda.device_count() if device.index is None else 1):
        return f"each of the {workers} needs a GPU of its own"
    return None


@cache
def _works(kind: str) -> bool:
    """A GPU can be listed and still be too old for this build of torch, or its macOS too old for FFTs."""
    try:
        return kind == "cpu" or bool(torch.fft.irfft(torch.fft.rfft(torch.ones(4, device=kind))).sum() > 0)
    except (RuntimeError, AssertionError, TypeError):
        return False


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Suspend a caller's autocast: solves stall in half precision, and CPUs are slow at it."""
    is_on = device.type != "meta" and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else nullcontext()


def cache_sized(count: int, device: torch.device) -> int:
    """How many items to process at once, given the count that suits a CPU's cache.

    An accelerator needs far larger pieces to hide the cost of launching a kernel.
    """
    return count if device.type == "cpu" else count * 64
