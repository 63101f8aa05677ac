"""Light on height fields."""

import math

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, slopes


def light_direction(canvas: Canvas, lowest: float, highest: float) -> Tensor:
    """A unit vector `(count, 3, 1, 1)` towards a lamp between two elevations, in degrees."""
    azimuth = canvas.uniform(0, 2 * math.pi)
    elevation = canvas.uniform(math.radians(lowest), math.radians(highest))
    return torch.cat([azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation.sin()], 1)


def surface_normals(height: Tensor) -> Tensor:
    across, down = slopes(height)
    return torch.cat([-across, -down, torch.ones_like(height)], 1) * torch.rsqrt(1 + across**2 + down**2)


def lambert(normals: Tensor, direction: Tensor) -> Tensor:
    return (normals * direction).sum(1, keepdim=True).clamp_min(0)
