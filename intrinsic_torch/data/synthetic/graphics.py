"""Pictures whose fine detail is not noise: text, line art, halftones, screenshots and stars.

All are `(count, 3, size, size)`, encoded for display. `photos` have that shape too, or one channel.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, box_distance, coverage, look_up, repeat
from intrinsic_torch.data.synthetic.paints import lettering, pattern, scribbles
from intrinsic_torch.data.synthetic.stock import SIDE
from intrinsic_torch.images.colour import luma
from intrinsic_torch.images.filters import gaussian_blur


def text(canvas: Canvas, photos: Tensor, sheets: Tensor) -> Tensor:
    tilt = canvas.either(0.8, 0.03 * canvas.normal(), canvas.uniform(-math.pi, math.pi))
    marks = canvas.either(0.5, lettering(canvas, sheets, *canvas.axes(tilt)), _screen_text(canvas, sheets))
    return _printed(canvas, marks)


def line_art(canvas: Canvas, photos: Tensor, sheets: Tensor) -> Tensor:
    """Pen strokes, ruled patterns, and hatching that follows a photo's tones."""
    tone, hatching = _tones(canvas, luma(photos)), torch.zeros_like(photos[:, :1])
    for share in (1.0, 0.4):
        across, period = _ruling(canvas, 2.5, 10)
        swelling = canvas.either(0.5, (1 - tone) * period / 2, canvas.uniform(0.4, 0.9).expand_as(tone))
        lines = coverage(swelling - repeat(across[0], period)) * (tone < canvas.uniform(0.3, 1))
        hatching = hatching.maximum(lines * canvas.chance(share))
    strokes = scribbles(canvas, canvas.log_uniform(0.8, 3), canvas.log_uniform(4, 40))
    ruled = pattern(canvas, *_ruling(canvas, 1, 1)[0])
    marks = canvas.either(0.55, hatching, canvas.either(0.6, strokes, ruled))
    return _printed(canvas, marks.maximum(strokes * canvas.chance(0.2)))


def halftone(canvas: Canvas, photos: Tensor, sheets: Tensor) -> Tensor:
    """A photo in dots: of one ink, or of three whose screens lie at different angles."""
    return _screened(canvas, photos, colour_share=0.4, apart=math.pi / 6)


def colour_screens(canvas: Canvas, photos: Tensor) -> Tensor:
    """Halftones in colour, some with one screen for all inks, as a program makes them."""
    return _screened(canvas, photos, colour_share=1, apart=math.pi / 6 * canvas.chance(0.35))


def _screened(canvas: Canvas, photos: Tensor, colour_share: float, apart: Tensor | float) -> Tensor:
    (u, v), period = _ruling(canvas, 3, 12)
    in_colour = canvas.chance(colour_share)
    turn = torch.arange(3.0, device=canvas.device).view(3, 1, 1) * apart * in_colour
    u, v = (
        2 * math.pi / period * each
        for each in (u * turn.cos() + v * turn.sin(), v * turn.cos() - u * turn.sin())
    )
    screen = 0.5 + (u.cos() + v.cos()) / 4
    tone = _tones(canvas, torch.lerp(luma(photos), photos, in_colour))
    return _printed(canvas, coverage((screen - tone) * period, canvas.uniform(0.5, 2)))


def screenshot(canvas: Canvas, photos: Tensor, sheets: Tensor) -> Tensor:
    """Flat panels on the pixel grid, with thin borders, labels, gradients and inset photos."""
    x, y = canvas.pixels()
    picture = _flat_colour(canvas).expand(-1, -1, canvas.size, canvas.size)
    for _ in range(4):
        u, v = (axis - (canvas.uniform(-0.5, 0.5) * canvas.size).round() for axis in (x, y))
        inside = box_distance(u, v, *((canvas.log_uniform(0.08, 1) * canvas.size).round() for _ in range(2)))
        fill = _flat_colour(canvas) + v / canvas.size * canvas.uniform(-0.3, 0.3) * canvas.chance(0.2)
        ink = canvas.either(0.7, (luma(fill) < 0.5).float(), _flat_colour(canvas))
        panel = torch.lerp(fill, ink, _screen_text(canvas, sheets) * (inside > 3) * canvas.chance(0.7))
        panel = torch.where(
            inside < canvas.chance(0.5), _flat_colour(canvas), canvas.either(0.12, photos, panel)
        )
        picture = torch.where(inside > 0, panel, picture)
    return picture.clamp(0, 1)


