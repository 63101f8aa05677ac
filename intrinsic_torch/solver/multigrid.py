"""Aggregation multigrid, for masks and for weights that span orders of magnitude.

A system of differences is a resistor network. Pixels that are tied strongly move together, so each
level merges every node with its strongest neighbour. Unlike a fixed pyramid, this follows the weights.
"""

import math
import warnings
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from intrinsic_torch.solver.components import connected_components, roots
from intrinsic_torch.solver.conjugate_gradients import Operator
from intrinsic_torch.solver.normal_equations import NormalEquations
from intrinsic_torch.solver.preconditioners import safe_reciprocal

_DENSE_NODES = 400
_DAMPING = 0.8
# Flat aggregates overstate the energy of smooth errors, so their correction falls short. Must be below 2.
_OVERCORRECTION = 1.7
# A node whose anchoring is this many times its strongest link needs no correction from a coarser level.
_GROUNDED = 4.0


@dataclass
class _Network:
    """Each link is listed once. `anchoring` is the part of the diagonal that no link accounts for.

    `rounding` is the variance of the rounding error in each node's residual, in units of the precision.
    """

    starts: Tensor
    ends: Tensor
    strengths: Tensor
    anchoring: Tensor
    rounding: Tensor

    def __len__(self) -> int:
        return len(self.anchoring)

    def diagonal(self) -> Tensor:
        return self.anchoring.index_add(0, self.starts, self.strengths).index_add_(
            0, self.ends, self.strengths
        )

    def aggregates(self) -> tuple[Tensor, int]:
        """Each node's aggregate and their count. The ground is one more, which stays inert.

        A node joins the ground if its anchoring outweighs its links. In an aggregate, it would pin the rest.
        """
        links = torch.arange(len(self.starts), device=self.starts.device)
        # A hash breaks ties; without it smooth weights would chain into long thin aggregates.
        jitter = 1 + ((links * links % 1_000_003) * 7919 % 1009) / 1009
        # The bits of a positive float sort as it does, which leaves room for the link's index below them.
        ranks = _leading_bits(self.strengths * jitter) << 32 | links
        best = torch.full_like(self.anchoring, -1, dtype=torch.int64)
        best.scatter_reduce_(0, self.starts, ranks, "amax").scatter_reduce_(0, self.ends, ranks, "amax")
        chosen = best.clamp_min(0) & 0xFFFFFFFF
        linked = best >= 0
        if self.anchoring.any():
            linked &= self.anchoring <= _GROUNDED * self.strengths.index_select(0, chosen)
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
        rounding = self.rounding.new_zeros(size).index_add_(0, aggregates, self.rounding)
        starts = pairs // size
        ends = pairs - starts * size
        if (grounded := ends == count).any():
            anchoring.index_add_(0, starts[grounded], strengths[grounded])
            starts, ends, strengths = starts[~grounded], ends[~grounded], strengths[~grounded]
        anchoring[count] = 0
        return _Network(starts, ends, strengths, anchoring, rounding)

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
        """Free regions are found from the links: an eigenvalue cannot tell free from weakly held."""
        exact = replace(self, strengths=self.strengths.double(), anchoring=self.anchoring.double())
        diagonal, labels = exact.diagonal(), connected_components(len(self), self.starts, self.ends)
        together = labels[:, None] == labels
        together &= ~(together & (self.anchoring > 0)).any(1)
        # Projects on the constants of the free regions, once the matrix is scaled to a unit diagonal.
        shares = (diagonal * safe_reciprocal((together * diagonal).sum(1))).sqrt()
        free = torch.outer(shares, shares) * together
        scale = safe_reciprocal(diagonal).sqrt()
        scaling = torch.outer(scale, scale)
        matrix = (exact.matrix().to_dense() * scaling).fill_diagonal_(1) + free
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if failed:
            return torch.full_like(matrix, torch.inf, dtype=self.strengths.dtype)
        return ((torch.cholesky_inverse(factor) - free) * scaling).to(self.strengths.dtype)


def _leading_bits(values: Tensor) -> Tensor:
    return (
        values.view(torch.int64) >> 32 if values.dtype == torch.float64 else values.view(torch.int32).long()
    )


def _cycle(network: _Network, operator: Operator) -> tuple[Operator, float]:
    """Smooth, correct from the merged network, smooth again: a symmetric W-cycle on flat vectors.

    Also returns the largest amplification of rounding, on this level or a coarser one.
    """
    resistances = safe_reciprocal(network.diagonal())
    amplification = float((network.rounding.sqrt() * resistances).max())
    if not len(network.starts):
        return resistances.mul, amplification
    smoother = resistances.mul_(_DAMPING)
    aggregates, count = network.aggregates()
    solve_merged, coarser = _coarse_solver(network.merged(aggregates, count))

    def cycle(residual: Tensor) -> Tensor:
        estimate = smoother * residual
        merged = residual.new_zeros(count + 1).index_add_(0, aggregates, residual - operator(estimate))
        estimate.add_(solve_merged(merged).index_select(0, aggregates), alpha=_OVERCORRECTION)
        return estimate.addcmul_(smoother, residual - operator(estimate))

    return cycle, max(amplification, coarser)


def _coarse_solver(network: _Network) -> tuple[Operator, float]:
    if len(network) <= _DENSE_NODES:
        inverse = network.pseudo_inverse()
        return inverse.mv, float((inverse.square() @ network.rounding).nan_to_num(math.inf).max().sqrt())
    operator = network.matrix().mv
    cycle, amplification = _cycle(network, operator)

    def two_cycles(residual: Tensor) -> Tensor:
        estimate = cycle(residual)
        return estimate.add_(cycle(residual - operator(estimate)))

    return two_cycles, amplification


def multigrid(system: NormalEquations) -> tuple[Operator, float]:
    """A preconditioner for banks of pixels and differences (`FilterBank.is_graph`).

    Also returns the error that rounding leaves in a solution, in units of the precision.
    """
    starts, ends, strengths = system.links()
    anchoring = system.anchoring().flatten()
    # Sums over a node's links cancel, and removing a mean spreads their rounding over the whole plane.
    rounding = torch.zeros_like(anchoring).index_add_(0, starts, strengths.square()).view(system.shape)
    rounding += rounding.mean((2, 3), keepdim=True) / math.prod(system.shape[2:])
    network = _Network(starts, ends, strengths, anchoring, rounding.flatten())
    cycle, amplification = _cycle(network, lambda values: system(values.view(system.shape)).flatten())
    return lambda residual: cycle(residual.flatten()).view(system.shape), amplification
