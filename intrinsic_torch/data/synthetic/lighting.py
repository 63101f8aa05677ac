"""Light on height fields."""

import math

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, look_up, slopes, soften


def light_direction(canvas: Canvas, lowest: float, highest: float) -> Tensor:
    """A unit vector `(count, 3, 1, 1)` towards a lamp between two elevations, in degrees."""
    azimuth = canvas.uniform(0, 2 * math.pi)
    elevation = canvas.uniform(math.radians(lowest), math.radians(highest))
    return torch.cat([azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation.sin()], 1)


def surface_normals(height: Tensor) -> Tensor:
    return normals_from(*slopes(height))


def normals_from(across: Tensor, down: Tensor) -> Tensor:
    return torch.cat([-across, -down, torch.ones_like(down)], 1) * torch.rsqrt(1 + across**2 + down**2)


def lambert(normals: Tensor, direction: Tensor) -> Tensor:
    return (normals * direction).sum(1, keepdim=True).clamp_min(0)


def visibility(canvas: Canvas, height: Tensor, direction: Tensor) -> Tensor:
    """1 where the lamp reaches the surface and 0 where the surface shades itself."""
    level = direction[:, :2].norm(dim=1, keepdim=True)
    heading, rise = direction[:, :2] / level, direction[:, 2:] / level
    x, y = canvas.pixels()
    # The roof of the shadow volume; each pass doubles the distance that it has been swept.
    roof = height
    for doubling in range(1, 8):
        reach = 2.0**doubling
        u, v = (
            (line + heading[:, axis, None] * reach) * (2 / canvas.size) for axis, line in enumerate((x, y))
        )
        roof = torch.maximum(roof, look_up(roof, u, v, beyond="border") - rise * reach)
    depth = roof - height
    lit = torch.exp(-((depth / canvas.log_uniform(1.5, 8)) ** 2))
    far = (soften(depth, 4) / canvas.log_uniform(8, 80)).clamp_max(1)
    return torch.lerp(soften(lit, 1), canvas.either(0.5, soften(lit, 2), soften(lit, 4)), far)


def openness(canvas: Canvas, height: Tensor) -> Tensor:
    """The share of ambient light that reaches each point: less in hollows and beside taller things."""
    buried = sum(((soften(height, scale) - height) / scale).clamp(0, 1.5) for scale in (3, 12))
    return torch.exp(-canvas.uniform(0.15, 0.6) * buried)


def lamp_falloff(canvas: Canvas, strength: Tensor) -> Tensor:
    """The slow change in brightness across a picture that a near lamp and a lens give."""
    u, _ = canvas.axes(shift=0)
    drift = canvas.swell(canvas.log_uniform(0.5, 2) * canvas.size) * 0.6 + u * (2 / canvas.size)
    return (drift * strength).exp()
