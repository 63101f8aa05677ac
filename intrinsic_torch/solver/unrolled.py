"""A fixed-step solve in ordinary operations, which autograd and exporters can follow step by step.

Its derivative is that of the image it returns. The implicit derivative in `derivatives.py` is that of the
exact solution, which a model's few steps do not reach.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from intrinsic_torch.solver.filters import FilterBank
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.strategies import FixedSteps


class _OutOfPlace(NormalEquations):
    def right_hand_side(self, responses: Sequence[Tensor]) -> Tensor:
        weighted = list(map(torch.mul, self.weights, responses))
        return self.bank.transposed(weighted, weighted[0].new_empty(self.shape))

    @property
    def diagonal(self) -> Tensor:
        total = self.weights[0].new_zeros(self.shape[2:])
        for each, weight in zip(self.bank.filters, self.weights, strict=True):
            for value, placed in each.placed(weight):
                total = total + value * value * placed
        return total


def unrolled_solve(
    bank: FilterBank,
    responses: Sequence[Tensor],
    weights: Sequence[Tensor],
    strategy: FixedSteps,
    shape: Sequence[int],
) -> Tensor:
    return strategy.invert(_OutOfPlace(bank, weights, shape))(responses, None, centred=True)
