"""The paper's two ways to describe the neighbourhood of a pixel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.errors import InputError

_VALUES_PER_CHANNEL = {"basic": 5 * 5, "multiscale": 3 * 3 * 3}


def patch_size(kind: str, channels: int) -> int:
    """The number of values that `extract_patches` gives each pixel."""
    _check_kind(kind)
    return _VALUES_PER_CHANNEL[kind] * channels


def extract_patches(image: Tensor, kind: str) -> Tensor:
    """Describe every pixel of a `(B, C, H, W)` image: the result is `(B, d, H, W)`.

    `basic` is the 5×5 window less its mean. `multiscale` is a 3×3 window from each of the three
    levels of a Laplacian pyramid, the coarsest less its mean. Adding a constant changes neither.

    >>> extract_patches(torch.rand(2, 1, 8, 6), "multiscale").shape
    torch.Size([2, 27, 8, 6])
    """
    _check_kind(kind)
    if kind == "basic":
        return _centred(_windows(image, size=5, spacing=1)).flatten(1, 2)
    fine, middle, coarse = laplacian_pyramid(image)
    # Neighbouring pixels of the coarsest level are nearly equal, so its window takes every other one.
    levels = [_windows(fine, 3, spacing=1), _windows(middle, 3, spacing=1)]
    return torch.cat([*levels, _centred(_windows(coarse, 3, spacing=2))], dim=2).flatten(1, 2)


def laplacian_pyramid(image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Two band-pass levels and the low-pass rest, all at full size. They add up to the image."""
    once = _blur(image, spacing=1)
    twice = _blur(once, spacing=2)
    return image - once, once - twice, twice


def _check_kind(kind: str) -> None:
    if kind not in _VALUES_PER_CHANNEL:
        raise InputError(f"unknown kind of patch {kind!r}: choose from {', '.join(_VALUES_PER_CHANNEL)}")


def _blur(image: Tensor, spacing: int) -> Tensor:
    """The five-tap binomial filter. Spreading its taps stands in for downsampling."""
    padded = F.pad(image, (2 * spacing,) * 4, mode="replicate")
    for axis in (-2, -1):
        a, b, c, d, e = (padded.narrow(axis, tap * spacing, image.shape[axis]) for tap in range(5))
        padded = (a + e + 4 * (b + d) + 6 * c) / 16
    return padded


def _windows(image: Tensor, size: int, spacing: int) -> Tensor:
    """`(B, C, size², H, W)`: the window around each pixel, with the border repeated outwards."""
    height, width = image.shape[-2:]
    padded = F.pad(image, (size // 2 * spacing,) * 4, mode="replicate")
    offsets = range(0, size * spacing, spacing)
    return torch.stack([padded[..., y : y + height, x : x + width] for y in offsets for x in offsets], dim=2)


def _centred(windows: Tensor) -> Tensor:
    return windows - windows.mean(dim=2, keepdim=True)
