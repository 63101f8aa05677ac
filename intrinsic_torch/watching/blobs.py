"""The connected regions of a map of foreground logits."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from intrinsic_torch.images.filters import dilate

GAP = 2  # Parts up to twice this many pixels apart are one blob.
FRINGE = 0.2  # Places under this share of a blob's peak are left out of its box.
MOST_BLOBS = 64  # The largest are kept, which bounds a frame's work.


@dataclass(frozen=True, eq=False)
class Blob:
    box: np.ndarray
    """Left, top, right and bottom."""
    area: int
    score: float
    """The mean logit."""


def find_blobs(logits: np.ndarray, min_area: float) -> list[Blob]:
    """The regions where (h, w) `logits` are positive, largest first."""
    mask = logits > 0
    if not mask.any():
        return []
    labels = ndimage.label(dilate(torch.from_numpy(mask).byte(), GAP).numpy())[0] * mask
    members = labels[mask]
    areas, sums = np.bincount(members)[1:], np.bincount(members, logits[mask])[1:]
    peaks = np.zeros(len(areas) + 1, logits.dtype)
    np.maximum.at(peaks, members, logits[mask])
    labels[mask] = members * (logits[mask] >= FRINGE * peaks[members])
    places = ndimage.find_objects(labels)
    blobs = []
    for index in np.argsort(-areas, kind="stable")[:MOST_BLOBS]:
        if areas[index] >= min_area:
            rows, columns = places[index]
            box = np.array([columns.start, rows.start, columns.stop, rows.stop], float)
            blobs.append(Blob(box, int(areas[index]), float(sums[index] / areas[index])))
    return blobs


def merged(blobs: list[Blob]) -> Blob:
    boxes, areas = np.stack([each.box for each in blobs]), [each.area for each in blobs]
    box = np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
    return Blob(box, sum(areas), float(np.average([each.score for each in blobs], weights=areas)))


def padded(box: np.ndarray) -> np.ndarray:
    """With room for the blurred edge of what it holds."""
    return (box + np.array([-4, -4, 4, 4])).clip(min=0)


def centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def sides(box: np.ndarray) -> np.ndarray:
    return box[2:] - box[:2]


def share_inside(box: np.ndarray, other: np.ndarray) -> float:
    """How much of `box` lies in `other`."""
    common = np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2])
    return float(common.clip(min=0).prod() / sides(box).prod())
