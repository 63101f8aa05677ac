"""How far a small residual can be from a small error, when some constraints are much weaker than others."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.solver.conjugate_gradients import peak
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.preconditioners import power_spectrum, safe_reciprocal


class Conditioning(NamedTuple):
    """Estimates for a system and its preconditioner, in the worst plane."""

    understatement: float
    """How many times larger the error can be than the preconditioned residual."""
    amplification: float
    """The error that rounding leaves, in units of the precision."""


def plain_conditioning(system: NormalEquations) -> Conditioning:
    """Without a preconditioner. The smoothest image is about as much softer as there are pixels."""
    weakest, strongest = system.ranges.weakest.amin(0), system.ranges.strongest.amax(0)
    softness = math.prod(system.shape[2:]) / weakest
    return Conditioning(max(float(softness.max()), 1.0), float((strongest * softness).max()))


def spectral_conditioning(system: NormalEquations) -> Conditioning:
    """The system is no softer than if each filter had its weakest weight everywhere."""
    (rows, row_shares), (columns, column_shares) = map(_octaves, system.shape[2:])
    gains = torch.stack(
        [power_spectrum(each, rows, columns).expand(len(rows), len(columns)) for each in system.bank.filters]
    )
    ranges = system.ranges
    weakest, mean, strongest = (
        torch.einsum("kp,kyx->pyx", weights, gains)
        for weights in (ranges.weakest.nan_to_num(posinf=0), ranges.mean, ranges.strongest)
    )
    softness = safe_reciprocal(weakest)
    # Rounding is white noise, as large as the strongest constraints.
    noise = strongest.amax((1, 2), keepdim=True)
    variance = (noise * softness).square() @ column_shares @ row_shares
    return Conditioning(max(float((mean * softness).max()), 1.0), float(variance.max().sqrt()))


def rounding_of_responses(system: NormalEquations, image: Tensor) -> float:
    """The share of WCx that rounding x loses. Weak constraints make x large, and strong ones then cancel."""
    pulls = zip(system.weights, system.bank.apply(image), strict=True)
    largest = torch.stack([peak(weight * each) for weight, each in pulls if each.numel()]).amax(0)
    return torch.finfo(image.dtype).eps * float((peak(system.diagonal * image) / largest).max())


def _octaves(length: int) -> tuple[Tensor, Tensor]:
    """The DCT's frequencies 0, 1, 2, 4 and so on, and the share of all that each stands for."""
    edges = [0, *(2**octave for octave in range((length - 1).bit_length())), length]
    shares = torch.tensor(edges, dtype=torch.float64, device="cpu") / length
    return math.pi * shares[:-1], shares.diff()
