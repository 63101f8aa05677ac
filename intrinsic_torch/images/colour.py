"""sRGB: its transfer curve, continued to any real value so that nothing is clipped, and its greys."""

import torch
from torch import Tensor

LUMA = (0.299, 0.587, 0.114)
"""The weights of BT.601, for encoded red, green and blue."""
ENCODED_KNEE = 0.04045
SLOPE = 12.92
LINEAR_KNEE = ENCODED_KNEE / SLOPE


def srgb_to_linear(encoded: Tensor) -> Tensor:
    """Decode sRGB values to linear light. Negative values mirror the positive ones.

    >>> srgb_to_linear(torch.tensor([-0.5, 0.0, 1.0]))
    tensor([-0.2140,  0.0000,  1.0000])
    """
    size = encoded.abs()
    curved = ((size + 0.055) / 1.055).pow(2.4).copysign(encoded.detach())
    return torch.where(size <= ENCODED_KNEE, encoded / SLOPE, curved)


def linear_to_srgb(linear: Tensor) -> Tensor:
    """Encode linear light as sRGB: the inverse of `srgb_to_linear`."""
    size = linear.abs()
    # The root has an infinite slope at zero, which would leak through `where` as a NaN gradient.
    curved = (1.055 * size.clamp_min(LINEAR_KNEE).pow(1 / 2.4) - 0.055).copysign(linear.detach())
    return torch.where(size <= LINEAR_KNEE, linear * SLOPE, curved)


def luma(photo: Tensor) -> Tensor:
    """`(..., 1, H, W)` grey from encoded colour or grey."""
    if photo.shape[-3] == 1:
        return photo
    red, green, blue = photo.split(1, dim=-3)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
