"""Finding the people and vehicles in background images, so that they are never learned as light.

Everything here works on grids of cells, in logs. `detail` is the light without its smooth part: hard
shadows, and objects. An object adds edges to it, while a moving shadow only moves its edges.
"""

import torch
from torch import Tensor

from intrinsic_torch.scene.blobs import FAINTEST, Blobs, edges, find_blobs
from intrinsic_torch.scene.grids import box_mean, dilate, hard_detail, magnitude, sampled
from intrinsic_torch.scene.resampling import to_cells

SAME_LIGHT = 0.08  # Two backgrounds share a light if no more than this share of them differs.
MOST_PEERS = 12
CALM = 0.08  # The light is calm while less than this share of the picture changes between backgrounds.
CLUTTER = 0.09
AGREEMENT = 0.3  # Below this, a texture is not the scene's.


class Evidence:
    """What a run of backgrounds shows. `known` is the log light of others that are clean already."""

    def __init__(
        self, backgrounds: list[Tensor], reflectance: Tensor, light: Tensor, known: Tensor | None
    ) -> None:
        self._others = hard_detail(light if known is None else torch.cat([light, known]))
        self._detail = self._others[: len(light)]
        self._edges = edges(self._detail)
        self._agreement, self._clutter = _textures(backgrounds, reflectance)
        self._jumps = self._detail[1:] - _match_depth(self._detail[:-1], self._detail[1:])
        changing = (magnitude(self._jumps) > FAINTEST).float().mean((1, 2, 3)).cpu()
        self._calm = [
            bool(changing[max(0, index - 3) : index + 3].median() < CALM) for index in range(len(light))
        ]
        self.differing = _disagreement(self._detail, self._others)
        """(N, M): the share of each background that another's light cannot explain."""

    def objects(self) -> Tensor:
        """(N, 1, h, w) ones on the objects."""
        by_time = (self._passing() | self._standing()).float()
        found = torch.maximum(by_time, torch.maximum(self._cluttered(), self._discoloured()))
        return -dilate(-dilate(found))

    def _passing(self) -> Tensor:
        """Blobs that the other backgrounds under the same light do not have."""
        surplus = torch.empty_like(self._detail)
        for index, target in enumerate(self._detail.split(1)):
            alike = (self.differing[index] <= SAME_LIGHT).nonzero()[:, 0].tolist()
            closest = self.differing[index].topk(2, largest=False).indices.tolist()
            beside = [other for other in (index - 1, index + 1) if 0 <= other < len(surplus)]
            peers = sorted({*alike[:: max(1, len(alike) // MOST_PEERS)], *closest, *beside})
            ordered = _match_depth(self._others[peers], target).sort(0).values
            trimmed = (len(peers) - 1) // 3
            surplus[index] = target[0] - target[0].clamp(ordered[trimmed], ordered[-1 - trimmed])
        usual = self._agreement.median(0).values
        found = []
        for index, blobs in enumerate(find_blobs(surplus)):
            added = (blobs.presence(self._edges[index : index + 1]) - 1).abs() < 0.35
            found.append(blobs.cells(self._believed(blobs, added, index, usual)))
        return torch.cat(found)

    def _standing(self) -> Tensor:
        """Blobs that come or go at a stroke, in every background that holds their pattern."""
        found = torch.zeros_like(self._agreement, dtype=torch.bool)
        for before, blobs in enumerate(find_blobs(self._jumps)):
            presence = blobs.presence(self._edges)
            for first, step in ((before + 1, 1), (before, -1)):
                times = torch.arange(first, len(found) if step > 0 else -1, step, device=found.device)
                there = step * presence[times]
                added = (there[0] > 0.7) & (presence[first - step].abs() < 0.3)
                believed = self._believed(blobs, added, first, self._agreement[first - step])
                gone = (there < 0.2) | ((there < 0.45) & (there.roll(-1, 0) < 0.45))
                found[times] |= blobs.cells((gone.cumsum(0) == 0) & believed)
        return found

    def _believed(self, blobs: Blobs, added: Tensor, index: int, otherwise: Tensor) -> Tensor:
        """Restless light makes blobs too, so then a blob must also be clean-cut, startling or opaque."""
        if self._calm[index]:
            return added
        hidden = blobs.mean(otherwise - self._agreement[index])
        # Low sun hides the texture of facades too, so the blob must lose more than most of the frame does.
        hides = (
            (hidden > 0.25 + 1.5 * (otherwise - self._agreement[index]).quantile(0.9))
            & (blobs.contrast > 0.2)
            & (blobs.size >= 6)
        )
        return added & blobs.compact & (blobs.clean_cut | blobs.startling | hides)

    def _discoloured(self) -> Tensor:
        """Solid patches off the line of colours that runs from each background's shade to its sunlight."""
        brightness = self._detail.mean(1, keepdim=True)
        colour = self._detail - brightness
        weights = (brightness.square() + 0.04).reciprocal()
        for _ in range(2):
            slope = (weights * colour * brightness).sum((2, 3), keepdim=True) / (
                weights * brightness.square()
            ).sum((2, 3), keepdim=True).add(1e-6)
            stray = magnitude(colour - slope * brightness)
            weights = (brightness.square() + 0.04 + 30 * stray.square()).reciprocal()
        usual = stray.flatten(1).quantile(0.9, dim=1).view(-1, 1, 1, 1)
        found = (stray > 0.04 + 2.5 * usual).float()
        found *= dilate((box_mean(found) > 0.7).float(), 2)
        # A patch is still there in the next background, and the last, if its colour is.
        stays = magnitude(colour.diff(dim=0)) < 0.4 * magnitude(colour[1:] + colour[:-1]) / 2
        stays &= torch.minimum((stray - usual)[1:], (stray - usual)[:-1]) > 0.03
        for index in range(len(stays)):
            found[index + 1].clamp_(min=found[index] * stays[index])
        for index in reversed(range(len(stays))):
            found[index].clamp_(min=found[index + 1] * stays[index])
        return dilate(found)

    def _cluttered(self) -> Tensor:
        """Patches of strong new edges in every direction, such as cars whose arrival was not seen."""
        foreign = self._agreement < AGREEMENT
        found = ((self._clutter > CLUTTER) & foreign).float()
        found *= dilate((box_mean(found) > 0.7).float())
        # Where such patches are common, as in a car park, far less is needed to believe in another.
        busy = box_mean(found.mean(0, keepdim=True), 3) > 0.08
        likely = ((self._clutter > CLUTTER / 4) & (self._agreement < 1.5 * AGREEMENT)).float()
        return dilate(likely * torch.maximum(dilate(found, 2), busy.float()))


def _disagreement(detail: Tensor, others: Tensor) -> Tensor:
    """A background's disagreement with itself is set above any other, so that it is not its own peer."""
    thumbnails = sampled(others, 1000).mean(1, keepdim=True)
    shares = [
        ((_match_depth(thumbnails, own) - own).abs() > FAINTEST).float().mean((1, 2, 3))
        for own in thumbnails[: len(detail)].split(1)
    ]
    return torch.stack(shares).cpu() + 2 * torch.eye(len(detail), len(others))


def _match_depth(details: Tensor, target: Tensor) -> Tensor:
    """Scale each of `details` to fit `target`: cloud makes the same shadows fainter."""
    product, energy = (details * target).mean(1, keepdim=True), details.square().mean(1, keepdim=True)
    weights = 1 / (energy + target.square().mean(1, keepdim=True) + 0.01)
    for _ in range(2):
        shared, whole = ((weights * each).mean((2, 3), keepdim=True) + 0.01 for each in (product, energy))
        matched = details * (shared / whole).clamp(0, 3)
        weights = 1 / ((matched - target).square().mean(1, keepdim=True) * 10 + energy + 0.01)
    return matched


def _textures(backgrounds: list[Tensor], reflectance: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell: how well its texture agrees with the reflectance's, and how cluttered the rest is.

    Light changes a texture's brightness and not its pattern, and a shadow's edge runs in one direction.
    """
    known = _gradient(reflectance)
    known_direction = _levelled(known, 0.08)
    known_energy = known_direction.square().sum(0)
    sums = []
    for background in backgrounds:
        seen = _gradient(background)
        direction, (down, across) = _levelled(seen, 0.08), _levelled(seen - known, 0.4)
        shared, present = (direction * known_direction).sum(0), (direction.square().sum(0) + known_energy) / 2
        planes = torch.stack([shared, present, down * down, across * across, down * across])
        sums.append(to_cells(planes[..., None])[:, 0])
    shared, present, vertical, horizontal, diagonal = box_mean(torch.stack(sums)).split(1, 1)
    # The smaller eigenvalue of the structure tensor.
    clutter = (vertical + horizontal) / 2 - torch.hypot((vertical - horizontal) / 2, diagonal)
    return (shared + 0.03) / (present + 0.03), clutter


def _gradient(picture: Tensor) -> Tensor:
    green = picture[None, None, ..., picture.shape[2] // 2]
    return edges(green.float().log()).view(2, *picture.shape[:2])


def _levelled(gradient: Tensor, knee: float) -> Tensor:
    """Gradients limited to length 1, so that one strong edge cannot outweigh the texture around it."""
    return gradient * (gradient.square().sum(0) + knee**2).rsqrt()
