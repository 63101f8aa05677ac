"""Banks of small linear filters, applied as sums of shifted slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError


@dataclass(frozen=True)
class Filter:
    """A 2-D kernel, kept as its non-zero `(row, column, value)` taps."""

    height: int
    width: int
    taps: tuple[tuple[int, int, float], ...]

    @classmethod
    def from_kernel(cls, kernel: Any) -> "Filter":
        values = torch.as_tensor(kernel, dtype=torch.float64, device="cpu").detach()
        if values.ndim != 2 or not values.isfinite().all() or not values.any():
            raise InputError(
                f"a filter must be a finite, non-zero 2-D kernel; got shape {tuple(values.shape)}"
            )
        rows = values.tolist()
        taps = tuple((y, x, value) for y, row in enumerate(rows) for x, value in enumerate(row) if value)
        return cls(len(rows), len(rows[0]), taps)

    @property
    def ignores_constant(self) -> bool:
        values = [value for *_, value in self.taps]
        return abs(sum(values)) <= 1e-6 * sum(map(abs, values))

    @property
    def is_difference(self) -> bool:
        return len(self.taps) == 2 and self.ignores_constant

    def window(self, image: Tensor, row: int, column: int) -> Tensor:
        """The view of `image` that lies under one tap, in the shape of the filter's response."""
        height = max(image.shape[-2] - self.height + 1, 0)
        width = max(image.shape[-1] - self.width + 1, 0)
        return image[..., row : row + height, column : column + width]

    def windows(self, image: Tensor) -> list[Tensor]:
        return [self.window(image, row, column) for row, column, _ in self.taps]

    def centres(self, image: Tensor) -> Tensor:
        """Crop per-pixel values to the pixels on which the filter's responses are centred."""
        return self.window(image, (self.height - 1) // 2, (self.width - 1) // 2)

    def apply(self, image: Tensor) -> Tensor:
        """The same as `conv2d` without padding, channel by channel. May return a view of `image`."""
        *windows, last = self.windows(image)
        *values, last_value = (value for *_, value in self.taps)
        response = last if last_value == 1 else last * last_value
        for window, value in zip(windows, values, strict=True):
            response = torch.add(response, window, alpha=value)
        return response

    def add_adjoint(self, image: Tensor, response: Tensor, weight: Tensor) -> None:
        """Add the transposed filter of `weight * response` to `image`, in place."""
        for row, column, value in self.taps:
            self.window(image, row, column).addcmul_(response, weight, value=value)


class FilterBank:
    """The rows of the matrix C: one constraint for each place where a filter fits in the image."""

    def __init__(self, kernels: Sequence[Any]) -> None:
        self.filters = tuple(Filter.from_kernel(kernel) for kernel in kernels)
        if not self.filters:
            raise InputError("a filter bank needs at least one filter")

    def __len__(self) -> int:
        return len(self.filters)

    def apply(self, image: Tensor) -> list[Tensor]:
        """Each filter's response to `(..., H, W)` images."""
        return [each.apply(image) for each in self.filters]

    def centres(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Crop one `(..., H, W)` map for each filter to the shape of its response."""
        return [each.centres(values) for each, values in zip(self.filters, maps, strict=True)]

    def inside(self, mask: Tensor) -> list[Tensor]:
        """For each filter, the responses whose taps all lie within a boolean mask."""
        return [torch.stack(each.windows(mask)).all(0) for each in self.filters]

    @property
    def is_graph(self) -> bool:
        """Whether every constraint is on one pixel or on the difference of two."""
        return all(len(each.taps) == 1 or each.is_difference for each in self.filters)

    @cached_property
    def leaves_only_constant(self) -> bool:
        """Whether the responses fix an image up to a constant. Second derivatives alone do not."""
        shapes = {
            (each.height, each.width) for each in self.filters if each.is_difference or len(each.taps) == 1
        }
        if (1, 1) in shapes or {(1, 2), (2, 1)} <= shapes:
            return True
        if len(self) == 1:  # fewer constraints than pixels
            return False
        side = 2 * max(max(each.height, each.width) for each in self.filters) + 2
        impulses = torch.eye(side * side, dtype=torch.float64).view(-1, side, side)
        matrix = torch.cat([response.flatten(1) for response in self.apply(impulses)], 1)
        constant_is_free = all(each.ignores_constant for each in self.filters)
        return bool(torch.linalg.matrix_rank(matrix, rtol=1e-6) >= side * side - constant_is_free)


def _gaussian() -> Tensor:
    line = torch.exp(-0.5 * torch.arange(-1.0, 2.0, dtype=torch.float64) ** 2)
    return torch.outer(line, line) / line.sum() ** 2


_FIRST = ([[-1, 1]], [[-1], [1]])
_SECOND = ([[1, -2, 1]], [[1], [-2], [1]], [[1, -1], [-1, 1]])
BANKS: dict[str, tuple[Any, ...]] = {
    "pixel": ([[1]],),
    "derivatives": _FIRST,
    "pixel_and_derivatives": ([[1]], *_FIRST),
    "six": (*_FIRST, *_SECOND, _gaussian()),
}


@cache
def named_bank(name: str) -> FilterBank:
    """One of `BANKS`. "six" is the denoising bank of Tappen, Adelson and Freeman."""
    if name not in BANKS:
        raise InputError(f"unknown filter bank {name!r}: choose from {', '.join(BANKS)}")
    return FilterBank(BANKS[name])
