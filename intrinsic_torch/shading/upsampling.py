"""Shrink a photo, and carry its shading back to full size along the photo's edges."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import is_differentiated
from intrinsic_torch.images.filters import box_mean

STRIP_PIXELS = 1 << 17
"""Full-size work goes in strips of this many pixels, which stay in the processor's cache."""
LONGEST_WORKING_SIDE = 4096
FLAT_VARIANCE = 1e-3
"""Log contrast well below the root of this is noise, and says nothing about who owns an edge."""


def strips(image: Tensor) -> list[slice]:
    height, width = image.shape[-2:]
    rows = max(STRIP_PIXELS // width, 1) if image.is_cpu and not is_differentiated(image) else height
    return [slice(top, top + rows) for top in range(0, height, rows)]


def shrink(light: Tensor, mask: Tensor | None, pixels: int) -> tuple[Tensor, Tensor | None]:
    """The picture and its mask at about this area, unless they are smaller already."""
    height, width = light.shape[2:]
    scale = min(math.sqrt(pixels / (height * width)), LONGEST_WORKING_SIDE / max(height, width))
    if scale >= 1:
        return light, mask
    size = [_convenient(length * scale) for length in (height, width)]
    if mask is None:
        return F.interpolate(light, size, mode="bilinear", antialias=True), None
    # Averaging over the inside alone keeps the background out of the rim.
    total, share = (
        F.interpolate(each, size, mode="bilinear", antialias=True)
        for each in (light * mask, mask.to(light.dtype))
    )
    return total / share.clamp_min(1e-3), share > 1e-3


def _convenient(length: float) -> int:
    """Multiples of 32 need no padding in the network, and suit the solver's FFT."""
    return 32 * round(length / 32) if length > 128 else math.ceil(length)


def log_brightness(image: Tensor, floor: Tensor) -> Tensor:
    return (image.mean(1, keepdim=True).clamp_min(0) + floor).log()


def enlarge_shading(
    log_shading: Tensor, small: Tensor, image: Tensor, mask: Tensor | None, floor: Tensor
) -> Tensor:
    """Shading in linear light at the size of `image`, given its log at the size of `small`.

    The detail that shrinking lost is shared out as the nearby contrast was: all of it goes to the
    shading on a shadow's edge, and none of it on print. Brightness below `floor` counts as black.
    """
    guide = log_brightness(small, floor)
    share = _share_of_contrast(log_shading.mean(1, keepdim=True), guide)
    coarse = torch.cat([log_shading, share, guide], 1)
    height, width = image.shape[-2:]
    wide = F.interpolate(coarse, size=(coarse.shape[-2], width), mode="bilinear")
    last = coarse.shape[-2] - 1
    source = (
        (torch.arange(height, device=image.device, dtype=image.dtype) + 0.5) * ((last + 1) / height) - 0.5
    ).clamp(0, last)
    above = source.long()
    below, fraction = (above + 1).clamp_max(last), (source - above)[:, None]
    shading = torch.empty_like(image)
    for rows in strips(image):
        fine = torch.lerp(wide[:, :, above[rows]], wide[:, :, below[rows]], fraction[rows])
        lost_detail = log_brightness(image[:, :, rows], floor) - fine[:, -1:]
        if mask is not None:
            lost_detail = lost_detail * mask[:, :, rows]
        shading[:, :, rows] = torch.addcmul(fine[:, :-2], fine[:, -2:-1], lost_detail).exp()
    return shading


def _share_of_contrast(log_shading: Tensor, guide: Tensor) -> Tensor:
    """The local regression slope of the shading on the image, from 0 to 1."""
    guide = guide - guide.mean((2, 3), keepdim=True)
    moments = box_mean(torch.cat([guide, log_shading, guide * guide, guide * log_shading], 1), 1, "cut")
    mean_guide, mean_shading, square, product = moments.split(1, dim=1)
    variance = (square - mean_guide**2).clamp_min(0)
    return ((product - mean_guide * mean_shading) / (variance + FLAT_VARIANCE)).clamp(0, 1)
