"""The noise level that a caller gives: its shapes, and the slips of unit that it invites."""

import math
from numbers import Real

import torch
from torch import Tensor

from intrinsic_torch.autodiff import extremes
from intrinsic_torch.denoising.removal import Sigma
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.layouts import Unpacked

# Rounding to integers leaves this much noise, so a smaller sigma was meant for floats.
_ROUNDING_NOISE = 12**-0.5


def broadcast_sigma(sigma: object, images: Tensor) -> Sigma:
    """A number as it is, and a tensor as `(B, 1, 1, 1)` or `(B, 1, H, W)`. A tensor's values are not read."""
    if sigma is None:
        return None
    if not isinstance(sigma, Tensor):
        if not isinstance(sigma, Real | torch.SymFloat) or not 0 <= sigma < math.inf:  # type: ignore[operator]
            raise InputError(f"sigma must be a number, zero or more, or a tensor; got {sigma!r:.40}")
        return float(sigma)
    batch, _, height, width = images.shape
    levels = sigma.reshape(-1, 1, 1, 1) if sigma.ndim < 2 else sigma[(None,) * (4 - sigma.ndim)]
    if levels.shape[0] not in (batch, 1) or levels.shape[1:] not in ((1, height, width), (1, 1, 1)):
        raise InputError(
            f"sigma is a number, ({batch},) or ({batch}, 1, {height}, {width}), not {tuple(sigma.shape)}"
        )
    # A learned sigma may step below zero, and a deviation has no sign.
    levels = levels.to(images)
    return levels.where(levels >= 0, -levels).expand(batch, -1, -1, -1)


def checked_sigma(sigma: object, image: Unpacked, pixels: Tensor) -> Sigma:
    """A sigma in the units of `image`, brought to those of its working `pixels`."""
    levels = broadcast_sigma(sigma, pixels)
    if levels is None:
        return None
    least, greatest = extremes(sigma) if isinstance(sigma, Tensor) else (float(levels),) * 2
    if not 0 <= least <= greatest < math.inf:
        raise InputError(f"sigma must be finite, and zero or more; got {least if least < 0 else greatest}")
    units = f"sigma is in the image's own units, 0 to {image.scale:g} here, so {greatest:g}"
    if image.scale > 1 and 0 < greatest < _ROUNDING_NOISE:
        raise InputError(f"{units} is too small; did you mean {greatest * image.scale:.4g}?")
    if greatest >= image.scale:
        low, high = extremes(pixels)
        if greatest > image.scale * (high - low) / 2:
            hint = f"; did you mean {greatest / 255:.3g}?" if image.scale == 1 else ""
            raise InputError(f"{units} is too large{hint}")
    return levels / image.scale
