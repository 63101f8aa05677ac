"""Following a live stream: new lights join the table, and whatever stays joins the reflectance."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.scene.cleaning import without_objects
from intrinsic_torch.scene.estimators import interpolation
from intrinsic_torch.scene.grids import dilate, magnitude, sampled
from intrinsic_torch.scene.learning import Knowledge, daylight, steady_reflectance
from intrinsic_torch.scene.lights import (
    FEWEST,
    NOVELTY,
    THUMBNAIL_CELLS,
    LightTable,
    choose_lights,
    thumbnails,
)
from intrinsic_torch.scene.masks import follow_noise, foreground_masks, log_ratio
from intrinsic_torch.scene.objects import MOST_PEERS
from intrinsic_torch.scene.resampling import enlarge, from_cells, log_cells, shifted, to_cells
from intrinsic_torch.scene.view import HIGHEST, LOWEST, Sighting, View

BATCH = 4  # Frames that are learned together.
CONTEXT = 2  # Frames on each side of a batch, which tell a moving shadow from an object.
LONGEST_REST = 32  # While the light is steady, this many frames in a row may go unlearned.
CROWDED = 0.1  # Masks that cover more than this share of a frame may be hiding a new light.


class Reading(NamedTuple):
    """A (1, h, w, C) picture, its interpolated background, and its (1, 1, h, w) objects."""

    picture: Tensor
    background: Tensor
    objects: Tensor


class Updater:
    """Changes `known` in place, and holds the few frames that are not yet part of it."""

    def __init__(self, known: Knowledge, lights: int) -> None:
        self.known, self.lights = known, lights
        self._pending: list[Tensor] = []
        self._recent = [known.table.backgrounds[-1].clone()] * CONTEXT
        self._appearance = torch.zeros_like(known.table.cells[:1])
        self._stood_for = torch.zeros_like(self._appearance[:, :1])
        self._refreshed_at = known.table.serials[-1]
        self._steady_for, self._rested = 0, 0

    def add(
        self, sighting: Sighting, frame: Callable[[], Tensor], patience: int, latest: Reading | None
    ) -> None:
        """Learn from one frame. `frame` reads it at full size, (1, H, W, C) in levels.

        `latest` was made with what is known now. If it is of this frame, its work is not done again.
        """
        known, picture = self.known, sighting.pictures
        reusable = latest if latest is not None and torch.equal(latest.picture, picture) else None
        background = reusable.background if reusable else next(interpolation(known.table, picture))
        ratio = log_ratio(picture, background)
        objects = reusable.objects if reusable else foreground_masks(ratio, background, known.noise)
        known.noise = follow_noise(known.noise, magnitude(ratio), objects)
        covered = to_cells(objects.permute(0, 2, 3, 1)) > 0
        settled = self._settled(to_cells(picture / background).log_(), covered, patience)
        if settled.any() and not sighting.grey[0] and daylight([*known.table.backgrounds, picture[0]])[-1]:
            self._absorb(frame(), sighting, background, settled)
        self._steady_for = self._steady_for + 1 if self._is_latest_light(picture, covered) else 0
        self._pending.append(picture[0].half())
        if len(self._pending) < BATCH + CONTEXT:
            return
        if (
            self._steady_for >= len(self._pending)
            and self._rested < LONGEST_REST
            and len(known.table) >= FEWEST
        ):
            del self._pending[0]
            self._rested += 1
        else:
            self._learn_lights()
            self._rested = 0

    def _is_latest_light(self, picture: Tensor, covered: Tensor) -> bool:
        """Whether, away from its objects, the picture repeats the last light that was stored."""
        if covered.float().mean() > CROWDED:
            return False
        change = sampled(to_cells(picture).log_() - self.known.table.log_cells[-2], THUMBNAIL_CELLS)
        clear = sampled(1 - dilate(covered.float(), 2), THUMBNAIL_CELLS)
        gain = (clear * change).sum((2, 3), keepdim=True) / clear.sum().clamp(min=1)
        return bool((clear * (change - gain).square()).mean() < clear.mean() * NOVELTY**2)

    def _settled(self, appearance: Tensor, covered: Tensor, patience: int) -> Tensor:
        """Cells that have shown one object for `patience` frames. A passer-by only sets the count back."""
        change, size = (
            each.abs().amax(1, keepdim=True) for each in (appearance - self._appearance, appearance)
        )
        same = change < 0.1 + 0.3 * size
        self._stood_for = (self._stood_for + torch.where(covered & same, 1, -2)).clamp_(min=0)
        self._appearance = appearance
        settled = (self._stood_for >= patience).float()
        if not settled.any():
            return settled
        # The rest of the same object follows at once, though its count is a little behind.
        for _ in range(4):
            settled = dilate(settled, 2).mul_(self._stood_for >= patience / 2)
        return settled

    def _absorb(self, frame: Tensor, sighting: Sighting, background: Tensor, settled: Tensor) -> None:
        view = self.known.view
        share = enlarge(from_cells(dilate(settled), background), view.factor, view.size)
        aligned = shifted(frame[0], *(-step * view.factor for step in sighting.drifts[0]))
        normalised = aligned * enlarge(view.working / background, view.factor, view.size)
        changed = View(
            torch.lerp(view.reflectance, normalised[0], share[0]).clamp_(LOWEST, HIGHEST), view.match
        )
        ratio = changed.working / view.working
        backgrounds, self._recent = (
            [(each * ratio).clamp_(LOWEST, HIGHEST).half() for each in some]
            for some in (self.known.table.backgrounds, self._recent)
        )
        self.known.view = changed
        self.known.table = LightTable(backgrounds, self.known.table.serials, changed.working)
        self._stood_for *= 1 - settled

    def _learn_lights(self) -> None:
        table, view = self.known.table, self.known.view
        latest = thumbnails(log_cells(self._pending[-1:]))[0]
        similar = (table.thumbnails[:-1] - latest).abs().mean((1, 2)).argsort()[:MOST_PEERS]
        fresh = without_objects(
            self._recent + self._pending, view.working, table.log_cells[similar], slice(CONTEXT, -CONTEXT)
        )
        self._recent, self._pending = fresh[-CONTEXT:], self._pending[-CONTEXT:]

        cells = to_cells(torch.stack(fresh).float())
        patterns = torch.cat([table.thumbnails[:-1], thumbnails(cells.log())[0]])
        newest = table.serials[-1]
        kept = choose_lights(patterns, table.serials + [newest] * len(fresh), self.lights)
        # The last entry is always the latest frame, new or not, so it does not count as a new light.
        settled = [table.serials[index] for index in kept if index < len(table) - 1]
        serials = settled + [newest + step for step in range(len(kept) - len(settled))]
        candidates = [*table.backgrounds, *fresh]
        backgrounds = [candidates[index] for index in kept]
        if serials[-1] - self._refreshed_at >= self.lights:
            self._refreshed_at = serials[-1]
            self.known.view = view = _refreshed(view, backgrounds)
        self.known.table = LightTable(
            backgrounds, serials, view.working, torch.cat([table.cells[:-1], cells])[kept]
        )


def _refreshed(view: View, backgrounds: list[Tensor]) -> View:
    """The view with its reflectance taken again from the stored lights, so that it follows the seasons."""
    lit = [each for each, usable in zip(backgrounds, daylight(backgrounds), strict=True) if usable]
    ratio = steady_reflectance(lit) / view.working
    ratio *= view.working.mean((0, 1)) / (ratio * view.working).mean((0, 1))
    reflectance = view.reflectance * enlarge(ratio[None], view.factor, view.size)[0]
    return View(reflectance.clamp_(LOWEST, HIGHEST), view.match)
