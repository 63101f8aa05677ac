"""Surfaces that face different ways, and the sun and shadows on them. Lights are logs of encoded values."""

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, box_distance, coverage, repeat, slopes, soften
from intrinsic_torch.data.synthetic.shadows import slab, window
from intrinsic_torch.images.filters import gaussian_blur

GAMMA = 2.2


def warm(canvas: Canvas, amount: Tensor) -> Tensor:
    """A log colour that is redder by `amount`."""
    return amount * (torch.tensor([1.0, 0, -1], device=canvas.device).view(3, 1, 1) + 0.2 * canvas.normal(3))


def surfaces(canvas: Canvas, photo: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
    """A log albedo and its two-channel tilt: a log photo, with plain ground and facades laid over it."""
    detail = photo - soften(photo, 8)
    # Whatever looks different in a photo is likely to face another way.
    cues = torch.cat([photo - photo.mean((2, 3), keepdim=True), detail, *slopes(photo[:, 1:2])], 1)
    tilt = torch.cat([(cues * canvas.normal(8)).sum(1, keepdim=True) for _ in range(2)], 1).tanh_()
    regions = gaussian_blur(cues[:, :3], canvas.uniform(0.5, 3), 4) * canvas.normal(3)
    regions = (6 * regions.sum(1, keepdim=True) + 2 * canvas.normal()).tanh_()
    tilt = tilt.lerp(regions * canvas.normal(2), canvas.uniform() * canvas.chance(0.5))
    rough = soften(detail[:, 1:2].abs(), 2) * canvas.noise(canvas.uniform(1.2, 4), 2, faceted=True)
    tilt = (tilt + rough * canvas.uniform(0, 4)) * canvas.uniform(0, 1) * canvas.chance(0.8)

    u, v = canvas.axes()
    grain = (texture - soften(texture, 8) * canvas.chance(0.7)) * canvas.log_uniform(0.02, 0.7)
    plain = grain - grain.mean((2, 3), keepdim=True) + canvas.uniform(-1.7, -0.25)
    plain = plain + canvas.normal(3) * canvas.log_uniform(0.01, 0.3)
    lines = coverage(canvas.uniform(0.3, 1.5) - repeat(v, canvas.log_uniform(15, 120)))
    plain = plain + lines * canvas.uniform(-0.3, 0.7) * canvas.chance(0.5)
    is_plain = coverage(u + canvas.uniform(-20, 90)) * canvas.chance(0.5)
    albedo, tilt = photo.lerp(plain, is_plain), tilt * (1 - is_plain)

    built = canvas.chance(0.4)
    for _ in range(3):
        u, v = canvas.axes(0.08 * canvas.normal())
        wall = coverage(box_distance(u, v, canvas.log_uniform(5, 40), canvas.log_uniform(8, 60))) * built
        floors = canvas.log_uniform(2.5, 12)
        windows = coverage(floors / 4 - repeat(canvas.either(0.7, v, u) + 0.1 * canvas.normal() * u, floors))
        side = coverage(u - 12 * canvas.normal())
        paint = (
            canvas.uniform(-1.5, -0.3) + 0.08 * canvas.normal(3) + 0.3 * detail + 0.2 * side * canvas.normal()
        )
        albedo = albedo.lerp(paint - windows * canvas.uniform(-0.1, 0.8), wall)
        facing = 0.6 * (canvas.normal(2) + side * canvas.normal(2)) * (1 - windows * canvas.uniform(0, 1.3))
        tilt = tilt.lerp(facing, wall)
    return albedo.clamp_(max=0.1), tilt


class Sunlight:
    """One sun over each crop, which can be seen a little earlier or later."""

    def __init__(self, canvas: Canvas, tilt: Tensor) -> None:
        self._canvas, self._tilt = canvas, tilt
        self._direction, self._height = canvas.normal(2), canvas.uniform(0.2, 1)
        self._strength = canvas.log_uniform(1, 15)
        low_sun = canvas.uniform(0, 1.3) * canvas.chance(0.25)
        self._colour = warm(canvas, canvas.uniform(-0.03, 0.45) + low_sun).exp()
        u, v = canvas.axes(shift=0.35)
        cell = canvas.log_uniform(8, 60)
        crowns = canvas.swell(cell) + canvas.uniform(0, 0.7) * canvas.noise(
            canvas.uniform(2.5, 7), stretch=canvas.log_uniform(1, 5), faceted=True
        )
        size = canvas.log_uniform(10, 80)
        skyline = u + size * (v / size + canvas.normal()).sin().mul(8).tanh() * canvas.uniform(0, 0.6)
        depth = canvas.among(
            (crowns + canvas.uniform(-0.9, 0.5)) * cell * 0.5,
            skyline,
            canvas.either(0.7, slab(canvas, u, v, size), window(canvas, u, v)),
        )
        # The long shadows of buildings and poles lie side by side, and trees' shadows end in crowns.
        period = canvas.log_uniform(25, 120)
        bars = period * canvas.uniform(0.04, 0.35) - repeat(u + 0.1 * canvas.normal() * v, period)
        bars = torch.minimum(
            bars, v + 0.7 * canvas.normal() * repeat(u, period) + 25 * (u / period * 2).sin() + 20
        )
        depth = canvas.either(0.3, canvas.either(0.5, bars, torch.maximum(depth, bars)), depth)
        u, v = canvas.axes()
        crown = (
            canvas.log_uniform(4, 25)
            - torch.hypot(u * canvas.uniform(0.4, 1), v)
            + 2 * crowns * canvas.uniform()
        )
        depth = canvas.either(0.3, torch.maximum(depth, crown), depth)
        # A shadow's edge jumps where the surface does.
        self._depth = depth + tilt[:, :1] * canvas.uniform(-10, 10) - 1000 * canvas.chance(0.15)
        self._travel = canvas.swell(40.0) + canvas.normal()
        self._softness = canvas.either(0.75, canvas.log_uniform(1, 6), canvas.log_uniform(6, 50))

    def at(self, hours: Tensor | float = 0.0) -> Tensor:
        canvas = self._canvas
        direction = self._direction + 0.5 * hours * canvas.normal(2)
        facing = (self._height + (self._tilt * direction).sum(1, keepdim=True)).clamp_(0, 1.3)
        direct = facing * coverage(10 * hours * self._travel - self._depth, self._softness)
        strength = self._strength * (0.5 * hours * canvas.normal()).exp()
        return (1 + strength * self._colour * direct).log_() / GAMMA
