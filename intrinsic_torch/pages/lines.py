"""Follow lines of print that still bend or fan out on a flattened page, as they do in a book."""

import numpy as np
from scipy import ndimage

STRIP = 12
"""The page is compared in upright strips this many pixels wide."""
STEEPEST = 4
"""Pixels that a line may rise or fall from one strip to the next."""
WINDOW = 20
"""The standard deviation, in pixels, of the height over which lines are matched."""
LEAST_PRINT = 0.1
"""The share of the page that must hold clear lines."""
LEAST_SLOPE = 0.01
"""Lines that are more nearly level than this, as a root mean square, are left alone."""


def line_drops(grey: np.ndarray, is_written: np.ndarray) -> np.ndarray | None:
    """How far the line through each height of the page's middle has dropped, in pixels, strip by strip.

    Both planes are (h, w), and `grey` is in logs.
    None if the lines are level, or if too little of the page is lines of print.
    """
    if min(grey.shape) < 12 * STRIP:
        return None
    slopes, weights = _slopes(grey, is_written)
    if (weights > 0.3).mean() < LEAST_PRINT:
        return None
    smooth = np.zeros_like(slopes)
    for reach in ((8.0, 12.0), (3.0, 3.0), (3.0, 2.0)):
        trusted = weights / (1 + ((slopes - smooth) / 0.08) ** 2)
        change, support = (
            ndimage.gaussian_filter(each, reach) for each in (trusted * (slopes - smooth), trusted)
        )
        smooth += change / (support + 0.01)
    found, left = (np.average(each**2, weights=weights) for each in (smooth, slopes - smooth))
    # Handwriting wanders more from word to word than it bends as a whole.
    if found < LEAST_SLOPE**2 or found < 0.5 * left:
        return None
    heights = (np.arange(len(smooth)) + 0.5) * STRIP
    drops, middle = np.zeros((len(smooth), smooth.shape[1] + 1)), smooth.shape[1] // 2
    for step, strips in ((1, range(middle, smooth.shape[1])), (-1, range(middle, 0, -1))):
        for strip in strips:
            slope = np.interp(heights + drops[:, strip], heights, smooth[:, min(strip, strip + step)])
            drops[:, strip + step] = drops[:, strip] + step * STRIP * slope
    # Lines that would nearly meet, or part widely, were misread.
    return drops if np.abs(np.diff(drops, axis=0)).max() < 0.5 * STRIP else None


def _slopes(grey: np.ndarray, is_written: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope between each strip and the next, in square cells, and how sure it is from 0 to 1."""
    # Letters have upright strokes, which the rules and curves of a drawing lack.
    strokes = np.abs(np.diff(grey, axis=1, append=grey[:, -1:])).clip(0, 0.3) * is_written
    profiles = strokes[:, : grey.shape[1] // STRIP * STRIP].reshape(len(grey), -1, STRIP).mean(2)
    profiles = ndimage.gaussian_filter1d(profiles, 1, 0) - ndimage.gaussian_filter1d(profiles, 6, 0)

    def windowed(values: np.ndarray) -> np.ndarray:
        cells = values[: len(values) // STRIP * STRIP].reshape(-1, STRIP, values.shape[1]).mean(1)
        return ndimage.gaussian_filter1d(cells, WINDOW / STRIP, 0)

    energy = windowed(profiles**2) + 0.004**2
    shifts = range(-STEEPEST - 1, STEEPEST + 2)
    matches = np.stack([windowed(profiles[:, :-1] * np.roll(profiles[:, 1:], -shift, 0)) for shift in shifts])
    matches /= np.sqrt(energy[:, :-1] * energy[:, 1:])
    # A shift by a whole line matches too, so the smaller shift is preferred.
    best = (matches[1:-1] - 0.02 * np.abs(shifts[1:-1])[:, None, None]).argmax(0)[None]
    before, peak, after = (np.take_along_axis(matches, best + index, 0)[0] for index in range(3))
    between = ((after - before) / np.maximum(4 * peak - 2 * (before + after), 1e-3)).clip(-1, 1)
    return (best[0] - STEEPEST + between) / STRIP, ((peak - 0.5) / 0.4).clip(0, 1) ** 2
