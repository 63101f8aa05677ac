"""The scene's memory: its empty background under each of the lights that it has seen."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.scene.eigenspace import IlluminationEigenspace
from intrinsic_torch.scene.grids import sampled
from intrinsic_torch.scene.resampling import CELL, to_cells

THUMBNAIL_CELLS = 600
NOVELTY = 0.015  # Lights closer than this (root mean square of the logs) count as one.
FEWEST = 8  # Repeats are kept up to this count, because blending them averages their noise.
HALF_LIFE = 64  # A light's claim to its place halves while this many new ones arrive.


class LightTable:
    """(N, h, w, C) `backgrounds` in half precision, oldest first; `serials` counts the lights before each.

    One more row, the last, is the reflectance: the scene under even light.
    """

    def __init__(
        self, backgrounds: list[Tensor], serials: list[int], reflectance: Tensor, cells: Tensor | None = None
    ) -> None:
        """Pass the backgrounds' `cells` if they are known already."""
        self.rows = torch.stack([*backgrounds, reflectance.half()])
        self.serials, self.reflectance = serials, reflectance
        unknown = self.rows if cells is None else self.rows[-1:]
        self.cells = torch.cat(
            [*([] if cells is None else [cells]), *(to_cells(row[None].float()) for row in unknown)]
        )
        self.log_cells = self.cells.log()
        self.thumbnails, self.levels = thumbnails(self.log_cells)
        lines = torch.arange(CELL * self.cells.shape[2], device=self.rows.device)
        self._lines = lines.clamp(max=self.rows.shape[1] - 1)[:, None]
        self.energies = self.thumbnails[:-1].square().sum((1, 2))

    def __len__(self) -> int:
        return len(self.rows) - 1

    @property
    def backgrounds(self) -> Tensor:
        return self.rows[:-1]

    @cached_property
    def eigenspace(self) -> IlluminationEigenspace:
        """Of the log illumination images, camera gain included."""
        return IlluminationEigenspace.fit(self.backgrounds.float().div_(self.reflectance).log_())

    def blend(self, rows: Tensor, weights: Tensor) -> Tensor:
        """The weighted sums of (B, k) rows, read once and without a copy of each.

        They come as (B, lines, w·C), with the last line repeated to fill the last row of cells.
        """
        height, line = self.rows.shape[1], self.rows[0, 0].numel()
        sums = F.embedding_bag(
            torch.add(self._lines, rows[:, None], alpha=height).flatten(0, 1),
            self.rows.view(-1, line),
            per_sample_weights=weights.half()[:, None].expand(-1, len(self._lines), -1).flatten(0, 1),
            mode="sum",
        )
        return sums.view(len(rows), -1, line).float()


def thumbnails(log_cells: Tensor) -> tuple[Tensor, Tensor]:
    """A sample of each grid as (B, C, n) with each channel's mean removed, and the (B,) mean levels."""
    sample = sampled(log_cells, THUMBNAIL_CELLS).flatten(2)
    means = sample.mean(2, keepdim=True)
    return sample - means, means.mean((1, 2))


def choose_lights(patterns: Tensor, serials: list[int], capacity: int) -> list[int]:
    """Which of some thumbnails to keep: the newest, and others that differ, with a bias against old ones."""
    flat = patterns.flatten(1)
    distances = torch.cdist(flat, flat).cpu().fill_diagonal_(torch.inf) / flat.shape[1] ** 0.5
    claims = 0.5 ** ((serials[-1] - torch.tensor(serials, dtype=torch.float32)) / HALF_LIFE)
    kept = list(range(len(flat)))
    while len(kept) > min(FEWEST, capacity):
        among = distances[kept[:-1]][:, kept[:-1]]
        # Of two repeats the later one goes. Otherwise slowly changing light would drag one entry along.
        to_earlier = among.masked_fill(torch.ones_like(among, dtype=torch.bool).triu(), torch.inf).amin(1)
        if to_earlier.min() < NOVELTY:
            del kept[int(to_earlier.argmin())]
        elif len(kept) > capacity:
            del kept[int((among.topk(2, largest=False).values.sum(1) * claims[kept[:-1]]).argmin())]
        else:
            break
    return kept
