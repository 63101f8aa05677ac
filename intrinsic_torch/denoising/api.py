"""The public `denoise` and `measure_noise` calls."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, TypeVar

import torch
from torch import Tensor

from intrinsic_torch.autodiff import extremes, is_differentiated
from intrinsic_torch.denoising.removal import Denoised, noise_deviation, remove_noise
from intrinsic_torch.denoising.sigma import checked_sigma
from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.layouts import Unpacked, unpack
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
    return denoise_and_measure(
        image, sigma, strength=strength, colour_strength=colour_strength, model=model, device=device
    ).image


def denoise_and_measure(
    image: Any,
    sigma: float | Tensor | None = None,
    *,
    strength: float = 1.0,
    colour_strength: float | None = None,
    model: ModelSource | None = None,
    device: str | torch.device | None = None,
) -> Denoised:
    """What `denoise` returns, and a tensor of the noise that it went by in each image."""
    unpacked = unpack(image, dtype_for(model, image, sigma))
    pixels = unpacked.pixels.to(device_for(image, model, device))
    level = checked_sigma(sigma, unpacked, pixels)
    strength = _non_negative("strength", strength)
    colour = None if colour_strength is None else _non_negative("colour_strength", colour_strength)

    def cleaned(pipeline: Pipeline, images: Tensor) -> Denoised:
        return remove_noise(pipeline, images, level, strength, colour)

    keeps_graph = isinstance(image, Tensor) and torch.is_grad_enabled()
    with full_precision(pixels.device), torch.set_grad_enabled(keeps_graph):
        clean, found = _by_suitable_model(cleaned, pixels, model)
        clean = clean.expand_as(pixels).contiguous().to(unpacked.pixels.device)
    return Denoised(unpacked.restore(clean), _in_callers_form(found, unpacked))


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
        (found,) = _by_suitable_model(lambda *each: [noise_deviation(*each)], pixels, model)
    found = _in_callers_form(found, unpacked)
    return found if found.ndim else float(found)


def _in_callers_form(deviations: Tensor, image: Unpacked) -> Tensor:
    is_batch = isinstance(image.source, Tensor) and image.source.ndim == 4
    return (deviations.to(image.source.device) if is_batch else deviations[0]) * image.scale


def _by_suitable_model(
    apply: Callable[[Pipeline, Tensor], Sequence[Tensor]], pixels: Tensor, model: ModelSource | None
) -> Sequence[Tensor]:
    """`apply(pipeline, images)` with the model asked for, or for each image the shipped one that suits it."""

    def by(source: ModelSource, images: Tensor) -> Sequence[Tensor]:
        return apply(model_for(source, "denoise", images.device, images.dtype), images)

    if model is not None or pixels.shape[1] == 1:
        return by("grey" if model is None else model, pixels)
    # A grey picture saved as RGB has the same noise in every channel, which the grey model expects.
    red, green, blue = pixels.detach().flatten(2).unbind(1)
    is_grey = ((red == green) & (red == blue)).all(1)
    all_grey, any_grey = extremes(is_grey.float())
    if not any_grey:
        return by("colour", pixels)
    as_grey = by("grey", _one_channel(pixels))
    if all_grey:
        return as_grey
    return [
        grey.where(is_grey.view(-1, *[1] * (grey.ndim - 1)), colour)
        for grey, colour in zip(as_grey, by("colour", pixels), strict=True)
    ]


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
