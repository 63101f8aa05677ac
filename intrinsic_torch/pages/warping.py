"""Resample (1, C, H, W) pictures of bytes or of floats, a piece at a time so that bytes stay bytes."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

TILE = 256
MESH = 16
"""A warp is computed at every so many pixels, and is linear between."""


def as_floats(picture: Tensor) -> Tensor:
    """From 0 to 1."""
    return picture.to(torch.float32, memory_format=torch.contiguous_format, copy=True).div_(white_of(picture))


def white_of(picture: Tensor) -> float:
    return 255.0 if picture.dtype == torch.uint8 else 1.0


def size_for(shape: tuple[float, float] | np.ndarray, pixels: float) -> tuple[int, int]:
    """The largest size of these proportions with at most this many pixels."""
    scale = math.sqrt(pixels / (shape[0] * shape[1])) + 1e-9
    height, width = (max(int(side * scale), 1) for side in shape)
    return min(height, max(int(pixels // width), 1)), min(width, max(int(pixels // height), 1))


def shrunk(picture: Tensor, pixels: float) -> Tensor:
    """The picture with at most this many pixels."""
    height, width = picture.shape[2:]
    if height * width <= pixels:
        return picture
    return F.interpolate(picture, size_for((height, width), pixels), mode="bilinear", antialias=True)


def warp(
    picture: Tensor,
    source_of: Callable[[np.ndarray], np.ndarray],
    size: tuple[int, int],
    mode: str = "bilinear",
) -> Tensor:
    """A picture of this height and width. `source_of` maps its places to those of `picture`.

    Places are (..., 2) arrays of x and y, from 0 to 1. Beyond `picture`, its border is repeated.
    """
    tiles = [-(-side // TILE) for side in size]
    steps = TILE // MESH
    rows, columns = (
        (np.arange(count * steps + 1) * MESH + 0.5) / side for count, side in zip(tiles, size, strict=True)
    )
    extent = np.array(picture.shape[:1:-1])
    # The last tiles overhang, and might reach the horizon.
    mesh = np.nan_to_num(source_of(np.stack(np.meshgrid(columns, rows), -1))).clip(-1e3, 1e3) * extent
    result = torch.empty(1, picture.shape[1], *size, dtype=picture.dtype, memory_format=torch.channels_last)
    for row, column in np.ndindex(*tiles):
        target = result[:, :, row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]
        down, across = (-(-side // MESH) for side in target.shape[2:])
        knots = mesh[row * steps :, column * steps :][: down + 1, : across + 1]
        first = (knots.min((0, 1)) - 3).astype(int).clip(0, extent - 1)
        last = (knots.max((0, 1)) + 3).astype(int).clip(first + 1, extent)
        piece = picture[:, :, first[1] : last[1], first[0] : last[0]].float()
        grid = torch.from_numpy((knots - first) / (last - first) * 2 - 1).float().permute(2, 0, 1)
        grid = _TENTS[: target.shape[2], : down + 1] @ grid @ _TENTS[: target.shape[3], : across + 1].T
        values = F.grid_sample(
            piece, grid.permute(1, 2, 0)[None].contiguous(), mode, "border", align_corners=False
        )
        target.copy_(values.add_(0.5).clamp_(0, 255) if picture.dtype == torch.uint8 else values)
    return result


_TENTS = (
    (1 - (torch.arange(TILE)[:, None] / MESH - torch.arange(TILE // MESH + 1)).abs()).clamp_min(0).float()
)
