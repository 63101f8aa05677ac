"""Find the edge of the page in a preview of the photo, without leaving any of its writing outside."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import measure
from torch import Tensor

from intrinsic_torch.images.colour import luma
from intrinsic_torch.images.filters import box_mean, dilate
from intrinsic_torch.shading.paper import closed

POINTS = 400
SMALLEST_PAGE, LARGEST_PAGE = 0.03, 0.985
"""Shares of the photo. A larger page fills the frame."""
WIDEST_DOUBT = 0.12
"""The area of which the network is unsure, over the page's, beyond which the outline is not clear."""
REACH = 0.022
"""How far the true edge may lie from the network's, as a share of the preview's mean side."""
FAINTEST_EDGE = 0.06
"""Most of a clear outline lies on a step in colour of at least this, in logs of sRGB."""
PLAIN_EDGE = 0.25
"""Such a step all the way round outweighs the network's doubt."""
SURELY_DESK = -6.0
"""Where the network's logit is lower, a speck is no writing."""
MOST_STRAY, MOST_SPECKS = 0.01, 15
"""With more writing beyond it, as a share of the page or as a count of strokes, the edge is wrong."""
RIM = 2
"""Pixels of the preview, inside the edge, that still hold some of the desk."""
INK = 0.25
"""A stroke differs from the ground around it by at least this, in logs of sRGB."""


@dataclass(frozen=True)
class Outline:
    """In the preview's pixels, with (0, 0) at its top left corner."""

    edge: np.ndarray
    """(POINTS, 2) places around the page, as x and y, clockwise. Some may lie on the frame."""
    is_seen: np.ndarray
    """Which of them are the paper's edge, and not the frame."""
    kept: np.ndarray
    """(h, w) booleans: the page, and any writing beyond its edge."""


def find_outline(preview: Tensor, logits: np.ndarray, writing: np.ndarray) -> Outline | None:
    """The page in a (1, 3, h, w) sRGB preview, or None if it fills the frame or has no clear edge.

    `logits` and `writing` are the outline network's.
    """
    labels, count = ndimage.label(logits > 0)
    if not count:
        return None
    page = ndimage.binary_fill_holes(labels == np.bincount(labels.ravel())[1:].argmax() + 1)
    if not SMALLEST_PAGE < page.mean() < LARGEST_PAGE:
        return None
    height, width = preview.shape[2:]
    rough = _contour(np.where(page, np.abs(logits), -np.abs(logits)), (width, height))
    log_preview = (preview + 0.06).log()
    edge, is_seen, steps = _snapped(_with_corners(rough), log_preview)
    if not is_seen.any() or np.quantile(steps[is_seen], 0.4) < FAINTEST_EDGE:
        return None
    unsure = ndimage.binary_dilation(page, iterations=8) & (np.abs(logits) < 1.5)
    is_plain = is_seen.mean() > 0.9 and np.quantile(steps[is_seen], 0.05) > PLAIN_EDGE
    if unsure.sum() > WIDEST_DOUBT * page.sum() + _border(page).sum() and not is_plain:
        return None
    inside = _filled(edge, (width, height))
    doubtful = _enlarged(logits > SURELY_DESK, (height, width)) & ~inside
    grey = luma(log_preview)
    stray = _enlarged(_stray_writing(writing, page), (height, width)) & ~inside
    kept = ~_grown(~inside, RIM)
    words = _words(grey, kept) | _words(-grey, kept)
    # The shadow under the sheet's edge breaks up into specks too.
    specks = ndimage.label((_marks(grey) | words) & doubtful & ~_grown(inside, 2 * RIM))[1]
    if stray.sum() > MOST_STRAY * inside.sum() or specks > MOST_SPECKS:
        return None
    beyond = (stray & _strokes(grey, 6)) | (_marks_on_paper(grey, inside) & doubtful)
    beyond |= words & ~kept & (doubtful | inside)
    if beyond.any():  # It is kept with a margin, and with the paper that joins it to the page.
        margin = max(height, width) // 100 + 1
        kept = _bridged(kept | _grown(beyond, margin), 5 * margin)
    return Outline(edge, is_seen, kept) if 0 < kept.sum() < 1.25 * inside.sum() else None


def border_points(region: np.ndarray) -> np.ndarray:
    """The centres, as x and y, of the pixels around the inside of a region."""
    return np.argwhere(_border(region))[:, ::-1] + 0.5


def _border(region: np.ndarray) -> np.ndarray:
    padded = np.pad(region, 1)
    return region & ~(padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:])


