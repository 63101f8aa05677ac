"""Work within a mask's bounds, so that the background takes up none of the working size."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import plain
from intrinsic_torch.images.filters import fill_unknown
from intrinsic_torch.images.layouts import bounds

_BACKGROUND_SIDE = 512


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
    """A coarse shading for the whole picture. It starts at the mask's rim, so the bounds leave no seam."""
    step = -(-max(height, width) // _BACKGROUND_SIDE)
    margins = [each // step for each in (columns.start, width - columns.stop, rows.start, height - rows.stop)]
    small, known = (each[..., ::step, ::step].to(part.dtype) for each in (part, inside))
    filled = fill_unknown(F.pad(small.log(), margins), F.pad(known, margins))
    return F.interpolate(filled.exp(), (height, width), mode="bilinear")
