"""Splitting frames into light and content: the eigenspace, then the network, within a band.

The eigenspace knows this camera but only its broad patterns. The network knows no camera, and judges what
the eigenspace leaves. The band limits both to what light has been seen to do at each place.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from intrinsic_torch.images.filters import (
    box_mean,
    dilate,
    double,
    halve,
    magnitude,
    soften,
)
from intrinsic_torch.scene.band import bounds, within_band
from intrinsic_torch.scene.lights import Lights
from intrinsic_torch.scene.network import Prediction, predict
from intrinsic_torch.scene.night import daylight
from intrinsic_torch.scene.view import OFFSET, View, log_planes

ESTIMATORS = ("interpolation", "projection", "nearest")
CAUTION, WIDE_BAND, WIDE_CAUTION = 0.42, 0.6, 7.5
NEAR_BLACK = math.log((OFFSET + 12) / 255)
DOUBT, GROWTH = 6.0, 0.7  # In logits.
MASK_BIAS = 0.4  # The F-measure is best where the chance of an object is about 0.4, not 0.5.


@dataclass
class SceneModel:
    """Everything that a scene has learned. The two maps are (1, 1, h, w), at half the working size."""

    view: View
    lights: Lights
    deviation: Tensor
    """How far frames usually stray from the eigenspace's estimate, for any cause but objects."""
    variation: Tensor
    """How much the light usually varies around each place, which sets the band."""
    white: float = 1.0
    """The value, on the 0 to 1 scale, that counts as white. It differs from 1 for dim or HDR footage."""
    tensors: bool = False
    """Whether the footage came as tensors, and so how the reflectance is handed back."""
    crept: Tensor | None = None
    """In a stream, (1, C, h, w): what the eigenspace has lately left unexplained, apart from objects."""


class Separation:
    """The light and the objects of (B, h, w, C) aligned pictures. Each part is computed when first asked for.

    Lights are (B, C, h, w) logs. Names that start with `half` are at half the working size.
    """

    def __init__(self, model: SceneModel, pictures: Tensor, estimator: str = "interpolation") -> None:
        self._reflectance, self._deviation = model.view.logs, model.deviation
        self._variation, self._refined = model.variation, estimator == "interpolation"
        self._crept = model.crept
        self.frames = log_planes(pictures)
        ratios = self.frames - self._reflectance
        self.half_ratio = halve(ratios)
        if estimator == "nearest":
            space = model.lights.eigenspace(ratios.shape[2:])
            lights = model.lights.images[space.nearest(space.project(ratios.permute(0, 2, 3, 1)))]
            self.gain = lights.mean((2, 3), keepdim=True)
            self._pattern = lights - self.gain
        else:
            self._pattern, self.gain = model.lights.project(self.half_ratio)
        if self._refined:
            # So blurred, the eigenspace cannot hold a parked car. Finer light is the network's to judge.
            self._pattern = soften(self._pattern)
        self._prediction: Prediction | None = None
        self.half_estimate = self._pattern + self.gain

    @cached_property
    def _estimate(self) -> Tensor:
        return double(self.half_estimate, self.frames.shape[2:])

    @property
    def prediction(self) -> Prediction:
        # Not a cached_property, whose lock in Python 3.11 would let one thread at a time run the network.
        if self._prediction is None:
            background = clipped_like(self._reflectance + self._estimate, self.frames)
            context = self._pattern.mean(1, keepdim=True), self._deviation
            prediction = predict(self.frames, background, *context)
            # What is in doubt is left alone, and more so where the band is too wide to protect anything.
            prediction.gate.sub_((self._variation - WIDE_BAND).relu_().mul_(WIDE_CAUTION).add_(CAUTION))
            # Nor is an object light, or its faint rim.
            prediction.gate.sub_(dilate((prediction.half_foreground + MASK_BIAS).clamp_(0, 3)))
            # Only now, since threads that are given the same frames share this object.
            self._prediction = prediction
        return self._prediction

    @cached_property
    def half_proposal(self) -> Tensor:
        """The light before the band is applied: the frame's ratio, less what the network calls content."""
        return (self.half_ratio - self.prediction.half_ratio).add_(self.prediction.half_light)

    def half_deviation(self) -> Tensor:
        return box_mean(magnitude(self.prediction.half_ratio))

    def daylight(self) -> Tensor:
        return daylight(self.frames, self._reflectance)

    def half_light(self) -> Tensor:
        return within_band(self.half_proposal, self._variation)

    def light(self) -> Tensor:
        if not self._refined:
            return self._estimate
        gains, width = bounds(self.half_proposal, self._variation)
        width = double(width, self.frames.shape[2:])
        light = self.prediction.light().sub_(self.prediction.ratio).add_(self.frames).sub_(self._reflectance)
        return light.sub_(gains).clamp_(-width, width).add_(gains)

    @cached_property
    def half_doubt(self) -> Tensor:
        """Logits against an object, where the change crept in before and was none then, as a shadow does."""
        change = self.prediction.half_ratio
        if self._crept is None:
            return torch.zeros_like(change[:, :1])
        sizes = torch.cat([magnitude(change), magnitude(change - self._crept)], 1)
        whole, new = box_mean(sizes).add_(0.03).split(1, 1)
        return (whole / new).log_().relu_().mul_(DOUBT)

    def foreground(self) -> Tensor:
        prediction, dark = self.prediction, self.gain.amin(1, keepdim=True) < -1
        # In a stream a true ghost lasts, and is soon doubted like all else that has crept in.
        logits = prediction.foreground(-self.half_doubt, with_ghosts=self._crept is not None)
        return tidied(logits, self.frames, prediction.ratio, dark=dark, growth=GROWTH)


def clipped_like(background: Tensor, frames: Tensor) -> Tensor:
    """The sensor clips the frame, so the log background that it is compared with is clipped too."""
    return background.clamp(max=frames.amax((1, 2, 3), keepdim=True).clamp_(min=-0.1))


def tidied(
    logits: Tensor, frames: Tensor, ratio: Tensor, *, dark: Tensor | bool, growth: float = 0.0
) -> Tensor:
    """The (B, 1, h, w) logits of a mask, without specks and streaks that are under three pixels wide.

    `growth` is added to the logits right beside an object, whose faint parts are likelier to belong to it.
    """
    logits.add_(MASK_BIAS)
    if torch.as_tensor(dark).any():
        # Where frame and background are both within the noise of black, nothing can be seen.
        brightest = torch.maximum(frames, frames - ratio).amax(1, keepdim=True)
        logits.masked_fill_((brightest < NEAR_BLACK) & dark, -1)
    cores = dilate((logits <= 0).view(torch.uint8)).bitwise_xor_(1)
    beside = dilate(cores, 2)
    return logits.add_(beside, alpha=growth).clamp_(max=dilate(beside, 3) * 100.0 - 0.1)
