"""`decompose` and `relight` for pictures from files: decoded by their profile, and ready to be written."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from intrinsic_torch.io.light import as_layer, as_light, holds_floats, with_light
from intrinsic_torch.io.masks import is_visible
from intrinsic_torch.io.picture import Picture
from intrinsic_torch.io.profiles import linear_planes
from intrinsic_torch.models import ModelSource
from intrinsic_torch.shading.api import Decomposition, decompose
from intrinsic_torch.shading.relighting import relight

UNCLIPPED_SHADING = 0.995
"""The share of the shading that must lie below a viewer's white."""


@dataclass(frozen=True)
class Layers:
    """A picture's shading and albedo. Each is made into a picture when it is asked for."""

    light: Decomposition
    """As `(C, H, W)` arrays in linear light, with the picture's primaries."""
    source: Picture
    format: str

    @property
    def albedo(self) -> Picture:
        return as_layer(self.light.albedo, self.source, holds_floats(self.format))

    @property
    def shading(self) -> Picture:
        like = replace(self.source, metadata=replace(self.source.metadata, premultiplied=False))
        if self.format == "exr":  # Its colours are premultiplied, and only one factor of a product may be.
            like = like.with_pixels(like.colour)
        return as_layer(
            self.light.shading, like, holds_floats(self.format), _display_gain(self.light.shading)
        )


def decompose_picture(
    picture: Picture,
    *,
    mask: np.ndarray | None = None,
    linear: bool = False,
    format: str = "png",
    model: ModelSource = "general",
    device: str | torch.device | None = "auto",
) -> Layers:
    """Split a picture from `read_image` as the `decompose` command does, with the options of those names."""
    picture = as_light(picture, linear=linear, exact=holds_floats(format))
    planes, mask = _planes_and_mask(picture, mask)
    with torch.no_grad():
        parts = decompose(planes, mask=mask, linear=True, model=model, device=device)
    return Layers(Decomposition(parts.shading.numpy(), parts.albedo.numpy()), picture, format)


def relight_picture(
    picture: Picture,
    amount: float,
    *,
    mask: np.ndarray | None = None,
    linear: bool = False,
    model: ModelSource = "general",
    device: str | torch.device | None = "auto",
) -> Picture:
    """A picture from `read_image` as `decompose --relight` writes it, with its own depth and metadata."""
    decoded = as_light(picture, linear=linear, exact=True)
    planes, mask = _planes_and_mask(decoded, mask)
    with torch.no_grad():
        light = relight(planes, amount, mask=mask, linear=True, model=model, device=device)
    return with_light(picture, light.numpy(), decoded.metadata)


def _planes_and_mask(picture: Picture, mask: np.ndarray | None) -> tuple[torch.Tensor, np.ndarray | None]:
    """Planes in and planes out: interleaving the channels would copy each part once more."""
    if picture.alpha is not None:
        mask = is_visible(picture) if mask is None else is_visible(picture) & mask
    return torch.from_numpy(linear_planes(picture.colour, picture.metadata)), mask


def _display_gain(shading: np.ndarray) -> float:
    """The gain that keeps all but the brightest specks from clipping."""
    step = max(1, max(shading.shape) // 512)
    return 1 / max(1.0, float(np.quantile(shading[:, ::step, ::step].max(axis=0), UNCLIPPED_SHADING)))
