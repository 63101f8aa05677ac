"""The light network: it splits a frame's difference from its background into light, objects and the rest.

It knows nothing of any camera, so it cannot memorise one. Nor can it draw: it only says how to weigh the
observed log ratio against smoothed copies of it.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from intrinsic_torch.images.filters import blur, box_mean, dilate, double, halve, magnitude
from intrinsic_torch.models import AUXILIARY_WEIGHTS, load_auxiliary

WEIGHTS = AUXILIARY_WEIGHTS / "light.safetensors"
WIDTHS = (16, 32, 48, 64)  # At a half, a quarter, an eighth and a sixteenth of the size.
FEATURES = 12
SMALLEST_PIXELS = 20_000
LONE = 0.2  # A share of the surroundings.
# Brightness, warmth and greenness. Light mostly changes the first, so the other two are amplified.
_OPPONENTS = ((1 / 3, 1 / 3, 1 / 3), (1.0, 0.0, -1.0), (-1.0, 2.0, -1.0))


@dataclass
class Prediction:
    """The network's answer at half size. Full-size results are made only when asked for."""

    ratio: Tensor
    """The (B, C, h, w) log of the frame over its background."""
    half_ratio: Tensor
    logits: Tensor
    wary: bool = False
    """Whether to doubt lone patches of light, which the network sees inside large, plain clouds."""

    @cached_property
    def _half_smooth(self) -> Tensor:
        """The ratio as the trusted places around each one have it."""
        chances = self.logits[:, :2].sigmoid()
        return self.half_smoothed(chances[:, :1], chances.amax(1, keepdim=True) if self.wary else None)

    def half_smoothed(self, trust: Tensor, is_light: Tensor | None = None) -> Tensor:
        """With `is_light`, the result fades to 0 where little of the surroundings is."""
        sums = halve(halve(torch.cat([self.half_ratio * trust, trust], 1)))
        sums = blur(sums, 1.3) + 0.1 * blur(sums, 5.0)
        smooth = sums[:, :-1] / (sums[:, -1:] + 0.003)
        if is_light is not None:
            some = is_light[..., ::4, ::4]
            share = blur(some, 5.0) / blur(torch.ones_like(some[:1]), 5.0)
            smooth *= share.div_(LONE).sub_(1).clamp_(0, 1)
        return F.interpolate(smooth, scale_factor=4, mode="bilinear")[..., : trust.shape[2], : trust.shape[3]]

    @property
    def gate(self) -> Tensor:
        """Logits of the places where all of the ratio is light. Elsewhere only its smooth part is."""
        return self.logits[:, 1:2]

    @cached_property
    def half_light(self) -> Tensor:
        return self._half_smooth.lerp(self.half_ratio, self.gate.sigmoid())

    def light(self) -> Tensor:
        """The part of `ratio` that is light."""
        gate = self.gate.sigmoid()
        coarse = double(torch.cat([self._half_smooth * (1 - gate), gate], 1), self.ratio.shape[2:])
        return torch.addcmul(coarse[:, :-1], coarse[:, -1:], self.ratio)

    def foreground(self, half_bias: Tensor | float = 0.0, *, with_ghosts: bool = False) -> Tensor:
        """(B, 1, h, w) logits, whose outlines follow the pixels that changed.

        A plain object in front of clutter is often taken for a ghost, so a caller that has another way to
        tell ghosts can have them included.
        """
        ghosts = [self.half_ghost + half_bias] if with_ghosts else []
        halves = torch.cat([self.logits[:, 2:3] + half_bias, self.logits[:, 3:4], *ghosts], 1)
        level, slope, *ghosts = double(halves, self.ratio.shape[2:]).split(1, 1)
        change = magnitude(self.ratio)
        logits = torch.addcmul(level, slope, (change + 0.03).log_().add_(1.8))
        return torch.logaddexp(logits, ghosts[0].clamp(max=change.sub_(0.15).mul_(30))) if ghosts else logits

    @cached_property
    def half_foreground(self) -> Tensor:
        return self.logits[:, 2:3] + self.logits[:, 3:4] * magnitude(self.half_ratio).add_(0.03).log_().add_(
            1.8
        )

    @property
    def half_ghost(self) -> Tensor:
        """Logits of the places where the background holds an object that the frame does not."""
        return self.logits[:, 4:]

    def half_objects(self) -> Tensor:
        """True on and next to objects and ghosts."""
        return dilate((torch.maximum(self.half_foreground, self.half_ghost) > 0).byte()).bool()


