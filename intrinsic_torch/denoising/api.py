"""The public `denoise` and `measure_noise` calls."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, TypeVar

import torch
from torch import Tensor

from intrinsic_torch.denoising.removal import noise_deviation, remove_noise
from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.layouts import Unpacked, unpack
from intrinsic_torch.models import ModelSource, device_for, model_for

Image = TypeVar("Image")

# Rounding to integers leaves this much noise, so a smaller sigma was meant for floats.
_ROUNDING_NOISE = 12**-0.5


def denoise(
    image: Image,
    sigma: float | None = None,
    *,
    strength: float = 1.0,
    colour_strength: float | None = None,
    model: ModelSource | None = None,
    device: str | torch.device | None = None,
) -> Image:
    """Remove noise from a NumPy array, tensor or Pillow image. The result has its type, shape and dtype.

    `sigma` is the standard deviation of white noise, in the image's own units. Leave it out to have the
    noise measured, which a camera's noise needs. `strength` below 1 keeps some noise, and above 1
    smooths more. `colour_strength` sets that for colour noise alone, and leaves `strength` the brightness.
    `model` is a shipped model's name, a model file or a loaded model. The work is done on `device`, by
    default a tensor's own, or for an array the best there is. Tensors keep their gradient.

    >>> import numpy as np
    >>> noisy = np.random.default_rng(0).normal(128, 10, (64, 64)).astype(np.uint8)
    >>> bool(denoise(noisy).std() < 3)
    True
    """
    unpacked = unpack(image)
    level = None if sigma is None else _checked_sigma(sigma, unpacked) / unpacked.scale
    strength = _non_negative("strength", strength)
    colour = None if colour_strength is None else _non_negative("colour_strength", colour_strength)
    pixels = unpacked.pixels.to(device_for(image, model, device))
    keeps_graph = isinstance(image, Tensor) and torch.is_grad_enabled()
    with full_precision(pixels.device), torch.set_grad_enabled(keeps_graph):
        parts = [
            remove_noise(pipeline, images, level, strength, colour).expand(-1, pixels.shape[1], -1, -1)
            for pipeline, images in _with_models(pixels, model)
        ]
        clean = torch.cat(parts) if len(parts) > 1 else parts[0].contiguous()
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
    unpacked = unpack(image)
    pixels = unpacked.pixels.to(device_for(image, model, device))
    with full_precision(pixels.device), torch.no_grad():
        levels = torch.cat([noise_deviation(*each) for each in _with_models(pixels, model)]) * unpacked.scale
    return levels.to(image.device) if isinstance(image, Tensor) and image.ndim == 4 else float(levels)


def _with_models(pixels: Tensor, model: ModelSource | None) -> Iterator[tuple[Pipeline, Tensor]]:
    """The batch, whole or image by image, with the model for each part."""
    # A grey picture saved as RGB has the same noise in every channel, which the grey model expects.
    is_grey = [
        model is None and len(each) == 3 and torch.equal(each[0], each[1]) and torch.equal(each[0], each[2])
        for each in pixels
    ]
    for images, grey in zip(pixels.split(1), is_grey, strict=True) if any(is_grey) else [(pixels, False)]:
        images = _one_channel(images) if grey else images
        source = ("colour" if images.shape[1] == 3 else "grey") if model is None else model
        yield model_for(source, "denoise", images.device), images


def _one_channel(images: Tensor) -> Tensor:
    """The mean of equal channels, written so that it is not rounded."""
    return images[:, :1] + (images - images[:, :1]).mean(1, keepdim=True)


def _non_negative(name: str, value: object) -> float:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a number, zero or more; got {value!r:.40}")
    return float(value)


def _checked_sigma(value: object, image: Unpacked) -> float:
    sigma = _non_negative("sigma", value)
    if image.scale > 1 and 0 < sigma < _ROUNDING_NOISE:
        raise InputError(
            f"sigma is in the image's own units, 0 to {image.scale:g} here, so {sigma:g} is too small; "
            f"did you mean {sigma * image.scale:.4g}?"
        )
    if sigma >= image.scale:
        low, high = image.pixels.detach().aminmax()
        if sigma > image.scale * float(high - low) / 2:
            raise InputError(
                f"sigma is in the image's own units, 0 to {image.scale:g} here, so {sigma:g} is too large"
                + (f"; did you mean {sigma / 255:.3g}?" if image.scale == 1 else "")
            )
    return sigma
