"""Scores for events. Frames are NumPy (T, H, W, 3) uint8, and boxes are left, top, width and height."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

WARM_UP, CROSSING, PAUSE = 60, 20, 15  # In frames.
LEAST_IOU = 0.3

Crossing = dict[int, Sequence[int]]
"""An object's box in each frame that shows it."""


class EventScores(NamedTuple):
    found: int
    objects: int
    false: int


def with_crossings(frames: np.ndarray, photo: np.ndarray, seed: int = 0) -> tuple[np.ndarray, list[Crossing]]:
    """After the warm-up, one piece of `photo` at a time crosses the lower half, lit by the frame's mean."""
    random, pasted, crossings = np.random.default_rng(seed), frames.copy(), []
    rows, columns = frames.shape[1:3]
    for first in range(WARM_UP, len(frames) - CROSSING - PAUSE + 1, CROSSING + PAUSE):
        height = int(random.integers(20, 41))
        width = int(height * random.uniform(0.5, 1.2))
        top, left = random.integers(np.subtract(photo.shape[:2], (height, width)))
        piece = photo[top : top + height, left : left + width]
        ends = random.permutation([0, columns - width]), random.integers(rows // 2, rows - height + 1, 2)
        lefts, tops = (np.linspace(start, stop, CROSSING).astype(int) for start, stop in ends)
        crossing: Crossing = {}
        for number, (left, top) in enumerate(zip(lefts, tops, strict=True), first):
            lit = piece * (frames[number].mean() / 128)
            pasted[number, top : top + height, left : left + width] = lit.clip(0, 255)
            crossing[number] = left, top, width, height
        crossings.append(crossing)
    return pasted, crossings


def event_scores(events: Sequence[dict[str, Any]], crossings: list[Crossing]) -> EventScores:
    """An object is found by the first start on it, if that ends in time. Every other start is false."""
    starts = _starts(events, WARM_UP)
    ends = {event["id"]: event["frame"] for event in events if event["event"] == "end"}
    found = 0
    for boxes in crossings:
        during = (each for each in starts if each["frame"] in boxes)
        first = next((each for each in during if _iou(each["box"], boxes[each["frame"]]) >= LEAST_IOU), None)
        found += first is not None and ends.get(first["id"], np.inf) <= max(boxes) + PAUSE
    return EventScores(found, len(crossings), len(starts) - found)


def labelled_shares(events: Iterable[dict[str, Any]], truth: np.ndarray, first: int) -> list[float]:
    """How much of each start's box is true in the (T, H, W) masks, which begin at frame `first`."""
    shares = []
    for start in _starts(events, first):
        left, top, width, height = start["box"]
        shares.append(float(truth[start["frame"] - first, top : top + height, left : left + width].mean()))
    return shares


def _starts(events: Iterable[dict[str, Any]], first: int) -> list[dict[str, Any]]:
    return [event for event in events if event["event"] == "start" and event["frame"] >= first]


def _iou(one: Sequence[int], other: Sequence[int]) -> float:
    corners, sides = np.array([one[:2], other[:2]]), np.array([one[2:], other[2:]])
    common = ((corners + sides).min(0) - corners.max(0)).clip(min=0).prod()
    return float(common / (sides.prod(1).sum() - common))
