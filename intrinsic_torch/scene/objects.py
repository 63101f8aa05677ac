"""Finding the people and vehicles in background images, so that they are never learned as light."""

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.scene.grids import (
    box_mean,
    dilate,
    fill_holes,
    from_cells,
    smooth_part,
    spatial_median,
    to_cells,
)
from intrinsic_torch.scene.view import HIGHEST, LOWEST

FAINTEST = 0.05  # The least log contrast that counts as an object.
SAME_LIGHT = 0.08  # Two backgrounds share a light if no more than this share of them differs.
MOST_PEERS = 12


def without_objects(
    backgrounds: list[Tensor], reflectance: Tensor, known: Tensor | None = None
) -> list[Tensor]:
    """(h, w, C) backgrounds, given in order of time, with the reflectance painted over their objects.

    `known` holds the log cells of backgrounds that are clean already, to compare with.
    """
    surfaces = _log_cells([reflectance])
    light = _log_cells(backgrounds) - surfaces
    detail = _without_soft_light(light)
    passing, expected = _passing(
        detail, detail if known is None else torch.cat([detail, _without_soft_light(known - surfaces)])
    )
    standing = _standing(torch.where(passing, expected, detail))
    covering = _covering(backgrounds, reflectance) & (_strength(detail) > FAINTEST)
    found = _tidy(passing, standing, covering)
    clear = 1 - dilate(found)
    filled = fill_holes(light, clear)
    cleaned = []
    for background, share, patch in zip(
        backgrounds, (1 - clear).split(1), filled.exp_().split(1), strict=True
    ):
        like = background[None]
        painted = torch.lerp(like.float(), from_cells(patch, like) * reflectance, from_cells(share, like))
        cleaned.append(painted[0].clamp_(LOWEST, HIGHEST).half())
    return cleaned


def _tidy(passing, standing, covering):
    found = (passing | standing | covering).float()
    return found * (dilate((box_mean(found) > 0.5).float()))


def _log_cells(pictures: list[Tensor]) -> Tensor:
    return torch.cat([to_cells(picture[None].float()) for picture in pictures]).log_()


def _strength(cells: Tensor) -> Tensor:
    return cells.square().mean(1, keepdim=True).sqrt_()


def _without_soft_light(light: Tensor) -> Tensor:
    detail = light - spatial_median(light)
    for _ in range(2):
        weights = 1 / (1 + (_strength(detail) / 0.08).square()).square()
        detail = detail - smooth_part(detail, weights, 0.15)
    return detail


def _threshold(changes: Tensor) -> Tensor:
    """Objects are few: where much of the picture changed, the light did, and only more counts."""
    return (2.5 * changes.flatten(1).quantile(0.8, dim=1)).clamp(min=FAINTEST).view(-1, 1, 1, 1)


def _match_depth(details: Tensor, target: Tensor) -> Tensor:
    """Scale each of `details` to fit `target`: cloud makes the same shadows fainter."""
    product, energy = (details * target).mean(1, keepdim=True), details.square().mean(1, keepdim=True)
    weights = 1 / (energy + target.square().mean(1, keepdim=True) + 0.01)
    for _ in range(2):
        depth = ((weights * product).mean((2, 3), keepdim=True) + 0.01) / (
            (weights * energy).mean((2, 3), keepdim=True) + 0.01
        )
        matched = details * depth.clamp(0, 3)
        weights = 1 / ((matched - target).square().mean(1, keepdim=True) * 10 + energy + 0.01)
    return matched


def _passing(detail: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Cells that differ from the other backgrounds under the same light, and what those show there."""
    step = max(1, round((detail[0, 0].numel() / 1000) ** 0.5))
    thumbnails = others[..., ::step, ::step].mean(1, keepdim=True)
    expected = torch.empty_like(detail)
    for index, target in enumerate(detail.split(1)):
        own = thumbnails[index : index + 1]
        differing = ((_match_depth(thumbnails, own) - own).abs() > FAINTEST).float().mean((1, 2, 3))
        differing[index] = 2
        peers = (differing <= SAME_LIGHT).nonzero()[:, 0].tolist()
        peers = peers[:: max(1, len(peers) // MOST_PEERS)]
        beside = [other for other in (index - 1, index + 1) if 0 <= other < len(detail)]
        peers = sorted({*peers, *beside, *differing.topk(2, largest=False).indices.tolist()})
        ordered = _match_depth(others[peers], target).sort(0).values
        trimmed = (len(peers) - 1) // 3
        expected[index] = target[0].clamp(ordered[trimmed], ordered[-1 - trimmed])
    difference = _strength(detail - expected)
    return difference > _threshold(difference), expected


def _standing(detail: Tensor) -> Tensor:
    """Cells that change at a stroke, followed through time for as long as they stay that way."""
    jumps = _strength(detail[1:] - _match_depth(detail[:-1], detail[1:]))
    nearby = F.pad(dilate(jumps, 2), (0, 0) * 3 + (2, 2))
    usual = (
        torch.stack([nearby[start : start + len(jumps)] for start in (0, 1, 3, 4)]).topk(2, dim=0).values[1]
    )
    abrupt = (jumps > _threshold(jumps)) & (jumps > 2 * usual)
    return _follow(detail, abrupt) | _follow(detail.flip(0), abrupt.flip(0)).flip(0)


def _follow(detail: Tensor, abrupt: Tensor) -> Tensor:
    held = torch.zeros_like(detail[:, :1], dtype=torch.bool)
    strength = _strength(detail)
    without, with_object = detail[:1], detail[:1]
    for now in range(1, len(detail)):
        before, current = detail[now - 1 : now], detail[now : now + 1]
        stays = held[now - 1] & (_strength(current - with_object) < _strength(current - without))
        arrives = abrupt[now - 1] & (strength[now] > strength[now - 1]) & ~held[now - 1]
        without = torch.where(arrives, before, without)
        with_object = torch.where(arrives, current, with_object)
        held[now] = (stays | arrives)[0]
    return held


def _covering(backgrounds: list[Tensor], reflectance: Tensor) -> Tensor:
    """Cells whose texture is not the scene's. Light changes how bright a texture is, not its pattern."""
    known = _edge_directions(reflectance)
    sums = []
    for background in backgrounds:
        seen = _edge_directions(background)
        sums.append(
            to_cells(
                torch.stack([(seen * known).sum(0), (seen.square() + known.square()).sum(0) / 2], -1)[None]
            )
        )
    shared, present = box_mean(torch.cat(sums)).split(1, 1)
    agreement = (shared + 0.03) / (present + 0.03)
    return agreement < 0.45 * agreement.flatten(1).quantile(0.7, dim=1).view(-1, 1, 1, 1)


def _edge_directions(picture: Tensor) -> Tensor:
    """(2, H, W) gradients, levelled so that one shadow's edge cannot outweigh the texture around it."""
    grey = F.pad(picture[..., picture.shape[2] // 2].float().log()[None], (1, 1, 1, 1), mode="replicate")[0]
    gradient = torch.stack([grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]])
    return gradient * (gradient.square().sum(0) + 0.08**2).rsqrt()
