"""Seeing through forward mode and `torch.func`, whose tensors cannot be read or given to every kernel."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

Made = TypeVar("Made")


def untransformed(make: Callable[[], Made]) -> Made:
    """For weights that outlive a call: the caller's transform or inference mode would mark them for good."""
    with ThreadPoolExecutor(1) as pool:  # Each acts on one thread alone.
        return pool.submit(make).result()


def plain(tensor: Tensor) -> Tensor:
    """The values alone, of all items under `vmap`. For checks: no result may be computed from them."""
    return tensor.detach() if torch.compiler.is_compiling() else torch.func.debug_unwrap(tensor.detach())


def extremes(tensor: Tensor) -> tuple[float, float]:
    """The least and the greatest value: NaN if there is one, and zero for an empty tensor."""
    if not tensor.numel():
        return 0.0, 0.0
    least, greatest = plain(tensor).aminmax()
    return float(least), float(greatest)


def is_finite(tensor: Tensor) -> bool:
    return all(map(math.isfinite, extremes(tensor)))


def has_tangent(tensor: Tensor) -> bool:
    return unpack_dual(tensor).tangent is not None


def is_transformed(tensor: Tensor) -> bool:
    """Whether it is in forward mode or under `torch.func`. A compiler sees to those by itself."""
    if torch.compiler.is_compiling():
        return False
    return torch.func.debug_unwrap(tensor) is not tensor or has_tangent(tensor)


def is_differentiated(tensor: Tensor) -> bool:
    """Whether any kind of derivative may be taken through it, so that it must not be overwritten."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or is_transformed(tensor)


def quotient(numerator: Tensor | float, denominator: Tensor, where: Tensor) -> Tensor:
    """Zero outside `where`. A plain `torch.where` would let a division by zero into the derivatives."""
    return torch.where(where, numerator / denominator.where(where, 1), 0)


def root(squares: Tensor) -> Tensor:
    """A square root whose derivatives are finite at zero."""
    return squares.clamp_min(1e-24).sqrt()
