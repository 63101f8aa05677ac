"""The scene behind a live stream: learned from the opening frames, kept up to date, and saved."""

import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.filters import halve
from intrinsic_torch.images.frames import Frames, size_text
from intrinsic_torch.images.resampling import shifted
from intrinsic_torch.io.atomic import remove_leftovers
from intrinsic_torch.io.captures import Capture
from intrinsic_torch.scene.learning import NoViewError, learn
from intrinsic_torch.scene.night import daylight
from intrinsic_torch.scene.scene import LIGHTS, Batch, Scene
from intrinsic_torch.scene.updating import absorb
from intrinsic_torch.scene.view import View, from_log_planes, log_planes
from intrinsic_torch.watching.blobs import Blob, find_blobs
from intrinsic_torch.watching.detection import (
    DETAIL_RATIO,
    box_cells,
    coloured_share,
    detail,
    is_switch,
    objects_or_ghosts,
)
from intrinsic_torch.watching.tracking import CLEAR_SCORE

# Saves grow rarer as the scene settles, which spares a memory card.
SAVE_SECONDS, SAVE_SHARE_OF_AGE, LONGEST_SAVE_GAP = 30.0, 0.25, 900.0
# Updates are this many frames apart, and ever more seconds, so that the stored lights come to span hours.
UPDATE_FRAMES, UPDATE_SHARE_OF_AGE, LONGEST_UPDATE_GAP = 8, 0.02, 60.0
STANDING_UPDATES = 30
UNFIT_UPDATES = 8


class LiveScene:
    """`scene` is a scene, a file that need not exist yet, or None."""

    def __init__(self, scene: Scene | str | Path | None, device: torch.device) -> None:
        self.path = Path(scene) if isinstance(scene, str | Path) else None
        self._scene, self._device = scene if isinstance(scene, Scene) else None, device
        if self.path:
            remove_leftovers([self.path])
            self._scene = Scene.load(self.path, device) if self.path.exists() else None
        self._began, self._changed = time.monotonic(), False
        self._save_at = self._began + SAVE_SECONDS
        self._updated, self._unfit = (0, 0.0), 0

    @property
    def is_learned(self) -> bool:
        return self._scene is not None

    @property
    def scene(self) -> Scene:
        assert self._scene
        return self._scene

    @property
    def view(self) -> View:
        return self.scene.model.view

    @property
    def is_outdated(self) -> bool:
        """Whether it was learned at night and the day has come, or the view has crept away from it."""
        return self._unfit >= UNFIT_UPDATES

    def check_size(self, size: tuple[int, int]) -> None:
        if self._scene and self._scene.size != size:
            raise InputError(
                f"the frames are {size_text(size)} but {self.path or 'the scene'} is "
                f"{size_text(self._scene.size)}: it comes from another camera or another stream"
            )

    def fit(self, captures: list[Capture]) -> bool:
        """Learn anew, unless these frames are blank or show several views."""
        try:
            model = learn((each.read(1) for each in captures), LIGHTS, 1, self._device, live=True)
        except NoViewError:
            return False
        self._scene, self._unfit, self._changed = Scene(model, "interpolation", LIGHTS), 0, True
        self._began = self._save_at = time.monotonic()
        return True

    def picture(self, capture: Capture) -> Tensor:
        """(1, h, w, C) levels at the working size."""
        frame = _frame(capture, self.view.factor)
        return self.scene.levels(frame, 0, 1, self.view.factor if frame.size == capture.size else 1)

    def compare(self, picture: Tensor) -> Batch:
        return Batch(self.scene.model, picture)

    def background(self, batch: Batch) -> Tensor:
        """The (h, w, C) frame without the objects that clearly stand in it."""
        if not batch.alignment.usable[0]:
            return self.view.working
        if not _is_day(batch):
            return batch.pictures[0]
        boxes = [each.box for each in find_blobs(_logits(batch), 1) if each.score > CLEAR_SCORE]
        light = batch.separation("interpolation").light()
        empty = shifted(from_log_planes(self.view.logs + light)[0], *batch.alignment.drifts[0])
        return torch.where(box_cells(boxes, light, 1)[0, 0, ..., None], empty, batch.pictures[0])

    def confirms(self, batch: Batch, blob: Blob, logits: np.ndarray, bias: float) -> bool:
        """A second opinion on a faint blob. Light that the scene knows, returning, is no object."""
        if blob.score > CLEAR_SCORE or not _is_day(batch):
            return True
        left, top, right, bottom = blob.box.astype(int)
        box = np.s_[top:bottom, left:right]
        return bool(_logits(batch)[box][logits[box] > 0].mean() + bias > 0)

    def is_due(self, capture: Capture) -> bool:
        number, moment = self._updated
        gap = min(UPDATE_SHARE_OF_AGE * capture.time, LONGEST_UPDATE_GAP)
        return capture.number >= number + UPDATE_FRAMES and capture.time >= moment + gap

    def update(self, batch: Batch, capture: Capture, settled: list[np.ndarray]) -> None:
        """Learn from a frame, and take the `settled` boxes into the reflectance. Nights leave it as it is."""

        def original() -> Tensor:
            return self.scene.levels(_frame(capture, 1), 0, 1, 1)

        self._updated = capture.number, capture.time
        parts = batch.separation("interpolation")
        unfit = batch.alignment.recognised[0] is False or self.shows_more(batch)
        self._unfit = self._unfit + 1 if unfit else 0
        if self._unfit or not _is_day(batch):
            return
        if settled:
            down, right = batch.alignment.drifts[0]
            boxes = [box - np.array([right, down] * 2) for box in settled]
            cells = box_cells(boxes, halve(parts.half_ratio), 4).float()
            absorb(self.scene.model, original(), batch.alignment, parts, cells)
        else:
            self.scene.learn_from(batch, original, STANDING_UPDATES)
        self._changed = True

    def save(self, *, if_due: bool = False) -> None:
        now = time.monotonic()
        if self.path and self._changed and not (if_due and now < self._save_at):
            gap = min(SAVE_SHARE_OF_AGE * (now - self._began), LONGEST_SAVE_GAP)
            self._save_at = now + max(gap, SAVE_SECONDS)
            self.scene.save(self.path)
            self._changed = False

    def shows_more(self, batch: Batch) -> bool:
        """Whether the frame has the daylight, colour or detail that the scene was learned without."""
        picture, learned = batch.pictures, self.view.working[None]
        return (
            bool(daylight(self.view.logs, log_planes(picture)) < 0.5)
            or is_switch(coloured_share(learned), coloured_share(picture))
            or detail(picture) > DETAIL_RATIO * detail(learned)
        )


def _frame(capture: Capture, factor: int) -> Frames:
    return Frames(capture.read(factor), single=True)


def _is_day(batch: Batch) -> bool:
    alignment = batch.alignment
    return (
        alignment.usable[0]
        and not alignment.grey[0]
        and bool(batch.separation("interpolation").daylight() == 1)
    )


def _logits(batch: Batch) -> np.ndarray:
    """The scene's own (h, w) logits, lying on the frame."""
    parts = batch.separation("interpolation")
    logits = objects_or_ghosts(parts.prediction, parts.frames, dark=False)
    return shifted(logits[0].permute(1, 2, 0), *batch.alignment.drifts[0])[..., 0].cpu().numpy()
