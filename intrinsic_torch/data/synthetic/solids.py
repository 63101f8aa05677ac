"""Three-dimensional pictures: single objects in a studio, and rooms and landscapes full of them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.synthetic import shadows
from intrinsic_torch.data.synthetic.canvas import Canvas, contour_distance, coverage, slopes, soften
from intrinsic_torch.data.synthetic.lighting import (
    lambert,
    lamp_falloff,
    light_direction,
    normals_from,
    openness,
    visibility,
)
from intrinsic_torch.data.synthetic.paints import BRIGHTEST, DARKEST, bold_print, colours, materials, tint
from intrinsic_torch.data.synthetic.stock import Stock
from intrinsic_torch.data.synthetic.surfaces import (
    Solid,
    box_faces,
    box_solid,
    crumples,
    relief,
    rounded_solid,
)


class Layers(NamedTuple):
    """What a camera is pointed at, in linear light."""

    shading: Tensor
    albedo: Tensor
    mask: Tensor


@dataclass
class _Stage:
    """A depth buffer. Slopes are kept apart from heights so that an occluding edge is not lit as a cliff."""

    height: Tensor
    slope: Tensor
    albedo: Tensor
    filled: Tensor

    def place(self, solid: Solid, albedo: Tensor, detail: Tensor) -> None:
        height = solid.height + detail
        in_front = torch.lerp(torch.ones_like(height), coverage(height - self.height, 1.5), self.filled)
        inside = coverage(solid.outline, 1.2)
        share = inside * in_front
        self.height = torch.where(share > 0.5, height, self.height)
        self.slope = torch.lerp(self.slope, torch.cat(slopes(height), 1).clamp(-8, 8), share)
        self.albedo = torch.lerp(self.albedo, albedo, share)
        self.filled = torch.maximum(self.filled, inside)

    def normals(self) -> Tensor:
        return normals_from(self.slope[:, :1], self.slope[:, 1:])


def objects(canvas: Canvas, stock: Stock) -> Layers:
    """A figurine, packet or vessel under one lamp, with a mask: deep self-shadow, lit mostly by bounces."""
    return _in_studio(canvas, materials(canvas, stock), relief(canvas), most_parts=10, boxy=0.25)


def packets(canvas: Canvas, stock: Stock) -> Layers:
    """A carton, tin or pouch under bold print, which is as dark and as sharp as a shadow in the sun."""
    creases = crumples(canvas, canvas.uniform(35, 130)) * canvas.log_uniform(0.02, 0.2) * canvas.chance(0.6)
    return _in_studio(canvas, bold_print(canvas, stock), creases, most_parts=2, boxy=0.55)


def _in_studio(canvas: Canvas, paints: Tensor, detail: Tensor, most_parts: int, boxy: float) -> Layers:
    flat = torch.zeros_like(detail)
    stage = _Stage(flat - canvas.size / 2, flat.expand(-1, 2, -1, -1), paints, flat)
    bend = canvas.swell(canvas.uniform(50, 120), 2) * canvas.uniform(0, 4) ** 2
    parts, patchwork = canvas.uniform(0, most_parts), canvas.chance(0.4)
    for part in range(min(most_parts, 7)):
        radius = canvas.size * (canvas.log_uniform(0.06, 0.25) if part else canvas.log_uniform(0.18, 0.6))
        solid = _any_solid(canvas, radius, bend, shift=0.42 if part else 0.15, boxy=0.1 if part else boxy)
        lift = canvas.uniform(0, 0.22) * canvas.size if part else 0.0
        present = torch.where(parts >= part, solid.outline, -10.0)
        own_paint = torch.where(patchwork * canvas.chance(0.4) > 0, canvas.pick(paints), paints)
        stage.place(Solid(solid.height + lift, present), own_paint, detail)
    normals, direction = stage.normals(), light_direction(canvas, 15, 70)
    direct = lambert(normals, direction) ** canvas.uniform(0.8, 1.1)
    direct = direct * visibility(canvas, stage.height, direction) * stage.filled
    shading = direct + _indirect(canvas, stage, normals, direct, canvas.log_uniform(0.015, 0.15))
    shading = shading * lamp_falloff(canvas, canvas.uniform(0, 0.15))
    return Layers(shading, stage.albedo, stage.filled > 0.9)


def scenes(canvas: Canvas, stock: Stock) -> Layers:
    """Objects in a room or under the sky, lit by two lights of different colours through unseen things."""
    paints, details = materials(canvas, stock, natural=0.4), relief(canvas)
    stage = _room(canvas, paints, details)
    bend = canvas.swell(canvas.uniform(25, 100), 2) * canvas.uniform(0, 3) ** 2
    clutter, boxy = canvas.uniform(-1, 14), canvas.uniform(0, 0.8)
    floor = soften(stage.height, 16)
    for part in range(8):
        radius = canvas.size * canvas.log_uniform(0.03, 0.3 - 0.025 * part)
        solid = _any_solid(canvas, radius, bend, shift=0.5, boxy=boxy)
        footprint = (solid.outline > 0).float()
        ground = (floor * footprint).mean((2, 3), keepdim=True) / (
            footprint.mean((2, 3), keepdim=True) + 1e-6
        )
        present = torch.where(clutter >= part, solid.outline, -10.0)
        solid = Solid(solid.height + (ground + radius * canvas.uniform(0, 1.5)), present)
        stage.place(solid, _repaint(canvas, paints), canvas.pick(details) * canvas.uniform(0, 1.2))
    normals, direction = stage.normals(), light_direction(canvas, 15, 65)
    direct = lambert(normals, direction) * visibility(canvas, stage.height, direction)
    direct = direct * (1 - _unseen_shadow(canvas, stage.height) * canvas.chance(0.6))
    ambient = canvas.either(0.75, canvas.log_uniform(0.04, 0.45), canvas.log_uniform(0.5, 3))
    # Shade is bluer than sunlight far more often than the reverse.
    sky = (
        tint(canvas, 0.1)
        * (canvas.uniform(0, 0.3) * torch.linspace(-1, 1, 3, device=canvas.device).view(3, 1, 1)).exp()
    )
    shading = direct + _indirect(canvas, stage, normals, direct, ambient) * sky
    shading = shading + _gloss(canvas, normals, direction) * direct / stage.albedo
    shading = shading * lamp_falloff(canvas, canvas.uniform(0, 0.8) ** 2)
    return _under_sky(canvas, Layers(shading, stage.albedo, torch.ones_like(direct, dtype=torch.bool)))


def _any_solid(canvas: Canvas, radius: Tensor, bend: Tensor, shift: float, boxy: Tensor | float) -> Solid:
    u, v = canvas.axes(shift=shift)
    box = box_solid(canvas, u, v, radius)
    rounded = rounded_solid(canvas, u + bend[:, :1], v + bend[:, 1:], radius)
    is_box = canvas.uniform() < boxy
    return Solid(*(torch.where(is_box, first, second) for first, second in zip(box, rounded, strict=True)))


def _repaint(canvas: Canvas, paints: Tensor) -> Tensor:
    """Another picture's material in another colour, or a plain paint."""
    borrowed = (canvas.pick(paints) * (0.25 * canvas.normal(3)).exp()).clamp(DARKEST, BRIGHTEST)
    return canvas.either(0.8, borrowed, colours(canvas))


