"""Three ways to estimate a frame's background, the empty scene under the frame's light, from stored lights.

Each takes a table and (B, h, w, C) pictures in levels. It yields their backgrounds in order, in pieces
that fit in a processor's cache.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.devices import cache_sized
from intrinsic_torch.scene.grids import sampled, smooth_knots, spatial_median, spread_knots, tents
from intrinsic_torch.scene.lights import THUMBNAIL_CELLS, LightTable, thumbnails
from intrinsic_torch.scene.resampling import CELL, to_cells, widen
from intrinsic_torch.scene.view import LOWEST

PIECE_PIXELS = 320_000
NEIGHBOURS = 3
SOFT_LIGHT_REACH = 0.12  # As a share of the picture's side.
# In logs: the slack is EDGE_SHARE of two lights' gap, less EDGE_FLOOR. Cells blur thin gaps, so it is over 1.
EDGE_SHARE, EDGE_FLOOR = 1.3, 0.06
OBJECT_EXCESS = 0.15


def nearest(table: LightTable, pictures: Tensor) -> Iterator[Tensor]:
    """The paper's estimate: the stored light that is closest to the pseudo illumination in the eigenspace."""
    space = table.eigenspace
    yield table.backgrounds[space.nearest(space.project((pictures / table.reflectance).log_()))].float()


