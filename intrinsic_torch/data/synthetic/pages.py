"""Photographed pages. Their albedo is 1 on blank paper, so the paper's own colour is part of the shading."""

import math

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic import shadows
from intrinsic_torch.data.synthetic.canvas import Canvas, box_distance, coverage, look_up, repeat
from intrinsic_torch.data.synthetic.lighting import lambert, lamp_falloff, light_direction, surface_normals
from intrinsic_torch.data.synthetic.paints import (
    colours,
    lettering,
    materials,
    patches,
    pattern,
    scribbles,
    tint,
)
from intrinsic_torch.data.synthetic.solids import Layers
from intrinsic_torch.data.synthetic.stock import SIDE, Stock
from intrinsic_torch.data.synthetic.surfaces import crumples, fold


def pages(canvas: Canvas, stock: Stock) -> Layers:
    """Text, tables, figures and highlighter on creased paper, under the shadows of hands and phones."""
    tilt = canvas.either(0.8, 0.04 * canvas.normal(), canvas.uniform(-math.pi, math.pi))
    u, v = canvas.axes(tilt + canvas.chance(0.25) * (math.pi / 2), shift=0.25)
    curl = canvas.swell(canvas.uniform(120, 300), 2) * canvas.uniform(0, 2) ** 2
    u, v = u + curl[:, :1], v + curl[:, 1:]
    artwork = materials(canvas, stock)
    albedo = _annotate(canvas, _print(canvas, stock, artwork, u, v), u, v)
    edge = box_distance(u, v, canvas.uniform(0.4, 0.9) * canvas.size, canvas.uniform(0.45, 1) * canvas.size)
    desk = canvas.either(0.5, canvas.pick(artwork), colours(canvas) * 0.6)
    albedo = torch.lerp(albedo, desk, coverage(-edge, 1.5) * canvas.chance(0.3))
    shading = cast_light(canvas) * paper_relief(canvas, u, v) * _paper_colour(canvas)
    shading = shading * _warm_shadow(canvas) * _heavy_crumples(canvas)
    return Layers(shading, albedo, torch.ones_like(u, dtype=torch.bool))


def _paper_colour(canvas: Canvas) -> Tensor:
    """Mostly near white. Some paper is yellowed or dyed, more so in places, and some lamps are coloured."""
    depth = 1 + canvas.swell(canvas.uniform(80, 250)) * canvas.uniform(0, 0.3)
    strength = canvas.either(0.7, canvas.uniform(0, 0.2), canvas.uniform(0.2, 0.7))
    return tint(canvas, strength * depth)


def _warm_shadow(canvas: Canvas) -> Tensor:
    """Right under a hand, what little light is left has come off skin and wood."""
    depth = canvas.log_uniform(0.07, 0.45)
    warmth = torch.cat([canvas.uniform(0.05, 0.3), canvas.uniform(-0.1, 0.03), canvas.uniform(-0.5, 0)], 1)
    hidden = shadows.penumbra(canvas, _caster(canvas), 5, 90) * canvas.chance(0.2)
    return 1 + (depth ** (1 - warmth) - 1) * hidden


def _heavy_crumples(canvas: Canvas) -> Tensor:
    """A sheet that was balled up, under a low lamp."""
    height = crumples(canvas, canvas.uniform(20, 90)) * canvas.uniform(0.1, 0.35) * canvas.chance(0.14)
    return canvas.uniform(0.15, 0.6) + lambert(surface_normals(height), light_direction(canvas, 25, 60))


def _ink(canvas: Canvas) -> Tensor:
    return canvas.either(0.75, canvas.log_uniform(0.02, 0.3) * tint(canvas, 0.08), colours(canvas) * 0.8)


def _wash(canvas: Canvas) -> Tensor:
    """The pale fill of a box or a table's row; a grey one is the hardest thing to tell from a shadow."""
    hue = colours(canvas)
    return (hue / hue.amax(1, keepdim=True)) ** canvas.uniform(0.2, 1) * canvas.uniform(0.55, 1)


