"""Applying a denoising model to images of any size, range and noise."""

import math
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import extremes
from intrinsic_torch.denoising.measurement import estimated_profile
from intrinsic_torch.denoising.normalisation import to_working_range, working_range
from intrinsic_torch.denoising.tiling import Region, cells_of, in_tiles, is_one_piece, tile_side
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.noise_profile import (
    CELL,
    mapped_profile,
    measured_profile,
    noise_level,
    overall_profile,
    profile_planes,
    scaled_profile,
    white_profile,
)
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.experts.quantised import eight_bits, mosaics
from intrinsic_torch.images.colour import luma
from intrinsic_torch.images.filters import cropped

Sigma = float | Tensor | None
"""A number, `(B, 1, 1, 1)` or `(B, 1, H, W)`, in the images' units. None has the noise measured."""

TILE = 768
# The stronger the noise, the further the network looks. These keep tiles within a grey level of the whole.
_HALO, _WIDE_HALO, _WIDE_HALO_ABOVE = 32, 48, 16 / 255
_FAINTEST_NOISE, _STRONGEST_TRAINED_NOISE = 1e-7, 75 / 255
# The most that a pixel may move, in deviations of the noise. Models with a local gauge also know hot pixels.
_WHITE_LIMIT, _UNEVEN_LIMIT, _HOT_PIXEL_LIMIT = 5, 15, 100


class Denoised(NamedTuple):
    image: Any
    sigma: Any
    """The deviation of the noise that was given or found, in the image's units."""


def noise_deviation(model: Pipeline, images: Tensor) -> Tensor:
    """The `(B,)` deviations of the noise that `model` finds in `(B, C, H, W)` floats, in their units."""
    channels = model.architecture.channels
    if images.shape[1] > channels:
        return _over_channels(noise_deviation(model, images.flatten(0, 1)[:, None]), images)
    images = images.expand(-1, channels, -1, -1)
    centre, gain = working_range(images)
    level = noise_level(overall_profile(estimated_profile(model, images, centre, gain)))
    return (level * _may_be_noisy(images, told=False) / gain).flatten()


def _over_channels(deviations: Tensor, images: Tensor) -> Tensor:
    return deviations.view(images.shape[:2]).square().mean(1).sqrt()


def remove_noise(
    model: Pipeline,
    images: Tensor,
    sigma: Sigma,
    strength: float = 1.0,
    colour_strength: float | None = None,
    tile: int = TILE,
) -> Denoised:
    """Denoise `(B, C, H, W)` floats.

    The result has the luma that `strength` gives, and the chroma that `colour_strength` gives.
    """
    if colour_strength is None or colour_strength == strength or images.shape[1] == 1:
        return _denoised(model, images, sigma, strength, tile)
    strengths = strength, colour_strength
    # Strengths up to 1 are shares of one estimate.
    runs = {each: _denoised(model, images, sigma, each, tile) for each in {max(s, 1) for s in strengths}}
    brightness, colour = ((images - runs[max(each, 1)].image) * min(each, 1) for each in strengths)
    return Denoised(images - colour - luma(brightness - colour), runs[max(strength, 1)].sigma)


