"""Shrinking, enlarging and shifting (B, H, W, C) pictures, so that video is never transposed at full size."""

from functools import lru_cache, reduce

import torch
from torch import Tensor

BLOCK = 4  # Rows are resampled this many samples at a time, by one matrix product.


def shrink(pictures: Tensor, factor: int) -> Tensor:
    """Means over `factor` × `factor` blocks. Blocks at the border repeat the last row or column."""
    if factor == 1:
        return pictures
    count, height, width, channels = pictures.shape
    first, second, *others = _padded(pictures, 1, 0, -height % factor).unflatten(1, (-1, factor)).unbind(2)
    rows = reduce(Tensor.add_, others, first + second)
    rows = _padded(rows, 2, 0, -width % (factor * BLOCK))
    means = rows.reshape(-1, BLOCK * factor * channels) @ _averaging(factor, channels, pictures.device)
    return means.view(count, rows.shape[1], -1, channels)[:, :, : -(-width // factor)].contiguous()


def enlarge(pictures: Tensor, factor: int, size: tuple[int, ...]) -> Tensor:
    """The bilinear inverse of `shrink`, cut to `size`."""
    if factor == 1:
        return pictures
    count, _, _, channels = pictures.shape
    rows = widen(_padded(pictures.contiguous(), 1, 1, 1), factor, size[1], channels)[:, :, None]
    phases, start = _interpolation(factor, channels, channels, pictures.device)[0], (factor + 1) // 2
    result = rows[:, :-1].lerp(rows[:, 1:], phases)
    return result.view(count, -1, size[1], channels)[:, start : start + size[0]]


def widen(pictures: Tensor, factor: int, width: int, channels: int) -> Tensor:
    """`enlarge` along the rows alone, as (B, h, width·channels). A single channel is repeated."""
    count, height, columns, given = pictures.shape
    spread, start = _interpolation(factor, given, channels, pictures.device)[1], (factor + 1) // 2
    padded = _padded(pictures, 2, 1, 1 + -(columns + 1) % BLOCK).flatten(2)
    rows = padded.unfold(2, len(spread), BLOCK * given).reshape(-1, len(spread)) @ spread
    return rows.view(count, height, -1)[..., start * channels : (start + width) * channels]


def shifted(picture: Tensor, down: int, right: int) -> Tensor:
    """One (H, W, C) picture moved by whole pixels, repeating its border."""
    for axis, step in enumerate((down, right)):
        length = picture.shape[axis]
        picture = _padded(picture, axis, max(step, 0), max(-step, 0)).narrow(axis, max(-step, 0), length)
    return picture


def _padded(values: Tensor, axis: int, before: int, after: int) -> Tensor:
    if not before and not after:
        return values
    return torch.cat(
        [*[values.narrow(axis, 0, 1)] * before, values, *[values.narrow(axis, -1, 1)] * after], axis
    )


@lru_cache(maxsize=64)
def _averaging(factor: int, channels: int, device: torch.device) -> Tensor:
    means = torch.eye(BLOCK).repeat_interleave(factor, 0) / factor**2
    return torch.kron(means, torch.eye(channels)).to(device, torch.float32)


@lru_cache(maxsize=64)
def _interpolation(factor: int, given: int, channels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where the new samples lie between two old ones, and the matrix that makes a block of a row."""
    places = (torch.arange(BLOCK * factor) + (0.5 if factor % 2 == 0 else 0)) / factor
    tents = (1 - (places - torch.arange(BLOCK + 1)[:, None]).abs()).clamp(min=0)
    return places[:factor, None].to(device, torch.float32), torch.kron(
        tents, torch.eye(given).repeat(1, channels // given)
    ).to(device, torch.float32)
