"""Split a picture into shading and albedo."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.autodiff import is_finite, plain
from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.images.filters import fill_unknown, masked_mean, soften
from intrinsic_torch.images.layouts import unpack, unpack_mask
from intrinsic_torch.models import ModelSource, device_for, dtype_for, model_for
from intrinsic_torch.shading.anchoring import anchored, quantile
from intrinsic_torch.shading.cues import ALL_PLANES
from intrinsic_torch.shading.framing import within_bounds
from intrinsic_torch.shading.model import BLACK, estimate_log_shading, known_pixels, mean_brightness
from intrinsic_torch.shading.paper import light_writing, mended
from intrinsic_torch.shading.upsampling import enlarge_shading, shrink, strips

WORKING_PIXELS = {"learned": 384 * 384, "basic": 512 * 512, "multiscale": 512 * 512}
"""By the model's descriptor: a larger picture is shrunk to this area before the model sees it."""
OVERVIEW_PIXELS, OVERVIEW_SHARE = 128 * 128, 0.8
HIGHLIGHT_RANGE = 30.0
"""Pixels are cut to this many times the brightness of the picture's light parts."""
DIMMEST_LIGHT = 1e-30
"""Below this, float32 has no room for the arithmetic, so such pixels count as black."""
FAINTEST_CONTRAST = 0.002
"""A picture whose log varies by less than this has no shading to find."""


class Decomposition(NamedTuple):
    """Floats in linear light, laid out like the image. Their product is the image."""

    shading: Any
    albedo: Any


def decompose(
    image: Any,
    mask: Any = None,
    linear: bool = False,
    model: ModelSource = "general",
    *,
    device: str | torch.device | None = None,
) -> Decomposition:
    """Split `image` into the light that falls on things and their own colour.

    `image` is a NumPy array `(H, W[, C])` or a tensor `([B,] C, H, W)`, read as sRGB unless `linear`.
    Only pixels inside `mask`, and not transparent, inform the estimate. `model` is "general" for
    objects and scenes, "guided" for the same with a downloaded backbone, "document" for pages,
    or a model file. The work is done on `device`: by default a tensor's own, or for an array the best
    there is. Tensors keep their device and their gradient.
    """
    unpacked = unpack(image, dtype_for(model, image))
    device = device_for(image, model, device)
    pipeline = model_for(model, "shading", device, unpacked.pixels.dtype)
    inside = None if mask is None else unpack_mask(mask, unpacked).to(device)
    if unpacked.alpha is not None:
        opaque = unpacked.alpha.to(device) > 0
        inside = opaque if inside is None else inside & opaque
    keeps_graph = isinstance(image, Tensor) and torch.is_grad_enabled()
    with full_precision(device), torch.set_grad_enabled(keeps_graph):
        light = unpacked.pixels.to(device)
        light = light if linear else _decoded(light)
        masks = [None] * len(light) if inside is None else inside.split(1)
        shading_of = partial(_shading, pipeline)
        each = [within_bounds(shading_of, *item) for item in zip(light.split(1), masks, strict=True)]
        shading = torch.cat(each) if len(each) > 1 else each[0]
        albedo = light / shading
    del light
    if not all(map(is_finite, (shading, albedo))):
        raise InputError("the image's values are too large to split in 32-bit floats: scale it down")
    return Decomposition(unpacked.as_float(shading), unpacked.as_float(albedo))


def _decoded(encoded: Tensor) -> Tensor:
    light = torch.empty_like(encoded)
    for rows in strips(encoded):
        light[:, :, rows] = srgb_to_linear(encoded[:, :, rows])
    return light


def _shading(model: Pipeline, light: Tensor, mask: Tensor | None) -> Tensor:
    """The shading of one picture, `(1, C, H, W)`."""
    descriptor = model.architecture.stages[-1].descriptor
    small, small_mask = shrink(light, mask, WORKING_PIXELS[descriptor])
    known = known_pixels((small - DIMMEST_LIGHT).clamp_min(0), small_mask)
    if not torch.is_grad_enabled() and not plain(known).any():
        return torch.ones_like(light)
    # A blank picture stands in for a black one, which so keeps its graph and gets a shading of 1.
    is_lit = known.any()
    small, known = small.where(is_lit, 1), known.where(is_lit, 1)
    # One hot pixel must not set the level against which all the others are judged.
    small = small.clamp_min(0).minimum(HIGHLIGHT_RANGE * quantile(small.amax(1, keepdim=True), known, 0.98))
    floor = BLACK * mean_brightness(small, known)
    writing = light_writing(small, known) if model.architecture.subject == "page" else None
    # A page model knows dark print alone, so lighter writing is hidden from it.
    seen = small if writing is None else small.lerp(fill_unknown(small, known * (1 - writing)), writing)
    log_shading = estimate_log_shading(model, seen, known > 0, unrolled=True)[-1]
    if model.architecture.context == ALL_PLANES and writing is None:
        log_shading = _with_overview(model, log_shading, small, known, floor)
    elif descriptor == "learned":  # A second look, upside down, cancels part of a network's error.
        turned = estimate_log_shading(model, seen.flip(2, 3), known.flip(2, 3) > 0, unrolled=True)[-1]
        log_shading = (log_shading + turned.flip(2, 3)) / 2
    log_shading = _within_evidence(fill_unknown(log_shading, known), (small + floor).log(), known)
    if writing is None:
        log_shading = anchored(log_shading, small, known, model.architecture.subject) * is_lit
    else:
        log_shading = mended(log_shading, small, floor, known, writing) * is_lit
    if small.shape == light.shape:
        return log_shading.exp()
    return enlarge_shading(log_shading, small, light, mask, floor)


def _with_overview(
    model: Pipeline, log_shading: Tensor, light: Tensor, known: Tensor, floor: Tensor
) -> Tensor:
    """Take a scene's broad light mostly from a small copy that the network sees whole.

    The copy is mirrored, not turned over: which way is up says much about the light.
    """
    tiny, inside = shrink(light, known > 0, OVERVIEW_PIXELS)
    assert inside is not None
    overview = estimate_log_shading(model, tiny.flip(3), inside.flip(3), unrolled=True)[-1].flip(3)
    if tiny.shape != light.shape:
        overview = fill_unknown(overview, inside.to(known.dtype))
        overview = enlarge_shading(overview, tiny, light.expand_as(log_shading), known > 0, floor).log()
    return log_shading + OVERVIEW_SHARE * soften(fill_unknown(overview - log_shading, known))


def _within_evidence(log_shading: Tensor, log_image: Tensor, known: Tensor) -> Tensor:
    """Keep a blank picture's shading flat and a grey one's grey, where a network would leave traces."""

    def varies(values: Tensor) -> Tensor:
        variance = masked_mean((values - masked_mean(values, known)).square(), known).mean()
        return (variance / FAINTEST_CONTRAST**2 - 0.01).clamp(0, 1)

    brightness = log_shading.mean(1, keepdim=True)
    hue = (log_shading - brightness)[:, : log_image.shape[1]]
    shading = brightness * varies(log_image) + hue * varies(log_image - log_image.mean(1, keepdim=True))
    return shading.expand_as(log_image)
