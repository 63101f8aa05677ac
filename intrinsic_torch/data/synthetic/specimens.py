"""Stained cells, as a fluorescence microscope sees them."""

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, contour_distance, coverage
from intrinsic_torch.images.filters import gaussian_blur


def specimens(canvas: Canvas, photos: Tensor, channels: int) -> Tensor:
    """Linear light from 0 to 1, with a stain for each channel. Grey `photos` give the cells their texture."""
    stains = torch.cat([_stain(canvas, photos) for _ in range(channels)], 1)
    sharp = gaussian_blur(stains, canvas.log_uniform(0.7, 2.4), 7)
    out_of_focus = gaussian_blur(sharp, canvas.uniform(3, 7), 14) * canvas.uniform(0, 1.2) ** 2
    light = sharp + out_of_focus
    light = light / light.amax((2, 3), keepdim=True).clamp_min(0.05)
    return ((light + canvas.log_uniform(0.003, 0.1)) * canvas.log_uniform(0.12, 1.1, channels)).clamp_max(1)


def _stain(canvas: Canvas, photos: Tensor) -> Tensor:
    def patches(cell: Tensor) -> Tensor:
        return coverage((canvas.noise(cell) + canvas.uniform(-1, 0.8)) * cell / 2, canvas.log_uniform(1, 12))

    def fibres() -> Tensor:
        field = canvas.noise(canvas.log_uniform(5, 30), stretch=canvas.log_uniform(1, 10))
        thread = coverage(canvas.uniform(0.3, 1.2) - contour_distance(field).abs())
        return thread * (0.8 * canvas.noise(canvas.log_uniform(4, 30))).exp()

    mottle = (canvas.uniform(0.1, 0.6) * canvas.fractal(canvas.log_uniform(3, 16), 0.7)).exp()
    bodies = patches(canvas.log_uniform(15, 70)) * mottle * (0.3 + photos)
    granules = (canvas.noise(canvas.log_uniform(2, 6)) - canvas.uniform(0.6, 2)).clamp_min(0) * 4
    parts = (
        bodies,
        (fibres() + fibres()) * patches(canvas.log_uniform(30, 120)),
        granules * patches(canvas.log_uniform(20, 80)),
    )
    return torch.stack([part * canvas.uniform() ** 2 for part in parts]).sum(0)
