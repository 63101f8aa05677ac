"""Small filters on (B, C, h, w) grids."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F


def fill_holes(cells: Tensor, known: Tensor) -> Tensor:
    """Keep the `known` cells (weights from 0 to 1) and fill the rest smoothly from around them."""
    if max(cells.shape[2:]) == 1:
        return cells * known
    weights = F.avg_pool2d(known, 2, ceil_mode=True)
    coarse = F.avg_pool2d(cells * known, 2, ceil_mode=True) / weights.clamp(min=1e-6)
    filled = fill_holes(coarse, (4 * weights).clamp(max=1))
    return torch.lerp(F.interpolate(filled, cells.shape[2:], mode="bilinear"), cells, known)


def dilate(planes: Tensor, radius: int = 1, axes: tuple[int, ...] = (-2, -1)) -> Tensor:
    """The maximum over a square around each place of (..., h, w) planes. Far faster than `max_pool2d`."""
    for axis in axes:
        reached = 0
        while (step := min(reached + 1, radius - reached, planes.shape[axis] - 1)) > 0:
            length = planes.shape[axis] - step
            source, planes = planes, planes.clone()
            planes.narrow(axis, 0, length).clamp_(min=source.narrow(axis, step, length))
            planes.narrow(axis, step, length).clamp_(min=source.narrow(axis, 0, length))
            reached += step
    return planes


def box_mean(planes: Tensor, radius: int = 1) -> Tensor:
    """The mean over a square around each place of (B, C, h, w) planes, repeating the border."""
    side = 2 * radius + 1
    planes = F.pad(planes, (radius,) * 4, mode="replicate")
    for axis in (2, 3):
        length = planes.shape[axis] - 2 * radius
        total = planes.narrow(axis, 0, length) + planes.narrow(axis, 1, length)
        for offset in range(2, side):
            total += planes.narrow(axis, offset, length)
        planes = total
    return planes.mul_(1 / side**2)


def sampled(planes: Tensor, count: int) -> Tensor:
    """About `count` places of each (h, w) plane, on a regular grid."""
    step = max(1, round((planes.shape[-2] * planes.shape[-1] / count) ** 0.5))
    return planes[..., ::step, ::step]


def spatial_median(planes: Tensor) -> Tensor:
    """The median of each (h, w) plane, from a sample of its values, as (..., 1, 1)."""
    return sampled(planes, 140).flatten(-2).median(-1).values[..., None, None]


def magnitude(cells: Tensor) -> Tensor:
    """The root mean square over the channels of (B, C, h, w) planes."""
    return cells.square().mean(1, keepdim=True).sqrt_()


def smooth_knots(cells: Tensor, reach: float, contrast: float | None = None) -> Tensor:
    """The part of a grid that varies over about `reach` of its side, as a small grid of knots.

    Cells that stray from it by `contrast` have little say. By default that is twice what is usual.
    """
    size, spacing = cells.shape[2:], max(2, reach * (cells.shape[2] * cells.shape[3]) ** 0.5)
    down, across = (_averaging(side, max(2, round(side / spacing) + 1), cells.device) for side in size)
    knots = spatial_median(cells)
    for refining in (False, True):
        left = cells - (spread_knots(knots, size) if refining else knots)
        errors = left.square().mean(1, keepdim=True)
        typical = contrast**2 if contrast else 4 * spatial_median(errors) + 1e-4
        weights = (typical / errors.add_(typical)).square_()
        sums = down @ (torch.cat([left.mul_(weights), weights], 1) @ across.T)
        knots = knots + sums[:, :-1] / (sums[:, -1:] + 0.02)
    return knots


def spread_knots(knots: Tensor, size: tuple[int, ...]) -> Tensor:
    down, across = (tents(*pair, knots.device) for pair in zip(size, knots.shape[2:], strict=True))
    return down @ knots @ across.T


def hard_detail(light: Tensor) -> Tensor:
    """Log light without its smooth part: the hard shadows, and any objects."""
    return light - spread_knots(smooth_knots(light, 0.2, contrast=0.05), light.shape[2:])


@lru_cache(maxsize=64)
def tents(length: int, knots: int, device: torch.device) -> Tensor:
    """The (length, knots) matrix that interpolates linearly between evenly spaced knots."""
    return (1 - _knot_distances(length, knots)).clamp(min=0).to(device)


@lru_cache(maxsize=64)
def _averaging(length: int, knots: int, device: torch.device) -> Tensor:
    return F.normalize(torch.exp(-_knot_distances(length, knots).T.square()), p=1, dim=1).to(device)


def _knot_distances(length: int, knots: int) -> Tensor:
    return (torch.linspace(0, knots - 1, length, dtype=torch.float32)[:, None] - torch.arange(knots)).abs()
