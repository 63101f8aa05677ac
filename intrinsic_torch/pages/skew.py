"""The slope of a page's lines of text."""

import numpy as np
from torch import Tensor

from intrinsic_torch.images.colour import luma
from intrinsic_torch.shading.paper import closed

STEEPEST = 40
"""Degrees. Any more, and a figure's hatching would pass for lines."""
MOST_MARKS = 12_000
CLEAR_GAIN = 1.15
"""Levelling must make the lines this many times as distinct, or the page is left as it is."""


def mark_places(preview: Tensor) -> np.ndarray:
    """The x and y of thin strokes, dark or light, in a (1, C, h, w) sRGB preview."""
    grey = (luma(preview) + 0.06).log()
    dark, light = closed(grey, 3) - grey, grey + closed(-grey, 3)
    strokes = dark if dark.square().sum() >= light.square().sum() else light
    places = np.argwhere((strokes[0, 0] > 0.15).numpy())[:, ::-1]
    dice = np.random.default_rng(0)
    places = dice.permutation(places)[:MOST_MARKS]
    return places + dice.random(places.shape)  # On whole pixels, marks would line up at no slope.


def text_slope(marks: np.ndarray) -> float:
    """The angle from the x axis to the lines of these marks, in radians, or 0 if they form none.

    Lines that run down the picture are made to run straight down.
    """
    if len(marks) < 100:
        return 0.0
    marks = marks - marks.mean(0)

    def distinctness(degrees: float, across: bool) -> float:
        angle = np.radians(degrees + 90 * across)
        heights = marks @ [-np.sin(angle), np.cos(angle)]
        profile = np.bincount(((heights - heights.min()) / 2).astype(int))
        return float(np.square(np.diff(profile, prepend=0, append=0)).sum())

    angles = np.arange(-STEEPEST, STEEPEST + 0.1, 0.5)
    scores = np.array([[distinctness(angle, across) for angle in angles] for across in (False, True)])
    way, index = divmod(int(scores.argmax()), len(angles))
    best = max(angles[index] + np.linspace(-0.4, 0.4, 9), key=lambda angle: distinctness(angle, bool(way)))
    level = max(CLEAR_GAIN * distinctness(0, bool(way)), 2 * np.median(scores[way]))
    return float(np.radians(best)) if distinctness(best, bool(way)) > level else 0.0
