"""Where each place of the flat page lies in the photo."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.polynomial import Polynomial
from scipy import ndimage
from torch import Tensor

from intrinsic_torch.images.colour import luma
from intrinsic_torch.pages.lines import STRIP, line_drops
from intrinsic_torch.pages.outline import Outline, border_points, outward_normals
from intrinsic_torch.pages.skew import text_slope
from intrinsic_torch.pages.warping import size_for, warp

USUAL_FOCAL_LENGTH = 0.7
"""Of a phone's main camera, in diagonals of the picture."""
SHORTEST_SIDE = 0.3
"""A side counts if it is seen for this share of the page's extent."""
MOST_FORESHORTENING = 3.0
"""Sides that put one corner this many times as far away as another are mistaken."""
STRAIGHT = Polynomial([0.0])
UNIT_BOX = np.array([[0.0, 0.0], [1.0, 1.0]])


@dataclass(frozen=True)
class Flattening:
    """A plane in perspective, on which the page's sides may bow, and the box to show of it."""

    homography: np.ndarray
    """From the plane to the preview. Near the page's middle, both have the same scale."""
    box: np.ndarray
    """[[left, top], [right, bottom]] on the plane."""
    bows: list[Polynomial] = field(default_factory=lambda: [STRAIGHT] * 4)
    """How far the top, right, bottom and left sides lie from straight, along the plane's axes."""
    span: np.ndarray = field(default_factory=lambda: UNIT_BOX)
    """The box between the straight sides."""
    drops: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))
    """How far the lines of print lie below level, on a grid of equal cells over `print_box`."""
    print_box: np.ndarray = field(default_factory=lambda: UNIT_BOX)

    @property
    def size(self) -> np.ndarray:
        return self.box[1] - self.box[0]

    def in_preview(self, places: np.ndarray) -> np.ndarray:
        """(..., 2) places on the flat page, from 0 to 1, as places in the preview."""
        places = self.box[0] + places * self.size
        return _projected(self.homography, self._bent(places))

    def showing(self, points: np.ndarray) -> "Flattening":
        """With the smallest box that holds these places of the preview."""
        flat = bowed = _projected(np.linalg.inv(self.homography), points)
        for _ in range(6):
            flat = flat + bowed - self._bent(flat)
        return replace(self, box=np.array([flat.min(0), flat.max(0)]))

    def _bent(self, places: np.ndarray) -> np.ndarray:
        x, y = np.moveaxis((places - self.print_box[0]) / (self.print_box[1] - self.print_box[0]), -1, 0)
        cells = [y * self.drops.shape[0] - 0.5, x * self.drops.shape[1] - 0.5]
        drops = ndimage.map_coordinates(self.drops, cells, order=1, mode="nearest")
        places = places + drops[..., None] * [0, 1]
        return places + self._bow(places)

    def _bow(self, places: np.ndarray) -> np.ndarray:
        """Each side's bow fades towards the opposite side, as in a Coons patch."""
        x, y = np.moveaxis(((places - self.span[0]) / (self.span[1] - self.span[0])).clip(0, 1), -1, 0)
        top, right, bottom, left = self.bows
        return np.stack([(1 - x) * left(y) + x * right(y), (1 - y) * top(x) + y * bottom(x)], -1)


def levelled(size: tuple[int, int], slope: float) -> Flattening:
    """The whole of a picture of this width and height, turned so that lines of this slope are level."""
    return Flattening(_rotation(slope), UNIT_BOX).showing(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size)


def straightened(flat: Flattening, preview: Tensor, kept: np.ndarray, writing: Tensor) -> Flattening:
    """With its lines of print straight, if they clearly bend. All of `kept` still shows.

    `writing` is the outline network's plane of logits.
    """
    height, width = size_for(flat.size[::-1], kept.size)
    extent = np.array(kept.shape[::-1])
    is_written = F.interpolate(writing[None, None], kept.shape, mode="bilinear") > -1
    planes = torch.cat([(luma(preview) + 0.06).log(), is_written & torch.from_numpy(kept)], 1)
    drops = line_drops(
        *warp(planes, lambda places: flat.in_preview(places) / extent, (height, width))[0].numpy()
    )
    if drops is None:
        return flat
    scale = flat.size / (width, height)
    box = np.array([flat.box[0], flat.box[0] + scale * STRIP * drops.shape[::-1]])
    return replace(flat, drops=drops * scale[1], print_box=box).showing(border_points(kept))


