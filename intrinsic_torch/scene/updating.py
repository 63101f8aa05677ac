"""Following a live stream: new lights join the eigenspace, and whatever stays joins the reflectance."""

from collections.abc import Callable

import torch
from torch import Tensor

from intrinsic_torch.images.filters import dilate, double, halve, soften
from intrinsic_torch.images.resampling import enlarge, shifted
from intrinsic_torch.scene.band import follow_variation, patterns
from intrinsic_torch.scene.learning import daylight
from intrinsic_torch.scene.lights import Lights
from intrinsic_torch.scene.reflectance import log_reflectance
from intrinsic_torch.scene.separation import MASK_BIAS, SceneModel, Separation
from intrinsic_torch.scene.view import HIGHEST, LOWEST, Alignment, View, from_log_planes

NOVELTY = 0.01  # A light is new if the eigenspace misses it by this much, on average and in logs.
TRACKING_RATE = 0.1  # How far, in logs, one frame moves a running median.
CREEPING_RATE = 0.7
CHANGED = 0.15  # A place differs from the reflectance by this much, in logs, before it can join it.


class Updater:
    """Changes `model` in place, and counts how long things have stood."""

    def __init__(self, model: SceneModel, capacity: int) -> None:
        self.model, self.capacity = model, capacity
        self._recent_pattern = torch.zeros_like(model.lights.images[:1])
        self._content = halve(self._recent_pattern)
        self._stood_for = torch.zeros_like(self._content[:, :1])
        self._refreshed_at = max(model.lights.serials)

    def add(
        self, alignment: Alignment, parts: Separation, frame: Callable[[], Tensor], patience: float
    ) -> None:
        """Learn from one frame. `frame` reads it at full size, (1, H, W, C) in levels.

        What stands through `patience` of these calls joins the reflectance.
        """
        model, light = self.model, parts.half_light()
        objects = parts.prediction.half_objects()
        model.deviation = follow_median(model.deviation, parts.half_deviation(), TRACKING_RATE * ~objects)
        pattern = patterns(parts.half_proposal, objects)
        model.variation = follow_variation(model.variation, pattern, self._recent_pattern)
        self._recent_pattern.lerp_(pattern, 0.2)
        change = parts.prediction.half_ratio
        free = dilate(parts.prediction.half_foreground - parts.half_doubt) < -MASK_BIAS
        crept = torch.zeros_like(change) if model.crept is None else model.crept
        model.crept = crept.lerp(change, CREEPING_RATE * free)

        if (soften(light) - parts.half_estimate).abs().mean() > NOVELTY:
            model.lights.add(light, self.capacity)
        settled = self._settled(halve(parts.half_ratio - light), patience)
        if settled is not None and not alignment.grey[0] and parts.daylight() == 1:
            absorb(model, frame(), alignment, parts, settled)
        elif max(model.lights.serials) - self._refreshed_at >= self.capacity:
            self._refresh()

    def _settled(self, content: Tensor, patience: float) -> Tensor | None:
        """Cells that have shown one change for `patience` calls. A passer-by only sets the count back."""
        change, size = (each.abs().amax(1, keepdim=True) for each in (content - self._content, content))
        stays = (size > CHANGED) & (change < 0.1 + 0.3 * size)
        self._stood_for = (self._stood_for + torch.where(stays, 1, -2)).clamp_(min=0)
        self._content = content
        if self._stood_for.max() < patience:
            return None
        settled = (self._stood_for >= patience).float()
        # The rest of the same object follows at once, though its count is a little behind.
        for _ in range(4):
            settled = dilate(settled, 2).mul_(self._stood_for >= patience / 2)
        self._stood_for *= 1 - settled
        return settled

    def _refresh(self) -> None:
        """Move what the stored lights have in common into the reflectance, so that it follows the seasons."""
        view, lights = self.model.view, self.model.lights
        self._refreshed_at = max(lights.serials)
        images = lights.images
        lit = images[daylight(list(from_log_planes(halve(view.logs) + images)))]
        common = log_reflectance(list(lit.exp().permute(0, 2, 3, 1))).permute(2, 0, 1)[None]
        ratio = double(common, view.logs.shape[2:]).exp_().permute(0, 2, 3, 1)
        gain = view.working.mean((0, 1)) / (ratio * view.working).mean((0, 1, 2))
        reflectance = view.reflectance * enlarge(ratio * gain, view.factor, view.size)[0]
        self.model.view = View(reflectance.clamp_(LOWEST, HIGHEST), view.match, view.factor)
        self.model.lights = Lights(images - halve(self.model.view.logs - view.logs), lights.serials)


def absorb(
    model: SceneModel, frame: Tensor, alignment: Alignment, parts: Separation, settled: Tensor
) -> None:
    """Take the `settled` cells, at a quarter of the working size, from a frame into the reflectance."""
    view, size = model.view, parts.frames.shape[2:]
    share = double(double(dilate(settled), parts.half_ratio.shape[2:]), size)
    share, light = (
        enlarge(each.permute(0, 2, 3, 1), view.factor, view.size)[0] for each in (share, parts.light().exp())
    )
    aligned = shifted(frame[0], *(-step * view.factor for step in alignment.drifts[0]))
    model.view = View(
        view.reflectance.lerp(aligned / light, share).clamp_(LOWEST, HIGHEST), view.match, view.factor
    )


def follow_median(median: Tensor, values: Tensor, rate: Tensor) -> Tensor:
    return (values - median).sign_().mul_(rate).exp_().mul_(median.clamp(1e-3, 4))
