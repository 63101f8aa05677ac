"""Three ways to estimate a frame's background, the empty scene under the frame's light, from stored lights.

Each takes a table and (B, h, w, C) pictures in levels, and returns new pictures of that shape.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from intrinsic_torch.scene.grids import from_cells, smooth_part, spatial_median, to_cells
from intrinsic_torch.scene.lights import LightTable, thumbnails
from intrinsic_torch.scene.view import LOWEST

NEIGHBOURS = 4
SOFT_LIGHT_REACH = 0.12
EDGE_SHARE = 0.7
EDGE_FLOOR = 0.02
OBJECT_EXCESS = 0.08


def nearest(table: LightTable, pictures: Tensor) -> Tensor:
    """The paper's estimate: the stored light that is closest to the pseudo illumination in the eigenspace."""
    space = table.eigenspace
    return table.backgrounds[space.nearest(space.project((pictures / table.reflectance).log_()))].float()


def projection(table: LightTable, pictures: Tensor) -> Tensor:
    """Projection onto the eigenspace, repeated with the outlying pixels pulled in to the last estimate."""
    space = table.eigenspace
    pseudo = (pictures / table.reflectance).log_()
    light = space.expand(space.project(pseudo))
    for _ in range(3):
        light += spatial_median((pseudo - light).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        residual = pseudo - light
        limit = 4 * spatial_median(residual.abs().mean(3))[..., None] + 0.01
        light = space.expand(space.project(light + residual.clamp_(-limit, limit)))
    return light.exp_().mul_(table.reflectance)


def interpolation(table: LightTable, pictures: Tensor, barred: Tensor | None = None) -> Tensor:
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

    blend = (weights[:, None] @ table.cells.index_select(0, rows.flatten()).view(*rows.shape, -1)).view_as(
        seen
    )
    residual = seen - blend.clamp_(min=LOWEST).log_()
    soft = _soft_light(residual)
    chief = rows.gather(1, shares[:, :-1].topk(2).indices)
    slack = _edge_slack(table, chief, residual.sub_(soft))

    bounds = from_cells(torch.cat([soft - slack, soft + slack]).exp_(), pictures)
    background = table.blend(rows, weights).clamp_(min=LOWEST)
    low, high = (bound.mul_(background) for bound in bounds.chunk(2))
    return torch.minimum(torch.maximum(pictures, low, out=low), high, out=background)


def _nearest_lights(table: LightTable, patterns: Tensor, barred: Tensor | None) -> Tensor:
    """(B, k + 1) rows: the nearest lights, whatever the gain and the objects, and last the even light."""
    stored, flat = table.thumbnails[:-1].flatten(1), patterns.flatten(1)
    energies = table.energies if barred is None else table.energies + 1e9 * barred
    closest = stored.index_select(0, torch.addmm(energies, flat, stored.T, alpha=-2).argmin(1))
    tamed = (flat - closest).clamp_(-0.2, 0.2).add_(closest)
    count = min(NEIGHBOURS, len(table) - (barred is not None))
    rows = torch.addmm(energies, tamed, stored.T, alpha=-2).topk(count, largest=False).indices
    return torch.nn.functional.pad(rows, (0, 1), value=len(table))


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


def _soft_light(residual: Tensor) -> Tensor:
    """The wide, smooth part of a log residual: gain, colour cast and cloud. Objects have no say in it."""
    soft = spatial_median(residual)
    for _ in range(2):
        left = residual - soft
        errors = left.square().sum(1, keepdim=True)
        typical = 4 * spatial_median(errors) + 3e-4
        soft = soft + smooth_part(left, (typical / errors.add_(typical)).square_(), SOFT_LIGHT_REACH)
    return soft


def _edge_slack(table: LightTable, chief: Tensor, residual: Tensor) -> Tensor:
    """How far, in logs, each cell's light may lie from the blend."""
    first, second = (table.log_cells.index_select(0, rows) for rows in chief.T)
    gap = first - second
    gap -= spatial_median(gap)
    gap -= smooth_part(gap, (0.03 / gap.square().sum(1, keepdim=True).add_(0.03)), SOFT_LIGHT_REACH)
    slack = gap.abs_().mul_(EDGE_SHARE)
    # Where even that much cannot explain the frame there is an object, and it keeps all its contrast.
    excess = (residual.abs_() - slack).amax(1, keepdim=True)
    return slack.sub_(EDGE_FLOOR).clamp_(min=0).mul_((2 - excess / OBJECT_EXCESS).clamp_(0, 1))


ESTIMATORS: dict[str, Callable[[LightTable, Tensor], Tensor]] = {
    "interpolation": interpolation,
    "projection": projection,
    "nearest": nearest,
}
