"""The public `denoise` and `measure_noise` calls."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeVar

import torch
from torch import Tensor

from intrinsic_torch.autodiff import extremes, is_differentiated
from intrinsic_torch.denoising.removal import noise_deviation, remove_noise
from intrinsic_torch.denoising.sigma import checked_sigma
from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.layouts import unpack
from intrinsic_torch.models import ModelSource, device_for, dtype_for, model_for

Image = TypeVar("Image")


def denoise(
    image: Image,
    sigma: float | Tensor | None = None,
    *,
    strength: float = 1.0,
    colour_strength: float | None = None,
    model: ModelSource | None = None,
    device: str | torch.device | None = None,
) -> Image:
    """Remove noise from a NumPy array, tensor or Pillow image. The result has its type, shape and dtype.

    `sigma` is the standard deviation of white noise, in the image's own units: a number, or a tensor with
    one for each image or each pixel. Leave it out to have the noise measured, as a camera's needs.
    `strength` below 1 keeps some noise, and above 1 smooths more.
    `colour_strength` sets that for colour noise alone, and leaves `strength` the brightness.
    `model` is a shipped model's name, a model file or a loaded model. The work is done on `device`, by
    default a tensor's own, or for an array the best there is. Tensors keep their gradient.

    >>> import numpy as np
    >>> noisy = np.random.default_rng(0).normal(128, 10, (64, 64)).astype(np.uint8)
    >>> bool(denoise(noisy).std() < 3)
    True
    """
    unpacked = unpack(image, dtype_for(model, image, sigma))
    pixels = unpacked.pixels.to(device_for(image, model, device))
    level = checked_sigma(sigma, unpacked, pixels)
    strength = _non_negative("strength", strength)
    colour = None if colour_strength is None else _non_negative("colour_strength", colour_strength)

    def cleaned(pipeline: Pipeline, images: Tensor) -> Tensor:
        return remove_noise(pipeline, images, level, strength, colour).expand_as(pixels)

    keeps_graph = isinstance(image, Tensor) and torch.is_grad_enabled()
    with full_precision(pixels.device), torch.set_grad_enabled(keeps_graph):
        clean = _by_suitable_model(cleaned, pixels, model).contiguous()
    return unpacked.restore(clean.to(unpacked.pixels.device))


def measure_noise(
    image: Any, *, model: ModelSource | None = None, device: str | torch.device | None = None
) -> Any:
    """The standard deviation of the noise that `denoise` finds in an image, in the image's own units.

    It is a float, or a `(B,)` tensor for a `(B, C, H, W)` one. Noise that varies over the image or
    between channels gives its root mean square. `model` and `device` are as for `denoise`.

    >>> import numpy as np
    >>> 9 < measure_noise(np.random.default_rng(0).normal(128, 10, (64, 64)).astype(np.uint8)) < 11
    True
    """
    unpacked = unpack(image, dtype_for(model))
    pixels = unpacked.pixels.detach().to(device_for(image, model, device))
    with full_precision(pixels.device), torch.no_grad():
        levels = _by_suitable_model(noise_deviation, pixels, model) * unpacked.scale
    return levels.to(image.device) if isinstance(image, Tensor) and image.ndim == 4 else float(levels)


def _by_suitable_model(
    apply: Callable[[Pipeline, Tensor], Tensor], pixels: Tensor, model: ModelSource | None
) -> Tensor:
    """`apply(pipeline, images)` with the model asked for, or for each image the shipped one that suits it."""

    def by(source: ModelSource, images: Tensor) -> Tensor:
        return apply(model_for(source, "denoise", images.device, images.dtype), images)

    if model is not None or pixels.shape[1] == 1:
        return by("grey" if model is None else model, pixels)
    # A grey picture saved as RGB has the same noise in every channel, which the grey model expects.
    red, green, blue = pixels.detach().flatten(2).unbind(1)
    is_grey = ((red == green) & (red == blue)).all(1)
    all_grey, any_grey = extremes(is_grey.float())
    if not any_grey:
        return by("colour", pixels)
    grey = by("grey", _one_channel(pixels))
    return grey if all_grey else grey.where(is_grey.view(-1, *[1] * (grey.ndim - 1)), by("colour", pixels))


def _one_channel(images: Tensor) -> Tensor:
    """The mean of equal channels, written so that it is not rounded."""
    return images[:, :1] + (images - images[:, :1]).mean(1, keepdim=True)


def _non_negative(name: str, value: object) -> float:
    if isinstance(value, Tensor) and value.numel() == 1:
        if is_differentiated(value):
            raise InputError(
                f"there is no derivative in {name}: detach it, or blend the result with the image"
            )
        value = value.item()
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a number, zero or more; got {value!r:.40}")
    return float(value)
