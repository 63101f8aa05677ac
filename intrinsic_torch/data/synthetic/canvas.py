"""Random numbers and random fields for a whole batch of pictures at once."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

LATTICE_CELLS = 48


@dataclass(frozen=True)
class Canvas:
    """`count` square pictures of `size` pixels, drawn on the generator's device.

    A draw is `(count, channels, 1, 1)` and a field `(count, channels, size, size)`, so every picture
    has its own parameters with no loop over pictures. Lengths are in pixels.
    """

    count: int
    size: int
    generator: torch.Generator

    @property
    def device(self) -> torch.device:
        return self.generator.device

    def with_count(self, count: int) -> Self:
        return replace(self, count=count)

    def uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        shape = (self.count, channels, 1, 1)
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def normal(self, channels: int = 1, side: int = 1) -> Tensor:
        return torch.randn(self.count, channels, side, side, device=self.device, generator=self.generator)

    def chance(self, probability: float) -> Tensor:
        """1 with the given probability, otherwise 0."""
        return (self.uniform() < probability).float()

    def choose(self, options: int) -> Tensor:
        """One index below `options` for each picture, shaped `(count,)`."""
        return torch.randint(options, (self.count,), device=self.device, generator=self.generator)

    def either(self, probability: float, first: Tensor, second: Tensor) -> Tensor:
        return torch.where(self.uniform() < probability, first, second)

    def pixels(self) -> tuple[Tensor, Tensor]:
        """Column and row of each pixel, from the picture's centre; they broadcast against fields."""
        line = torch.arange(self.size, device=self.device) - (self.size - 1) / 2
        return line.view(1, 1, 1, -1), line.view(1, 1, -1, 1)

    def axes(self, angle: Tensor | None = None, shift: float = 0.5) -> tuple[Tensor, Tensor]:
        """Coordinates turned by `angle` (default: any), their origin moved up to `shift` picture sides."""
        if angle is None:
            angle = self.uniform(0, 2 * math.pi)
        x, y = self.pixels()
        x = x - self.uniform(-shift, shift) * self.size
        y = y - self.uniform(-shift, shift) * self.size
        return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()

    def noise(
        self, cell: Tensor | float, channels: int = 1, stretch: Tensor | float = 1.0, faceted: bool = False
    ) -> Tensor:
        """Noise of about unit variance with features `cell` wide and `stretch` times as long.

        Faceted noise has a slope that jumps along straight lines, like a creased sheet.
        """
        u, v = self.axes()
        return self.noise_at(u / (cell * stretch), v / cell, channels, "bilinear" if faceted else "bicubic")

    def noise_at(self, u: Tensor, v: Tensor, channels: int = 1, mode: str = "bicubic") -> Tensor:
        """Independent normal values on the integer lattice, interpolated at `(u, v)`."""
        lattice = self.normal(channels, LATTICE_CELLS)
        return look_up(lattice, u * (2 / LATTICE_CELLS), v * (2 / LATTICE_CELLS), mode)

    def fractal(self, cell: Tensor | float, roughness: Tensor | float, octaves: int = 3) -> Tensor:
        """Octaves of noise from `cell` downwards, each `roughness` times as strong as the last."""
        total = self.noise(cell)
        for octave in range(1, octaves):
            total = total + self.noise(cell / 2.5**octave) * roughness**octave
        return total


def look_up(
    table: Tensor, u: Tensor, v: Tensor, mode: str = "bilinear", beyond: str = "reflection"
) -> Tensor:
    """Sample `table` at fields of coordinates that run from -1 to 1 across it."""
    grid = torch.stack(torch.broadcast_tensors(u[:, 0], v[:, 0]), dim=-1)
    return F.grid_sample(table, grid, mode=mode, padding_mode=beyond, align_corners=False)


def slopes(field: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences along columns and rows."""
    along_rows, along_columns = torch.gradient(field, dim=(-2, -1))
    return along_columns, along_rows


def contour_distance(field: Tensor) -> Tensor:
    """Signed distance in pixels to the field's zero contour, to first order."""
    return field / torch.hypot(*slopes(field)).clamp_min(1e-6)


def coverage(distance: Tensor, softness: Tensor | float = 1.0) -> Tensor:
    """0 outside a shape and 1 inside (`distance` > 0), over an edge about `softness` pixels wide."""
    return torch.sigmoid(distance * (4 / softness))


def soften(field: Tensor, scale: int) -> Tensor:
    """A cheap wide blur, of about `scale` pixels."""
    small = F.avg_pool2d(field, scale, ceil_mode=True)
    small = F.avg_pool2d(small, 3, stride=1, padding=1, count_include_pad=False)
    return F.interpolate(small, size=field.shape[-2:], mode="bilinear")
