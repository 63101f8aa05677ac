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


def objects_changed(before: np.ndarray, after: np.ndarray, labels: np.ndarray) -> float:
    """The share of objects, of 100 pixels or more, whose logs moved by over 0.15 against the background's.

    `labels` (T, H, W) is 255 on objects and 0 on the background.
    """
    from skimage.measure import label

    changed = []
    for first, second, labelled in zip(before, after, labels, strict=True):
        change = np.atleast_3d(_log(second) - _log(first))
        size = np.abs(change - np.median(change[labelled == 0], 0)).mean(2)
        regions = label(labelled == 255).ravel()
        areas, sums = np.bincount(regions)[1:], np.bincount(regions, size.ravel())[1:]
        changed += list((sums > 0.15 * areas)[areas >= 100])
    return float(np.mean(changed))


def standing_objects_kept(
    deshadow: Callable[[np.ndarray], np.ndarray], frames: np.ndarray, photo: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Paste a piece of `photo` in one place for each three frames: each frame's share of it that survives.

    `deshadow` learns from the frames that it is given, so it meets the pieces while it learns.
    """
    random, pasted, boxes = np.random.default_rng(seed), frames.copy(), []
    for index, frame in enumerate(pasted):
        if index % 3 == 0:
            source, box = (_random_square(each.shape, random) for each in (photo, frame))
        frame[box] = np.clip(photo[source] * (frame.mean() / 128), 0, 255)
        boxes.append((index, *box))
    change, survives = _log(pasted) - _log(frames), _log(deshadow(pasted)) - _log(deshadow(frames))
    return np.array([_slope(change[box], survives[box]) for box in boxes])


def detail_kept(before: np.ndarray, after: np.ndarray, rows: slice) -> float:
    """The share of the changing fine detail in some rows that survives: the tenth percentile of frames."""
    from skimage.filters import gaussian

    def detail(frames: np.ndarray) -> np.ndarray:
        grey = _log(frames.reshape(*frames.shape[:3], -1).mean(3))
        fine = (grey - gaussian(grey, (0, 8, 8)))[:, rows]
        return fine - np.median(fine, 0)

    return float(np.quantile(list(map(_slope, detail(before), detail(after))), 0.1))


def _random_square(shape: tuple[int, ...], random: np.random.Generator) -> tuple[slice, ...]:
    starts = (random.integers(max(1, side - SQUARE + 1)) for side in shape[:2])
    return tuple(slice(start, start + SQUARE) for start in starts)


def _slope(given: np.ndarray, kept: np.ndarray) -> float:
    return float((given * kept).sum() / max(np.square(given).sum(), 1e-12))
