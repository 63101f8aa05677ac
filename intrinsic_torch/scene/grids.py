"""Moving between a picture's pixels and its coarser grids.

Pictures here are (B, H, W, C), as video arrives, so that frames are never transposed at full size.
Grids of cells are (B, C, h, w), where sums over the channels are cheap.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

CELL = 4  # Side of a cell in working pixels.


def shrink(pictures: Tensor, factor: int) -> Tensor:
    """Means over `factor` × `factor` blocks. Blocks at the border repeat the last row or column."""
    if factor == 1:
        return pictures
    return _block_sums(_block_sums(pictures, factor, 1), factor, 2).mul_(1 / factor**2)


def enlarge(pictures: Tensor, factor: int, size: tuple[int, ...]) -> Tensor:
    """Bilinear inverse of `shrink`. On a CPU this is several times faster than `interpolate`."""
    if factor == 1:
        return pictures
    count, _, _, channels = pictures.shape
    phases, spread = _interpolation(factor, channels, pictures.device)
    start = (factor + 1) // 2
    pictures = torch.cat([pictures[:, :1], pictures, pictures[:, -1:]], 1)
    pictures = torch.cat([pictures[:, :, :1], pictures, pictures[:, :, -1:]], 2)
    pairs = pictures.flatten(2).unfold(2, 2 * channels, channels)
    rows = (pairs.reshape(-1, 2 * channels) @ spread).view(count, pictures.shape[1], 1, -1)
    rows = rows[..., start * channels : (start + size[1]) * channels]
    result = torch.addcmul(rows[:, :-1], phases, rows[:, 1:] - rows[:, :-1])
    return result.view(count, -1, size[1], channels)[:, start : start + size[0]]


def to_cells(pictures: Tensor) -> Tensor:
    return shrink(pictures, CELL).permute(0, 3, 1, 2).contiguous()


def from_cells(cells: Tensor, like: Tensor) -> Tensor:
    """A grid spread smoothly over the pixels of `like`; a single channel is repeated."""
    return enlarge(cells.permute(0, 2, 3, 1).expand(-1, -1, -1, like.shape[3]), CELL, like.shape[1:3])


def shifted(picture: Tensor, down: int, right: int) -> Tensor:
    """One (H, W, C) picture moved by whole pixels, repeating its border."""
    for axis, step in enumerate((down, right)):
        if step:
            length = picture.shape[axis]
            step = max(1 - length, min(step, length - 1))
            sizes = [abs(step) if index == axis else -1 for index in range(3)]
            edge = picture.narrow(axis, 0 if step > 0 else -1, 1).expand(sizes)
            kept = picture.narrow(axis, max(0, -step), length - abs(step))
            picture = torch.cat([edge, kept] if step > 0 else [kept, edge], axis)
    return picture


def smooth_part(cells: Tensor, weights: Tensor, reach: float) -> Tensor:
    """A weighted average over about `reach` of the picture's side, fading to zero where nothing has weight."""
    (down, up), (across, back) = (
        _blur(length, reach * (cells.shape[2] * cells.shape[3]) ** 0.5, cells.device)
        for length in cells.shape[2:]
    )
    sums = down @ (torch.cat([cells * weights, weights], 1) @ across.T)
    return (up @ (sums[:, :-1] / (sums[:, -1:] + 0.02))) @ back.T


def fill_holes(cells: Tensor, known: Tensor) -> Tensor:
    """Keep the `known` cells (weights from 0 to 1) and fill the rest smoothly from around them."""
    if max(cells.shape[2:]) == 1:
        return cells * known
    weights = F.avg_pool2d(known, 2, ceil_mode=True)
    coarse = F.avg_pool2d(cells * known, 2, ceil_mode=True) / weights.clamp(min=1e-6)
    filled = fill_holes(coarse, (4 * weights).clamp(max=1))
    return torch.lerp(F.interpolate(filled, cells.shape[2:], mode="bilinear"), cells, known)


def dilate(planes: Tensor, radius: int = 1) -> Tensor:
    """The maximum over a square around each place of (..., h, w) planes. Far faster than `max_pool2d`."""
    for axis in (-2, -1) * radius:
        length = planes.shape[axis] - 1
        source, planes = planes, planes.clone()
        planes.narrow(axis, 0, length).clamp_(min=source.narrow(axis, 1, length))
        planes.narrow(axis, 1, length).clamp_(min=source.narrow(axis, 0, length))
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


def spatial_median(planes: Tensor) -> Tensor:
    """The median of each (h, w) plane, from a few hundred of its values, as (..., 1, 1)."""
    step = max(1, round((planes.shape[-2] * planes.shape[-1] / 200) ** 0.5))
    return planes[..., ::step, ::step].flatten(-2).median(-1).values[..., None, None]


def _block_sums(pictures: Tensor, factor: int, axis: int) -> Tensor:
    if missing := -pictures.shape[axis] % factor:
        pictures = torch.cat([pictures, *[pictures.narrow(axis, -1, 1)] * missing], axis)
    first, second, *others = pictures.unflatten(axis, (-1, factor)).unbind(axis + 1)
    total = first + second
    for other in others:
        total += other
    return total


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _interpolation(factor: int, channels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    phases = (torch.arange(factor, dtype=torch.float32) + (0.5 if factor % 2 == 0 else 0)) / factor
    spread = torch.kron(torch.stack([1 - phases, phases]), torch.eye(channels, dtype=torch.float32))
    return phases[:, None].to(device), spread.to(device)


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _blur(length: int, width: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Matrices that average a line of cells onto a few knots, and interpolate the knots back."""
    knots = max(2, round(length / max(width, 2.0)) + 1)
    places = torch.linspace(0, knots - 1, length, dtype=torch.float32)
    distances = (places - torch.arange(knots)[:, None]).abs()
    gather = F.normalize(torch.exp(-distances.square()), p=1, dim=1)
    return gather.to(device), (1 - distances).clamp(min=0).T.contiguous().to(device)
