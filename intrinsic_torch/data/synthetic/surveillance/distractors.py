"""What changes in a view and is neither light nor foreground: clouds, rain and burnt-in clocks."""

from functools import cache

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, coverage
from intrinsic_torch.data.synthetic.surveillance.sunlight import warm


def clear_sky(canvas: Canvas) -> Tensor:
    """Log colours, from deep blue to white or dusk's orange, paler towards the horizon."""
    height = canvas.pixels()[1] / canvas.size
    blue = canvas.uniform(-0.1, 0.55) * (1 - canvas.uniform(0, 1.2) * height)
    return canvas.uniform(-0.8, -0.05) + canvas.uniform(-0.1, 0.5) * height - warm(canvas, blue) - 0.3 * blue


def clouds(canvas: Canvas) -> tuple[Tensor, Tensor]:
    """Their opacity, and their log colours."""
    cell, stretch = canvas.log_uniform(8, 45), canvas.log_uniform(1, 4)
    billows = canvas.noise(cell / 3, 2, stretch) + canvas.uniform(0.2, 0.6) * canvas.noise(
        cell / 8, 2, faceted=True
    )
    billows = canvas.swell(cell, 2) + canvas.uniform(0.2, 0.7) * billows
    opacity = coverage(billows[:, :1] + canvas.uniform(-1.5, 2.5), canvas.log_uniform(0.4, 4))
    shade = (billows[:, 1:] - canvas.uniform() * billows[:, :1]) * canvas.log_uniform(0.02, 0.18)
    colour = canvas.uniform(-0.6, 0.05) + shade + warm(canvas, 0.08 * canvas.normal() + 0.2 * shade)
    return opacity * canvas.uniform(0.4, 1.4).clamp(max=1), colour


def rain(canvas: Canvas) -> Tensor:
    """The opacity of thin streaks."""
    streaks = canvas.noise(canvas.uniform(1, 2), stretch=canvas.uniform(3, 12), faceted=True)
    return coverage(streaks - canvas.uniform(1.2, 2.1), 0.4) * canvas.uniform(0.15, 0.9)


def clock(canvas: Canvas, readings: int) -> tuple[Tensor, list[Tensor]]:
    """A line's box, and the ink of some readings of a clock in it. Some digits are the same in all."""
    glyphs = _digits(8 + int(canvas.choose(16)[0])).to(canvas.device)
    _, height, width = glyphs.shape
    x, y = (each + canvas.size / 2 - 0.5 for each in canvas.pixels())
    x, y = (
        (x - canvas.uniform(-20, canvas.size - 30)).long(),
        (y - canvas.uniform(0, canvas.size - height)).long(),
    )
    box = (x >= 0) & (x < width * canvas.uniform(4, 16)) & (y >= 0) & (y < height)
    place = (x // width).clamp(0, 15)

    def digits() -> Tensor:
        return (canvas.uniform(0, 10, 16).long().view(-1, 1, 1, 16)).gather(3, place)

    first, fixed = digits(), digits() < 4
    shown = [torch.where(fixed, first, digits()) for _ in range(readings)]
    return box.float(), [glyphs[each, y.clamp(0, height - 1), x % width] * box for each in shown]


@cache
def _digits(size: int) -> Tensor:
    font, glyphs = ImageFont.load_default(size), []
    for digit in "0123456789":
        glyph = Image.new("L", (round(0.62 * size), size + 2))
        ImageDraw.Draw(glyph).text((0, -1), digit, 255, font, stroke_width=size // 18)
        glyphs.append(np.asarray(glyph))
    return torch.from_numpy(np.stack(glyphs)) / 255
