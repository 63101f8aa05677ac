"""Random numbers and random fields for a whole batch of pictures at once."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.camera import Draws
from intrinsic_torch.images.filters import box_mean

LATTICE_CELLS = 48


class Canvas(Draws):
    """`count` square pictures of `size` pixels, drawn on the generator's device.

    A draw is `(count, channels, 1, 1)` and a field `(count, channels, size, size)`, so every picture
    has its own parameters with no loop over pictures. Lengths are in pixels.
    """

    def __init__(self, count: int, size: int, generator: torch.Generator) -> None:
        super().__init__(count, generator)
        self.size, self.device = size, generator.device

    def normal(self, channels: int = 1, side: int = 1) -> Tensor:
        return torch.randn(self.count, channels, side, side, device=self.device, generator=self.generator)

    def chance(self, probability: float) -> Tensor:
        """1 with the given probability, otherwise 0."""
        return super().chance(probability).float()

    def choose(self, options: int) -> Tensor:
        """One index below `options` for each picture, shaped `(count,)`."""
        return torch.randint(options, (self.count,), device=self.device, generator=self.generator)

    def either(self, probability: float, first: Tensor, second: Tensor) -> Tensor:
        return torch.where(self.uniform() < probability, first, second)

    def among(self, *options: Tensor) -> Tensor:
        """One of the options for each picture, all equally likely."""
        chosen = options[0]
        for seen, option in enumerate(options[1:], start=2):
            chosen = self.either(1 / seen, option, chosen)
        return chosen

    def pick(self, table: Tensor) -> Tensor:
        """One row of `table` for each picture."""
        return table[self.choose(len(table))]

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
        lattice = self.normal(channels, LATTICE_CELLS)
        return self.spread(lattice, cell, stretch, "bilinear" if faceted else "bicubic")

    def spread(
        self, table: Tensor, zoom: Tensor | float, stretch: Tensor | float = 1.0, mode: str = "bilinear"
    ) -> Tensor:
        """Lay one table a picture over the canvas, magnified, at any angle and mirrored at its edges."""
        angle = self.uniform(0, 2 * math.pi)
        step = 2 / table.shape[-1] / zoom
        per_column = torch.cat([angle.cos() / stretch, -angle.sin()], 1) * step
        per_row = torch.cat([angle.sin() / stretch, angle.cos()], 1) * step
        x, y = self.pixels()
        grid = (x * per_column + self.uniform(-1, 1, 2)).movedim(1, -1) + (y * per_row).movedim(1, -1)
        return F.grid_sample(table, grid, mode=mode, padding_mode="reflection", align_corners=False)

    def swell(self, cell: Tensor | float, channels: int = 1) -> Tensor:
        """Like `noise`, for less work, when features are dozens of pixels wide."""
        coarse = Canvas(self.count, max(self.size // 4, 2), self.generator).noise(cell / 4, channels)
        return F.interpolate(coarse, size=self.size, mode="bilinear")

    def fractal(self, cell: Tensor | float, roughness: Tensor | float, octaves: int = 3) -> Tensor:
        """Octaves of noise from `cell` downwards, each `roughness` times as strong as the last."""
        total = self.noise(cell)
        for octave in range(1, octaves):
            total = total + self.noise(cell / 2.5**octave) * roughness**octave
        return total


def look_up(table: Tensor, u: Tensor, v: Tensor, beyond: str = "reflection") -> Tensor:
    """Sample `table` at fields of coordinates that run from -1 to 1 across it."""
    grid = torch.stack(torch.broadcast_tensors(u[:, 0], v[:, 0]), dim=-1)
    return F.grid_sample(table, grid, padding_mode=beyond, align_corners=False)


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


def box_distance(u: Tensor, v: Tensor, half_width: Tensor | float, half_height: Tensor | float) -> Tensor:
    """Distance inside a rectangle about the origin; negative outside."""
    return torch.minimum(half_width - u.abs(), half_height - v.abs())


def repeat(u: Tensor, period: Tensor) -> Tensor:
    """Distance along `u` to the nearest multiple of `period`."""
    return (torch.remainder(u, period) - period / 2).abs()


def soften(field: Tensor, scale: int) -> Tensor:
    """A cheap wide blur, of about `scale` pixels."""
    small = F.avg_pool2d(field, scale, ceil_mode=True)
    small = box_mean(small, 1, "cut")
    return F.interpolate(small, size=field.shape[-2:], mode="bilinear")