class LightNetwork(nn.Module):
    """A small U-shaped network that sees about 150 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Conv2d(FEATURES, WIDTHS[0], 3, padding=1)
        self.shrink = nn.ModuleList(nn.Conv2d(*pair, 3, 2, 1) for pair in pairwise(WIDTHS))
        self.descent = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in WIDTHS[1:])
        self.ascent = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in WIDTHS[1:])
        self.grow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.mix = nn.Conv2d(WIDTHS[0], WIDTHS[0], 1)
        self.head = nn.Conv2d(WIDTHS[0], 5, 3, padding=1)

    def forward(self, frame: Tensor, background: Tensor, estimate: Tensor, deviation: Tensor) -> Prediction:
        """`frame` and `background` are (B, C, h, w) logs, with white near 0.

        The other two are single planes at half size: the brightness of the log light that `background` was
        given, and how far frames usually stray from their backgrounds.
        """
        ratio = frame - background
        half_ratio = halve(ratio)
        features = _features(ratio, half_ratio, background, estimate, deviation)
        levels = [self.entry(features.contiguous(memory_format=torch.channels_last)).relu_()]
        for shrink, layer in zip(self.shrink, self.descent, strict=True):
            coarse = shrink(levels[-1]).relu_()
            levels.append(layer(coarse).add_(coarse).relu_())
        merged = levels.pop()
        for layer, grow in zip(self.ascent[::-1], self.grow[::-1], strict=True):
            fine = levels.pop()
            grown = F.interpolate(grow(layer(merged).add_(merged).relu_()), scale_factor=2, mode="bilinear")
            merged = grown[..., : fine.shape[2], : fine.shape[3]].add_(fine).relu_()
        return Prediction(ratio, half_ratio, self.head(self.mix(merged).relu_()).contiguous())


@torch.no_grad()
def _features(
    ratio: Tensor, half_ratio: Tensor, background: Tensor, estimate: Tensor, deviation: Tensor
) -> Tensor:
    def opponents(planes: Tensor) -> Tensor:
        mixed = planes.new_tensor(_OPPONENTS) @ planes.expand(-1, 3, -1, -1).flatten(2)
        return mixed.view(-1, 3, *planes.shape[2:])

    change, colour = opponents(half_ratio), opponents(halve(background))
    colour[:, 0] += 1
    # Light keeps the background's texture, an object brings its own, and a ghost takes some away.
    green = ratio.shape[1] // 2
    fine = torch.stack([ratio[:, green], background[:, green], ratio[:, green] + background[:, green]], 1)
    texture = halve(fine.square()).sub_(halve(fine).square_()).abs_().add_(3e-5).log_().add_(7).mul_(0.4)
    usual = (deviation + 0.004).log_().expand(len(ratio), -1, -1, -1)
    surprise = magnitude(half_ratio).add_(0.004).log_().sub_(usual)
    change *= change.abs().mul_(0.25).add_(0.015).rsqrt_()
    return torch.cat([change, 1.5 * colour, texture, 2 * estimate, usual + 3, surprise], 1)


def predict_crops(network: nn.Module, observed: Tensor) -> Prediction:
    """`observed` has three planes of frame, three of background, the estimate and the deviation."""
    frame, background, context = observed.split([3, 3, 2], 1)
    return network(frame, background, *halve(context).split(1, 1))


def light_loss(prediction: Prediction, truth: Tensor) -> Tensor:
    """`truth` has three planes of log light, then foreground, ghosts, and content of any kind.

    An error inside content counts four times, so that what is in doubt is left alone.
    """
    light, foreground, ghost, content = truth.split([3, 1, 1, 1], 1)
    error = (prediction.light() - light).square().mean(1, keepdim=True)
    light_error = ((1 + 3 * content) * ((error + 1e-4).sqrt() + 2 * error.clamp(max=0.25))).mean()
    # A pixel of a small object counts for more than one of a large object.
    weights = (blur(foreground, 12.0) + 0.03).rsqrt()
    masks = F.binary_cross_entropy_with_logits(prediction.foreground(), foreground, weights)
    ghosts = F.binary_cross_entropy_with_logits(prediction.half_ghost, halve(ghost))
    # Taught by the light's error alone, the gate shuts early and its gradient dies.
    content = halve(content)
    light = halve(light)
    sharp = (
        box_mean(magnitude(light - blur(light, 6.0) / blur(torch.ones_like(content), 6.0)), 2) / 0.035
    ).clamp_(max=1)
    gates = F.binary_cross_entropy_with_logits(
        prediction.gate, sharp.square() * (1 - content), 0.2 + 0.8 * sharp * (1 - content) + 2.5 * content
    )
    trust = prediction.logits[:, :1]
    return 4 * light_error + 0.8 * masks + 2 * ghosts + 1.3 * gates + 1e-3 * trust.square().mean()


def load_network(path: str | Path) -> LightNetwork:
    return load_auxiliary(LightNetwork, "light network", path)


@cache
def shipped_network(device: torch.device) -> LightNetwork:
    return load_network(WEIGHTS).to(device)


def predict(frame: Tensor, background: Tensor, estimate: Tensor, deviation: Tensor) -> Prediction:
    """The shipped network's answer. Tiny frames are enlarged, or their shadows would look like objects."""
    network = shipped_network(frame.device)
    zoom = min(round((SMALLEST_PIXELS / frame[0, 0].numel()) ** 0.5), 4)
    if zoom <= 1:
        return replace(network(frame, background, estimate, deviation), wary=True)
    size = [zoom * side for side in deviation.shape[2:]]
    planes = (
        F.interpolate(each, [2 * side for side in size], mode="bilinear") for each in (frame, background)
    )
    maps = (F.interpolate(each, size, mode="bilinear") for each in (estimate, deviation))
    ratio = frame - background
    return Prediction(ratio, halve(ratio), F.avg_pool2d(network(*planes, *maps).logits, zoom), wary=True)
