"""Choosing a device, and the few things that differ between devices."""

from contextlib import AbstractContextManager, nullcontext

import torch

from intrinsic_torch.errors import InputError


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """The named device, checked to exist. "auto" prefers CUDA, then MPS, then the CPU."""
    present = {"cuda": torch.cuda.device_count, "mps": torch.mps.device_count, "cpu": lambda: 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count()))
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in present:
        raise InputError(f"unknown device {str(name)!r}: choose auto, cpu, cuda, cuda:N or mps")
    if (device.index or 0) >= present[device.type]():
        raise InputError(f"device {str(name)!r} is not available on this machine")
    return device


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Suspend a caller's autocast: solves stall in half precision, and CPUs are slow at it."""
    is_on = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else nullcontext()


def cache_sized(count: int, device: torch.device) -> int:
    """How many items to process at once, given the count that suits a CPU's cache.

    An accelerator needs far larger pieces to hide the cost of launching a kernel.
    """
    return count if device.type == "cpu" else count * 64
