"""Finding objects against the recent background.

Shadows creep, lamps come on and the camera turns to infrared, so a frame is not compared with the scene's
reflectance but with a background that follows the last frames. The light network judges the difference.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import torch
from torch import Tensor

from intrinsic_torch.images.filters import box_mean, dilate, double, halve, magnitude, sampled
from intrinsic_torch.images.resampling import shifted
from intrinsic_torch.scene.landmarks import Landmarks
from intrinsic_torch.scene.lights import robust_gain
from intrinsic_torch.scene.network import Prediction, predict
from intrinsic_torch.scene.separation import clipped_like, tidied
from intrinsic_torch.scene.updating import TRACKING_RATE, follow_median
from intrinsic_torch.scene.view import PLAIN_MISFIT, from_log_planes, log_planes
from intrinsic_torch.watching.blobs import padded

# The most that a place's log background moves in a frame: a little, and more while the light is changing.
LEAST_STEP, STEP_PER_CHANGE = 0.008, 4.0
STEADY_STEP = 0.03  # While the light asks for less than this, no object is learned from.
CERTAIN = 2.0  # Places with a greater logit are hardly learned from.
REFERENCE_FRAMES = 10  # How long one background serves as the reference for drift.
STEADY_BIAS = 0.8
DETAIL_RATIO = 4.0
DAYLIGHT_HUES = 0.4
MOTION, MOVING_SHARE = 0.1, 0.03  # A change of log texture, and how much of a blob must show it.


class Disturbance(Enum):
    """Why a frame cannot be compared with the background."""

    LIGHT = auto()
    """The camera has switched to or from infrared, or lamps have changed the whole view."""
    COVER = auto()
    VIEW = auto()


@dataclass(frozen=True)
class Detection:
    logits: Tensor
    """(1, 1, h, w), positive on objects and on ghosts."""
    frame: Tensor
    prediction: Prediction
    covered_for: Tensor
    """For how many frames before this one each half-size cell has been in the mask."""
    motion: Tensor
    """The half-size cells whose texture differs from that of the last few frames."""

    def is_restless(self, box: np.ndarray) -> bool:
        """Whether the blob in `box` changes within itself, as a standing person does and a parked car not."""
        return self._share(self.motion, box) > MOVING_SHARE

    def is_ghost(self, box: np.ndarray) -> bool:
        """Whether the blob in `box` is where something has left. Then its outline is in the background."""
        if self._share(self.covered_for > 0, box) < 0.8:
            return False
        left, top, right, bottom = padded(box).astype(int)
        logits, frame, ratio = (
            each[..., top:bottom, left:right] for each in (self.logits, self.frame, self.prediction.ratio)
        )
        change = magnitude(ratio)
        mask = ((logits > 0) | (change > 0.5 * change[logits > 0].mean())).float()
        outline = dilate(mask) * dilate(1 - mask)
        now, before = ((magnitude(each - box_mean(each)) * outline).sum() for each in (frame, frame - ratio))
        return bool(before > 1.4 * now)

    def _share(self, cells: Tensor, box: np.ndarray) -> float:
        """How much of the mask in `box` lies on the true half-size `cells`."""
        left, top, right, bottom = box.astype(int)
        rows, columns = torch.where(self.logits[0, 0, top:bottom, left:right] > 0)
        return float(cells[0, 0, (rows + top) // 2, (columns + left) // 2].float().mean())


class Detector:
    """Starts from an (h, w, C) `background` in levels, which frames fit by about `match`."""

    def __init__(self, background: Tensor, match: float) -> None:
        self._background, self._match = log_planes(background[None]), match
        self._deviation = torch.full_like(halve(self._background)[:, :1], 0.03)
        self._covered_for = torch.zeros_like(self._deviation)
        self._recent_texture = texture(self._background)
        self._frames, self._usual_pace = 0, 0.0
        self._take_reference()

    def detect(self, picture: Tensor, bias: float) -> Detection | Disturbance:
        """Compare a (1, h, w, C) picture with the background. `bias` is added to the logits."""
        frame = log_planes(picture)
        drifts, matches = self._landmarks.locate(picture)
        drift, match = drifts[0].tolist(), float(matches[0])
        gain = robust_gain(frame - self._background)
        if disturbance := self._disturbance(picture, frame, gain, match):
            return disturbance
        self._match += 0.05 * (match - self._match)
        self._background += gain
        self._follow_drift(frame, drift)
        background = clipped_like(self._background, frame)
        prediction = predict(frame, background, torch.zeros_like(self._deviation), self._deviation)
        # In steady light, what is in doubt is more likely an object than a shadow.
        bias += STEADY_BIAS * max(0, 1 - self._usual_pace / (2 * STEADY_STEP))
        logits = objects_or_ghosts(prediction, frame, dark=self._is_dark, bias=bias)
        change = texture(frame).sub_(self._recent_texture)
        self._recent_texture.add_(change, alpha=0.1)
        motion = change.abs_() > MOTION + 2 * self._deviation
        return Detection(logits, frame, prediction, self._covered_for, motion)

    def learn(self, detection: Detection, held: list[np.ndarray], settled: list[np.ndarray]) -> None:
        """Move the background towards the frame: not in `held` boxes, and all the way in `settled` ones."""
        prediction = detection.prediction
        logits = halve(detection.logits)
        objects, inside = dilate((logits > 0).byte()).bool(), box_cells(held, logits, 2)
        self._covered_for = (self._covered_for + 1) * objects
        smooth = prediction.half_smoothed((~objects).float())
        sharp = prediction.half_ratio - smooth
        # Noise averages out over these cells, and the edges of shadows do not.
        change = magnitude(halve(halve(sharp.masked_fill(objects, 0))))
        pace = STEP_PER_CHANGE * float(change.quantile(0.9))
        self._usual_pace += max(0.01, 1 / (self._frames + 1)) * (min(pace, 0.2) - self._usual_pace)
        # Where shadows creep, sparing all that looks like an object would let them grow for ever.
        erosion = (self._covered_for + 1) * max(self._usual_pace - STEADY_STEP, 0)
        arriving = dilate((logits > CERTAIN).byte()).bool() & (self._covered_for < 3)
        free_step = LEAST_STEP + 1.5 * max(pace - STEADY_STEP, 0)
        step = torch.where(objects, erosion * ~arriving, free_step).mul_(~inside)
        step, smooth = double(torch.cat([step, smooth], 1), prediction.ratio.shape[2:]).tensor_split([1], 1)
        move = (prediction.ratio - smooth).mul_(0.5).clamp_(-step, step).add_(smooth, alpha=0.8)
        self._background += (
            torch.where(box_cells(settled, move, 1), prediction.ratio, move) if settled else move
        )
        rate = TRACKING_RATE * torch.where(objects, 0.3 * ~inside, 1)
        self._deviation = follow_median(self._deviation, box_mean(magnitude(sharp)), rate)
        self._frames += 1
        if self._frames % REFERENCE_FRAMES == 0:
            self._take_reference()

    def _take_reference(self) -> None:
        picture = from_log_planes(self._background)
        self._landmarks, self._drift = Landmarks(picture[0]), [0, 0]
        self._detail, self._coloured = detail(picture), coloured_share(picture)
        self._is_dark = bool(picture.mean() < 60)

    def _disturbance(self, picture: Tensor, frame: Tensor, gain: Tensor, match: float) -> Disturbance | None:
        switched = is_switch(*sorted([coloured_share(picture), self._coloured]))
        # Objects leave the better half of a frame as it was.
        misfit = magnitude(sampled(frame, 600) - sampled(self._background, 600) - gain).median()
        relit = gain.abs().max() > 1
        if not switched and not relit and misfit < PLAIN_MISFIT:
            return None
        chance, contrast = self._landmarks.chance, detail(picture)
        distinct = self._match > max(0.2, 2.5 * chance)
        matching = distinct and match > chance + 0.13 * (self._match - chance)
        if not matching and DETAIL_RATIO * contrast < self._detail:
            return Disturbance.COVER
        if switched or (not matching and contrast > DETAIL_RATIO * self._detail):
            return Disturbance.LIGHT
        if matching or not distinct:
            return None
        return Disturbance.LIGHT if relit else Disturbance.VIEW

    def _follow_drift(self, frame: Tensor, drift: list[int]) -> None:
        """Move the background with the camera. What comes into view is taken from the frame."""
        down, right = drift[0] - self._drift[0], drift[1] - self._drift[1]
        if down or right:
            moved = shifted(self._background[0].permute(1, 2, 0), down, right).permute(2, 0, 1)
            height, width = frame.shape[2:]
            kept = np.s_[..., max(down, 0) : height + min(down, 0), max(right, 0) : width + min(right, 0)]
            self._background, self._drift = frame.clone(), drift
            self._background[kept] = moved[kept]


def objects_or_ghosts(prediction: Prediction, frame: Tensor, *, dark: bool, bias: float = 0.0) -> Tensor:
    """(1, 1, h, w) logits. The tracker tells the two apart."""
    logits = prediction.foreground(with_ghosts=True).add_(bias)
    if frame.shape[1] == 3:
        # Daylight runs from orange to blue, and only so far.
        red, green, blue = prediction.half_ratio.split(1, 1)
        hue = torch.hypot(0.5 * (red - blue), 2 * green - red - blue)
        logits += double(hue.sub_(DAYLIGHT_HUES).mul_(4).clamp_(0, 3), frame.shape[2:])
    return tidied(logits, frame, prediction.ratio, dark=dark)


def box_cells(boxes: list[np.ndarray], like: Tensor, factor: int) -> Tensor:
    """(1, 1, h, w): true in and next to the boxes, on planes that are `factor` times smaller than theirs."""
    cells = torch.zeros_like(like[:, :1], dtype=torch.bool)
    for box in boxes:
        left, top, right, bottom = (padded(box) / factor).astype(int)
        cells[..., top:bottom, left:right] = True
    return cells


def texture(logs: Tensor) -> Tensor:
    """(1, 1, h, w) at half size: what a change of light leaves as it is."""
    cells = halve(logs[:, logs.shape[1] // 2, None])
    return cells - box_mean(cells)


def coloured_share(picture: Tensor) -> float:
    samples = sampled(picture.permute(0, 3, 1, 2), 600)
    return float((samples.amax(1) - samples.amin(1) > 4).float().mean())


def is_switch(infrared: float, colour: float) -> bool:
    """Whether two `coloured_share`s are those of a camera's two modes."""
    return colour > 0.35 and infrared < 0.1 * colour


def detail(picture: Tensor) -> float:
    """The contrast between neighbouring cells, in levels. A cover is out of focus, or dark."""
    cells = halve(halve(picture[:, None, :, :, picture.shape[3] // 2]))
    return float((cells - box_mean(cells)).abs_().mean()) + 0.05
