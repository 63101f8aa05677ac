"""The band: how far the light may depart from a plain gain at each place.

It is as wide as the light's usual variation around that place. In steady light it closes, so nothing can be
erased, however much it looks like a shadow. Lights are (B, C, h, w) logs at half the working size.
"""

import torch
from torch import Tensor

from intrinsic_torch.images.filters import dilate, magnitude, spatial_median, temporal_quantile

USUAL = 0.7  # The quantile over time. The sun must be out for three frames in ten to count.
REACH = 12  # A shadow's edge passes each place only briefly, but stays near it for long.
PLACE_WIDTH, FRAME_WIDTH = 2.5, 4.0
TRACKING_RATE = 0.3


def bounds(lights: Tensor, variation: Tensor) -> tuple[Tensor, Tensor]:
    """The band's middle, which is each light's gain, and its (B, 1, h, w) half width."""
    gains = spatial_median(lights)
    # Objects are local. A light that strays almost everywhere is a new one.
    return gains, torch.add(
        PLACE_WIDTH * variation, spatial_median(magnitude(lights - gains)), alpha=FRAME_WIDTH
    )


def within_band(lights: Tensor, variation: Tensor) -> Tensor:
    gains, width = bounds(lights, variation)
    return (lights - gains).clamp_(-width, width).add_(gains)


def patterns(lights: Tensor, objects: Tensor) -> Tensor:
    """The lights without their gains. Objects hide the light, so it counts as even behind them."""
    return (lights - spatial_median(lights)).masked_fill_(objects, 0)


def learn_variation(sequence: Tensor) -> Tensor:
    """From the patterns of lights in order of time."""
    return temporal_quantile(_lasting(sequence[1:], sequence[:-1]), USUAL)[None]


def follow_variation(variation: Tensor, pattern: Tensor, recent: Tensor) -> Tensor:
    """Nudge the same quantile along a stream, by a new pattern and the mean of those just before it."""
    steps = torch.where(_lasting(pattern, recent) > variation, USUAL, USUAL - 1)
    return steps.mul_(TRACKING_RATE).mul_(variation + 0.01).add_(variation).clamp_(0, 4)


def _lasting(first: Tensor, second: Tensor) -> Tensor:
    """The most that two patterns have in common near each place. The shadows of traffic do not last."""
    shared = first.clamp(second.clamp(max=0), second.clamp(min=0))
    return dilate(magnitude(shared), REACH)
