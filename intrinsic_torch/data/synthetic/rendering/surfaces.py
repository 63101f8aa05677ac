"""Triangle meshes and their finishes. Lengths are in metres, and y points up."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

_QUAD = np.array([[0, 1, 2], [0, 2, 3]])


@dataclass(frozen=True)
class Finish:
    albedo: np.ndarray
    """A linear colour, or an `(H, W, 3)` texture that repeats."""
    roughness: float | None = None
    """Of a clear coat. None is matt."""


@dataclass(frozen=True)
class Surface:
    vertices: np.ndarray
    faces: np.ndarray
    finish: Finish
    uv: np.ndarray | None = None
    normals: np.ndarray | None = None

    def placed(self, position: ArrayLike, turn: float = 0.0) -> "Surface":
        """Turned about the vertical, then moved."""
        cos, sin = np.cos(turn), np.sin(turn)
        rotation = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
        normals = None if self.normals is None else self.normals @ rotation
        return replace(self, vertices=self.vertices @ rotation + position, normals=normals)


def quads(corners: ArrayLike, across: ArrayLike, up: ArrayLike, finish: Finish, tile: float = 1.0) -> Surface:
    """Parallelograms, each from a corner and two sides. A texture repeats every `tile` metres."""
    corner, first, second = np.broadcast_arrays(
        *(np.reshape(each, (-1, 1, 3)) for each in (corners, across, up))
    )
    vertices = np.concatenate([corner, corner + first, corner + first + second, corner + second], 1)
    uv = np.stack([(vertices * side).sum(2) / np.linalg.norm(side, axis=2) for side in (first, second)], 2)
    faces = _QUAD + 4 * np.arange(len(vertices))[:, None, None]
    return Surface(vertices.reshape(-1, 3), faces.reshape(-1, 3), finish, uv.reshape(-1, 2) / tile)


def box(low: ArrayLike, high: ArrayLike, finish: Finish, tile: float = 1.0) -> Surface:
    x, y, z = np.diag(np.subtract(high, low))
    return quads(
        low + np.stack([0 * x, z, 0 * x, x, 0 * x, y]), [x, x, z, z, x, x], [y, y, y, y, z, z], finish, tile
    )
