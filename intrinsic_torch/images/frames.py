"""A caller's frames as (B, H, W, C) tensors, a few at a time, and the way back."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.colour import LUMA
from intrinsic_torch.images.dtypes import integer_limits, white_level


class Frames:
    """A stack of frames: NumPy (T, H, W[, C]) or a tensor (T, C, H, W). One frame alone is a stack of one.

    `layouts.unpack` would transpose and copy every frame, which alone takes much of a frame's time.
    """

    def __init__(self, frames: Any, *, single: bool = False) -> None:
        if not isinstance(frames, Tensor | np.ndarray):
            frames = _stack(frames)
        self.source, self.single = frames, single
        stack = frames[None] if single else frames
        if stack.ndim not in (3, 4):
            raise InputError(
                f"frames are a (T, H, W[, C]) array or a (T, C, H, W) tensor, not {tuple(frames.shape)}"
            )
        self._has_channels = stack.ndim == 4
        self.stack = self._channels_last(stack)
        if not 1 <= self.stack.shape[3] <= 4 or 0 in self.stack.shape[1:]:
            raise InputError(
                f"frames need pixels and 1 to 4 channels, but their shape is {tuple(frames.shape)}"
            )
        self.size: tuple[int, int] = (self.stack.shape[1], self.stack.shape[2])
        self.colours = 3 if self.stack.shape[3] >= 3 else 1
        self.limits, self.scale = integer_limits(frames.dtype), white_level(frames.dtype)

    def __len__(self) -> int:
        return len(self.stack)

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.source, Tensor)

    def read(self, start: int, stop: int, device: torch.device) -> Tensor:
        """A fresh float32 copy of some frames' colour channels, in their own units."""
        part = self.stack[start:stop, ..., : self.colours]
        if isinstance(part, Tensor):
            values = part.to(device, torch.float32, copy=True, memory_format=torch.contiguous_format)
        elif device.type != "cpu" and part.dtype == np.uint8:
            values = torch.from_numpy(part.copy()).to(device).float()
        else:
            with np.errstate(over="ignore"):
                values = torch.from_numpy(part.astype(np.float32, order="C")).to(device)
        if self.limits is None and not values.detach().sum().isfinite():
            raise InputError("the frames have NaN or infinite pixels")
        return values

    def pack(self, pieces: Iterable[Tensor], offset: float) -> Any:
        """Pieces in the frames' own units plus `offset`, joined in their type, shape and dtype.

        The pieces are used up. Alpha is untouched.
        """
        pieces = (self._storable(piece, offset) for piece in pieces)
        result = self._join(pieces, self.stack.shape[3], self.source.dtype)
        result[..., self.colours :] = self.stack[..., self.colours :]
        return self._as_given(result, self._has_channels)

    def pack_floats(self, pieces: Iterable[Tensor]) -> Any:
        result = self._join(pieces, self.colours, torch.float32 if self.is_tensor else np.float32)
        return self._as_given(result, self._has_channels)

    def pack_masks(self, pieces: Iterable[Tensor]) -> Any:
        return self._as_given(self._join(pieces, 1, torch.bool if self.is_tensor else bool), False)

    def pack_numbers(self, pieces: Iterable[Tensor]) -> Any:
        """One number for each frame."""
        numbers = torch.cat([torch.empty(0), *(piece.cpu() for piece in pieces)])
        result = numbers.to(self.source.device) if self.is_tensor else numbers.numpy()
        return result[0] if self.single else result

    def _storable(self, piece: Tensor, offset: float) -> Tensor:
        if self.limits is None:
            return piece.sub_(offset)
        low, high = self.limits
        # Storing cuts off the fraction, which rounds once a half is added.
        piece = piece.sub_(offset - 0.5) if low == 0 else piece.sub_(offset).round_()
        # In float32 the largest 32-bit value rounds up, and would wrap round.
        return piece.clamp_(low, high if high < 2**24 else high * (1 - 2**-23))

    def _join(self, pieces: Iterable[Tensor], channels: int, dtype: Any) -> Any:
        shape = (len(self), *self.size, channels)
        result = self.source.new_empty(shape, dtype=dtype) if self.is_tensor else np.empty(shape, dtype)
        start = 0
        for piece in pieces:
            values = piece if self.is_tensor else piece.cpu().numpy()
            result[start : start + len(piece), ..., : piece.shape[3]] = values
            start += len(piece)
        return result

    def _channels_last(self, stack: Any) -> Any:
        if not self._has_channels:
            return stack[..., None]
        return stack.permute(0, 2, 3, 1) if self.is_tensor else stack

    def _as_given(self, result: Any, channels: bool) -> Any:
        if not channels:
            result = result[..., 0]
        elif self.is_tensor:
            result = result.permute(0, 3, 1, 2)
        return result[0] if self.single else result


def each_frame(frames: Any) -> Iterator[Frames]:
    """The frames of a stack, or of any iterable, one at a time and all of one size."""
    if isinstance(frames, Tensor | np.ndarray):
        Frames(frames)
        if frames.ndim == 3 and frames.shape[2] in (3, 4) and min(frames.shape[:2]) >= 32:
            raise InputError(f"{tuple(frames.shape)} is one colour frame, where a stack of frames is needed")
    elif isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
        raise InputError(f"frames are an array, a tensor or an iterable of them, not {type(frames).__name__}")
    size = None
    for index, frame in enumerate(frames):
        footage = Frames(frame if isinstance(frame, Tensor) else np.asarray(frame), single=True)
        size = size or footage.size
        if footage.size != size:
            raise InputError(f"frame {index} is {size_text(footage.size)} but the first is {size_text(size)}")
        yield footage


def with_colours(pictures: Tensor, colours: int) -> Tensor:
    """(..., C) pictures as grey or as colour."""
    if pictures.shape[-1] == colours:
        return pictures
    if colours == 3:
        return pictures.repeat_interleave(3, -1)
    return (pictures @ pictures.new_tensor(LUMA))[..., None]


def size_text(size: tuple[int, ...]) -> str:
    return f"{size[1]}×{size[0]}"


def _stack(frames: Any) -> Any:
    given = [footage.source for footage in each_frame(frames)]
    if len({(frame.shape, frame.dtype) for frame in given}) != 1:
        raise InputError("give one frame or more, all with the same channels and dtype")
    return torch.stack(given) if isinstance(given[0], Tensor) else np.stack(given)
