"""Foreground masks from what the estimated light leaves unexplained."""

from torch import Tensor

from intrinsic_torch.scene.grids import box_mean, dilate, magnitude, spatial_median
from intrinsic_torch.scene.segmenter import describe, shipped_segmenter

NOISE_QUANTILE = 0.7
SURE, DOUBTFUL = 1.0, -1.0  # Logits. Doubtful pixels count only where they join sure ones.


def log_ratio(pictures: Tensor, backgrounds: Tensor) -> Tensor:
    """(B, h, w, C) pictures over their backgrounds, as (B, C, h, w) logs."""
    return (pictures / backgrounds).permute(0, 3, 1, 2).contiguous().log_()


def learn_noise(deviations: Tensor) -> Tensor:
    """Each pixel's usual deviation, (h, w): high on leaves, water, clocks and sharp edges."""
    rank = max(1, int(NOISE_QUANTILE * len(deviations)))
    return box_mean(deviations)[:, 0].movedim(0, -1).contiguous().kthvalue(rank).values


def follow_noise(noise: Tensor, deviations: Tensor, objects: Tensor) -> Tensor:
    """Nudge the same quantile along a stream. Objects count for little, or they would hide themselves."""
    steps = (box_mean(deviations) > noise).float() - (1 - NOISE_QUANTILE)
    return (noise * (0.05 * (steps * (1 - 0.9 * objects)).sum((0, 1))).exp()).clamp_(1e-3, 4)


def foreground_masks(ratio: Tensor, backgrounds: Tensor, noise: Tensor) -> Tensor:
    """(B, 1, h, w) zeros and ones."""
    level = backgrounds[:, None, ..., backgrounds.shape[3] // 2].contiguous()
    # The noise was learned under other lights, and this frame may be noisier all over.
    noisier = spatial_median(magnitude(ratio) / (noise + 0.004)).clamp_(min=1)
    logits = shipped_segmenter(ratio.device)(describe(ratio, level, noise * noisier))
    masks, doubtful = (logits > SURE).byte(), (logits > DOUBTFUL).byte()
    for _ in range(4):
        masks = dilate(masks).bitwise_and_(doubtful)
    return masks.float()
