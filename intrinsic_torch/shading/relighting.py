"""Soften a picture's shading, and keep its overall brightness, its colour balance and its highlights."""

from numbers import Real
from typing import Any, TypeVar

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.colour import linear_to_srgb, srgb_to_linear
from intrinsic_torch.images.filters import masked_mean
from intrinsic_torch.images.layouts import unpack, unpack_mask
from intrinsic_torch.models import ModelSource
from intrinsic_torch.shading.api import decompose

Image = TypeVar("Image")

SAMPLES_A_SIDE = 256
BALANCING_STEPS = 6
STRIP_PIXELS = 2**16
GAMMA = 2.2


def relight(
    image: Image,
    amount: float,
    *,
    mask: Any = None,
    linear: bool = False,
    model: ModelSource = "general",
    device: str | torch.device | None = None,
) -> Image:
    """`image` with this share of its shading taken out, from 0 to 1, in its own type, shape and dtype.

    Shadows are lifted and brightly lit places dimmed, and each channel keeps its mean on screen. White stays
    white, and nothing else is pushed past it. The other arguments are as for `decompose`.
    """
    if not isinstance(amount, Real) or not 0 <= float(amount) <= 1:
        raise InputError(f"amount must be a number from 0 to 1; got {amount!r:.40}")
    unpacked = unpack(image)
    light = unpacked.pixels if linear else srgb_to_linear(unpacked.pixels)
    inside = torch.ones_like(light[:, :1], dtype=torch.bool) if mask is None else unpack_mask(mask, unpacked)
    if unpacked.alpha is not None:
        inside = inside & (unpacked.alpha > 0)
    device = device or (None if isinstance(image, Tensor) else "auto")
    with torch.set_grad_enabled(isinstance(image, Tensor) and torch.is_grad_enabled()):
        given = None if mask is None and unpacked.alpha is None else inside
        shading = decompose(light, mask=given, linear=True, model=model, device=device).shading
        relit = soften(light, shading, inside, amount)
        return unpacked.restore(relit if linear else linear_to_srgb(relit))


def soften(light: Tensor, shading: Tensor, inside: Tensor, amount: float) -> Tensor:
    """`(B, C, H, W)` light divided by `shading ** amount`, and balanced over the pixels `inside`."""
    step = max(1, min(light.shape[2:]) // SAMPLES_A_SIDE)
    few, few_shading, weights = (each[..., ::step, ::step] for each in (light, shading, inside))
    gain, weights = few_shading**-amount, weights.float()
    white = light.detach().amax((1, 2, 3), keepdim=True).clamp_min(1)

    def level(values: Tensor) -> Tensor:
        return masked_mean(values.clamp_min(1e-30) ** (1 / GAMMA), weights) + 1e-30

    scale = 1 / masked_mean(gain.log(), weights).exp()
    for _ in range(BALANCING_STEPS):  # The taper near white rules out a closed form.
        scale = scale * (level(few) / level(_with_gain(few, gain * scale, white))) ** GAMMA
    relit = torch.empty_like(light)
    rows = light.shape[2] if light.requires_grad else max(1, STRIP_PIXELS // light.shape[3])
    for part in (slice(top, top + rows) for top in range(0, light.shape[2], rows)):
        relit[:, :, part] = _with_gain(light[:, :, part], shading[:, :, part] ** -amount * scale, white)
    return relit


def _with_gain(light: Tensor, gain: Tensor, white: Tensor) -> Tensor:
    """`light * gain`, tapering so that white stays white: it neither spreads nor turns grey."""
    plain = light * gain
    before, after = ((each.amax(1, keepdim=True) / white).clamp_min(1e-12) for each in (light, plain))
    # The powers leave the midtones alone. Both curves rise steadily, so no detail is lost or reversed.
    brightened = (1 + after**4 - before.minimum(after) ** 4) ** -0.25
    dimmed = 1 + (before / after - 1) * before**7
    return plain * torch.where(after > before, brightened, dimmed)
