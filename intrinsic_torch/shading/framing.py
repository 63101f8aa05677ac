"""Work within a mask's bounds, so that the background takes up none of the working size."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import plain
from intrinsic_torch.images.filters import fill_unknown
from intrinsic_torch.images.layouts import bounds
from intrinsic_torch.shading.upsampling import shrink

_BACKGROUND_PIXELS = 384 * 384


def within_bounds(
    shading_of: Callable[[Tensor, Tensor | None], Tensor], light: Tensor, mask: Tensor | None
) -> Tensor:
    """`shading_of` the part of one picture that its mask spans, continued smoothly over the background."""
    # Under `vmap` there may be several masks, which no one part suits.
    if mask is None or plain(mask).shape != mask.shape or not mask.any():
        return shading_of(light, mask)
    rows, columns = bounds(plain(mask)[0, 0])
    inside = mask[..., rows, columns]
    if inside.shape == mask.shape:
        return shading_of(light, mask)
    part = shading_of(light[..., rows, columns], inside)
    shading = _continued(part, inside, rows, columns, *light.shape[2:])
    shading[..., rows, columns] = part.where(inside, shading[..., rows, columns])
    return shading


def _continued(part: Tensor, inside: Tensor, rows: slice, columns: slice, height: int, width: int) -> Tensor:
    """A coarse shading for the whole picture."""
    share = inside.numel() / (height * width)
    small, known = shrink(part.log(), inside, max(round(share * _BACKGROUND_PIXELS), 1))
    assert known is not None
    down, across = (small.shape[axis] / part.shape[axis] for axis in (2, 3))
    margins = [round(across * each) for each in (columns.start, width - columns.stop)]
    margins += [round(down * each) for each in (rows.start, height - rows.stop)]
    filled = fill_unknown(F.pad(small, margins), F.pad(known.to(small.dtype), margins))
    return F.interpolate(filled.exp(), (height, width), mode="bilinear")
