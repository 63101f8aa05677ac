"""Training crops for the segmenter: people and vehicles on photos, under imperfectly known light."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.data.batches import Batch, Crops, Pair
from intrinsic_torch.data.camera import Draws, gaussian_blur, jpeg
from intrinsic_torch.scene.grids import box_mean, magnitude
from intrinsic_torch.scene.segmenter import describe
from intrinsic_torch.scene.view import OFFSET

SIDE = 64


class PassersBy:
    """Makes batches whose `observed` is the segmenter's input and whose `target` marks the objects."""

    def __init__(self, photos: list[Pair], device: torch.device) -> None:
        halved = [
            F.avg_pool2d(each.observed.expand(3, -1, -1), factor) for each in photos for factor in (1, 2, 3)
        ]
        self._crops = Crops([Pair("", photo, photo) for photo in halved], device)
        line = torch.arange(SIDE, dtype=torch.float32, device=device)
        self._y, self._x = line.view(1, 1, -1, 1), line.view(1, 1, 1, -1)

    def __call__(self, count: int, generator: torch.Generator) -> Batch:
        draws = Draws(count, generator)
        ground = self._ground(draws)
        frame, covered = ground * self._unknown_light(ground, draws), torch.zeros_like(ground[:, :1])
        exposure = ground.mean((1, 2, 3), keepdim=True).sqrt() * 0.6
        sun = draws.uniform(0.1, 1.0) * draws.chance(0.65) * self._light_colour(draws)
        throw = draws.uniform(-1.3, 1.3), draws.uniform(-0.3, 0.4)
        for share in (0.7, 0.4, 0.25):
            shape, shadow, paint = self._object(draws, throw, exposure, ground)
            present = draws.chance(share)
            frame = torch.lerp(
                frame * (-sun * shadow * present * (1 - covered)).exp(), paint, shape * present
            )
            covered = torch.maximum(covered, shape * present)

        blur, grey = draws.uniform(0.3, 0.9), draws.chance(0.12)
        frame, ground = (
            gaussian_blur(torch.where(grey, each.mean(1, keepdim=True), each), blur, 2)
            for each in (frame, ground)
        )
        grain = draws.log_uniform(0.4, 5) / 255
        restless = self._blotches(draws, 5).sub_(draws.uniform(0.3, 3)).mul_(6).sigmoid_()
        sway = draws.log_uniform(0.02, 0.4) + restless * draws.uniform(0, 1.5)
        frame, empty = (
            self._shaken(each, sway * (1 - covered * own), grain, grey, draws)
            for each, own in ((frame, 1), (ground, 0))
        )
        frame = torch.where(
            draws.chance(0.7), jpeg(frame, draws.uniform(55, 97), draws.chance(0.8)), frame.clamp(0, 1)
        )

        offset = OFFSET / 255
        background = ground.clamp(0, 1) + offset
        usual = box_mean(magnitude(((empty.clamp(0, 1) + offset) / background).log()), 2) * draws.log_uniform(
            0.6, 1.8
        )
        features = describe(((frame + offset) / background).log(), 255 * background[:, 1:2], usual)
        return Batch(features, (gaussian_blur(covered, blur, 2) > 0.3).float())

    def _photo(self, draws: Draws) -> Tensor:
        return self._crops.sample(draws.count, SIDE, draws.generator).observed + 0.03

    def _blotches(self, draws: Draws, cells: int, channels: int = 1) -> Tensor:
        coarse = draws.normal_like(self._x.new_empty(draws.count, channels, cells, cells))
        return F.interpolate(coarse, (SIDE, SIDE), mode="bilinear")

    def _light_colour(self, draws: Draws) -> Tensor:
        """How each channel follows the sun, in logs. It is warmer than the sky, in either channel order."""
        warmth = draws.uniform(-0.05, 0.3) * torch.where(draws.chance(0.8), 1, -1)
        return 1 + warmth * self._x.new_tensor([1, 0, -1]).view(3, 1, 1) + draws.uniform(-0.06, 0.06, 3)

    def _ground(self, draws: Draws) -> Tensor:
        """Two surfaces side by side, from the richly textured to plain tarmac."""
        surfaces = []
        for _ in range(2):
            photo = self._photo(draws).log()
            texture = (photo - photo.mean((2, 3), keepdim=True)) * draws.log_uniform(0.04, 2).clamp(max=1.3)
            surfaces.append(texture.exp() * draws.log_uniform(0.12, 0.7) * draws.log_uniform(0.75, 1.3, 3))
        return surfaces[0].lerp(surfaces[1], self._blotches(draws, 3).mul_(40).sigmoid_())

    def _unknown_light(self, ground: Tensor, draws: Draws) -> Tensor:
        """Patches of sun or shade that were never stored, strips along misplaced shadow edges, and drift."""
        field = self._blotches(draws, 3) + draws.uniform(0, 0.7) * self._blotches(draws, 8)
        field = (field - draws.uniform(0, 1.1)) * draws.log_uniform(4, 30)
        patch = field.sigmoid() - draws.chance(0.35) * (field - draws.uniform(1.5, 6)).sigmoid()
        # The sun picks out some surfaces and not others.
        facing = (ground[:, 1:2] / ground[:, 1:2].mean((2, 3), keepdim=True) - 1).mul_(8).sigmoid_()
        patch = patch * torch.lerp(torch.ones_like(facing), facing, draws.uniform() * draws.chance(0.5))
        depth = draws.uniform(-0.8, 0.8) * draws.chance(0.65) * self._light_colour(draws)
        return (depth * patch + draws.log_uniform(0.004, 0.05) * self._blotches(draws, 4, 3)).exp()

    def _object(
        self, draws: Draws, throw: tuple[Tensor, Tensor], exposure: Tensor, ground: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The shape, the cast shadow and the colours of a person, or of a vehicle seen from any side."""
        person = draws.chance(0.65)
        height = 8 * 10 ** (draws.uniform() ** torch.where(person, 1.5, 2.5))
        width = height * torch.where(person, draws.uniform(0.14, 0.26), draws.log_uniform(0.35, 1.4))
        across = self._x - draws.uniform(0, SIDE)
        up = draws.uniform(4, SIDE - 4) + height / 2 - self._y
        stride, lean, corners = (
            draws.uniform(0, 1.3),
            draws.uniform(-0.6, 0.6) * draws.chance(0.6),
            draws.uniform(),
        )

        def outline(across: Tensor, up: Tensor) -> Tensor:
            x, y = across / width, up / height
            x = x + lean * (y - 0.5)
            body = torch.minimum(
                x.square() + ((y - 0.62) / 0.27).square(), (x / 0.45).square() + ((y - 0.91) / 0.09).square()
            )
            legs = torch.maximum(
                ((x.abs() - 0.3 - stride * (1 - 2 * y)) / 0.48).square(), ((y - 0.27) / 0.27).square()
            )
            side, top = x.square(), (2 * y - 1).square()
            box = torch.maximum(side, top) + corners * torch.minimum(side, top)
            return (torch.where(person, torch.minimum(body, legs), box) < 1).float()

        # The ground point under each height of the object moves along the throw.
        flat = torch.where(throw[1] < 0, -1, 1) * (throw[1].abs() + 0.08)
        shadow = outline((across - throw[0] * up / flat) / (1 + 2 * throw[0].abs() * person), up / flat)
        shadow = gaussian_blur(shadow, draws.uniform(0.4, 1.5), 2)

        def colour() -> Tensor:
            hue = (draws.uniform(-1, 1, 3) * draws.log_uniform(0.03, 0.9)).exp()
            return exposure * draws.log_uniform(0.12, 2.2) * hue

        y = up / height
        two_parts = (
            (y > draws.uniform(0.35, 0.6)) & (person | (across.abs() < 0.7 * width)) & draws.chance(0.8)
        )
        paint = torch.where(two_parts, colour(), torch.where(person & (y > 0.83), colour(), colour()))
        pattern = self._photo(draws)
        paint = paint * (pattern / pattern.mean((2, 3), keepdim=True)) ** draws.log_uniform(0.03, 1.2)
        # Some are faint, and some only tint what lies behind them, as glass does.
        behind = (ground * outline(across, up)).sum((2, 3), keepdim=True) / (
            outline(across, up).sum((2, 3), keepdim=True) + 1e-3
        )
        faint = behind * (draws.uniform(0.12, 0.35) * torch.where(draws.chance(0.5), 1, -1)).exp()
        hue = math.tau * draws.uniform() + self._x.new_tensor([0, 2.1, 4.2]).view(3, 1, 1)
        tinted = ground * (draws.uniform(0.2, 0.55) * hue.cos() - draws.uniform(0, 0.9)).exp()
        paint = torch.where(draws.chance(0.08), faint, torch.where(draws.chance(0.08), tinted, paint))
        return outline(across, up), shadow, paint

    def _shaken(self, pictures: Tensor, sway: Tensor, grain: Tensor, grey: Tensor, draws: Draws) -> Tensor:
        """With sensor noise, and moved by a fraction of a pixel, or by more where leaves sway."""
        down, across = (self._blotches(draws, 12, 2) * sway).clamp_(-1, 1).split(1, 1)
        padded = F.pad(pictures, (1, 1, 1, 1), mode="replicate") / 2
        moved = pictures + down * (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1])
        moved += across * (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2])
        noise = draws.normal_like(pictures)
        return moved + grain * (noise[:, :1] + 0.5 * noise * ~grey)
