"""Albedo: marks and patterns."""

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, contour_distance, coverage


def scribbles(canvas: Canvas, width: Tensor, cell: Tensor) -> Tensor:
    """Coverage of pen strokes `width` wide that wander on the scale of `cell`."""
    path = canvas.noise(cell, stretch=canvas.log_uniform(1, 4))
    pen_down = contour_distance(canvas.noise(cell * 2) + canvas.uniform(-0.4, 0.6))
    return coverage(torch.minimum(width / 2 - contour_distance(path).abs(), pen_down), canvas.uniform(1, 2))
