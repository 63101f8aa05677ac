"""Reflectance from a sequence (Weiss), and the camera gain that derivatives lose."""

import torch
from torch import Tensor

from intrinsic_torch.solver.filters import named_bank
from intrinsic_torch.solver.reconstruction import reconstruct

_STRIP_VALUES = 2**20
_STEADY = 0.03


def log_reflectance(pictures: list[Tensor]) -> Tensor:
    """The (H, W, C) log image, of mean zero, whose derivatives are the temporal medians of the pictures'.

    A shadow's edge passes each place only briefly, so the median keeps the edges of surfaces alone.
    The pictures are positive, and may be in half precision.
    """
    height, width, _ = pictures[0].shape
    rows = max(8, _STRIP_VALUES // (pictures[0][0].numel() * len(pictures)))
    across, down = [], []
    for top in range(0, height, rows):
        strip = torch.stack([picture[top : top + rows + 1] for picture in pictures]).float().log_()
        across.append(_median_and_weight(strip[:, :rows].diff(dim=2)))
        down.append(_median_and_weight(strip.diff(dim=1)))
    planes = [torch.cat(parts, 1)[:, None, None] for parts in (across, down)]
    weights = [plane[-1] for plane in planes]
    channels = [
        reconstruct(named_bank("derivatives"), [plane[channel] for plane in planes], weights, rtol=1e-3)
        for channel in range(pictures[0].shape[2])
    ]
    return torch.stack(channels, -1).view(height, width, -1)


def _median_and_weight(derivatives: Tensor) -> Tensor:
    """(C + 1, h, w): each channel's median, then a weight that is low where the pictures disagree."""
    median = temporal_median(derivatives)
    scatter = (derivatives - median).abs_().mean(0).mean(2)
    weight = (_STEADY / (_STEADY + scatter)).square_().clamp_(min=0.01)
    return torch.cat([median.permute(2, 0, 1), weight[None]])


def temporal_median(stack: Tensor) -> Tensor:
    """The median along the first axis. Of an even count it is the mean of the middle two.

    `Tensor.median` takes the lower one, a bias that the solve would integrate into a ramp.
    """
    if len(stack) == 3:
        first, second, third = stack
        return third.clamp(torch.minimum(first, second), torch.maximum(first, second))
    ordered = stack.movedim(0, -1).contiguous().sort(-1).values
    return (ordered[..., (len(stack) - 1) // 2] + ordered[..., len(stack) // 2]) / 2


def camera_gain(pseudo_illumination: Tensor) -> Tensor:
    """Each (B, H, W, C) frame's gain: the spatial median of the frame over the reflectance."""
    step = max(1, round((pseudo_illumination[0].numel() / 10_000) ** 0.5))
    return pseudo_illumination[:, ::step, ::step].flatten(1).median(1).values
