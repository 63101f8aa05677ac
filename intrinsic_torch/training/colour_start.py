"""Start a colour denoiser from a trained grey one, which saves most of its training."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from intrinsic_torch.experts.noise_profile import profile_size
from intrinsic_torch.experts.pipeline import Pipeline

# Random weights on hue, as a share of the trained ones. At zero, the gauge would get no gradient for hue.
_HUE_SCALE = 0.05
# A colour profile's brightness strength over the deviation of the noise in the channels' mean.
_STRENGTH_RATIO = math.sqrt(3)


@torch.no_grad()
def colour_from_grey(grey: Pipeline) -> Pipeline:
    """A colour model that does to the mean of the channels what `grey` does to a picture.

    The network and the gauge read that mean. Each channel passes through the grey filters by itself.
    """
    colour = Pipeline(replace(grey.architecture, channels=3, context=profile_size(3)))
    weights = grey.state_dict()
    for index, layout in enumerate(grey.architecture.stages):
        _widen_descriptor(weights, f"stages.{index}.descriptor.", layout.feature_gain)
    _widen_gauge(weights)
    colour.load_state_dict(weights)
    return colour


def _widen_descriptor(weights: dict[str, Tensor], prefix: str, gain: float) -> None:
    """Input planes are ordered by picture, channel and place in the cell; regressors by place and channel."""
    entry = weights[prefix + "entry.weight"]
    pictures, strengths, unevenness = entry.tensor_split([-profile_size(1), -1], 1)
    pictures = _on_brightness(pictures.unflatten(1, (-1, 1, 4)), 2).flatten(1, 3)
    # A strength's plane is 2·√strength - ½, so dividing the strength scales the plane about -½.
    slope = _STRENGTH_RATIO**-0.5
    weights[prefix + "entry.bias"] = weights[prefix + "entry.bias"] + gain * (slope - 1) / 2 * strengths.sum(
        (1, 2, 3)
    )
    hue = _small_random(strengths)  # on hue less brightness, which is zero for white noise
    strengths = torch.stack([slope * strengths - hue, hue], 2).flatten(1, 2)
    weights[prefix + "entry.weight"] = torch.cat([pictures, strengths, unevenness], 1)

    filters = weights[prefix + "filters.weight"].unflatten(1, (-1, 4)).unflatten(0, (4, -1))
    each_on_itself = torch.einsum("qrpsyx,cd->qcrpdsyx", filters, torch.eye(3))
    weights[prefix + "filters.weight"] = each_on_itself.flatten(3, 5).flatten(0, 2)
    if (name := prefix + "to_regressors.weight") in weights:
        weights[name] = weights[name].unflatten(0, (4, 1, -1)).repeat_interleave(3, 1).flatten(0, 2)


def _widen_gauge(weights: dict[str, Tensor]) -> None:
    for name in [each for each in weights if each.startswith("gauge.filters.")]:
        weights[name] = _on_brightness(weights[name], 1)
    vote = weights["gauge.vote.0.weight"]  # its first plane is the picture's level
    weights["gauge.vote.0.weight"] = torch.cat([_on_brightness(vote[:, :1], 1), vote[:, 1:]], 1)
    # The verdict is half a strength's logarithm. Hue starts as strong as brightness, as in white noise.
    rows = [0, 0, 1, 1, 2, 2, 3]
    weights["gauge.verdict.2.weight"] = weights["gauge.verdict.2.weight"][rows]
    bias = weights["gauge.verdict.2.bias"] = weights["gauge.verdict.2.bias"][rows]
    bias[:-1] += math.log(_STRENGTH_RATIO) / 2


def _on_brightness(kernels: Tensor, axis: int) -> Tensor:
    """Share kernels on one channel among three, and add random ones that see only changes of hue."""
    shared = kernels.repeat_interleave(3, axis) / 3
    hue = _small_random(shared)
    hue = hue - hue.mean((-2, -1), keepdim=True)
    return shared + hue - hue.mean(axis, keepdim=True)


def _small_random(like: Tensor) -> Tensor:
    return _HUE_SCALE * like.square().mean().sqrt() * torch.randn(like.shape)
