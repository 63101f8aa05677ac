"""Aggregation multigrid, for masks and for weights that span orders of magnitude.

A system of differences is a resistor network. Pixels that are tied strongly move together, so each
level merges every node with its strongest neighbour. Unlike a fixed pyramid, this follows the weights.
"""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from intrinsic_torch.solver.components import roots
from intrinsic_torch.solver.conjugate_gradients import Operator
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.preconditioners import safe_reciprocal

_DENSE_NODES = 400
_DAMPING = 0.8
# Flat aggregates overstate the energy of smooth errors, so their correction falls short. Must be below 2.
_OVERCORRECTION = 1.7


@dataclass
class _Network:
    """Each link is listed once. `anchoring` is the part of the diagonal that no link accounts for."""

    starts: Tensor
    ends: Tensor
    strengths: Tensor
    anchoring: Tensor

    def __len__(self) -> int:
        return len(self.anchoring)

    def diagonal(self) -> Tensor:
        return self.anchoring.index_add(0, self.starts, self.strengths).index_add_(
            0, self.ends, self.strengths
        )

    def aggregates(self) -> tuple[Tensor, int]:
        """Each node's aggregate and their count. Nodes without links share one more, which stays inert."""
        links = torch.arange(len(self.starts), device=self.starts.device)
        # A hash breaks ties; without it smooth weights would chain into long thin aggregates.
        jitter = 1 + ((links * links % 1_000_003) * 7919 % 1009) / 1009
        # The bits of a positive float sort as it does, which leaves room for the link's index below them.
        ranks = (self.strengths.float() * jitter).view(torch.int32).long() << 32 | links
        best = torch.full_like(self.anchoring, -1, dtype=torch.int64)
        best.scatter_reduce_(0, self.starts, ranks, "amax").scatter_reduce_(0, self.ends, ranks, "amax")
        linked = best >= 0
        chosen = best.clamp_min(0) & 0xFFFFFFFF
        nodes = torch.arange(len(self), device=best.device)
        partners = (self.starts + self.ends).index_select(0, chosen) - nodes
        partners = torch.where(linked, partners, nodes)
        is_root = (partners.index_select(0, partners) == nodes) & (nodes < partners)
        numbers = is_root.cumsum(0) - 1
        count = int(numbers[-1]) + 1
        numbers = torch.where(linked, numbers, count)
        return numbers.index_select(0, roots(torch.where(is_root, nodes, partners))), count

    def merged(self, aggregates: Tensor, count: int) -> "_Network":
        size = count + 1
        starts, ends = aggregates.index_select(0, self.starts), aggregates.index_select(0, self.ends)
        between = (starts != ends).nonzero()[:, 0]
        pairs = (torch.minimum(starts, ends) * size + torch.maximum(starts, ends)).index_select(0, between)
        pairs, order = pairs.sort()
        pairs, places = pairs.unique_consecutive(return_inverse=True)
        strengths = self.strengths.new_zeros(len(pairs))
        strengths.index_add_(0, places, self.strengths.index_select(0, between.index_select(0, order)))
        anchoring = self.anchoring.new_zeros(size).index_add_(0, aggregates, self.anchoring)
        anchoring[count] = 0
        starts = pairs // size
        return _Network(starts, pairs - starts * size, strengths, anchoring)

    def matrix(self) -> Tensor:
        nodes = torch.arange(len(self), device=self.starts.device)
        # In this order a stable sort by row leaves each row's columns ascending.
        rows, order = torch.cat([self.ends, nodes, self.starts]).int().sort(stable=True)
        columns = torch.cat([self.starts, nodes, self.ends]).int().index_select(0, order)
        values = torch.cat([-self.strengths, self.diagonal(), -self.strengths]).index_select(0, order)
        offsets = torch.nn.functional.pad(torch.bincount(rows).cumsum(0), (1, 0)).int()
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
            return torch.sparse_csr_tensor(offsets, columns, values, (len(self),) * 2, check_invariants=False)

    def pseudo_inverse(self) -> Tensor:
        exact = _Network(self.starts, self.ends, self.strengths.double(), self.anchoring.double())
        scale = safe_reciprocal(exact.diagonal()).sqrt()
        scaling = torch.outer(scale, scale)
        inverse = torch.linalg.pinv(exact.matrix().to_dense() * scaling, rtol=1e-12, hermitian=True)
        return (inverse * scaling).to(self.strengths.dtype)


def _cycle(network: _Network, operator: Operator) -> Operator:
    """Smooth, correct from the merged network, smooth again: a symmetric W-cycle on flat vectors."""
    if not len(network.starts):
        return safe_reciprocal(network.anchoring).mul
    smoother = _DAMPING * safe_reciprocal(network.diagonal())
    aggregates, count = network.aggregates()
    solve_merged = _coarse_solver(network.merged(aggregates, count))

    def cycle(residual: Tensor) -> Tensor:
        estimate = smoother * residual
        merged = residual.new_zeros(count + 1).index_add_(0, aggregates, residual - operator(estimate))
        estimate.add_(solve_merged(merged).index_select(0, aggregates), alpha=_OVERCORRECTION)
        return estimate.addcmul_(smoother, residual - operator(estimate))

    return cycle


def _coarse_solver(network: _Network) -> Operator:
    if len(network) <= _DENSE_NODES:
        return network.pseudo_inverse().mv
    operator = network.matrix().mv
    cycle = _cycle(network, operator)

    def two_cycles(residual: Tensor) -> Tensor:
        estimate = cycle(residual)
        return estimate.add_(cycle(residual - operator(estimate)))

    return two_cycles


def multigrid(system: NormalEquations) -> Operator:
    """A preconditioner for banks of pixels and differences (`FilterBank.is_graph`)."""
    network = _Network(*system.links(), system.anchoring().flatten())
    cycle = _cycle(network, lambda values: system(values.view(system.shape)).flatten())
    return lambda residual: cycle(residual.flatten()).view(system.shape)
