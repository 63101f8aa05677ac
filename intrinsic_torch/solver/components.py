"""The constants that a system leaves free: one for each connected region that nothing anchors."""

from functools import reduce
from operator import and_

import torch
from torch import Tensor

from intrinsic_torch.solver.conjugate_gradients import Operator
from intrinsic_torch.solver.filters import FilterBank
from intrinsic_torch.solver.normal_equations import NormalEquations


def roots(parents: Tensor) -> Tensor:
    """Follow a forest's parent pointers to their ends, doubling the stride each round."""
    while not torch.equal(grandparents := parents.index_select(0, parents), parents):
        parents = grandparents
    return parents


def connected_components(count: int, starts: Tensor, ends: Tensor) -> Tensor:
    """Label each node with the lowest node that it is linked to."""
    labels = torch.arange(count, device=starts.device)
    while len(starts):
        labels.scatter_reduce_(0, torch.maximum(starts, ends), torch.minimum(starts, ends), "amin")
        labels = roots(labels)
        starts, ends = labels[starts], labels[ends]
        apart = starts != ends
        starts, ends = starts[apart], ends[apart]
    return labels


def remove_mean(image: Tensor) -> Tensor:
    return image - image.mean((-2, -1), keepdim=True)


def constant_remover(bank: FilterBank) -> Operator:
    """The projection for a system whose weights are all positive."""
    is_free = reduce(and_, [each.ignores_constant for each in bank.filters])
    if isinstance(is_free, Tensor):
        return lambda image: torch.where(is_free, remove_mean(image), image)
    return remove_mean if is_free else lambda image: image


def free_constant_remover(system: NormalEquations) -> Operator:
    """The projection that gives each free region mean zero, for any pattern of zero weights."""
    anchoring = system.anchoring().flatten()
    labels = connected_components(len(anchoring), *system.links()[:2])
    sizes = torch.bincount(labels, minlength=len(labels))
    free = torch.zeros_like(anchoring).index_add_(0, labels, anchoring) == 0
    shares = torch.where(free, 1 / sizes.clamp_min(1).to(anchoring.dtype), 0)

    def remove(image: Tensor) -> Tensor:
        values = image.flatten()
        # A long float32 sum taken in order loses digits; the second pass removes what the first left.
        for _ in range(2):
            values = values - (torch.zeros_like(values).index_add_(0, labels, values) * shares)[labels]
        return values.view_as(image)

    return remove
