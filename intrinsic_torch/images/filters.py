"""Small filters on (B, C, h, w) grids."""

from functools import lru_cache
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F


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


def box_mean(planes: Tensor, radius: int = 1, border: Literal["repeat", "cut"] = "repeat") -> Tensor:
    """The mean over a square around each place of (B, C, h, w) planes.

    At the border, the outermost values are repeated, or the square is cut short.
    """
    side = 2 * radius + 1
    if border == "cut":
        rows = F.avg_pool2d(planes, (side, 1), stride=1, padding=(radius, 0), count_include_pad=False)
        return F.avg_pool2d(rows, (1, side), stride=1, padding=(0, radius), count_include_pad=False)
    planes = F.pad(planes, (radius,) * 4, mode="replicate")
    for axis in (2, 3):
        length = planes.shape[axis] - 2 * radius
        total = planes.narrow(axis, 0, length) + planes.narrow(axis, 1, length)
        for offset in range(2, side):
            total += planes.narrow(axis, offset, length)
        planes = total
    return planes.mul_(1 / side**2)


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of each plane, or 0 where nothing has weight."""
    return (values * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True).clamp_min(1e-6)


def fill_unknown(values: Tensor, known: Tensor) -> Tensor:
    """Keep `values` where `known` is 1, and continue them smoothly over the rest, through a pyramid."""
    pyramid = [torch.cat([values * known, known], 1)]
    while max(pyramid[-1].shape[2:]) > 1:
        window = [min(2, side) for side in pyramid[-1].shape[2:]]
        pyramid.append(F.avg_pool2d(pyramid[-1], window, ceil_mode=True))
    filled = pyramid[-1][:, :-1] / pyramid[-1][:, -1:].clamp_min(1e-12)
    for level in reversed(pyramid[:-1]):
        total, weight = level[:, :-1], level[:, -1:]
        around = F.interpolate(filled, size=level.shape[2:], mode="bilinear")
        # A cell that is a quarter known is trusted in full.
        filled = total / weight.clamp_min(0.25) + around * (1 - 4 * weight).clamp_min(0)
    return filled


def pad_to_multiple(planes: Tensor, multiple: int) -> Tensor:
    """Extend `(B, C, H, W)` down and to the right, by reflection where the image is large enough."""
    height, width = planes.shape[2:]
    if torch.compiler.is_compiling():
        return _padded_for_any_size(planes, multiple)
    below, right = -height % multiple, -width % multiple
    if not below and not right:
        return planes
    return F.pad(
        planes, (0, right, 0, below), mode="reflect" if below < height and right < width else "replicate"
    )


def _padded_for_any_size(planes: Tensor, multiple: int) -> Tensor:
    """The same by indexing, so that a recorded graph holds no branch on the size."""
    rows, columns = (
        torch.arange((length + multiple - 1) // multiple * multiple, device=planes.device)
        for length in planes.shape[2:]
    )
    last_row, last_column = (length - 1 for length in planes.shape[2:])
    reflects = (rows[-1] <= 2 * last_row) & (columns[-1] <= 2 * last_column)
    for axis, places, last in ((2, rows, last_row), (3, columns, last_column)):
        beyond = (places - last).clamp_min(0)
        planes = planes.index_select(axis, places - beyond - beyond * reflects)
    return planes


def cropped(planes: Tensor, height: int, width: int) -> Tensor:
    """Undo `pad_to_multiple`."""
    if torch.compiler.is_compiling():  # A slice would leave every later size a minimum of two expressions.
        return F.pad(planes, (0, width - planes.shape[-1], 0, height - planes.shape[-2]))
    return planes[..., :height, :width]


def sampled(planes: Tensor, count: int) -> Tensor:
    """About `count` places of each (h, w) plane, on a regular grid."""
    step = max(1, round((planes.shape[-2] * planes.shape[-1] / count) ** 0.5))
    return planes[..., ::step, ::step]


def spatial_median(planes: Tensor) -> Tensor:
    """The median of each (h, w) plane, from a sample of its values, as (..., 1, 1)."""
    return sampled(planes, 140).flatten(-2).median(-1).values[..., None, None]


def magnitude(cells: Tensor) -> Tensor:
    """The root mean square over the channels of (B, C, h, w) planes."""
    first, *others = cells.split(1, 1)
    total = first * first
    for each in others:
        total.addcmul_(each, each)
    return total.mul_(1 / cells.shape[1]).sqrt_()


def temporal_quantile(stack: Tensor, share: float) -> Tensor:
    """A quantile along the first axis, leaving out NaNs. It interpolates, as NumPy's does.

    `Tensor.median` takes the lower of the middle two, a bias that the solve would integrate into a ramp.
    """
    # NumPy sorts short rows with vector instructions, many times faster than torch.
    rows = stack.movedim(0, -1).to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
    rows.numpy().sort()
    known = len(stack) - rows.isnan().sum(-1, keepdim=True) if rows[..., -1].isnan().any() else len(stack)
    place = (share * torch.as_tensor(known - 1).clamp(min=0)).expand(*rows.shape[:-1], 1)
    below, above = (rows.gather(-1, each.long()) for each in (place, place.ceil()))
    return below.lerp_(above, place.frac().float())[..., 0].to(stack.device)


def halve(planes: Tensor) -> Tensor:
    """Means of 2×2 blocks, repeating an odd last row or column. Far faster on a CPU than `avg_pool2d`."""
    height, width = planes.shape[2:]
    if height % 2 or width % 2:
        planes = F.pad(planes, (0, width % 2, 0, height % 2), mode="replicate")
    rows = planes[:, :, ::2] + planes[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def double(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    """The bilinear inverse of `halve`, cut to `size`. Far faster on a CPU than `interpolate`."""
    padded = F.pad(planes, (1, 1, 1, 1), mode="replicate")
    for axis in (3, 2):
        before, middle, after = (padded.narrow(axis, start, planes.shape[axis]) for start in range(3))
        pairs = middle.new_empty(*middle.shape[: axis + 1], 2, *middle.shape[axis + 1 :])
        for phase, neighbour in enumerate((before, after)):
            pairs.select(axis + 1, phase).copy_(middle.lerp(neighbour, 0.25))
        padded = pairs.flatten(axis, axis + 1)
    return padded[..., : size[0], : size[1]]


def soften(planes: Tensor) -> Tensor:
    """A blur of about four pixels."""
    halved = halve(planes)
    return double(double(box_mean(halve(halved)), halved.shape[2:]), planes.shape[2:])


def gaussian_blur(images: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Blur each image by its own `(B, 1, 1, 1)` standard deviation, in pixels."""
    offsets = torch.arange(-radius, radius + 1, device=images.device).view(-1, 1, 1, 1, 1)
    taps = (-0.5 * (offsets / sigma.clamp_min(1e-3)) ** 2).softmax(0)
    blurred = F.pad(images, (radius,) * 4, mode="replicate")
    for axis in (2, 3):
        source, length = blurred, images.shape[axis]
        blurred = taps[0] * source.narrow(axis, 0, length)
        for index in range(1, len(taps)):
            blurred.addcmul_(taps[index], source.narrow(axis, index, length))
    return blurred


def blur(planes: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of small planes, with zeros beyond their border."""
    down, across = (_gaussian(side, sigma, planes.device) for side in planes.shape[2:])
    return down @ planes @ across


@lru_cache(maxsize=32)
def _gaussian(length: int, sigma: float, device: torch.device) -> Tensor:
    places = torch.arange(length, dtype=torch.float32) / sigma
    taps = (-0.5 * (places[:, None] - places).square()).exp() / (2.5066 * sigma)
    return taps.masked_fill_(taps < 1e-9, 0).to(device)  # Denormal numbers are slow.
