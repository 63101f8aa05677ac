"""The matrix CᵀWC of the weighted least-squares problem, never formed."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.solver.filters import FilterBank


def highest_precision(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


class Ranges(NamedTuple):
    """The weights of each of `K` filters in each of `P` planes, summed up as `(K, P)` float64 on the CPU."""

    weakest: Tensor  # of those above zero; infinite if there is none
    mean: Tensor
    strongest: Tensor
    all_positive: bool


class NormalEquations:
    """One system for each image and channel. Weights are `(B, C, h, w)`, or `(B, 1, h, w)` if shared.

    `unit` is what the weights of each plane have been divided by, if they have.
    """

    def __init__(
        self, bank: FilterBank, weights: Sequence[Tensor], shape: Sequence[int], unit: Tensor | None = None
    ) -> None:
        self.bank = bank
        self.weights = list(weights)
        self.shape = tuple(shape)
        self.dtype = weights[0].dtype
        self.unit = unit

    def __call__(self, image: Tensor) -> Tensor:
        return self.right_hand_side(self.bank.apply(image))

    def right_hand_side(self, responses: Sequence[Tensor]) -> Tensor:
        """CᵀW times the responses."""
        total = responses[0].new_zeros(self.shape)
        for each, response, weight in zip(self.bank.filters, responses, self.weights, strict=True):
            each.add_adjoint(total, response, weight)
        return total

    @cached_property
    def ranges(self) -> Ranges:
        summaries, all_positive = [], True
        for weight in self.weights:
            weight = weight if weight.numel() else weight.new_zeros(1, 1, 1, 1)
            weakest = weight.amin((2, 3))
            if not weakest.all():
                weakest, all_positive = torch.where(weight > 0, weight, torch.inf).amin((2, 3)), False
            summary = torch.stack([weakest, weight.mean((2, 3)), weight.amax((2, 3))])
            summaries.append(summary.expand(3, *self.shape[:2]).flatten(1))
        weakest, mean, strongest = torch.stack(summaries, 1).cpu().double()
        return Ranges(weakest, mean, strongest, all_positive)

    @cached_property
    def contrast(self) -> float:
        """The largest ratio of two positive weights in one plane."""
        return float((self.ranges.strongest.amax(0) / self.ranges.weakest.amin(0)).max())

    def normalised(self) -> "NormalEquations":
        """The same in the highest precision, with a strongest weight of 1 in each plane."""
        device, strongest = self.weights[0].device, self.ranges.strongest.amax(0)
        unit = torch.where(strongest > 0, strongest, 1).view(*self.shape[:2], 1, 1)
        unit = unit.to(highest_precision(device)).to(device)
        return NormalEquations(self.bank, [weight / unit for weight in self.weights], self.shape, unit)

    @property
    def diagonal(self) -> Tensor:
        leading = [max([weight.shape[axis] for weight in self.weights]) for axis in (0, 1)]
        total = self.weights[0].new_zeros(*leading, *self.shape[2:])
        for each, weight in zip(self.bank.filters, self.weights, strict=True):
            for row, column, value in each.taps:
                each.window(total, row, column).add_(weight, alpha=value * value)
        return total

    def links(self) -> tuple[Tensor, Tensor, Tensor]:
        """Flat pixel indices of each pair that a constraint ties together, and the tie's strength."""
        pixels = torch.arange(torch.Size(self.shape).numel(), device=self.weights[0].device).view(self.shape)
        empty = pixels.new_empty(0)
        starts, ends, strengths = [empty], [empty], [self.weights[0].new_empty(0)]
        for each, weight in zip(self.bank.filters, self.weights, strict=True):
            first, *others = each.windows(pixels)
            for other, (*_, value) in zip(others, each.taps[1:], strict=True):
                starts.append(first.flatten())
                ends.append(other.flatten())
                strengths.append((weight * value**2).expand_as(first).flatten())
        strength = torch.cat(strengths)
        kept = strength.nonzero()[:, 0]
        return torch.cat(starts)[kept], torch.cat(ends)[kept], strength[kept]

    def anchoring(self) -> Tensor:
        """For each pixel, the weight of the constraints that fix its level and not just a difference."""
        total = self.weights[0].new_zeros(self.shape)
        for each, weight in zip(self.bank.filters, self.weights, strict=True):
            if not each.ignores_constant:
                row, column, value = each.taps[0]
                each.window(total, row, column).add_(weight, alpha=value * value)
        return total
