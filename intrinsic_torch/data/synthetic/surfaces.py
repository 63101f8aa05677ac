"""Height fields, in pixels towards the camera."""

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas


def crumples(canvas: Canvas, cell: Tensor) -> Tensor:
    """A sheet that was balled up and opened: facets of several sizes that meet in sharp creases."""
    height = canvas.noise(cell * 1.5) * cell * 0.4
    for octave in range(4):
        width = cell / 1.9**octave
        facets = canvas.noise(width, channels=2, stretch=canvas.uniform(1, 2.5), faceted=True)
        height = height + (facets[:, :1].abs() - facets[:, 1:].abs()) * width * 0.6**octave
    return height


def dome(canvas: Canvas, radius: Tensor, shift: float = 0.35) -> Tensor:
    """An ellipsoid's upper half; zero outside it."""
    u, v = canvas.axes(shift=shift)
    inside = radius**2 - (u * canvas.uniform(0.6, 1.4)) ** 2 - v**2
    return torch.sqrt(inside.clamp_min(0))
