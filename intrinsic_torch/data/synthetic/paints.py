"""Albedo in linear light: colours, marks, patterns, and materials made of them."""

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import (
    Canvas,
    box_distance,
    contour_distance,
    coverage,
    look_up,
    repeat,
)
from intrinsic_torch.data.synthetic.stock import SIDE, Stock

DARKEST, BRIGHTEST = 0.012, 0.95


def tint(canvas: Canvas, strength: Tensor | float) -> Tensor:
    """A factor near 1 for each channel, mostly along the warm-to-cool axis as daylight and lamps are."""
    warmth, green = canvas.normal(), 0.25 * canvas.normal()
    return (torch.cat([0.8 * warmth, green, -1.2 * warmth], 1) * strength).exp()


def colours(canvas: Canvas) -> Tensor:
    """One paint a picture, `(count, 3, 1, 1)`: greys, earth tones and strong hues, light and dark."""
    saturation = canvas.among(canvas.uniform(0, 0.1), canvas.uniform(0.05, 0.4), canvas.uniform(0.3, 1.1))
    hue = (canvas.normal(3) * saturation + saturation * warm_hue(canvas)).exp()
    value = canvas.either(0.6, canvas.uniform(0.25, 0.9), canvas.log_uniform(0.025, 0.4))
    paint = hue / hue.amax(1, keepdim=True) * value
    # Black and white things are common, and a black one is the easiest to mistake for a shadow.
    neutral = canvas.either(0.6, canvas.log_uniform(0.015, 0.08), canvas.uniform(0.7, 0.9)) * tint(
        canvas, 0.06
    )
    return canvas.either(0.18, neutral, paint).clamp_min(DARKEST)


def scribbles(canvas: Canvas, width: Tensor, cell: Tensor) -> Tensor:
    """Coverage of pen strokes `width` wide that wander on the scale of `cell`."""
    path = canvas.noise(cell, stretch=canvas.log_uniform(1, 4))
    pen_down = contour_distance(canvas.noise(cell * 2) + canvas.uniform(-0.4, 0.6))
    return coverage(torch.minimum(width / 2 - contour_distance(path).abs(), pen_down), canvas.uniform(1, 2))


def patches(canvas: Canvas, cell: Tensor) -> Tensor:
    """Coverage of brushed, spotted or cut-out areas."""
    ragged = canvas.noise(cell / 4) * canvas.uniform(0, 0.6) ** 2
    outline = canvas.either(0.7, canvas.noise(cell), canvas.noise(cell, faceted=True))
    softness = canvas.either(0.85, canvas.uniform(1, 2), canvas.log_uniform(2, 12))
    return coverage(contour_distance(outline + ragged - canvas.uniform(0, 1)), softness)


def pattern(canvas: Canvas, u: Tensor, v: Tensor) -> Tensor:
    """Coverage of stripes, checks, dots, grids or brickwork on the given axes."""
    period = canvas.log_uniform(6, 70)
    length = period * canvas.either(0.6, torch.ones_like(period), canvas.uniform(1, 4))
    stagger = torch.floor(v / period + 0.5) * length / 2 * canvas.chance(0.4)
    across, along = repeat(v, period), repeat(u + stagger, length)
    reach = period * canvas.uniform(0.1, 0.42)
    distance = canvas.among(
        reach - across,
        reach - torch.hypot(across, along),
        torch.maximum(across - period / 2, along - length / 2) + canvas.uniform(0.4, 2),
        contour_distance((across - period / 4) * (along - length / 4)),
    )
    return coverage(distance, 1.2)


