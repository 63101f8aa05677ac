"""How close a flattened page is to a clean shot of it, and the classic way to flatten one."""

import torch
from torch import Tensor

from intrinsic_torch.images.colour import linear_to_srgb
from intrinsic_torch.images.filters import box_mean, dilate, masked_mean


def fitted_to(albedo: Tensor, clean: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Both linear images as sRGB, the first with the gain for each channel that fits the second best."""
    albedo, clean = linear_to_srgb(albedo), linear_to_srgb(clean)
    return albedo * masked_mean(albedo * clean, known) / masked_mean(albedo**2, known).clamp_min(1e-6), clean


def page_psnr(albedo: Tensor, clean: Tensor) -> Tensor:
    """One PSNR for each `(B, C, H, W)` page, after fitting gains and clipping."""
    albedo, clean = fitted_to(albedo, clean, torch.ones_like(albedo[:, :1]))
    return -10 * (albedo.clamp(0, 1) - clean.clamp(0, 1)).square().mean((1, 2, 3)).log10()


def blurred_background(image: Tensor) -> Tensor:
    """A page's shading by the usual recipe: close over the print, then blur."""
    radius = max(round(max(image.shape[2:]) / 100), 1)
    return box_mean(-dilate(-dilate(image, radius), radius), radius, "cut").clamp_min(1e-3)
