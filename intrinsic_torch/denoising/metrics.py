"""Scores for a denoised image. Images are `(..., C, H, W)` on a 0 to 1 scale; one score an image.

The estimate is clipped to that scale first, as the standard protocols do.
"""

import torch
from torch import Tensor


def psnr(estimate: Tensor, truth: Tensor) -> Tensor:
    """Peak signal-to-noise ratio in decibels.

    >>> round(psnr(torch.full((1, 4, 4), 0.1), torch.zeros(1, 4, 4)).item())
    20
    """
    return _decibels(estimate.clamp(0, 1) - truth)


def high_pass_psnr(estimate: Tensor, truth: Tensor) -> Tensor:
    """PSNR once both images have lost their Gaussian blur (σ = 1.5, 11×11), less a 5-pixel border."""
    error = estimate.clamp(0, 1) - truth
    top, left = (_radius(side) for side in error.shape[-2:])
    blurred = _local_mean(error)
    return _decibels(error[..., top : top + blurred.shape[-2], left : left + blurred.shape[-1]] - blurred)


def ssim(estimate: Tensor, truth: Tensor) -> Tensor:
    """Structural similarity with the Gaussian window and constants of Wang et al. (2004)."""
    x, y = estimate.clamp(0, 1), truth
    mean_x, mean_y = _local_mean(x), _local_mean(y)
    squared_means = mean_x.square() + mean_y.square()
    variances = _local_mean(x.square() + y.square()) - squared_means
    covariance = _local_mean(x * y) - mean_x * mean_y
    brightness = (2 * mean_x * mean_y + 0.01**2) / (squared_means + 0.01**2)
    return (brightness * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean((-3, -2, -1))


def _decibels(error: Tensor) -> Tensor:
    # The floor (120 dB) keeps a perfect estimate finite, so that means and JSON files stay valid.
    return -10 * error.square().mean((-3, -2, -1)).clamp_min(1e-12).log10()


def _radius(side: int) -> int:
    return min(5, (side - 1) // 2)


def _local_mean(image: Tensor) -> Tensor:
    """The Gaussian-weighted mean of every whole window."""
    for axis in (-2, -1):
        radius = _radius(image.shape[axis])
        offsets = torch.arange(-radius, radius + 1, dtype=image.dtype, device=image.device)
        image = image.unfold(axis, 2 * radius + 1, 1) @ (-offsets.square() / (2 * 1.5**2)).softmax(0)
    return image