def _block(canvas: Canvas, u: Tensor, v: Tensor, smallest: float, largest: float) -> Tensor:
    """Distance inside a random rectangle or rounded panel that is square to the page."""
    u, v = (axis - canvas.uniform(-0.45, 0.45) * canvas.size for axis in (u, v))
    width, height = (canvas.log_uniform(smallest, largest) * canvas.size * scale for scale in (0.65, 0.45))
    corner = torch.minimum(width, height) * canvas.uniform(0, 1) ** 2 * canvas.chance(0.3)
    beyond_u, beyond_v = u.abs() - width + corner, v.abs() - height + corner
    within = torch.maximum(beyond_u, beyond_v).clamp_max(0)
    return corner - torch.hypot(beyond_u.clamp_min(0), beyond_v.clamp_min(0)) - within


def _print(canvas: Canvas, stock: Stock, artwork: Tensor, u: Tensor, v: Tensor) -> Tensor:
    ink = _ink(canvas)
    column = canvas.log_uniform(0.5, 2.5) * canvas.size
    margins = coverage(repeat(u, column) - canvas.log_uniform(4, 50))
    margins = margins * (1 - coverage(_block(canvas, u, v, 0.3, 1.5)) * canvas.chance(0.6))
    sheets = canvas.either(0.75, canvas.pick(stock.text_between(4.5, 13)), canvas.pick(stock.text))
    body = lettering(canvas, sheets, u, v) ** canvas.uniform(0.6, 1.1)
    albedo = 1 + (ink - 1) * (body * margins * canvas.chance(0.93))
    illustrated = canvas.chance(0.65)
    for _ in range(3):
        distance = _block(canvas, u, v, 0.1, 1.0)
        panel = _panel(canvas, stock, artwork, u, v)
        frame = coverage(canvas.uniform(0.5, 2) - distance) * canvas.chance(0.35)
        panel = torch.lerp(panel, ink, frame)
        albedo = torch.lerp(albedo, panel, coverage(distance) * (illustrated * canvas.chance(0.7)))
    show_through = body.flip(-1) * canvas.uniform(0, 0.1) * canvas.chance(0.3)
    return albedo * (1 - show_through)


