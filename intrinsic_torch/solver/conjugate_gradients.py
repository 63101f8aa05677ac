"""Batched, preconditioned conjugate gradients."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.autodiff import is_differentiated, quotient

Operator = Callable[[Tensor], Tensor]

_STEPS_BETWEEN_ACCELERATOR_CHECKS = 8


class Solution(NamedTuple):
    image: Tensor
    steps: int
    converged: bool


def inner(first: Tensor, second: Tensor) -> Tensor:
    """The inner product of each `(H, W)` plane, shaped to broadcast."""
    return (first * second).sum((-2, -1), keepdim=True)


def peak(values: Tensor) -> Tensor:
    """The largest magnitude in each plane, kept above zero so that one can divide by it."""
    return values.abs().amax((-2, -1), keepdim=True).clamp_min(torch.finfo(values.dtype).tiny)


def relative_norm(values: Tensor, reference: Tensor) -> Tensor:
    """Each plane's norm over that of the reference's plane. Zero over zero is zero."""
    scale = peak(reference)
    values, reference = values / scale, reference / scale
    return (inner(values, values) / inner(reference, reference).clamp_min(1)).sqrt()


def conjugate_gradients(
    operator: Operator,
    right_hand_side: Tensor,
    preconditioner: Operator,
    max_steps: int,
    rtol: float | None = None,
    pixel_rtol: float = math.inf,
) -> Solution:
    """Solve `operator(x) = right_hand_side` from zero, each `(H, W)` plane by itself.

    A plane is frozen once its residual has shrunk by `rtol`, in both the plain norm and the
    preconditioner's. The second follows the smooth errors that the first hardly sees. Neither sees
    weakly held pixels, so the preconditioned residual must also lie within `pixel_rtol` of the
    image's peak everywhere. Without `rtol` it takes `max_steps` steps and never waits for the device.
    """
    # Planes are solved at unit scale so that squares neither overflow nor vanish.
    scale = peak(right_hand_side.detach())
    add_product = Tensor.addcmul if is_differentiated(right_hand_side) else Tensor.addcmul_
    residual = right_hand_side / scale
    image = torch.zeros_like(residual)
    direction = preconditioner(residual)
    energy = inner(residual, direction)
    floor = torch.finfo(residual.dtype).eps if rtol is None else rtol
    energy_goal = energy * floor**2
    norm_goal = None if rtol is None else inner(residual, residual) * rtol**2
    active = energy > 0
    # Asking an accelerator whether it has finished stalls it, so ask seldom.
    check_every = 1 if residual.device.type == "cpu" else _STEPS_BETWEEN_ACCELERATOR_CHECKS

    for step in range(1, max_steps + 1):
        product = operator(direction)
        curvature = inner(direction, product)
        length = quotient(energy, curvature, active & (curvature > 0))
        image = add_product(image, length, direction)
        if rtol is None and step == max_steps:
            break
        residual = add_product(residual, length, product, value=-1)
        preconditioned = preconditioner(residual)
        previous, energy = energy, inner(residual, preconditioned)
        unfinished = energy > energy_goal
        if norm_goal is not None:
            unfinished |= inner(residual, residual) > norm_goal
            if pixel_rtol < math.inf and (check_every > 1 or (active & ~unfinished).any()):
                unfinished |= peak(preconditioned) > pixel_rtol * peak(image)
        active = active & unfinished
        if rtol is not None and step % check_every == 0 and not active.any():
            break
        direction = add_product(preconditioned, quotient(energy, previous, active), direction)
    return Solution(image.mul_(scale), step, rtol is None or not active.any())
