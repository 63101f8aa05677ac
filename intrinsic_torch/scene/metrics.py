"""Scores for normalised footage and for masks. Frames are NumPy (T, H, W[, C]) on the 0 to 255 scale."""

from collections.abc import Callable

import numpy as np

TINT = (0.7, 0.45, 0.3)
SQUARE = 24


def flicker_left(before: np.ndarray, after: np.ndarray, where: np.ndarray | None = None) -> float:
    """The temporal standard deviation of the log frames after normalising, as a share of that before.

    `where` (T, H, W) limits it to some pixels.
    """
    counted = (
        True if where is None else (where | ~where.any(0)).reshape(where.shape + (1,) * (before.ndim - 3))
    )
    return float(
        np.sqrt(
            _log(after).var(0, where=counted).mean() / max(_log(before).var(0, where=counted).mean(), 1e-12)
        )
    )


def contrast_kept(
    normalize: Callable[[np.ndarray], np.ndarray], frames: np.ndarray, tint: tuple[float, ...] = TINT
) -> float:
    """Tint a square at a random place in each frame: the share of that log change which survives."""
    random = np.random.default_rng(0)
    height, width = frames.shape[1:3]
    inside = np.zeros(frames.shape[:3], bool)
    for mask in inside:
        top, left = (random.integers(max(1, side - SQUARE + 1)) for side in (height, width))
        mask[top : top + SQUARE, left : left + SQUARE] = True
    tinted = frames.copy()
    tinted[inside] = np.rint(frames[inside] * (np.array(tint) if frames.shape[3:] == (3,) else np.mean(tint)))
    change = _log(tinted[inside]) - _log(frames[inside])
    survives = _log(normalize(tinted)[inside]) - _log(normalize(frames)[inside])
    return float((survives * change).sum() / np.square(change).sum())


def mask_scores(masks: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The F-measure over all pixels, and the mean intersection over union of the frames with foreground."""
    both, either = (masks & truth).sum((1, 2)), (masks | truth).sum((1, 2))
    present = truth.any((1, 2))
    return {
        "f_measure": float(2 * both.sum() / max(1, both.sum() + either.sum())),
        "iou": float((both[present] / either[present]).mean()),
    }


def _log(frames: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(frames, 0, dtype=np.float32) + 8)
