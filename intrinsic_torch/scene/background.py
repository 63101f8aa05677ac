"""A first look at footage, with no eigenspace yet: each picture's light, and the view if that is steady."""

from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.images.filters import box_mean, dilate, double, halve, magnitude, temporal_quantile
from intrinsic_torch.scene.band import learn_variation, patterns
from intrinsic_torch.scene.lights import robust_gain
from intrinsic_torch.scene.network import predict
from intrinsic_torch.scene.reflectance import median_picture
from intrinsic_torch.scene.view import from_log_planes, groups, log_planes

STEADY_LIGHT = 0.12  # A log light that varies less than this in most of the view has no moving shadows.
AGREEMENT = 0.06
FEWEST_WITNESSES = 0.15  # The share of the pictures that must see past an object for it to be painted out.


class FirstLook(NamedTuple):
    """All at half size."""

    lights: Tensor
    objects: Tensor
    ghosts: Tensor
    deviation: Tensor


def first_look(pictures: list[Tensor], background: Tensor) -> FirstLook:
    """What the network alone makes of (h, w, C) pictures, given their (1, C, h, w) log background."""
    batches = groups(pictures, background.shape[2:], background.device)
    ratios = (halve(log_planes(torch.stack(tuple(each))) - background) for each in batches)
    gains, sizes = zip(*((gain := robust_gain(each), magnitude(each - gain)) for each in ratios), strict=True)
    deviation = box_mean(temporal_quantile(torch.cat(sizes), 0.4)[None])
    found = []
    for batch, gain in zip(batches, gains, strict=True):
        even = deviation.new_zeros(len(batch), *deviation.shape[1:])
        prediction = predict(log_planes(torch.stack(tuple(batch))), background + gain, even, deviation)
        found.append((prediction.half_light + gain, prediction.half_objects(), prediction.half_ghost > 0))
    lights, objects, ghosts = map(torch.cat, zip(*found, strict=True))
    return FirstLook(lights, objects, ghosts, deviation)


def steady_background(pictures: list[Tensor]) -> Tensor | None:
    """The empty scene in levels, or None if the light varies across it."""
    median = log_planes(median_picture(pictures)[None])
    lights, objects, ghosts, _ = first_look(pictures, median)
    if learn_variation(patterns(lights, objects)).quantile(0.75) > STEADY_LIGHT:
        return None
    return from_log_planes(_without_ghosts(median, pictures, lights, ghosts))[0]


def _without_ghosts(median: Tensor, pictures: list[Tensor], lights: Tensor, ghosts: Tensor) -> Tensor:
    """Whoever stands still for most of the footage is in its median, and is a ghost in the other pictures."""
    hidden = ghosts.sum(0, keepdim=True) >= max(3, FEWEST_WITNESSES * len(pictures))
    if not hidden.any():
        return median
    size = median.shape[2:]
    behind = [
        (log_planes(picture[None]) - double(light[None].float(), size)).masked_fill_(
            double(witness[None].float(), size) < 0.5, torch.nan
        )
        for picture, light, witness in zip(pictures, lights, dilate(ghosts.byte(), 5), strict=True)
    ]
    revealed = temporal_quantile(torch.cat(behind), 0.5)[None]
    # Passers-by that were taken for ghosts do not agree on what is behind.
    scatter = temporal_quantile(magnitude(torch.cat(behind) - revealed), 0.75)[None].nan_to_num_(0)
    agreed = hidden & (box_mean(halve(scatter), 2) < AGREEMENT)
    share = double(box_mean(dilate(agreed.float(), 4)), size)
    return median.lerp(torch.where(revealed.isnan(), median, revealed), share)
