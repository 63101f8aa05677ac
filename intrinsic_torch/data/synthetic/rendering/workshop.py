"""Random finishes, furniture and foliage, from which a layout is put together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.paints import DARKEST, colours, materials
from intrinsic_torch.data.synthetic.rendering.furniture import Piece, surfaces_of
from intrinsic_torch.data.synthetic.rendering.surfaces import Finish, Surface, quads
from intrinsic_torch.data.synthetic.stock import Stock

_TEXTURE_SIDE = 128
_WOOD = np.array([1.0, 0.5, 0.22])


class Workshop:
    """Everything that it makes follows from its seed."""

    def __init__(self, seed: Sequence[int], pieces: Sequence[Piece], stock: Stock) -> None:
        self.dice, self.pieces = np.random.default_rng(seed), pieces
        generator = torch.Generator().manual_seed(int(self.dice.integers(2**31)))
        self._colours = colours(Canvas(256, 1, generator)).flatten(1).numpy()
        self._textures = materials(Canvas(6, _TEXTURE_SIDE, generator), stock, 0.4).movedim(1, -1).numpy()
        self._photos = stock.photos.movedim(1, -1).numpy()

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def pick(self, options: Sequence[Any] | np.ndarray) -> Any:
        return options[int(self.dice.integers(len(options)))]

    def log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.dice.random())

    def coated(self, albedo: np.ndarray, glossy: float = 0.35) -> Finish:
        return Finish(albedo, self.log_uniform(0.12, 0.6) if self.chance(glossy) else None)

    def paint(self, glossy: float = 0.35) -> Finish:
        return self.coated(self.pick(self._colours), glossy)

    def patterned(self, glossy: float = 0.15) -> Finish:
        return self.coated(self.pick(self._textures), glossy)

    def picture(self) -> Finish:
        return self.coated(self.pick(self._photos)[::-1], 0.2)

    def plaster(self) -> Finish:
        """Mostly pale, as walls are."""
        paleness = self.dice.uniform(0.6, 1) if self.chance(0.65) else 0
        return Finish(paleness * self.dice.uniform(0.6, 0.88) + (1 - paleness) * self.pick(self._colours))

    def wood(self) -> Finish:
        return self.coated(self._timber() * self._grain(), 0.5)

    def paving(self, glossy: float = 0.5) -> Finish:
        """Planks, tiles or bricks, each a little unlike the next, with joints between."""
        planks, rows = self.chance(0.55), int(self.dice.choice([4, 8, 16]))
        columns = 1 if planks else int(self.dice.choice([rows, rows // 2]))
        y, x = np.mgrid[:_TEXTURE_SIDE, :_TEXTURE_SIDE]
        row, y = np.divmod(y * rows, _TEXTURE_SIDE)
        column, x = np.divmod((x + row * 37 * (columns != rows)) % _TEXTURE_SIDE * columns, _TEXTURE_SIDE)
        tones = np.exp(self.dice.normal(0, self.dice.uniform(0.02, 0.3), (rows, columns, 1)))[row, column]
        albedo = tones * (self._timber() * self._grain() if planks else self.pick(self._colours))
        joints = ((y < rows) | (x < columns))[..., None]
        return self.coated(np.where(joints, albedo * self.log_uniform(0.25, 1.6), albedo), glossy)

    def furniture(self, suits: Callable[[Piece], bool], low: float, high: float) -> list[Surface]:
        """A piece from `low` to `high` metres long, with some of its materials changed."""
        fitting = [each for each in self.pieces if suits(each) and low <= max(each.size or [low]) <= high]
        piece = self.pick(fitting or self.pieces)
        length = max(piece.size or [1])
        wanted = length if piece.size and fitting else self.log_uniform(low, high)
        finishes = [self.pick([self.paint, self.paint, self.wood, self.patterned])() for _ in range(3)]
        changed = self.dice.uniform(0, 1.2)
        return [
            self._refinished(replace(each, vertices=each.vertices * (wanted / length)), finishes, changed)
            for each in surfaces_of(piece)
        ]

    def matched(self, surfaces: list[Surface]) -> list[Surface]:
        """Most finishes drawn towards one hue. Random hues cancel out, and leave bounced light grey."""
        hue = _WOOD if self.chance(0.65) else np.exp(self.dice.normal(0, 0.6, 3))
        scheme = (hue / hue.max()) ** self.dice.uniform(0.5, 1.4)
        finishes = {id(each.finish): each.finish for each in surfaces}
        for key, finish in finishes.items():
            own = finish.albedo.reshape(-1, 3).mean(0) + DARKEST
            share = np.clip(self.dice.uniform(-0.5, 1.6), 0, 1)
            finishes[key] = replace(finish, albedo=finish.albedo * (scheme * own.max() / own) ** share)
        return [replace(each, finish=finishes[id(each.finish)]) for each in surfaces]

    def foliage(self, centre: np.ndarray, radius: float, count: int) -> Surface:
        """Leaves in clumps, which dapple the sun."""
        clumps = self.dice.normal(centre, radius / 2, (12, 3))
        places = self.dice.normal(clumps[self.dice.integers(12, size=count)], radius / 6)
        sides = self.dice.normal(0, radius * self.dice.uniform(0.03, 0.06), (2, count, 3))
        return quads(
            places, sides[0], sides[1], Finish(self.dice.uniform((0.03, 0.08, 0.01), (0.16, 0.25, 0.05)))
        )

    def _refinished(self, surface: Surface, finishes: list[Finish], share: float) -> Surface:
        if not self.chance(share):
            return replace(surface, finish=self.coated(surface.finish.albedo))
        # A slanted projection gives every face some length of the texture.
        uv = surface.vertices @ np.array([[1, 0.1], [0.2, 1], [0.6, 0.7]]) / self.log_uniform(0.3, 1.5)
        return replace(surface, finish=self.pick(finishes), uv=uv)

    def _timber(self) -> np.ndarray:
        return self.log_uniform(0.04, 0.7) * _WOOD ** self.dice.uniform(0.4, 1.4)

    def _grain(self) -> np.ndarray:
        waves = np.fft.rfft2(self.dice.normal(size=(_TEXTURE_SIDE, _TEXTURE_SIDE)))
        streaks = np.fft.irfft2(waves * np.exp(-np.arange(waves.shape[1]) / self.dice.uniform(1, 5)))
        return np.exp(
            streaks[..., None] / streaks.std() * self.dice.uniform(0.04, 0.25) * np.array([1, 1.15, 1.3])
        )