GRAPHICS = (text, line_art, halftone, screenshot)


def rulings(canvas: Canvas, photos: Tensor) -> Tensor:
    """Crossed lines as fine as the pixel grid allows, which are the easiest detail to take for noise."""
    x, y = (axis + (canvas.size - 1) / 2 for axis in canvas.pixels())
    tone, marks = _tones(canvas, luma(photos)), torch.zeros_like(photos[:, :1])
    for share in (1.0, 0.7, 0.15):
        across, down = canvas.uniform(-1.7, 1.7).round(), canvas.uniform(0.3, 1.6).round()
        across = torch.where(down == 0, 1, across)
        period = canvas.log_uniform(1.8, 8).round()
        lines = (across * x + down * y) % period < (period * canvas.uniform(0, 0.5)).clamp_min(1)
        marks = marks.maximum(lines * (tone < canvas.uniform(0.3, 1.6)) * canvas.chance(share))
    return _printed(canvas, canvas.either(0.5, marks, marks.mT))


def stars(canvas: Canvas) -> Tensor:
    """Light above the sky's own, in deviations of the noise: stars from 1 to 300, on faint nebulae."""
    side = 2 * canvas.size  # so that a star's centre need not be a pixel's
    chances = torch.rand(canvas.count, 1, side, side, generator=canvas.generator, device=canvas.device)
    rank = chances / canvas.log_uniform(1e-4, 4e-3)
    peaks = (canvas.uniform(1, 5) * rank.clamp_min(1e-6) ** -canvas.uniform(0.6, 1.5)).clamp_max(300) * (
        rank < 1
    )
    width = 2 * canvas.log_uniform(0.65, 2.2)
    light = F.avg_pool2d(gaussian_blur(peaks, width, 14), 2) * (2 * math.pi * width**2)
    nebula = canvas.fractal(canvas.log_uniform(20, 120), 0.5).clamp_min(0) * canvas.uniform(0, 2) ** 3
    hue = (0.25 * canvas.noise(12.0, 3)).exp()
    return light * hue + nebula * canvas.chance(0.5) * canvas.uniform(0.3, 1, 3)


def _ruling(canvas: Canvas, finest: float, coarsest: float) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """Axes and a period. Half are locked to the pixel grid, straight or diagonal, as a program draws them."""
    locked, diagonal, period = canvas.chance(0.5), canvas.chance(0.6), canvas.log_uniform(finest, coarsest)
    exact = (diagonal + 2 * canvas.chance(0.5)) * math.pi / 4
    step = 1 - diagonal * (1 - 0.5**0.5)
    axes = canvas.axes(torch.lerp(canvas.uniform(0, math.pi), exact, locked))
    return axes, torch.lerp(period, (period / step).round() * step, locked)


def _tones(canvas: Canvas, photos: Tensor) -> Tensor:
    return gaussian_blur(photos, canvas.uniform(-0.5, 1.5), 3)


def _screen_text(canvas: Canvas, sheets: Tensor) -> Tensor:
    """Text with no resampling, as sharp as it was rendered."""
    centre = (canvas.size - 1) / 2
    u, v = (axis + centre + (canvas.uniform() * SIDE).floor() for axis in canvas.pixels())
    return look_up(canvas.pick(sheets), (2 * u + 1) / SIDE - 1, (2 * v + 1) / SIDE - 1)


def _flat_colour(canvas: Canvas) -> Tensor:
    return canvas.among(canvas.uniform(0.85, 1.1), canvas.uniform(-0.05, 0.3), canvas.uniform(0, 1, 3)).clamp(
        0, 1
    )


def _printed(canvas: Canvas, marks: Tensor) -> Tensor:
    """Ink on paper: some in pure black and white, some softened by a scanner."""
    marks = canvas.either(0.35, marks.round(), marks)
    marks = gaussian_blur(marks, canvas.uniform(0.3, 1.1) * canvas.chance(0.4), 3)
    marks = canvas.either(0.12, 1 - marks, marks)
    impure = canvas.chance(0.65)
    paper = 1 - impure * (canvas.uniform(0, 0.25) + canvas.uniform(0, 0.1, 3))
    ink = impure * canvas.either(0.75, canvas.uniform(0, 0.3), canvas.uniform(0, 0.7, 3))
    return torch.lerp(paper, ink, marks)
