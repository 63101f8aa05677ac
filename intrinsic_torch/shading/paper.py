"""What holds for every page, and mends a network's shading of one.

Blank paper has one colour, and so has a fill. Writing may be lighter than its page.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.images.filters import box_mean, dilate, fill_unknown, masked_mean
from intrinsic_torch.shading.anchoring import anchored, quantile

STROKE = 2
"""The radius, in pixels, that closes over print."""
EDGE = 0.06
"""A larger step in the logs, within three pixels, parts two areas, unless it is part of an even slope."""
MOST_LEFT = 0.35
"""Lit paper is whitened by no more, in logs, as it may be a figure that fades to white. Shade allows more."""
NEARLY_WHITE = 0.2
"""In logs."""
MOST_FILLS = 100
"""A fill covers at least one in so many of the pixels."""
PAPER = 1
"""Areas are numbered: 0 for print and figures, then this, then the fills."""


def closed(planes: Tensor, radius: int) -> Tensor:
    """Without the dark marks that are thinner than twice the radius."""
    return -dilate(-dilate(planes, radius), radius)


def light_writing(light: Tensor, known: Tensor) -> Tensor:
    """1 on writing that is lighter than its page, if one page is mostly written so, as a blackboard is."""
    return _Labelling.apply(_light_writing, light.detach(), known.detach())


def mended(log_shading: Tensor, light: Tensor, floor: Tensor, known: Tensor, writing: Tensor) -> Tensor:
    """One page's log shading, anchored. `writing` is its `light_writing`.

    The paper comes out white, unless that would hide the writing: then it keeps the colour of its lit parts.
    """
    ground = known * (1 - writing)
    log_shading = anchored(log_shading, light, ground, "page")
    log_image = (light + floor).log()
    log_albedo = (light / log_shading.exp() + 1e-3).log() - 1e-3
    log_shading = log_shading + unevenness(log_albedo, log_image, ground)
    # A dark ground shows the light's colour too poorly to correct the writing's by it.
    grey = log_shading.mean(1, keepdim=True).expand_as(log_shading)
    return anchored(grey, light, known, "scene").where(writing.any(), log_shading)


def unevenness(log_albedo: Tensor, log_image: Tensor, known: Tensor) -> Tensor:
    """The shading that is left in one page's log albedo, in which the paper is near 0.

    A network drifts towards white in the middle of a large fill, so a fill takes its colour from its rim.
    """
    areas, rims = _Labelling.apply(_areas, log_albedo.detach(), log_image.detach(), known.detach()).split(
        1, 1
    )
    values = torch.cat([log_albedo, torch.ones_like(known)], 1).flatten(2)
    sums = values.new_zeros(*values.shape[:2], PAPER + MOST_FILLS + 1)
    sums = sums.scatter_add(2, rims.flatten(2).expand_as(values), values * (rims > 0).flatten(2))
    colours = (sums[:, :-1] / sums[:, -1:].clamp_min(1)).gather(2, areas.expand_as(log_albedo).flatten(2))
    weights = (areas > 0).to(known.dtype)
    shading = log_image - log_albedo
    brightness = shading.mean(1, keepdim=True)
    limit = MOST_LEFT + 0.6 * (quantile(brightness, known, 0.9) - brightness).clamp_min(0)
    left = torch.where(areas == PAPER, log_albedo.maximum(-limit), log_albedo - colours.view_as(log_albedo))
    share = box_mean(weights).clamp_min(0.05)
    # The network also leaves a fine ripple on fills.
    ripple = (shading - box_mean(shading * weights) / share) * (areas > PAPER)
    return fill_unknown(box_mean(left * weights) / share - ripple, weights)


def _light_writing(light: Tensor, known: Tensor) -> Tensor:
    # White on yellow shows in blue alone.
    weakest = light[:, masked_mean(light, known).argmin(), None]
    for plane in (light.mean(1, keepdim=True), weakest):
        logs = fill_unknown((plane + 0.1 * masked_mean(plane, known) + 1e-30).log(), known)
        detail, ground = logs - box_mean(logs, 6), -closed(-logs, max(max(logs.shape[2:]) // 80, STROKE))
        # Writing covers less than its ground does, so the detail leans to its side.
        leans_light = masked_mean(detail**3, known) > 0.5 * masked_mean(detail**2, known) ** 1.5 + 1e-3
        if leans_light and quantile(logs, known, 0.998) > quantile(ground, known, 0.95) + 0.6:
            writing = dilate((logs > ground + 0.4).to(known.dtype))
            return writing if (known > writing).any() else torch.zeros_like(known)
    return torch.zeros_like(known)


def _areas(log_albedo: Tensor, log_image: Tensor, known: Tensor) -> Tensor:
    """Two planes of numbers: the unmarked parts of the paper and the fills, and the fills' rims.

    The page is split at its edges, over the print. An area that reaches white is paper throughout.
    Any other large area of one hue is a fill.
    """
    from scipy import ndimage  # Slow to import, and only pages need it.

    ground, image_ground = (box_mean(closed(each, STROKE)) for each in (log_albedo, log_image))
    steps = torch.minimum(_steps(ground), _steps(image_ground))
    parts, count = ndimage.label(((steps < EDGE) & (known[:, 0] > 0))[0].cpu().numpy())
    sizes = np.bincount(parts.ravel())
    whites = np.bincount(parts[(ground.abs().amax(1) < NEARLY_WHITE)[0].cpu().numpy()], minlength=count + 1)
    is_paper = whites > 0.25 * sizes
    is_paper[0], sizes[0] = False, 0
    areas = torch.from_numpy(is_paper[parts] * PAPER).to(known.device)[None, None]
    rims = torch.zeros_like(areas)
    # A speck that the photo lacks is the network's own.
    unmarked = torch.minimum(ground - log_albedo, image_ground - log_image).mean(1, keepdim=True) < 0.1
    large = np.flatnonzero(~is_paper & (sizes > float(known.sum()) / MOST_FILLS))
    for number, part in enumerate(large, PAPER + 1):
        fill = torch.from_numpy(parts == part).to(known.device)[None, None]
        # Gaps that writing leaves in a fill are no part of its rim.
        rim = fill & unmarked & (dilate(1 - dilate(fill.byte(), 5), 9) > 0)
        if rim.sum() > 20 and _hue_spread(image_ground, fill) < 0.015 + 0.5 * _hue_spread(ground, fill):
            areas[fill], rims[rim] = number, number
    return torch.cat([areas * unmarked, rims], 1)


def _steps(logs: Tensor) -> Tensor:
    rise, bend = (dilate(logs) + dilate(-logs)).amax(1), dilate((logs - box_mean(logs, 2)).abs().amax(1))
    return rise.minimum(3 * bend).maximum(rise / 4)


def _hue_spread(logs: Tensor, area: Tensor) -> float:
    # Shares of the channels, because the log of one that is nearly empty is mostly noise.
    hue = logs.softmax(1)
    return float(masked_mean((hue - masked_mean(hue, area)).square(), area).mean().sqrt())


class _Labelling(torch.autograd.Function):
    """Lets a function that branches on its pixels, and has no gradient, run under `torch.func`."""

    @staticmethod
    def forward(label: Callable[..., Tensor], *planes: Tensor) -> Tensor:
        return label(*planes)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def vmap(info: Any, axes: Any, label: Callable[..., Tensor], *planes: Tensor) -> tuple[Tensor, int]:
        pairs = list(zip(planes, axes[1:], strict=True))
        items = (
            [each if axis is None else each.select(axis, index) for each, axis in pairs]
            for index in range(info.batch_size)
        )
        return torch.stack([_Labelling.apply(label, *item) for item in items]), 0