def _contour(field: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Evenly spaced places around the positive part of `field`, clockwise, in pixels of this size."""
    # Where the page meets the frame, the contour runs outside the picture.
    padded = np.pad(np.pad(field, 1, "edge"), 1, constant_values=-100)
    path = max(measure.find_contours(padded, 0, positive_orientation="high"), key=len)
    path = (path[:, ::-1] - 1.5) * np.divide(size, field.shape[::-1])
    x, y = path.T
    path = path if x[:-1] @ y[1:] > x[1:] @ y[:-1] else path[::-1]
    walked = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    stops = np.linspace(0, walked[-1], POINTS, endpoint=False)
    return np.stack([np.interp(stops, walked, axis) for axis in path.T], 1)


def outward_normals(edge: np.ndarray, span: int = 3) -> np.ndarray:
    along = np.roll(edge, -span, 0) - np.roll(edge, span, 0)
    return along[:, ::-1] * [1, -1] / np.maximum(np.hypot(*along.T), 1e-6)[:, None]


def _with_corners(edge: np.ndarray, span: int = 6) -> np.ndarray:
    """The network rounds corners off, so continue the sides until they meet."""
    places = edge @ [1, 1j]
    before, after = np.roll(places, span), np.roll(places, -span)
    incoming, outgoing = before - np.roll(before, 2 * span), np.roll(after, -2 * span) - after
    turns = np.angle((after - places) * (places - before).conj())
    is_corner = (turns == ndimage.maximum_filter1d(turns, 4 * span, mode="wrap")) & (turns > 0.5)
    for index in np.flatnonzero(is_corner & (np.abs(np.angle(outgoing * incoming.conj()) - 1.6) < 0.7)):
        gap, heading = after[index] - before[index], outgoing[index].conj()
        corner = before[index] + incoming[index] * (gap * heading).imag / (incoming[index] * heading).imag
        around = np.arange(-span, span + 1)
        places[(index + around) % POINTS] = np.interp(
            around, [-span, 0, span], [before[index], corner, after[index]]
        )
    return np.stack([places.real, places.imag], 1)


def _snapped(rough: np.ndarray, log_preview: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move each place along its normal, onto the smoothest path of strong steps in colour.

    Also returns which places are inside the frame, and the step at each.
    """
    size = np.array(log_preview.shape[:1:-1])
    reach = max(round(REACH * size.mean()), 2)
    offsets, normals = np.arange(-reach - 3, reach + 4), outward_normals(rough)
    places = rough[:, None] + offsets[:, None] * normals[:, None]
    grid = torch.from_numpy(2 * places / size - 1).float()[None]
    # Print is closed over. Its steps count only as much as the faint line of shadow under a sheet's edge.
    paper = closed(log_preview, 3)
    surfaces = paper - 0.25 * (paper - log_preview).clamp_max(INK)
    across = F.grid_sample(surfaces, grid, padding_mode="border", align_corners=False)[0].numpy()
    across = ndimage.uniform_filter1d(across, 3, axis=1, mode="wrap")
    # The wide step favours a change of surface over a printed rule, and the narrow one places it.
    wide, narrow = across[..., 6:] - across[..., :-6], across[..., 4:-2] - across[..., 2:-4]
    steps = np.linalg.norm(wide, axis=0) + 1.5 * np.linalg.norm(narrow, axis=0)
    gains = steps / (ndimage.uniform_filter1d(steps.max(1), 15, mode="wrap")[:, None] + 0.05)
    chosen = _best_path(gains - 0.7 * np.where(offsets < 0, 2, 1)[3:-3] * (offsets[3:-3] / reach) ** 2, 0.05)
    is_seen = np.minimum(rough, size - rough).min(1) > 0
    edge = np.where(is_seen[:, None], places[np.arange(POINTS), chosen + 3], rough)
    return edge, is_seen, steps[np.arange(POINTS), chosen] / 2


def _best_path(gains: np.ndarray, cost_of_step: float) -> np.ndarray:
    """One column for each row of a closed loop, by Viterbi's method."""
    run_in = len(gains) // 10
    rows = np.concatenate([gains[-run_in:], gains, gains[:run_in]])
    columns = np.arange(gains.shape[1])
    costs = cost_of_step * np.abs(columns - columns[:, None]) ** 1.5
    total, sources = np.zeros(len(columns)), []
    for row in rows:
        options = total - costs
        sources.append(options.argmax(1))
        total = row + options[columns, sources[-1]]
    path = [total.argmax()]
    for source in sources[:0:-1]:
        path.append(source[path[-1]])
    return np.array(path[::-1][run_in:-run_in])


def _blanks(grey: Tensor) -> np.ndarray:
    """Numbered areas without an edge, and 0 on the edges."""
    smooth = box_mean(grey)
    return ndimage.label((dilate(smooth, 2) + dilate(-smooth, 2) < 0.2 * INK)[0, 0].numpy())[0]


def _marks(grey: Tensor) -> np.ndarray:
    """Strokes, dark or light, amid a blank ground of any colour, such as a heading's on a dark band."""
    blanks = _blanks(grey)
    is_ground = np.bincount(blanks.ravel()) > 0.004 * blanks.size
    is_ground[0] = False
    islands, _ = ndimage.label(~is_ground[blanks])
    is_mark = np.bincount(islands.ravel()) < 0.04 * islands.size
    is_mark[np.concatenate([[0], islands[0], islands[-1], islands[:, 0], islands[:, -1]])] = False
    return is_mark[islands] & _strokes(grey, 3)


def _strokes(grey: Tensor, radius: int) -> np.ndarray:
    return (torch.maximum(closed(grey, radius) - grey, grey + closed(-grey, radius)) > INK)[0, 0].numpy()


def _words(grey: Tensor, kept: np.ndarray) -> np.ndarray:
    """Groups of short dark strokes on an even ground, which a desk's grain lacks.

    A group that lies mostly on the page needs no more proof. Any other must be long, dark and clear.
    """
    ground = closed(grey, 3)
    depth, relief = (each[0, 0].numpy() for each in (ground - grey, dilate(ground, 2) + dilate(-ground, 2)))
    strokes, count = ndimage.label(inked := depth > INK, np.ones((3, 3)))
    areas, clear = (np.bincount(strokes[each], minlength=count + 1) for each in (inked, depth > 3 * relief))
    letters = ((areas >= 5) & (clear > 0.6 * areas))[strokes]
    groups, count = ndimage.label(around := _grown(letters, 4))

    def mean(values: np.ndarray, where: np.ndarray) -> np.ndarray:
        sums, sizes = (np.bincount(groups[where], each, count + 1) for each in (values[where], None))
        return sums / sizes.clip(1)

    firsts = np.unique(strokes[letters], return_index=True)[1]
    lengths = np.bincount(groups[letters][firsts], minlength=count + 1)
    is_clear = mean(depth, letters) > np.maximum(10 * mean(relief, around), 1.5 * INK)
    return letters & (((mean(kept, letters) > 0.5) & (lengths > 1)) | (is_clear & (lengths > 5)))[groups]


def _marks_on_paper(grey: Tensor, inside: np.ndarray) -> np.ndarray:
    """Short dark strokes beyond the edge, on paper that joins the page's."""
    paper = closed(grey, 3)
    blanks = _blanks(paper)
    is_paper = np.bincount(blanks[inside], minlength=blanks.max() + 1) > 0.01 * inside.sum()
    is_paper[0] = False
    strokes, count = ndimage.label((paper - grey > INK)[0, 0].numpy(), np.ones((3, 3)))
    # The shadow under a sheet's edge is a stroke too, but a long one that keeps close to it.
    counted = is_paper[blanks] & ~_grown(inside, RIM)
    is_mark = np.bincount(strokes[counted], minlength=count + 1) >= 6
    is_mark[0] = False
    boxes = ndimage.find_objects(strokes)
    for index in np.flatnonzero(is_mark):
        is_mark[index] = max(side.stop - side.start for side in boxes[index - 1]) < max(inside.shape) / 6
    # Between a printed rule and the frame, a sliver of the page looks like desk.
    outside, count = ndimage.label(~inside)
    areas = np.bincount(outside.ravel())
    is_sliver = (areas < 0.02 * inside.size) & (
        np.bincount(outside[is_paper[blanks]], minlength=count + 1) > areas / 2
    )
    return is_mark[strokes] | (is_sliver[outside] & ~inside)


def _stray_writing(writing: np.ndarray, page: np.ndarray) -> np.ndarray:
    """Writing that the network sees beyond the page, but for that on sheets which stray into the frame."""
    labels, count = ndimage.label((writing > 0) & ~ndimage.binary_dilation(page))
    is_kept = np.bincount(labels.ravel()) >= 4
    is_kept[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    touching = np.bincount(labels[ndimage.binary_dilation(page, iterations=3)], minlength=count + 1)
    is_kept |= touching >= 4
    is_kept[0] = False
    return is_kept[labels]


def _enlarged(region: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(region).resize(shape[::-1], Image.Resampling.NEAREST))


def _grown(region: np.ndarray, radius: int) -> np.ndarray:
    return dilate(torch.from_numpy(region).byte(), radius).bool().numpy()


def _bridged(region: np.ndarray, radius: int) -> np.ndarray:
    """With its gaps closed, but not those between it and the frame."""
    return ~_grown(~_grown(np.pad(region, radius), radius), radius)[radius:-radius, radius:-radius]


def _filled(polygon: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    drawing = Image.new("1", size)
    ImageDraw.Draw(drawing).polygon(np.floor(polygon).ravel().tolist(), fill=1)
    return np.array(drawing)