def lettering(canvas: Canvas, sheets: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Coverage of one of these sheets of text, written along `u`."""
    step = 2 / SIDE / canvas.log_uniform(0.85, 1.35)
    return look_up(canvas.pick(sheets), u * step + canvas.uniform(-1, 1), v * step + canvas.uniform(-1, 1))


def materials(canvas: Canvas, stock: Stock, natural: float = 0.15) -> Tensor:
    """One surface a picture: a paint under a random choice of marks or, for the `natural` share, a photo."""
    u, v = canvas.axes()
    bend = canvas.swell(canvas.uniform(60, 200), 2) * canvas.uniform(0, 3.5) ** 2
    u, v = u + bend[:, :1], v + bend[:, 1:]
    blend = torch.sigmoid(canvas.swell(canvas.log_uniform(25, 120)) * 2) * canvas.chance(0.15)
    paint = colours(canvas)
    albedo = torch.lerp(paint, paint * (canvas.normal(3) * 0.6).exp(), blend)
    texture = canvas.spread(canvas.pick(stock.textures), canvas.log_uniform(0.8, 2.2))
    texture = texture * canvas.log_uniform(0.5, 2)
    albedo = canvas.either(0.08, texture, albedo)
    region = coverage(contour_distance(canvas.swell(canvas.uniform(60, 160)) + canvas.uniform(-0.3, 1.5)))
    for probability, marks in (
        (0.5, patches(canvas, canvas.log_uniform(25, 130))),
        (0.15, pattern(canvas, u, v) * region),
        (0.25, patches(canvas, canvas.log_uniform(7, 50)) * region),
        (0.25, scribbles(canvas, canvas.log_uniform(1.5, 10), canvas.log_uniform(14, 70))),
        (0.25, lettering(canvas, stock.text_between(6, 72), u, v) * region),
    ):
        albedo = torch.lerp(albedo, colours(canvas), marks * canvas.chance(probability))
    return canvas.either(natural, texture, albedo * mottle(canvas)).clamp(DARKEST, BRIGHTEST)


def bold_print(canvas: Canvas, stock: Stock) -> Tensor:
    """Panels, emblems and type, laid out on one pair of axes, mostly in black and white on any ground."""
    u, v = canvas.axes(shift=0)
    v = (
        v
        + u * canvas.uniform(-0.4, 0.4)
        + canvas.swell(canvas.uniform(80, 200)) * canvas.uniform(0, 2.5) ** 2
    )

    def ink() -> Tensor:
        neutral = canvas.either(0.6, canvas.log_uniform(0.012, 0.1), canvas.uniform(0.6, 0.9))
        return canvas.either(0.6, neutral * tint(canvas, 0.15), colours(canvas))

    def panel() -> Tensor:
        x, y = (axis - canvas.uniform(-0.3, 0.3) * canvas.size for axis in (u, v))
        wide, high = (canvas.log_uniform(0.04, 0.5) * canvas.size for _ in range(2))
        oval = contour_distance(1 - torch.hypot(x / wide, y / high))
        return coverage(canvas.either(0.75, box_distance(x, y, wide, high), oval), 1.2)

    picture = canvas.spread(canvas.pick(stock.textures), canvas.log_uniform(0.6, 2)) * canvas.log_uniform(
        0.3, 2
    )
    albedo = canvas.either(0.5, ink(), colours(canvas)).lerp(picture, panel() * canvas.chance(0.3))
    for probability, marks in (
        (0.7, panel()),
        (0.5, panel()),
        (0.4, patches(canvas, canvas.log_uniform(12, 70)) * panel()),
        (0.3, scribbles(canvas, canvas.log_uniform(2, 12), canvas.log_uniform(14, 60))),
        (0.7, lettering(canvas, stock.text_between(22, 72), u, v) * canvas.either(0.4, panel(), 1 - panel())),
        (0.6, lettering(canvas, stock.text_between(7, 24), u, v) * panel()),
    ):
        albedo = torch.lerp(albedo, ink(), marks * canvas.chance(probability))
    return (albedo * mottle(canvas)).clamp(DARKEST, BRIGHTEST)


def mottle(canvas: Canvas) -> Tensor:
    """Grain, speckle and stains. Unlike light, a change of pigment shifts the hue a little."""
    grain = canvas.noise(canvas.log_uniform(1.2, 5), stretch=canvas.log_uniform(1, 4) ** 2)
    stains = canvas.noise(canvas.log_uniform(4, 25), stretch=canvas.log_uniform(1, 2) ** 2)
    depth = grain * canvas.uniform(0.3, 1) + stains * canvas.uniform(0, 0.8)
    strength = canvas.either(0.35, canvas.log_uniform(0.05, 0.35), canvas.log_uniform(0.005, 0.04))
    return (depth * (strength * (1 + 0.2 * canvas.normal(3)))).exp()


def warm_hue(canvas: Canvas) -> Tensor:
    return torch.linspace(0.4, -0.4, 3, device=canvas.device).view(1, 3, 1, 1)