def _panel(canvas: Canvas, stock: Stock, artwork: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """A photo, a drawing, a heading, a filled box or a table."""
    step = 2 / SIDE / canvas.log_uniform(0.6, 1.5)
    photo = look_up(
        canvas.pick(stock.photos), u * step + canvas.uniform(-1, 1), v * step + canvas.uniform(-1, 1)
    )
    photo = canvas.either(0.25, photo.mean(1, keepdim=True), photo)
    photo = (photo ** canvas.uniform(0.55, 1)) * 0.95 + canvas.uniform(0.01, 0.05)
    fill = canvas.among(_wash(canvas), _wash(canvas), colours(canvas), torch.ones_like(step))
    ink = torch.where(fill.mean(1, keepdim=True) < 0.25, canvas.uniform(0.8, 1), _ink(canvas))
    row, column = canvas.log_uniform(9, 45), canvas.log_uniform(15, 120)
    rules = coverage(canvas.uniform(0.3, 0.9) - torch.minimum(repeat(v, row), repeat(u, column)))
    bands = coverage(repeat(v, 2 * row) - row / 2) * canvas.chance(0.15)
    words = lettering(canvas, stock.text, u, v) * canvas.chance(0.8)
    marks = torch.maximum(words, rules * canvas.chance(0.3))
    box = torch.lerp(fill + (1 - fill) * bands, ink, marks)
    shapes = patches(canvas, canvas.log_uniform(20, 160))
    box = box * torch.lerp(
        torch.ones_like(fill), colours(canvas) ** canvas.uniform(0.4, 1), shapes * canvas.chance(0.3)
    )
    return canvas.either(0.6, box, canvas.either(0.7, photo, canvas.pick(artwork)))


def _annotate(canvas: Canvas, albedo: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Highlighter, handwriting, and the ruling of a notebook."""
    pitch = canvas.log_uniform(20, 90)
    stripe = canvas.uniform(2.5, 8) - repeat(v + 0.7 * canvas.swell(30.0), pitch)
    extent = torch.sin(u / canvas.uniform(20, 60) + torch.floor(v / pitch + 0.5) ** 2) - canvas.uniform(
        0, 0.8
    )
    dye = 1 - canvas.uniform(0, 1, 3) ** 2 * 0.85
    dye = dye / dye.amax(1, keepdim=True)
    albedo = albedo * (
        1 + (dye - 1) * (coverage(torch.minimum(stripe, 30 * extent), 1.5) * canvas.chance(0.25))
    )
    pen = scribbles(canvas, canvas.log_uniform(0.7, 4), canvas.log_uniform(5, 60)) * canvas.chance(0.2)
    ruling = pattern(canvas, u, v) * canvas.uniform(0.05, 0.4) * canvas.chance(0.08)
    return albedo * (1 + (_ink(canvas) - 1) * torch.maximum(pen, ruling))


def paper_relief(canvas: Canvas, u: Tensor, v: Tensor) -> Tensor:
    """Shading from crumples, folds and the gutter of a book."""
    height = crumples(canvas, canvas.uniform(35, 140)) * canvas.log_uniform(0.01, 0.13) * canvas.chance(0.3)
    folded = canvas.chance(0.35)
    wobble = canvas.swell(40.0) * canvas.uniform(0, 1)
    for axis in (u, v, canvas.axes()[0]):
        crease = fold(canvas, axis + wobble - canvas.uniform(-0.3, 0.3) * canvas.size)
        height = height + crease * (canvas.uniform(-0.3, 0.3) * folded * canvas.chance(0.6))
    gutter = torch.exp(-u.abs() / canvas.log_uniform(4, 50)) * canvas.uniform(0.2, 0.75) * canvas.chance(0.12)
    return (0.25 + lambert(surface_normals(height), light_direction(canvas, 30, 70))) * (1 - gutter)


def cast_light(canvas: Canvas) -> Tensor:
    """Two lamps of different colours, each partly hidden, and ambient light."""
    light = lamp_falloff(canvas, canvas.uniform(0, 0.8) ** 2)
    off_axis = torch.hypot(*canvas.axes(shift=0.25)) / canvas.size
    light = light * (-(off_axis**2) * canvas.uniform(0, 2) ** 2 * canvas.chance(0.3)).exp()
    light = light * (canvas.swell(float(canvas.size), 3) * canvas.uniform(0, 0.04)).exp()
    light = light * (canvas.swell(canvas.log_uniform(20, 70)) * canvas.uniform(0, 0.25) ** 2).exp()
    for probability in (0.85, 0.3):
        distance = _caster(canvas)
        hidden = shadows.penumbra(canvas, distance, 2, 90)
        # A row of ceiling lamps casts the same shape more than once.
        echo = shadows.penumbra(canvas, distance + canvas.uniform(-30, 30) + 12 * canvas.swell(150.0), 2, 30)
        hidden = torch.lerp(hidden, echo, canvas.uniform(0.2, 0.5) * canvas.chance(0.3))
        depth = canvas.either(0.85, canvas.uniform(0.25, 0.85), canvas.log_uniform(0.06, 0.3))
        depth = depth ** (0.2 * canvas.swell(120.0) * canvas.uniform(0, 1.5)).exp()
        shade = depth * tint(canvas, 0.16 * (1 - depth.mean((2, 3), keepdim=True)))
        light = light * (1 + (shade - 1) * (hidden * canvas.chance(probability)))
    return light


def _caster(canvas: Canvas) -> Tensor:
    u, v = canvas.axes(shift=0.55)
    wobble = canvas.swell(canvas.uniform(30, 110), 2) * canvas.uniform(0, 3) ** 2
    u, v = u + wobble[:, :1], v + wobble[:, 1:]
    size = canvas.log_uniform(0.13, 0.6) * canvas.size
    hand, blob = (
        shadows.hand(canvas, u, v, size),
        (canvas.swell(3 * size) - canvas.uniform(0, 0.6)) * 2 * size,
    )
    corner = torch.minimum(u, v + canvas.uniform(0, 1) * canvas.size)
    rare = canvas.either(
        0.5, shadows.window(canvas, u, v), shadows.foliage(canvas, canvas.log_uniform(20, 60))
    )
    return canvas.either(0.05, rare, canvas.among(hand, hand, blob, corner, shadows.slab(canvas, u, v, size)))
