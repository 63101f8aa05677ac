"""Muon (Jordan et al. 2024) for convolution kernels: momentum, made orthogonal before each step.

`torch.optim.Muon` takes only 2-D parameters and works in bfloat16, which most CPUs are very slow at.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Push every singular value of each matrix towards 1, by five Newton-Schulz steps.

    Each step multiplies by a polynomial of the Gram matrix. Kernels are wide, so the steps are joined first.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    gram = matrices @ matrices.mT
    joined = _step_factor(gram)
    factor = joined
    for _ in range(4):
        gram = factor @ gram @ factor
        factor = _step_factor(gram)
        joined = factor @ joined
    return joined @ matrices


def _step_factor(gram: Tensor) -> Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
    factor.diagonal(dim1=1, dim2=2).add_(3.4445)
    return factor


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of AdamW's, so the two take the same learning rate and weight decay."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, momentum: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__(
            [{"params": same} for same in by_shape.values()], {"lr": lr, "weight_decay": weight_decay}
        )
        self.momentum = momentum

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels = group["params"]
            gradients = torch.stack([kernel.grad for kernel in kernels]).flatten(2)
            average = self.state[kernels[0]].setdefault("momentum", torch.zeros_like(gradients))
            average.lerp_(gradients, 1 - self.momentum)
            updates = _orthogonalised(gradients.lerp_(average, self.momentum))
            size = 0.2 * group["lr"] * max(updates.shape[1:]) ** 0.5
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update.reshape(kernel.shape), alpha=size
                )