def projection(table: LightTable, pictures: Tensor) -> Iterator[Tensor]:
    """Projection onto the eigenspace, repeated with the outlying pixels pulled in to the last estimate."""
    space = table.eigenspace
    pseudo = (pictures / table.reflectance).log_()
    light = space.expand(space.project(pseudo))
    for _ in range(3):
        light += spatial_median((pseudo - light).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        residual = pseudo - light
        limit = 4 * spatial_median(residual.abs().mean(3))[..., None] + 0.01
        light = space.expand(space.project(light + residual.clamp_(-limit, limit)))
    yield light.exp_().mul_(table.reflectance)


def interpolation(table: LightTable, pictures: Tensor, barred: Tensor | None = None) -> Iterator[Tensor]:
    """A robust blend of the nearest lights, whose shadow edges may lie anywhere between theirs.

    A blend of two shadows has two half-strength edges, and the true edge is between them. So where
    the two chief lights disagree, any value between theirs is accepted as light. Elsewhere, nothing is.
    `barred` (B, N) marks stored lights that a picture may not use.
    """
    seen = to_cells(pictures).log_()
    patterns, levels = thumbnails(seen)
    rows = _nearest_lights(table, patterns, barred)
    shares = _robust_shares(table.thumbnails[rows] - patterns[:, None])
    weights = shares * (levels[:, None] - table.levels[rows]).exp()

    blend = F.embedding_bag(rows, table.cells.flatten(1), per_sample_weights=weights, mode="sum")
    residual = seen.sub_(blend.view(seen.shape).clamp_(min=LOWEST).log_())
    # Gain, colour cast and the shade of clouds.
    soft = smooth_knots(sampled(residual, THUMBNAIL_CELLS).contiguous(), SOFT_LIGHT_REACH)
    chief = rows.gather(1, shares[:, :-1].topk(2).indices)
    slack = _edge_slack(table, chief, residual.sub_(spread_knots(soft, seen.shape[2:])))
    return _render(table, pictures, rows, weights, soft.exp_(), slack.exp_())


def _render(
    table: LightTable, pictures: Tensor, rows: Tensor, weights: Tensor, soft: Tensor, slack: Tensor
) -> Iterator[Tensor]:
    """The only steps at the size of the pictures: clamp them between the blend's darkest and brightest form.

    The bounds are constant down each row of cells. That is too fine to see, and saves a third of the work.
    """
    _, height, width, channels = pictures.shape
    soft = soft.permute(0, 2, 3, 1).flatten(2) @ _interleaved_tents(
        width, soft.shape[3], channels, soft.device
    )
    soft = (tents(slack.shape[2], soft.shape[1], soft.device) @ soft)[:, :, None]
    slack = widen(slack.permute(0, 2, 3, 1), CELL, width, channels)[:, :, None]
    darkest, brightest = soft / slack, soft.mul_(slack)
    count = max(1, cache_sized(PIECE_PIXELS, pictures.device) // (height * width))
    for start in range(0, len(pictures), count):
        part = slice(start, start + count)
        bands = table.blend(rows[part], weights[part]).clamp_(min=LOWEST).unflatten(1, (-1, CELL))
        low, high = (
            bound.view(len(bands), -1, width, channels)[:, :height]
            for bound in (bands * darkest[part], bands.mul_(brightest[part]))
        )
        yield torch.clamp(pictures[part], low, high, out=low)


@lru_cache(maxsize=16)
def _interleaved_tents(width: int, knots: int, channels: int, device: torch.device) -> Tensor:
    return torch.kron(
        tents(width, knots, device).T.contiguous(), torch.eye(channels, dtype=torch.float32, device=device)
    )


def _nearest_lights(table: LightTable, patterns: Tensor, barred: Tensor | None) -> Tensor:
    """(B, k + 1) rows: the nearest lights, whatever the gain and the objects, and last the even light."""
    stored, flat = table.thumbnails[:-1].flatten(1), patterns.flatten(1)
    energies = table.energies if barred is None else table.energies + 1e9 * barred
    closest = stored.index_select(0, torch.addmm(energies, flat, stored.T, alpha=-2).argmin(1))
    tamed = (flat - closest).clamp_(-0.2, 0.2).add_(closest)
    count = min(NEIGHBOURS, len(table) - (barred is not None))
    rows = torch.addmm(energies, tamed, stored.T, alpha=-2).topk(count, largest=False).indices
    return F.pad(rows, (0, 1), value=len(table))


def _robust_shares(misfits: Tensor) -> Tensor:
    """(B, k) shares that sum to one and make (B, k, C, n) misfits cancel, by reweighted least squares."""
    count, lights, channels, _ = misfits.shape
    flat = misfits.flatten(2)
    ridge = 1e-4 * flat.shape[2] * torch.eye(lights, dtype=flat.dtype, device=flat.device)
    ones = flat.new_ones(count, lights)
    left = misfits[:, 0]
    for _ in range(2):
        errors = left.square().sum(1, keepdim=True)
        typical = 6 * errors[..., ::5].median(2, keepdim=True).values + 1e-3
        weighted = (misfits * (typical / (typical + errors))[:, None]).flatten(2)
        shares = torch.linalg.solve_ex(torch.baddbmm(ridge, weighted, flat.mT), ones).result
        shares = shares / shares.sum(1, keepdim=True)
        left = (shares[:, None] @ flat).view(count, channels, -1)
    return shares


def _edge_slack(table: LightTable, chief: Tensor, residual: Tensor) -> Tensor:
    """How far, in logs, each cell's light may lie from the blend."""
    first, second = (table.log_cells.index_select(0, rows) for rows in chief.T)
    gap = first.sub_(second)
    smooth = smooth_knots(sampled(gap, THUMBNAIL_CELLS // 2).contiguous(), SOFT_LIGHT_REACH, contrast=0.15)
    slack = gap.sub_(spread_knots(smooth, gap.shape[2:])).abs_().mul_(EDGE_SHARE)
    # Where even that much cannot explain the frame there is an object, and it keeps all its contrast.
    excess = (residual.abs_() - slack).amax(1, keepdim=True)
    slack = slack.mean(1, keepdim=True)
    return slack.sub_(EDGE_FLOOR).clamp_(min=0).mul_((2 - excess / OBJECT_EXCESS).clamp_(0, 1))


ESTIMATORS: dict[str, Callable[[LightTable, Tensor], Iterator[Tensor]]] = {
    "interpolation": interpolation,
    "projection": projection,
    "nearest": nearest,
}
