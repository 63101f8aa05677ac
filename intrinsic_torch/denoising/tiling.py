"""Running a local computation on large images piece by piece."""

from collections.abc import Callable, Iterator
from itertools import product

import torch
from torch import Tensor


def _spans(length: int, tile: int, halo: int, multiple: int) -> Iterator[tuple[slice, slice, slice]]:
    """Even pieces of one axis: what to read, which part of that to keep, and where it belongs."""
    count = -(-max(length - 2 * halo, 1) // tile)
    step = -(-length // (count * multiple)) * multiple
    for start in range(0, length, step):
        first, end = max(start - halo, 0), min(start + step, length)
        yield slice(first, end + halo), slice(start - first, end - first), slice(start, end)


def in_tiles(
    compute: Callable[[Tensor, slice], Tensor], images: Tensor, tile: int, halo: int, multiple: int
) -> Tensor:
    """Assemble `compute(piece, items)` over `(B, C, H, W)` images; `items` says which it is given.

    Pieces overlap by `halo` and start at multiples of `multiple`, so that a strided network sees the
    same grid in each. Small images go through several at a time.
    """
    height, width = images.shape[2:]
    halo = -(-halo // multiple) * multiple
    together = max(tile * tile // (height * width), 1)
    groups = [slice(start, start + together) for start in range(0, len(images), together)]
    pieces = product(groups, _spans(height, tile, halo, multiple), _spans(width, tile, halo, multiple))
    result = torch.empty_like(images)
    for items, (read_rows, keep_rows, rows), (read_columns, keep_columns, columns) in pieces:
        piece = compute(images[items, :, read_rows, read_columns], items)
        result[items, :, rows, columns] = piece[..., keep_rows, keep_columns]
    return result


def sample_windows(images: Tensor, side: int, most_across: int) -> Tensor:
    """`(B, N, C, h, w)` windows spread evenly over the images. They start on JPEG's block grid."""

    def starts(length: int) -> list[slice]:
        count = min(-(-length // side), most_across)
        places = [max(length - side, 0) * index // max(count - 1, 1) for index in range(count)]
        return [slice(place // 8 * 8, place // 8 * 8 + side) for place in places]

    return torch.stack([images[..., y, x] for y, x in product(*map(starts, images.shape[2:]))], 1)
