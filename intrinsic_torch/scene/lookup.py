"""Exact, batched L1 nearest-neighbour search for points whose first coordinates matter most."""

import torch
from torch import Tensor, nn

from intrinsic_torch.devices import cache_sized

LEAF = 16
BOX_COORDINATES = 4
HEAD_COORDINATES = 12
SMALL_SEARCH = 1_000_000  # Up to this many differences, comparing with every point is quicker.
SLACK = 1 + 1e-5  # Rounding must never prune the true neighbour.


class L1Index(nn.Module):
    """The leaves of a k-d tree, searched for all queries at once.

    A distance over some coordinates is a lower bound on the whole distance. So a first guess rules out
    most leaves by their boxes, then most of the remaining points by their first coordinates.
    """

    points: Tensor
    members: Tensor
    heads: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, points: Tensor) -> None:
        super().__init__()
        members = _leaves(points[:, :BOX_COORDINATES])
        heads = points[:, :HEAD_COORDINATES][members].transpose(1, 2).contiguous()
        boxes = heads[:, :BOX_COORDINATES].transpose(0, 1)
        derived = {
            "points": points,
            "members": members,
            "heads": heads,
            "low": boxes.amin(2),
            "high": boxes.amax(2),
        }
        for name, tensor in derived.items():
            self.register_buffer(name, tensor.contiguous(), persistent=False)

    def forward(self, queries: Tensor) -> Tensor:
        """The index of the nearest point to each of (M, K) queries; the lowest index wins a tie."""
        if queries.numel() * len(self.points) <= SMALL_SEARCH:
            return (self.points - queries[:, None]).abs_().sum(2).argmin(1)
        corner = queries[:, :BOX_COORDINATES, None]
        to_box = (self.low - corner).clamp_(min=0).add_((corner - self.high).clamp_(min=0)).sum(1)
        heads = queries[:, :HEAD_COORDINATES, None].contiguous()

        leaf = to_box.argmin(1)
        guess = self.members[leaf, (self.heads.index_select(0, leaf) - heads).abs_().sum(1).argmin(1)]
        limit = (self.points.index_select(0, guess) - queries).abs_().sum(1, keepdim=True) * SLACK

        query, leaf = (to_box <= limit).nonzero(as_tuple=True)
        to_head = self._distances(self.heads, leaf, heads, query)
        pair, member = (to_head <= limit.index_select(0, query)).nonzero(as_tuple=True)
        query, point = query[pair], self.members[leaf[pair], member]

        distances = self._distances(self.points, point, queries, query)
        least = limit[:, 0].scatter_reduce(0, query, distances, "amin")
        winners = point.masked_fill_(distances > least[query], len(self.points))
        return guess.scatter_reduce_(0, query, winners, "amin", include_self=False)

    @staticmethod
    def _distances(stored: Tensor, rows: Tensor, queries: Tensor, query: Tensor) -> Tensor:
        """Distances between pairs, in pieces: with a flat spectrum nothing is pruned."""
        size = cache_sized(max(1, 2**17 // stored[0].numel()), stored.device)
        return torch.cat(
            [
                stored.index_select(0, some).sub_(queries.index_select(0, theirs)).abs_().sum(1)
                for some, theirs in zip(rows.split(size), query.split(size), strict=True)
            ]
        )


def _leaves(points: Tensor) -> Tensor:
    """(leaves, LEAF) indices, by halving each group along its widest coordinate. Repeats fill gaps."""
    depth = ((len(points) - 1) // LEAF).bit_length()
    groups = (torch.arange(LEAF << depth, device=points.device) % len(points))[None]
    for _ in range(depth):
        values = points[groups]
        widest = values.var(1).argmax(1)[:, None, None]
        order = values.take_along_dim(widest, 2)[..., 0].argsort(dim=1, stable=True)
        groups = groups.gather(1, order).view(2 * len(groups), -1)
    return groups