def _room(canvas: Canvas, paints: Tensor, details: Tensor) -> _Stage:
    """The inside of a large box: up to three walls in view."""
    _, walls = box_faces(canvas, *canvas.axes(shift=0.9), canvas.uniform(0, 1))
    walls = walls * canvas.uniform(0.2, 0.7)
    filled = torch.ones_like(details)
    first = walls[:, :1] + details * canvas.uniform(0, 1)
    stage = _Stage(first, torch.cat(slopes(first), 1), paints, filled)
    for wall in walls[:, 1:].split(1, dim=1):
        albedo = canvas.either(0.35, paints, _repaint(canvas, paints))
        stage.place(Solid(wall, 10 * filled), albedo, canvas.pick(details) * canvas.chance(0.4))
    return stage


def _indirect(canvas: Canvas, stage: _Stage, normals: Tensor, direct: Tensor, ambient: Tensor) -> Tensor:
    """Ambient light that is stronger from one side, and one bounce in the colour of what is near."""
    side = (normals * light_direction(canvas, 10, 80)).sum(1, keepdim=True)
    open_share = openness(canvas, stage.height)
    fill = ambient * (1 + side * canvas.uniform(0.1, 0.8)) * open_share
    reflected = direct * stage.albedo
    nearby = soften(reflected, 16) + soften(reflected, 6)
    return fill + nearby * (1.15 - open_share) * canvas.uniform(0.05, 0.4)


def _gloss(canvas: Canvas, normals: Tensor, direction: Tensor) -> Tensor:
    """Highlights have the lamp's colour. They are light, so they belong to the shading."""
    halfway = F.normalize(torch.cat([direction[:, :2], direction[:, 2:] + 1], 1), dim=1)
    strength = canvas.log_uniform(0.02, 0.4) * canvas.chance(0.25)
    return lambert(normals, halfway) ** canvas.log_uniform(30, 300) * strength


def _unseen_shadow(canvas: Canvas, height: Tensor) -> Tensor:
    u, v = canvas.axes()
    # A shadow jumps and bends where it climbs over things.
    u = (u + height * canvas.uniform(-0.6, 0.6)) * canvas.log_uniform(0.5, 1.5)
    size = canvas.log_uniform(0.06, 0.4) * canvas.size
    leaves = shadows.foliage(canvas, canvas.log_uniform(20, 130))
    distance = canvas.among(
        leaves,
        u + leaves * canvas.uniform(0, 1),
        shadows.window(canvas, u, v),
        shadows.slab(canvas, u, v, size),
    )
    return shadows.penumbra(canvas, distance, 1.5, 24)


def _under_sky(canvas: Canvas, layers: Layers) -> Layers:
    """Give some pictures a skyline. The sky is no surface: it counts as evenly lit albedo."""
    u, _ = canvas.axes(shift=0.2)
    skyline = canvas.fractal(canvas.log_uniform(25, 120), canvas.uniform(0.2, 0.7)) * canvas.uniform(0, 25)
    share = coverage(contour_distance(u + skyline - 0.15 * canvas.size), 1.5) * canvas.chance(0.2)
    blue = (torch.linspace(-1.6, 0, 3, device=canvas.device).view(3, 1, 1) * canvas.uniform(0, 1.2)).exp()
    clouds = canvas.fractal(canvas.log_uniform(40, 120), 0.5) * canvas.uniform(0, 2) - u * (4 / canvas.size)
    sky = torch.lerp(blue * canvas.uniform(0.5, 0.9), canvas.uniform(0.7, 0.95), torch.sigmoid(clouds - 1))
    level = layers.shading.mean((1, 2, 3), keepdim=True) * 1.4
    return Layers(
        torch.lerp(layers.shading, level, share), torch.lerp(layers.albedo, sky, share), layers.mask
    )
