"""The matrix CᵀWC of the weighted least-squares problem, never formed."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from intrinsic_torch.solver.filters import FilterBank


class NormalEquations:
    """One system for each image and channel. Weights are `(B, C, h, w)`, or `(B, 1, h, w)` if shared."""

    def __init__(self, bank: FilterBank, weights: Sequence[Tensor], shape: Sequence[int]) -> None:
        self.bank = bank
        self.weights = list(weights)
        self.shape = tuple(shape)

    def __call__(self, image: Tensor) -> Tensor:
        return self.right_hand_side(self.bank.apply(image))

    def right_hand_side(self, responses: Sequence[Tensor]) -> Tensor:
        """CᵀW times the responses."""
        total = responses[0].new_zeros(self.shape)
        for each, response, weight in zip(self.bank.filters, responses, self.weights, strict=True):
            each.add_adjoint(total, response, weight)
        return total

    @cached_property
    def diagonal(self) -> Tensor:
        leading = [max(weight.shape[axis] for weight in self.weights) for axis in (0, 1)]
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
