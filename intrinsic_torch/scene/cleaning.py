"""Painting the objects out of background images."""

import torch
from torch import Tensor

from intrinsic_torch.scene.grids import fill_holes
from intrinsic_torch.scene.objects import Evidence
from intrinsic_torch.scene.resampling import from_cells, log_cells
from intrinsic_torch.scene.view import HIGHEST, LOWEST

DONORS = 5


def without_objects(
    backgrounds: list[Tensor], reflectance: Tensor, known: Tensor | None = None, wanted: slice = slice(None)
) -> list[Tensor]:
    """(h, w, C) backgrounds, given in order of time, with the empty scene painted over their objects.

    `known` holds the log cells of backgrounds that are clean already, to compare with.
    Only the `wanted` ones are returned; the others serve as evidence.
    """
    surfaces = log_cells([reflectance])
    evidence = Evidence(
        backgrounds,
        reflectance,
        log_cells(backgrounds) - surfaces,
        None if known is None else known - surfaces,
    )
    holes = evidence.objects().split(1)
    # The reflectance has no shadows, so a second coat takes them from the most similar backgrounds.
    first = [_painted(each, reflectance, hole) for each, hole in zip(backgrounds, holes, strict=True)]
    ranked = evidence.differing[:, : len(first)].topk(min(DONORS, len(first) - 1), largest=False).indices
    return [
        _painted(each, _donor([(first[index], holes[index]) for index in donors]), hole)
        if hole.any()
        else each
        for each, donors, hole in zip(
            backgrounds[wanted], ranked[wanted].tolist(), holes[wanted], strict=True
        )
    ]


def _donor(candidates: list[tuple[Tensor, Tensor]]) -> Tensor:
    """A blend of painted backgrounds, best first, that avoids their own holes."""
    weights = torch.cat([(1.002 - holes) / (rank + 1) ** 2 for rank, (_, holes) in enumerate(candidates)])
    pictures = torch.stack([picture for picture, _ in candidates])
    return from_cells(weights / weights.sum(0), pictures).mul_(pictures).sum(0)


def _painted(background: Tensor, donor: Tensor, holes: Tensor) -> Tensor:
    """The background with the donor in its holes, relit to meet their rims."""
    if not holes.any():
        return background
    like = background[None].float()
    relight = fill_holes(log_cells([background]) - log_cells([donor]), 1 - holes).exp_()
    painted = like.lerp(from_cells(relight, like).mul_(donor), from_cells(holes, like))
    return painted[0].clamp_(LOWEST, HIGHEST).half()
