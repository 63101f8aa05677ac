"""The public `denoise` call."""

import math
from numbers import Real
from typing import TypeVar

import torch
from torch import Tensor

from intrinsic_torch.arrays import Unpacked, unpack
from intrinsic_torch.denoising.removal import remove_noise
from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.models import ModelSource, device_for, model_for

Image = TypeVar("Image")

# Rounding to integers leaves this much noise, so a smaller sigma was meant for floats.
_ROUNDING_NOISE = 12**-0.5


def denoise(
    image: Image,
    sigma: float | None = None,
    *,
    strength: float = 1.0,
    model: ModelSource | None = None,
    device: str | torch.device | None = None,
) -> Image:
    """Remove noise from a NumPy array, tensor or Pillow image. The result has its type, shape and dtype.

    `sigma` is the standard deviation of white noise, in the image's own units. Leave it out to have the
    noise measured, which a camera's noise needs. `strength` below 1 keeps some noise, and above 1
    smooths more. `model` is a shipped model's name, a model file or a loaded model. The work is done on
    `device`, by default a tensor's own, or for an array the best there is. Tensors keep their gradient.

    >>> import numpy as np
    >>> noisy = np.random.default_rng(0).normal(128, 10, (64, 64)).astype(np.uint8)
    >>> bool(denoise(noisy).std() < 3)
    True
    """
    unpacked = unpack(image)
    level = None if sigma is None else _checked_sigma(sigma, unpacked) / unpacked.scale
    strength = _non_negative("strength", strength)
    pixels = unpacked.pixels.to(device_for(image, model, device))

    def run(images: Tensor) -> Tensor:
        source = ("colour" if images.shape[1] == 3 else "grey") if model is None else model
        return remove_noise(model_for(source, "denoise", images.device), images, level, strength)

    keeps_graph = isinstance(image, Tensor) and torch.is_grad_enabled()
    with full_precision(pixels.device), torch.set_grad_enabled(keeps_graph):
        # A grey picture saved as RGB has the same noise in every channel, which the grey model expects.
        is_grey = [
            len(each) == 3 and torch.equal(each[0], each[1]) and torch.equal(each[0], each[2])
            for each in pixels
        ]
        if model is not None or not any(is_grey):
            clean = run(pixels)
        else:
            items = zip(pixels.split(1), is_grey, strict=True)
            clean = torch.cat(
                [run(_one_channel(each) if grey else each).expand_as(each) for each, grey in items]
            )
    return unpacked.restore(clean.to(unpacked.pixels.device))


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