def _denoised(model: Pipeline, images: Tensor, sigma: Sigma, strength: float, tile: int) -> Denoised:
    architecture, channels = model.architecture, images.shape[1]
    if channels > architecture.channels:
        sigma = sigma.repeat_interleave(channels, 0) if isinstance(sigma, Tensor) else sigma
        planes, found = _denoised(model, images.flatten(0, 1)[:, None], sigma, strength, tile)
        return Denoised(planes.view_as(images), _over_channels(found, images))
    if channels < architecture.channels:
        # Three equal channels do not hold white noise, so a given sigma cannot describe them.
        if sigma is not None:
            raise InputError("a colour model takes no sigma for a grey image: leave out sigma, or the model")
        planes, found = _denoised(model, images.expand(-1, 3, -1, -1), None, strength, tile)
        return Denoised(planes.mean(1, keepdim=True), found)

    centre, gain = working_range(images)
    if sigma is None:
        profile, is_local = estimated_profile(model, images, centre, gain), architecture.local_gauge
    elif is_local := isinstance(sigma, Tensor) and sigma.shape[2:] != (1, 1):
        profile = mapped_profile(sigma * gain, channels)
    else:
        profile = white_profile((sigma * gain).flatten(), channels)
    profile = scaled_profile(profile, max(strength, 1))
    # Scale the picture until its noise is one that the model knows.
    level = noise_level(overall_profile(profile))
    if architecture.sigma:
        rescale = architecture.sigma / level.clamp_min(_FAINTEST_NOISE)
    else:
        rescale = _STRONGEST_TRAINED_NOISE / level.clamp_min(_STRONGEST_TRAINED_NOISE)
    # No pixel moves by more than noise of this profile could have moved it, so clean images stay as they are.
    uneven_limit = _HOT_PIXEL_LIMIT if architecture.local_gauge else _UNEVEN_LIMIT
    limits = noise_level(profile) * (_WHITE_LIMIT + (uneven_limit - _WHITE_LIMIT) * profile[:, -1:])
    profile = scaled_profile(profile, rescale)
    unit = _may_be_noisy(images, told=sigma is not None) / gain
    share, found = min(strength, 1) * unit, (level * unit).detach().flatten() / max(strength, 1)

    def clean(piece: Tensor, region: Region) -> Tensor:
        items = region[0]
        cells = cells_of(region, CELL) if is_local else items
        working = (to_working_range(piece, centre[items], gain[items]) - 0.5) * rescale[items]
        context = profile_planes(profile[cells]) if architecture.context else None
        noise = model(working, context, unrolled=True)
        limit = limits[cells]
        if is_local:
            limit = cropped(F.interpolate(limit, scale_factor=CELL, mode="bilinear"), *piece.shape[2:])
        return piece - (noise / rescale[items]).clamp(-limit, limit) * share[items]

    multiple = math.lcm(CELL if is_local else 1, *(stage.size_multiple for stage in model.stages))
    tile, halo = tile_side(tile, images.device), _WIDE_HALO
    # Asking an accelerator would stall it.
    if images.is_cpu and not is_one_piece(images, tile) and extremes(profile[:, :-1])[1] <= _WIDE_HALO_ABOVE:
        halo = _HALO
    with nullcontext() if torch.compiler.is_compiling() else eight_bits(model, lambda: _calibrate(model)):
        return Denoised(in_tiles(clean, images, tile, halo, multiple), found)


def _may_be_noisy(images: Tensor, told: bool) -> Tensor:
    """`(B, 1, 1, 1)`: false for one colour and, unless told of noise, for the two tones of a drawing."""
    planes = images.detach().flatten(2)
    lowest, highest = planes.amin(2, keepdim=True), planes.amax(2, keepdim=True)
    varies = highest > lowest if told else (planes > lowest) & (planes < highest)
    return varies.flatten(1).any(1).view(-1, 1, 1, 1)


def _calibrate(model: Pipeline) -> None:
    """White noise, and noise that neighbours share, as a camera's is: each wakes features of its own."""
    channels, sigmas = model.architecture.channels, [0.01, 0.06, 0.2, 0.35]
    white = mosaics(channels, sigmas)
    soft, clean = (
        F.interpolate(mosaics(channels, each, side=24), scale_factor=2, mode="bilinear")
        for each in ([0.01, 0.05, 0.15, 0.3], [0.0] * 4)
    )
    profiles = (
        white_profile(white.new_tensor(sigmas), channels),
        overall_profile(measured_profile(soft - clean)),
    )
    context = profile_planes(torch.cat(profiles)) if model.architecture.context else None
    model(torch.cat([white, soft]) - 0.5, context)
