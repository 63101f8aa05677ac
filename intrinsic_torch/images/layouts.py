"""Turn a caller's NumPy array, tensor or Pillow image into one working layout, and back."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.autodiff import is_finite
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.dtypes import integer_limits, white_level

PILLOW_ARRAY_MODES = {"L", "LA", "RGB", "RGBA", "I", "I;16", "I;16L", "I;16B", "F"}


@dataclass(frozen=True)
class Unpacked:
    """An image in the working layout, with the way back to the caller's."""

    pixels: Tensor
    """(B, C, H, W) floats with C = 1 or 3. It may share memory with the input: never write to it."""
    alpha: Tensor | None
    """(B, 1, H, W) floats, if the image has an alpha channel."""
    scale: float
    """The value that stands for white in the image's own units."""
    source: Any

    def restore(self, pixels: Tensor) -> Any:
        """`pixels` in the caller's type, shape and dtype, with the caller's alpha untouched."""
        if isinstance(self.source, Tensor):
            return self._restore_tensor(pixels)
        if isinstance(self.source, np.ndarray):
            return self._restore_array(pixels, self.source)
        return _to_pillow(self._restore_array(pixels, _from_pillow(self.source)), self.source)

    def as_float(self, pixels: Tensor) -> Any:
        """`pixels` in the caller's layout, without alpha: float64 for float64 input, otherwise float32."""
        if isinstance(self.source, Tensor):
            dtype = torch.float64 if self.source.dtype == torch.float64 else torch.float32
            return pixels.to(self.source.device, dtype).reshape(pixels.shape[-self.source.ndim :])
        source = self.source if isinstance(self.source, np.ndarray) else _from_pillow(self.source)
        planes = list(pixels[0].detach().float().cpu().numpy())
        array = np.stack(planes, axis=2, dtype=np.float64 if source.dtype == np.float64 else np.float32)
        return array[..., 0] if source.ndim == 2 else array

    def _restore_tensor(self, pixels: Tensor) -> Tensor:
        source = _batched(self.source)
        colours = pixels.shape[1]
        values = pixels.to(source.device)
        if source.dtype.itemsize > 2 and source.dtype != torch.float32:
            # float32 cannot hold every such value, so only the change passes through it.
            values = source[:, :colours].double() + (values - self.pixels).double() * self.scale
        elif not source.is_floating_point():
            values = values.float() * self.scale
        if limits := integer_limits(source.dtype):
            values = values.round_().clamp_(*limits)
        values = values.to(source.dtype)
        if self.alpha is not None:
            values = torch.cat([values, source[:, colours:]], dim=1)
        return values.reshape(self.source.shape)

    def _restore_array(self, pixels: Tensor, source: np.ndarray) -> np.ndarray:
        result = np.array(np.atleast_3d(source), order="C")
        for channel in range(pixels.shape[1]):  # A plane at a time keeps the temporaries small.
            values = pixels[0, channel].detach().float().cpu().numpy()
            if not np.can_cast(source.dtype, np.float32):
                change = values - self.pixels[0, channel].numpy()
                values = result[..., channel] + change.astype(np.float64) * self.scale
            elif source.dtype.kind != "f":
                values = values * np.float32(self.scale)
            if limits := integer_limits(source.dtype):
                np.clip(np.rint(values, out=values), *limits, out=values)
            result[..., channel] = values
        return result.reshape(source.shape)


def unpack(image: Any, dtype: torch.dtype = torch.float32) -> Unpacked:
    """Check an image and bring it to (B, C, H, W) floats, integers scaled to 0..1.

    Arrays are (H, W) or (H, W, C); tensors are (H, W), (C, H, W) or (B, C, H, W). With two or four
    channels, the last is alpha.

    >>> unpack(np.zeros((5, 7, 4), np.uint8)).pixels.shape
    torch.Size([1, 3, 5, 7])
    """
    if isinstance(image, Tensor):
        values, scale = _unpack_tensor(image, dtype)
    elif isinstance(image, np.ndarray):
        values, scale = _unpack_array(image)
    elif _is_pillow(image):
        values, scale = _unpack_array(_from_pillow(image))
    else:
        raise InputError(f"an image is a NumPy array, a tensor or a Pillow image, not {type(image).__name__}")
    values = values.to(dtype)
    if scale == 1 and not is_finite(values):
        raise InputError("the image has NaN or infinite pixels")
    if values.shape[1] in (2, 4):
        return Unpacked(values[:, :-1], values[:, -1:], scale, image)
    return Unpacked(values, None, scale, image)


