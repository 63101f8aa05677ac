"""Connected regions of unusual change in a run of cell grids, and what can be measured about each."""

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.scene.grids import box_mean, dilate, magnitude

FAINTEST = 0.045  # The least log contrast that counts as an object.
RARITY = 2.5  # How many times the usual change at its place an object makes.


class Blobs:
    """The regions of one (C, h, w) change. `core` marks their own cells; `labels` includes a rim."""

    def __init__(self, change: Tensor, core: Tensor, labels: Tensor, usual: Tensor) -> None:
        self._shape, self._core = labels.shape, core
        self._places = labels.flatten().nonzero()[:, 0]
        names, self._members = labels.flatten()[self._places].unique(return_inverse=True)
        self._count, self._pattern = len(names), edges(change[None])[0][:, self._places]
        strength = magnitude(change[None])[0]
        self.size, rim = self._total(core), self._total(1 - core)
        self.contrast = self.mean(strength)
        rim_contrast = self._total(strength * (1 - core)) / rim.clamp(min=1)
        rows, columns = (
            line.float() for line in torch.meshgrid(*map(torch.arange, core.shape[1:]), indexing="ij")
        )
        spread = sum(
            self.mean(line.to(core).square()) - self.mean(line.to(core)).square() for line in (rows, columns)
        )
        self.compact = spread < 0.4 * self.size  # A square has 1/6, and a strip 4.5 times its width has 0.4.
        self.startling = (self.contrast > 14 * self.mean(usual)) & (self.size >= 6)
        # Solid, and with nothing going on around it. A sweeping shadow leaves strips that fade out.
        self.clean_cut = (rim_contrast < 0.22 * self.contrast) & (self.size > 0.85 * rim) & (self.size >= 15)

    def mean(self, plane: Tensor) -> Tensor:
        return self._total(plane * self._core) / self.size

    def presence(self, grid_edges: Tensor) -> Tensor:
        """(N, blobs): how much of each blob's pattern of edges is in each of some grids. 1 is all of it."""
        seen, energy = grid_edges[..., self._places], self._pattern.square().sum(0)
        # Where a far stronger edge crosses, such as a shadow's, the cell has no say.
        trust = 1 / (1 + (seen.square().sum(1) / (5 * energy + 1e-4)).square())
        votes = torch.stack([(seen * self._pattern).sum(1), energy.expand_as(trust)]) * trust
        shared, whole = votes.new_zeros(2, len(seen), self._count).index_add_(2, self._members, votes)
        return shared / (whole + 1e-6)

    def cells(self, chosen: Tensor) -> Tensor:
        """(N, blobs) choices as (N, 1, h, w) masks."""
        grids = chosen.new_zeros(len(chosen), self._shape.numel())
        grids[:, self._places] = chosen[:, self._members]
        return grids.view(-1, *self._shape)

    def _total(self, plane: Tensor) -> Tensor:
        return plane.new_zeros(self._count).index_add_(0, self._members, plane.flatten()[self._places])


def find_blobs(changes: Tensor) -> list[Blobs]:
    """For each of a run of changes, the regions where it is far larger than those just before and after."""
    strength = magnitude(changes)
    nearby = F.pad(box_mean(strength), (0, 0) * 3 + (3, 3), value=torch.nan)
    around = torch.stack([nearby[start : start + len(changes)] for start in (0, 1, 2, 4, 5, 6)], -1)
    usual = around.nanmedian(-1).values.nan_to_num()
    # Objects are few: where much of the picture changed, the light did, and only more counts.
    least = (RARITY * strength.flatten(1).quantile(0.8, dim=1)).clamp(min=FAINTEST).view(-1, 1, 1, 1)
    unusual = ((strength > least) & (strength > RARITY * usual)).float()
    cores = unusual * dilate((box_mean(unusual) > 0.4).float())
    inside = dilate(cores)
    labels = inside * torch.arange(1, inside[0].numel() + 1, device=inside.device).view_as(inside[0])
    while not torch.equal(labels, spread := dilate(dilate(labels).mul_(inside)).mul_(inside)):
        labels = spread
    return [Blobs(*each) for each in zip(changes, cores, labels, usual, strict=True)]


def edges(cells: Tensor) -> Tensor:
    """(N, 2C, h·w) differences across each cell of (N, C, h, w) grids."""
    padded = F.pad(cells, (1, 1, 1, 1), mode="replicate")
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    return torch.cat([down, across], 1).flatten(2)