def rectified(outline: Outline, marks: np.ndarray) -> Flattening | None:
    """The page seen square on, or None if its sides do not say how. `marks` are places with ink."""
    size = np.array(outline.kept.shape[::-1])
    sides = _sides(outline)
    lines = [None if side is None else _line(side) for side in sides]
    seen = sum(line is not None for line in lines)
    if seen < 2:
        return None
    homography = _homography(lines, outline.edge, size)
    border = border_points(outline.kept)
    depths = np.c_[border, np.ones(len(border))] @ np.linalg.inv(homography)[2]
    if not (np.linalg.det(homography) > 0 and depths.max() < MOST_FORESHORTENING * depths.min()):
        return None
    if lines[0] is None or lines[2] is None:
        homography = homography @ _rotation(text_slope(_projected(np.linalg.inv(homography), marks)))
    flat = Flattening(homography, UNIT_BOX).showing(border)
    if seen >= 3:
        bows = [_bow_of(side, index, flat) for index, side in enumerate(sides)]
        flat = replace(flat, bows=bows, span=flat.box).showing(border)
    return flat


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def _projected(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = points @ homography[:, :2].T + homography[:, 2]
    return moved[..., :2] / moved[..., 2:]


def _sides(outline: Outline) -> list[np.ndarray | None]:
    """The places on the top, right, bottom and left sides, where enough of each is seen."""
    normals = outward_normals(outline.edge, 5) @ [1, 1j]
    # The page's turn, within an eighth of the photo's own either way.
    turn = np.exp(1j * np.angle((normals[outline.is_seen] ** 4).sum()) / 4)
    quarters = np.angle(normals / turn) / (np.pi / 2) + 1
    upright = (outline.edge @ [1, 1j]) / turn
    sides: list[np.ndarray | None] = []
    for index in range(4):
        on_side = outline.is_seen & (np.abs((quarters - index + 2) % 4 - 2) < 0.4)
        along = upright.imag if index % 2 else upright.real
        is_long = on_side.sum() >= 8 and np.ptp(along[on_side]) > SHORTEST_SIDE * np.ptp(along)
        sides.append(outline.edge[on_side] if is_long else None)
    return sides


def _line(points: np.ndarray) -> np.ndarray:
    """(a, b, c) with ax + by + c = 0, heeding little the places that a thumb or a torn corner moves."""
    weights = np.ones(len(points))
    for _ in range(6):
        centre = weights @ points / weights.sum()
        normal = np.linalg.eigh((points - centre).T * weights @ (points - centre))[1][:, 0]
        weights = _robust_weights((points - centre) @ normal)
    return np.append(normal, -normal @ centre)


def _robust_weights(errors: np.ndarray) -> np.ndarray:
    return 1 / (1 + (errors / (3 * np.median(np.abs(errors)) + 0.5)) ** 2) ** 2


def _homography(lines: list[np.ndarray | None], edge: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Opposite sides meet where the page's axes vanish, which gives the axes' directions in space.

    The two are square to each other. That settles the focal length, and with it the page's true
    proportions, unless the camera faces an axis squarely; then the usual focal length is near enough.
    """
    middle = np.append((edge.min(0) + edge.max(0)) / 2, 1)
    options = []
    for stray in np.linspace(-0.6, 1.2, 19):
        focal_length = USUAL_FOCAL_LENGTH * np.hypot(*size) * np.exp(stray)
        camera = np.array([[focal_length, 0, size[0] / 2], [0, focal_length, size[1] / 2], [0, 0, 1]])
        planes = [[camera.T @ line for line in lines[start::2] if line is not None] for start in (0, 1)]
        across, down = _axes(*planes)
        options.append(((across @ down / 0.01) ** 2 + (stray / 0.35) ** 2, camera, across, down))
    _, camera, across, down = min(options, key=lambda option: option[0])
    homography = np.stack([camera @ across, camera @ down, middle], 1)
    slopes = homography[:2, :2] - np.outer(middle[:2], homography[2, :2])
    homography[:, :2] *= np.where(slopes.diagonal() < 0, -1, 1) / np.sqrt(abs(np.linalg.det(slopes)))
    return homography


def _axes(level: list[np.ndarray], upright: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors across and down the page, from the planes through the camera and two sides or more.

    What a missing side leaves open is chosen so that the page faces the camera as far as it can.
    """
    if len(level) < len(upright):
        return _axes(upright, level)[::-1]
    forward = np.array([0.0, 0.0, 1.0])
    across = np.cross(level[0], level[1] if len(level) == 2 else forward)
    down = np.cross(upright[0] if upright else forward, upright[1] if len(upright) == 2 else across)
    return across / np.linalg.norm(across), down / np.linalg.norm(down)


def _bow_of(side: np.ndarray | None, index: int, flat: Flattening) -> Polynomial:
    """The curve of a side about its mean, if nearly all of the side is seen."""
    if side is None:
        return STRAIGHT
    places, axis = _projected(np.linalg.inv(flat.homography), side), index % 2
    along, offsets = (places[:, axis] - flat.box[0, axis]) / flat.size[axis], places[:, 1 - axis]
    if np.ptp(along) < 0.8:
        return STRAIGHT
    weights = np.ones(len(along))
    for _ in range(5):
        curve = Polynomial.fit(along, offsets, 4, w=np.sqrt(weights))
        weights = _robust_weights(offsets - curve(along))
    bow = curve - curve(along).mean()
    return bow if np.abs(bow(np.linspace(0, 1, 20))).max() < 0.06 * flat.size.min() else STRAIGHT
