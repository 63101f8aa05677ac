"""Shadows of things outside the picture. Each shape is a signed distance, positive in the shadow."""

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, box_distance, coverage, repeat


def hand(canvas: Canvas, u: Tensor, v: Tensor, size: Tensor) -> Tensor:
    """A forearm, a palm and spread fingers; some hands hold a phone."""
    distance = torch.maximum(size - torch.hypot(u * 0.85, v), 0.65 * size - torch.hypot(u.clamp_min(0), v))
    spread = canvas.uniform(0.15, 0.45)
    for finger in range(-2, 3):
        angle = spread * (finger + 0.2 * canvas.normal())
        along, across = u * angle.cos() + v * angle.sin(), v * angle.cos() - u * angle.sin()
        beyond = along - torch.minimum(along.clamp_min(0), size * canvas.uniform(1, 2.4))
        distance = torch.maximum(distance, 0.2 * size - torch.hypot(beyond, across))
    return canvas.either(0.4, torch.maximum(distance, slab(canvas, u - 1.3 * size, v, size)), distance)


def slab(canvas: Canvas, u: Tensor, v: Tensor, size: Tensor) -> Tensor:
    """A rounded rectangle: a phone, a book, a pen or a table's edge."""
    half_width, half_height = size * canvas.log_uniform(0.15, 1.5), size * canvas.log_uniform(1.3, 5)
    outside = torch.hypot((u.abs() - half_width).clamp_min(0), (v.abs() - half_height).clamp_min(0))
    return (
        size * canvas.uniform(0.05, 0.3) - outside + box_distance(u, v, half_width, half_height).clamp_min(0)
    )


def window(canvas: Canvas, u: Tensor, v: Tensor) -> Tensor:
    """Glazing bars, railings or blinds, often in a wall that shades everything else."""
    period = canvas.log_uniform(18, 150)
    bar = period * canvas.uniform(0.05, 0.3)
    bars = bar - torch.minimum(repeat(u, period), repeat(v, period * canvas.log_uniform(1, 10)))
    opening = box_distance(u, v, canvas.log_uniform(40, 300), canvas.log_uniform(60, 400))
    return torch.maximum(bars, -opening)


def foliage(canvas: Canvas, cell: Tensor) -> Tensor:
    return (canvas.fractal(cell, canvas.uniform(0.1, 0.7)) + canvas.uniform(-0.7, 0.4)) * cell * 0.6


def penumbra(canvas: Canvas, distance: Tensor, narrowest: float, widest: float) -> Tensor:
    """The share of the lamp that is hidden. The edge's width drifts, as the caster's distance does."""
    width = canvas.log_uniform(narrowest, widest) * (0.35 * canvas.swell(float(canvas.size))).exp()
    ramp = (distance / (1.5 * width) + 0.5).clamp(0, 1)
    return canvas.either(0.5, coverage(distance, width), ramp * ramp * (3 - 2 * ramp))
