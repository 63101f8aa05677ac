"""Banks of small linear filters, applied as sums of shifted slices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import has_tangent, plain
from intrinsic_torch.errors import InputError


@dataclass(frozen=True)
class Filter:
    """A 2-D kernel, kept as its non-zero `(row, column, value)` taps.

    A compiler cannot read a tensor's values. There, every tap of a tensor is kept, and stays a tensor.
    """

    height: int
    width: int
    taps: tuple[tuple[int, int, Any], ...]

    @classmethod
    def from_kernel(cls, kernel: Any) -> "Filter":
        rows = _rows(kernel)
        taps = [(y, x, value) for y, row in enumerate(rows) for x, value in enumerate(row)]
        taps = [tap for tap in taps if isinstance(tap[2], Tensor) or tap[2] != 0]
        is_finite = all(isinstance(value, Tensor) or abs(value) < math.inf for *_, value in taps)
        if not taps or not is_finite or any(len(row) != len(rows[0]) for row in rows):
            raise InputError(f"a filter must be a finite, non-zero 2-D kernel; got {rows or 'another shape'}")
        return cls(len(rows), len(rows[0]), tuple(taps))

    @property
    def ignores_constant(self) -> Any:
        values = [value for *_, value in self.taps]
        return abs(sum(values)) <= 1e-6 * sum(abs(value) for value in values)

    @property
    def is_difference(self) -> bool:
        return len(self.taps) == 2 and self.ignores_constant

    def response_size(self, height: int, width: int) -> tuple[int, int]:
        return max(height - self.height + 1, 0), max(width - self.width + 1, 0)

    def window(self, image: Tensor, row: int, column: int) -> Tensor:
        """The view of `image` that lies under one tap, in the shape of the filter's response."""
        # Counted from the far edge, since slices that do not mention the size are far quicker to export.
        return image[..., row : row + 1 - self.height or None, column : column + 1 - self.width or None]

    def windows(self, image: Tensor) -> list[Tensor]:
        return [self.window(image, row, column) for row, column, _ in self.taps]

    def centres(self, image: Tensor) -> Tensor:
        """Crop per-pixel values to the pixels on which the filter's responses are centred."""
        return self.window(image, (self.height - 1) // 2, (self.width - 1) // 2)

    def apply(self, image: Tensor) -> Tensor:
        """The same as `conv2d` without padding, channel by channel. May return a view of `image`."""
        *windows, last = self.windows(image)
        *values, last_value = (value for *_, value in self.taps)
        if isinstance(last_value, Tensor):
            return sum(map(torch.mul, windows, values), last * last_value)
        response = last if last_value == 1 else last * last_value
        for window, value in zip(windows, values, strict=True):
            response = torch.add(response, window, alpha=value)
        return response

    def placed(self, response: Tensor) -> Iterator[tuple[Any, Tensor]]:
        """Each tap's value, and the response padded to lie under that tap: the inverse of `windows`."""
        for row, column, value in self.taps if response.numel() else ():
            yield value, F.pad(response, (column, self.width - 1 - column, row, self.height - 1 - row))

    def add_adjoint(self, image: Tensor, response: Tensor, weight: Tensor) -> None:
        """Add the transposed filter of `weight * response` to `image`, in place."""
        for row, column, value in self.taps:
            if isinstance(value, Tensor):
                self.window(image, row, column).addcmul_(response, weight * value)
            else:
                self.window(image, row, column).addcmul_(response, weight, value=value)


def _rows(kernel: Any) -> list[list[Any]]:
    """A kernel's values, or none if it is not 2-D."""
    if isinstance(kernel, list | tuple) and all(map(_holds_numbers, kernel)):
        return [[float(value) for value in row] for row in kernel]
    if _is_differentiated(kernel):
        raise InputError("there is no derivative in the filters: detach them")
    if torch.compiler.is_compiling():
        kernel = torch.as_tensor(kernel)
        return [list(row.unbind()) for row in kernel.unbind()] if kernel.ndim == 2 else []
    kernel = plain(torch.as_tensor(kernel, dtype=torch.float64, device="cpu"))
    return kernel.tolist() if kernel.ndim == 2 else []


def _holds_numbers(row: Any) -> bool:
    return isinstance(row, list | tuple) and all(isinstance(value, int | float) for value in row)


def _is_differentiated(values: Any) -> bool:
    if isinstance(values, Tensor):
        return (values.requires_grad and torch.is_grad_enabled()) or has_tangent(values)
    return isinstance(values, list | tuple) and any(map(_is_differentiated, values))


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

    def misfits(self, responses: Sequence[Tensor], image: Tensor) -> list[Tensor]:
        """ĉ - Cx."""
        return [want - each.apply(image) for each, want in zip(self.filters, responses, strict=True)]

    def transposed(self, responses: Sequence[Tensor], like: Tensor) -> Tensor:
        """Cᵀ times the responses. Slower than `add_adjoint`, but open to `vmap`, as nothing is in place."""
        total = torch.zeros_like(like)
        for each, response in zip(self.filters, responses, strict=True):
            for value, placed in each.placed(response):
                total = total + value * placed
        return total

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

    @property
    def is_ill_posed(self) -> bool:
        """Whether the responses leave more free than one constant for each connected region."""
        return not self.is_graph and not self.leaves_only_constant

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