def unpack_mask(mask: Any, like: Unpacked | Tensor) -> Tensor:
    """A mask as (B, 1, H, W) booleans beside the image `like`: true where it is neither black nor clear."""
    pixels = like.pixels if isinstance(like, Unpacked) else like
    if isinstance(mask, Tensor):
        mask = mask.float()
        if mask.ndim == 3 and len(mask) == len(pixels):
            mask = mask[:, None]
    elif isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = mask.astype(np.uint8)
    try:
        unpacked = unpack(mask)
    except InputError as error:
        raise InputError(f"cannot use the mask: {error}") from None
    inside = (unpacked.pixels > 0).any(dim=1, keepdim=True)
    if unpacked.alpha is not None:
        inside &= unpacked.alpha > 0
    (height, width), (mask_height, mask_width) = pixels.shape[-2:], inside.shape[-2:]
    if (height, width) != (mask_height, mask_width):
        raise InputError(f"the mask is {mask_width}×{mask_height} but the image is {width}×{height}")
    if len(inside) not in (1, len(pixels)):
        raise InputError(f"there are {len(inside)} masks for {len(pixels)} images")
    return inside.to(pixels.device).expand(len(pixels), -1, -1, -1)


def bounds(mask: Tensor) -> tuple[slice, slice]:
    """The rows and the columns that an `(H, W)` mask spans. It must not be empty."""
    rows, columns = (mask.any(axis).nonzero() for axis in (1, 0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def _unpack_tensor(image: Tensor, dtype: torch.dtype) -> tuple[Tensor, float]:
    if image.ndim not in (2, 3, 4) or image.numel() == 0 or _batched(image).shape[1] > 4:
        raise InputError(
            f"a tensor image is (C, H, W) or (B, C, H, W) with 1 to 4 channels, not {tuple(image.shape)}"
        )
    scale, values = white_level(image.dtype), _batched(image).to(dtype)
    return values if scale == 1 else values.div_(scale), scale


def _unpack_array(image: np.ndarray) -> tuple[Tensor, float]:
    if image.ndim not in (2, 3) or image.size == 0 or np.atleast_3d(image).shape[2] > 4:
        raise InputError(f"a NumPy image is (H, W) or (H, W, C) with 1 to 4 channels, not {image.shape}")
    scale = white_level(image.dtype)
    with np.errstate(over="ignore"):  # Reported as infinite pixels.
        planes = np.array(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1), np.float32, order="C")
    values = torch.from_numpy(planes)[None]
    return values if scale == 1 else values.div_(scale), scale


def channels_last(planes: Tensor) -> Tensor:
    """The layout in which CPUs convolve fastest. `contiguous(memory_format=...)` fails under `vmap`."""
    return planes.movedim(1, -1).contiguous().movedim(-1, 1)


def _batched(image: Tensor) -> Tensor:
    return image[(None,) * (4 - image.ndim)]


def _is_pillow(image: Any) -> bool:
    # Whoever holds a Pillow image has imported Pillow; everyone else can do without it.
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(image, module.Image)


def _from_pillow(image: Any) -> np.ndarray:
    if image.mode not in PILLOW_ARRAY_MODES:
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def _to_pillow(array: np.ndarray, like: Any) -> Any:
    """Palette and 1-bit images stay in the wider mode: the result has colours that they lack."""
    image = sys.modules["PIL.Image"].fromarray(array)
    if like.mode not in PILLOW_ARRAY_MODES | {"P", "PA", "1"}:
        image = image.convert(like.mode)
    image.info = {key: value for key, value in like.info.items() if key != "transparency" or like.mode != "P"}
    return image
