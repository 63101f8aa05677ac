"""Telling night from day."""

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.images.filters import sampled


def daylight(frames: Tensor, day: Tensor) -> Tensor:
    """(B, 1, 1, 1): 1 if a frame is the view `day` under some light, falling to 0 for a night scene.

    Both are (B, C, h, w) logs. At night much of the view is too dark to see, or lamps and infrared turn its
    order of tones round. Undoing that light would paint the day onto the night.
    """
    frames, day = (sampled(each, 5000) for each in (frames, day))
    block = [-(-side // 8) for side in day.shape[2:]]
    frames, day = (F.avg_pool2d(each, block, ceil_mode=True) for each in (frames, day))
    darkness = (day - frames).flatten(1).quantile(0.75, dim=1)
    frames, day = ((each - each.mean((2, 3), keepdim=True)).mean(1).flatten(1) for each in (frames, day))
    reversal, change = -torch.cosine_similarity(frames, day), (frames - day).abs().mean(1)
    # Snow reverses the tones too, but darkens nothing.
    lamplit = _ramp(reversal, -0.3, 0.0) * _ramp(change, 0.25, 0.35) * _ramp(darkness, 0.35, 0.6)
    return 1 - torch.maximum(_ramp(darkness, 1.5, 2.0), lamplit).view(-1, 1, 1, 1)


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp_(0, 1)
