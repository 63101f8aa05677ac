"""Running a local computation on large images piece by piece."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import cast

import torch
from torch import Tensor

Region = tuple[slice, slice, slice, slice]
"""An index into `(B, C, H, W)` images."""
_ACCELERATOR_TILE = 2048
_WHOLE: Region = (slice(None),) * 4


def tile_side(on_cpu: int, device: torch.device) -> int:
    """An accelerator needs larger tiles, to hide the cost of launching its kernels."""
    return on_cpu if device.type == "cpu" else _ACCELERATOR_TILE


def is_one_piece(images: Tensor, tile: int) -> bool:
    """A recorded graph always takes its images whole, so that it fits any size."""
    return torch.compiler.is_compiling() or images[:, 0].numel() <= tile * tile


def _spans(length: int, tile: int, halo: int, multiple: int) -> Iterator[tuple[slice, slice, slice]]:
    """Even pieces of one axis: what to read, which part of that to keep, and where it belongs."""
    count = -(-max(length - 2 * halo, 1) // tile)
    step = -(-length // (count * multiple)) * multiple
    for start in range(0, length, step):
        first, end = max(start - halo, 0), min(start + step, length)
        yield slice(first, end + halo), slice(start - first, end - first), slice(start, end)


def cells_of(region: Region, cell: int) -> Region:
    """The same region in a map that has one value for each square of `cell` pixels."""
    if region == _WHOLE:
        return region
    rows, columns = (slice(each.start // cell, -(-each.stop // cell)) for each in region[2:])
    return region[0], region[1], rows, columns


def in_tiles(
    compute: Callable[[Tensor, Region], Tensor],
    images: Tensor,
    tile: int,
    halo: int,
    multiple: int,
    cell: int = 1,
) -> Tensor:
    """Assemble `compute(images[region], region)`, which has one value for each square of `cell` pixels.

    Pieces overlap by `halo` and start at multiples of `multiple`, so that a strided network sees the
    same grid in each. Small images go through several at a time.
    """
    if is_one_piece(images, tile):
        return compute(images, _WHOLE)
    height, width = images.shape[2:]
    halo = -(-halo // multiple) * multiple
    together = max(tile * tile // (height * width), 1)
    groups = [slice(start, start + together) for start in range(0, len(images), together)]
    pieces = product(groups, _spans(height, tile, halo, multiple), _spans(width, tile, halo, multiple))
    result, every = None, slice(None)
    for items, (read_rows, keep_rows, rows), (read_columns, keep_columns, columns) in pieces:
        region = items, every, read_rows, read_columns
        piece = compute(images[region], region)
        if result is None:
            result = piece.new_empty(len(images), piece.shape[1], -(-height // cell), -(-width // cell))
        kept = piece[cells_of((every, every, keep_rows, keep_columns), cell)]
        result[cells_of((items, every, rows, columns), cell)] = kept
    assert result is not None
    return result


def sample_windows(images: Tensor, side: int, most_across: int) -> Tensor:
    """`(B, N, C, h, w)` windows spread evenly over the images. They start on JPEG's block grid."""
    for axis in (3, 2):
        length = images.shape[axis]
        count, size = torch.sym_min((length + side - 1) // side, most_across), torch.sym_min(side, length)
        room, gaps = cast(tuple[int, int], (length - size, torch.sym_max(count - 1, 1)))
        starts = torch.arange(count, device=images.device) * room // gaps
        places = starts[:, None] // 8 * 8 + torch.arange(size, device=images.device)
        images = images.index_select(axis, places.flatten()).unflatten(axis, (count, size))
    return images.permute(0, 2, 4, 1, 3, 5).flatten(1, 2)
