"""Height fields, in pixels towards the camera, and solids to build scenes from."""

from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, contour_distance, coverage, soften
from intrinsic_torch.data.synthetic.paints import pattern


class Solid(NamedTuple):
    height: Tensor
    outline: Tensor
    """Distance inside the silhouette; negative outside."""


def crumples(canvas: Canvas, cell: Tensor) -> Tensor:
    """A sheet that was balled up and opened: facets of several sizes that meet in sharp creases."""
    height = canvas.noise(cell * 1.5) * cell * 0.4
    for octave in range(4):
        width = cell / 1.9**octave
        facets = canvas.noise(width, channels=2, stretch=canvas.uniform(1, 2.5), faceted=True)
        height = height + (facets[:, :1].abs() - facets[:, 1:].abs()) * width * 0.6**octave
    return height


def fold(canvas: Canvas, distance: Tensor) -> Tensor:
    """A crease along the line where `distance` is zero, with slopes of 1 that relax away from it."""
    reach, radius = canvas.log_uniform(8, 300), canvas.log_uniform(0.3, 3)
    return reach * torch.exp(-torch.hypot(distance, radius) / reach)


def relief(canvas: Canvas) -> Tensor:
    """Detail to lay over a solid: a random choice of lumps, grooves, fur, mouldings, drapes and creases."""
    cell = canvas.log_uniform(12, 60)
    lumps = canvas.noise(cell, stretch=canvas.log_uniform(1, 3))
    lumps = canvas.either(0.5, lumps, 1.5 * torch.hypot(lumps, canvas.uniform(0.02, 0.2))) * cell
    furrow = contour_distance(canvas.noise(canvas.log_uniform(15, 70), stretch=canvas.log_uniform(1, 4)))
    width = canvas.log_uniform(1, 5)
    grooves = canvas.either(0.6, -torch.exp(-((furrow / width) ** 2)), coverage(furrow, 2 * width)) * width
    cell = canvas.log_uniform(2.5, 10)
    fur = canvas.noise(cell, stretch=canvas.log_uniform(1, 4)).abs() * cell
    mouldings = soften(pattern(canvas, *canvas.axes()), 1)
    patchy = torch.sigmoid(3 * canvas.swell(canvas.uniform(40, 100), 2))
    return (
        lumps * canvas.log_uniform(0.03, 0.3) * canvas.chance(0.65)
        + grooves * patchy[:, :1] * canvas.uniform(0.4, 2.2) * canvas.chance(0.5)
        + fur * patchy[:, 1:] * canvas.log_uniform(0.05, 0.5) * canvas.chance(0.4)
        + mouldings * canvas.uniform(-2, 2) * canvas.chance(0.08)
        + crumples(canvas, canvas.uniform(35, 110)) * canvas.uniform(0.04, 0.28) * canvas.chance(0.25)
    )


def dome(canvas: Canvas, radius: Tensor, shift: float = 0.35) -> Tensor:
    """An ellipsoid's upper half; zero outside it."""
    u, v = canvas.axes(shift=shift)
    inside = radius**2 - (u * canvas.uniform(0.6, 1.4)) ** 2 - v**2
    return torch.sqrt(inside.clamp_min(0))


def rounded_solid(canvas: Canvas, u: Tensor, v: Tensor, radius: Tensor) -> Solid:
    """Anything from a ball, a limb or a cable to a cylinder or a cushion."""
    length = radius * canvas.log_uniform(1, 3.5)
    thinning = canvas.either(0.15, canvas.log_uniform(2.5, 6), torch.ones_like(radius))
    length, radius = length * thinning, (radius / thinning).clamp_min(2)
    bluntness = canvas.either(0.6, canvas.uniform(2, 2.5), canvas.uniform(3, 10))
    squareness = canvas.either(0.8, canvas.uniform(2, 2.5), canvas.uniform(3, 8))
    inside = 1 - (u / length).abs().clamp_max(2) ** bluntness - (v / radius).abs().clamp_max(2) ** squareness
    height = (inside.clamp_min(0) + 0.005).sqrt() * (radius * canvas.uniform(0.5, 1.1))
    outline = torch.where(inside > -0.9, contour_distance(inside), -10.0)
    return Solid(height + u * canvas.uniform(-0.5, 0.5), outline)


def box_faces(canvas: Canvas, u: Tensor, v: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
    """Heights `(count, 3, H, W)` of the three front and the three back planes of a turned box."""
    yaw, pitch = canvas.uniform(0.15, 1.42), canvas.uniform(0.15, 1.0)
    along_u = torch.cat([yaw.cos(), torch.zeros_like(yaw), -yaw.sin()], 1)
    along_v = torch.cat([yaw.sin() * pitch.sin(), -pitch.cos(), yaw.cos() * pitch.sin()], 1)
    facing = torch.cat([yaw.sin() * pitch.cos(), pitch.sin(), yaw.cos() * pitch.cos()], 1)
    middle = -(u * (along_u / facing) + v * (along_v / facing))
    half = radius * canvas.log_uniform(0.45, 1.8, 3) / facing
    return middle + half, middle - half


def box_solid(canvas: Canvas, u: Tensor, v: Tensor, radius: Tensor) -> Solid:
    front, back = box_faces(canvas, u, v, radius)
    height = front.amin(1, keepdim=True)
    return Solid(height, contour_distance(height - back.amax(1, keepdim=True)))
