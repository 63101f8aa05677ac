"""Preconditioners with next to no set-up: the diagonal, and the exact solve for uniform weights."""

import math

import torch
from torch import Tensor

from intrinsic_torch.autodiff import quotient
from intrinsic_torch.solver.conjugate_gradients import Operator
from intrinsic_torch.solver.filters import Filter
from intrinsic_torch.solver.normal_equations import NormalEquations


def safe_reciprocal(values: Tensor) -> Tensor:
    return quotient(1.0, values, values > torch.finfo(values.dtype).tiny)


def jacobi(system: NormalEquations) -> Operator:
    """Enough when each pixel has a firm constraint of its own, as in denoising."""
    return safe_reciprocal(system.diagonal).mul


class _CosineAxis:
    """The DCT along one axis by a real FFT of the same length (Makhoul 1980).

    Coefficients k and n - k are left as the real and imaginary parts of bin k: scaling them
    does not need them sorted.
    """

    def __init__(self, length: int, like: Tensor) -> None:
        places = torch.arange(length, device=like.device)
        self.length = length
        self.order = torch.cat([places[::2], places[1::2].flip(0)])
        self.unorder = self.order.argsort()
        bins = places[: length // 2 + 1].to(like.dtype)
        self.twiddle = torch.polar(torch.ones_like(bins), bins * (-math.pi / (2 * length)))
        self.frequencies = torch.stack([bins, length - bins], 1).flatten() * (math.pi / length)

    def transform(self, values: Tensor) -> Tensor:
        """Transform the last axis, then swap the last two."""
        spectrum = torch.fft.rfft(values.gather(-1, self.order.expand_as(values))).mul_(self.twiddle)
        return torch.view_as_real(spectrum).flatten(-2).mT

    def invert(self, coefficients: Tensor) -> Tensor:
        spectrum = torch.view_as_complex(coefficients.mT.contiguous().unflatten(-1, (-1, 2)))
        values = torch.fft.irfft(spectrum.mul_(self.twiddle.conj()), self.length)
        return values.gather(-1, self.unorder.expand_as(values))


def power_spectrum(kernel: Filter, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """The filter's squared gain at each pair of frequencies.

    Written with 1 - cos as a squared sine, which keeps its digits at the lowest frequencies.
    """
    correlation: dict[tuple[int, int], float] = {}
    for row, column, value in kernel.taps:
        for other_row, other_column, other_value in kernel.taps:
            lag = (abs(row - other_row), abs(column - other_column))
            correlation[lag] = correlation.get(lag, 0.0) + value * other_value
    gain_at_zero = sum(correlation.values()) * (kernel.ignores_constant == 0)
    power = vertical.new_zeros(1, 1) + gain_at_zero
    for (rows, columns), value in correlation.items():
        if rows or columns:
            down = 2 * torch.sin(vertical * (rows / 2))[:, None] ** 2
            across = 2 * torch.sin(horizontal * (columns / 2)) ** 2
            power = power - value * (down + across - down * across)
    return power


def spectral(system: NormalEquations) -> Operator:
    """Solve as if each filter had its mean weight everywhere. With derivatives, the Poisson solve."""
    like = system.weights[0]
    rows, columns = (_CosineAxis(length, like) for length in system.shape[2:])
    power = like.new_zeros(1)
    for each, weight in zip(system.bank.filters, system.weights, strict=True):
        mean_weight = weight.sum((-2, -1), keepdim=True) / max(weight.shape[-2] * weight.shape[-1], 1)
        power = power + mean_weight * power_spectrum(each, rows.frequencies, columns.frequencies)
    gain = safe_reciprocal(power)

    def solve(residual: Tensor) -> Tensor:
        return columns.invert(rows.invert(rows.transform(columns.transform(residual)).mul_(gain)))

    return solve
