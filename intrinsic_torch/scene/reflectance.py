"""Reflectance from a sequence (Weiss), and the camera gain that derivatives lose."""

import torch
from torch import Tensor

from intrinsic_torch.images.filters import temporal_quantile
from intrinsic_torch.scene.lights import robust_fit, thumbnails
from intrinsic_torch.scene.view import from_log_planes, log_planes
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
    median = temporal_quantile(derivatives, 0.5)
    scatter = (derivatives - median).abs_().mean(0).mean(2)
    weight = (_STEADY / (_STEADY + scatter)).square_().clamp_(min=0.01)
    return torch.cat([median.permute(2, 0, 1), weight[None]])


def median_picture(pictures: list[Tensor]) -> Tensor:
    """The temporal median of (H, W, C) pictures, each brought to the typical gain first."""
    logs = [log_planes(each[None]) for each in pictures]
    samples = torch.cat([thumbnails(each) for each in logs])
    gains = robust_fit(samples - temporal_quantile(samples, 0.5), samples[:0])[1]
    gains -= temporal_quantile(gains, 0.5)
    return from_log_planes(temporal_quantile(torch.cat(logs).sub_(gains), 0.5)[None])[0]


def camera_gain(pseudo_illumination: Tensor) -> Tensor:
    """Each (B, H, W, C) frame's gain: the spatial median of the frame over the reflectance."""
    step = max(1, round((pseudo_illumination[0].numel() / 10_000) ** 0.5))
    return pseudo_illumination[:, ::step, ::step].flatten(1).median(1).values
