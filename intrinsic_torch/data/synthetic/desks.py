"""Thumbnails of pages that lie on desks, floors and laps, with where the page and its writing are."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.data.synthetic import shadows
from intrinsic_torch.data.synthetic.canvas import Canvas, coverage, look_up, repeat
from intrinsic_torch.data.synthetic.layouts import Typesetter
from intrinsic_torch.data.synthetic.pages import cast_light, paper_relief
from intrinsic_torch.data.synthetic.paints import colours, pattern, tint
from intrinsic_torch.images.colour import linear_to_srgb
from intrinsic_torch.images.filters import box_mean, halve

MADE_AT_ONCE = 16
GAMMA = 2.2
"""Everything here is sRGB, in which light still multiplies, to the power of one over this."""


class _Plane(NamedTuple):
    """Coordinates that run from -1 to 1 across a sheet, and about how many pixels a unit of each is."""

    u: Tensor
    v: Tensor
    across: Tensor
    down: Tensor

    def inside(self) -> Tensor:
        """The distance inside the sheet's edge, in pixels."""
        return torch.minimum((1 - self.u.abs()) * self.across, (1 - self.v.abs()) * self.down)

    def moved(self, shift: Tensor, angle: Tensor, size: Tensor) -> "_Plane":
        u, v = self.u - shift[:, :1], self.v - shift[:, 1:]
        shear = angle.sin() * self.down / self.across, angle.sin() * self.across / self.down
        u, v = u * angle.cos() + v * shear[0], v * angle.cos() - u * shear[1]
        return _Plane(u / size[:, :1], v / size[:, 1:], self.across * size[:, :1], self.down * size[:, 1:])


class DeskPhotos:
    """Prints, surfaces and lights are made once, `variety` of each; a photo only arranges them.

    A photo is squeezed to a square. Its target, at half size, is the page, then the writing on any sheet.
    The page is the top sheet, or both leaves of a book, and includes what a hand or a pen hides of it.
    """

    def __init__(self, photos: Sequence[Tensor], size: int, variety: int, generator: torch.Generator) -> None:
        self.size = size
        self.photos = torch.stack(
            [F.interpolate(each[None], (256, 256), mode="bilinear", antialias=True)[0] for each in photos]
        )

        def made(make: Callable[[Canvas], Tensor], count: int) -> Tensor:
            canvas = Canvas(min(count, MADE_AT_ONCE), size, generator)
            return torch.cat([make(canvas) for _ in range(0, count, MADE_AT_ONCE)])

        typesetter = Typesetter(self.photos, min(variety, 48), generator)
        self.prints = torch.stack([typesetter.page() for _ in range(variety)])
        self.surfaces = made(_surface, variety)
        self.lights = made(lambda canvas: _level(cast_light(canvas)), -(-variety // 3))
        self.reliefs = made(lambda canvas: _level(paper_relief(canvas, *canvas.axes())), -(-variety // 6))
        self.things = made(_things, -(-variety // 3))

    def __call__(self, count: int, generator: torch.Generator) -> Batch:
        canvas = Canvas(count, self.size, generator)
        scanned = canvas.chance(0.09)
        shot = 1 - scanned
        plane, book = _view(canvas, scanned), canvas.chance(0.17) * shot
        paper = canvas.uniform(0.8, 1) * tint(canvas, canvas.uniform(0, 0.3) ** 2)
        picture = self._desk(canvas, plane, paper, book)

        # Other sheets: the rest of a stack, or one that strays into the frame.
        stacked = canvas.chance(0.5)
        heading = canvas.uniform(0, 2 * math.pi)
        astray = torch.cat([heading.cos(), heading.sin()], 1)
        astray = astray / astray.abs().amax(1, keepdim=True) * canvas.uniform(1.4, 2.5)
        shift = torch.lerp(astray, 0.05 * canvas.normal(2), stacked)
        other = plane.moved(shift, canvas.normal() * (0.3 - 0.26 * stacked), canvas.uniform(0.95, 1.05, 2))
        shown = coverage(other.inside()) * canvas.chance(0.22) * shot
        print_, writing = look_up(canvas.pick(self.prints), other.u, other.v, "border").split(3, 1)
        picture = torch.lerp(picture, print_ * paper * canvas.uniform(0.85, 1.02), shown)
        writing = writing * shown

        plane, creases = _bent(canvas, plane, shot)
        sheet, inside = self._sheet(canvas, plane, book)
        # A sheet throws a shadow where it lifts off the desk.
        lift = canvas.log_uniform(0.4, 4) * (0.6 * _waves(canvas, 1)).exp()
        away = (plane.u * canvas.normal() + plane.v * canvas.normal()).clamp(-1, 1)
        picture = picture * (1 - canvas.uniform(0.03, 0.6) * coverage(inside + lift * away, 1 + 2 * lift))
        page = torch.maximum(coverage(inside, canvas.uniform(0.8, 1.8)), scanned) * canvas.chance(0.98)
        relief = torch.lerp(creases * canvas.pick(self.reliefs), torch.ones(()), scanned)
        picture = torch.lerp(picture, sheet[:, :3] * paper * relief, page)

        skin = torch.tensor([0.9, 0.68, 0.56]).view(1, 3, 1, 1) * canvas.uniform(0.4, 1) * tint(canvas, 0.04)
        thing, form = canvas.pick(self.things).split(1, 1)
        thing = thing * canvas.chance(0.45) * shot
        picture = torch.lerp(picture, canvas.either(0.5, skin, _paint(canvas)) * form, thing)
        light = torch.lerp(
            torch.ones(()), canvas.pick(self.lights), canvas.uniform(0.2, 1.6).clamp_max(1) * shot
        )
        writing = torch.lerp(writing, sheet[:, 3:], page) * (1 - thing)
        return Batch(_record(canvas, picture * light, scanned), halve(torch.cat([page, writing], 1)))

    def _desk(self, canvas: Canvas, plane: _Plane, paper: Tensor, book: Tensor) -> Tensor:
        """Two surfaces that meet in a straight edge, and perhaps a mat, a frame or a book's leaves."""
        photo = canvas.spread(canvas.pick(self.photos) / 255, canvas.log_uniform(0.6, 3))
        made = canvas.pick(self.surfaces) * tint(canvas, 0.04)
        pale = paper * canvas.uniform(0.72, 1.03) * tint(canvas, 0.03)
        pale = pale * torch.lerp(
            torch.ones(()), made / made.mean((2, 3), keepdim=True), canvas.uniform(0, 0.5)
        )
        made = canvas.either(0.25, pale, made)
        angle = canvas.either(
            0.6, 0.1 * canvas.normal() + canvas.chance(0.5) * math.pi / 2, canvas.uniform(0, 3)
        )
        along = (plane.u * angle.cos() + plane.v * angle.sin()) * canvas.normal().sign()
        beyond = coverage((along - canvas.uniform(0.6, 1.7)) * plane.across) * canvas.chance(0.4)
        desk = torch.lerp(made, photo, (beyond - canvas.chance(0.3)).abs())
        rim = canvas.log_uniform(0.02, 1.3) * canvas.uniform(0.5, 1.5, 2)
        backing = plane.moved(rim * canvas.uniform(-1, 1, 2), 0.02 * canvas.normal(), 1 + rim)
        cover = canvas.either(0.5, _paint(canvas), canvas.pick(self.surfaces))
        desk = torch.lerp(desk, cover, coverage(backing.inside()) * canvas.chance(0.25))
        leaves = paper * (canvas.uniform(0.6, 0.9) + 0.05 * (plane.u * canvas.uniform(60, 200)).sin())
        block = plane._replace(u=plane.u / canvas.uniform(1, 1.2), v=plane.v * canvas.uniform(0.98, 1.04))
        return torch.lerp(desk, leaves, coverage(block.inside()) * book * canvas.chance(0.6))

    def _sheet(self, canvas: Canvas, plane: _Plane, book: Tensor) -> tuple[Tensor, Tensor]:
        """The print with its writing, and the distance inside its edge. A book has a second leaf."""
        # The spine is the middle of what is framed, or its left edge. Loose sheets lie a little apart.
        half = canvas.either(0.5, torch.ones_like(book), torch.full_like(book, 2.0))
        u = torch.lerp(plane.u, (plane.u + half - 1) / half, book)
        loose = canvas.chance(0.15)
        arch = (1 - (-u.abs() * canvas.uniform(3, 9)).exp() - 0.5 * u.abs()) * book * (1 - loose)
        v = plane.v * (1 - arch * canvas.uniform(0, 0.08)) + arch * 0.05 * canvas.normal()
        across = plane.across * torch.lerp(torch.ones(()), half, book)
        inside = _Plane(u, v, across, plane.down).inside()
        inside = torch.minimum(inside, (u.abs() - canvas.uniform(0, 0.1)) * across + 1e3 * (1 - book * loose))
        dog_ear = (2 - u - v - canvas.uniform(0, 0.2)) * across * 0.7
        inside = torch.minimum(inside, dog_ear + 1e3 * canvas.chance(0.88))
        leaf = torch.lerp(u, 2 * u - u.sign(), book)
        # Two prints side by side, so that one look-up serves both leaves.
        prints = torch.cat([canvas.pick(self.prints), canvas.pick(self.prints)], 3)
        sheet = look_up(
            prints, (leaf.clamp(-0.99, 0.99) + torch.lerp(torch.ones(()), u.sign(), book)) / 2, v, "border"
        )
        gutter = (-u.abs() * across / canvas.log_uniform(1, 10)).exp() * canvas.uniform(0.15, 0.7) * book
        sheet[:, :3] *= 1 - gutter
        return sheet, inside


def _view(canvas: Canvas, scanned: Tensor) -> _Plane:
    """A sheet in perspective. It lies within the frame, runs off it or fills it."""
    shot = 1 - scanned
    aspect = canvas.uniform(-0.3, 0.3).exp()
    frame = torch.cat([aspect, 1 / aspect], 1)
    near = canvas.either(0.72, canvas.uniform(0.85, 1.2), canvas.uniform(1.2, 2.2))
    fill = canvas.either(0.66, 0.92 - 0.55 * canvas.uniform() ** 1.5, near)
    shape = (0.1 * canvas.normal(2)).exp()
    shape[:, :1] *= canvas.either(0.18, canvas.uniform(0.35, 0.8), torch.ones_like(fill))
    half = frame * torch.lerp(fill * shape, canvas.uniform(0.97, 1.1), scanned)
    centre = canvas.normal(2) * (0.03 + 0.2 * (1 - fill).abs()) * shot
    x, y = (axis * (2 / canvas.size) for axis in canvas.pixels())
    x, y = (x - centre[:, :1]) * frame[:, :1], (y - centre[:, 1:]) * frame[:, 1:]
    tilt = canvas.normal(2).clamp(-2, 2) * canvas.uniform(0, 0.17) * shot
    depth = (1 + x * tilt[:, :1] + y * tilt[:, 1:]).clamp_min(0.2)
    roll = canvas.either(0.75, canvas.normal() * canvas.uniform(0, 0.15), canvas.uniform(-0.8, 0.8))
    roll = roll * (shot + 0.05 * scanned)
    u, v = (x * roll.cos() + y * roll.sin()) / depth, (y * roll.cos() - x * roll.sin()) / depth
    return _Plane(u / half[:, :1], v / half[:, 1:], *(half / frame * canvas.size / 2).split(1, 1))


def _bent(canvas: Canvas, plane: _Plane, shot: Tensor) -> tuple[_Plane, Tensor]:
    """The sheet curled and folded, and the steps in brightness at its folds."""
    curl = _waves(canvas, 2) * canvas.uniform(0, 0.22) ** 2 * canvas.chance(0.6) * shot
    folded = canvas.chance(0.3) * shot
    first, second = plane.u - 0.2 * canvas.normal(), plane.v - 0.3 * canvas.normal()
    u = (
        plane.u
        + curl[:, :1]
        + (second.abs() - 0.5) * (0.05 * canvas.normal() + 0.04 * canvas.normal() * plane.u) * folded
    )
    v = plane.v + curl[:, 1:] + (first.abs() - 0.5) * 0.05 * canvas.normal() * folded
    steps = (first * 60).tanh() * canvas.normal() + (second * 60).tanh() * canvas.normal()
    return plane._replace(u=u, v=v), 1 + (0.045 * steps - 0.04) * folded


def _waves(canvas: Canvas, channels: int) -> Tensor:
    coarse = F.interpolate(canvas.normal(channels, 4), size=20, mode="bicubic")
    return F.interpolate(coarse, size=canvas.size, mode="bilinear")


def _paint(canvas: Canvas) -> Tensor:
    return linear_to_srgb(colours(canvas))


def _surface(canvas: Canvas) -> Tensor:
    """Wood, stone, carpet, tiles, cloth, a keyboard's grid or a plain top."""
    u, v = canvas.axes()
    wooden = canvas.chance(0.4)
    brown = torch.tensor([1.0, 0.74, 0.5]).view(1, 3, 1, 1) ** canvas.uniform(0.3, 1.6) * canvas.uniform(
        0.25, 0.95
    )
    base = torch.lerp(_paint(canvas), brown, wooden)
    stretch = torch.lerp(canvas.log_uniform(1, 2), canvas.log_uniform(6, 40), wooden)
    grain = canvas.noise(canvas.log_uniform(0.8, 5), stretch=stretch) * canvas.log_uniform(0.005, 0.2)
    stains = canvas.noise(canvas.log_uniform(5, 40), stretch=stretch.sqrt()) * canvas.log_uniform(0.005, 0.12)
    width = canvas.log_uniform(15, 90)
    planks = 0.08 * ((v / width + 0.5).floor() ** 2).sin() - 0.4 * coverage(
        repeat(v, width) - width / 2 + 0.5
    )
    surface = base * (grain + stains + planks * canvas.chance(0.25)).exp()
    bend = _waves(canvas, 2) * canvas.uniform(0, 2.5) ** 2
    weave = pattern(canvas, 1.6 * u + bend[:, :1], 1.6 * v + bend[:, 1:]) * canvas.uniform(0.2, 1)
    surface = torch.lerp(surface, _paint(canvas), weave * canvas.chance(0.35) * (1 - wooden))
    drapes = 1 - 0.25 * canvas.swell(canvas.uniform(15, 50)).abs().clamp_max(2) * canvas.chance(0.15)
    glare = (0.3 * canvas.swell(90.0)).clamp(0, 0.6) * canvas.chance(0.3)
    return torch.lerp(surface * drapes, torch.ones(()), glare).clamp(0.01, 1)


def _things(canvas: Canvas) -> Tensor:
    """The coverage and the shading of a hand, a pen or a phone that reaches in from the frame's edge."""
    u, v = canvas.axes(shift=0)
    size = canvas.uniform(0.06, 0.16) * canvas.size
    u, v = u + canvas.uniform(0.4, 0.7) * canvas.size, v + 0.1 * canvas.normal() * canvas.size
    pen = shadows.slab(canvas, 0.8 * u + 0.6 * v - 0.15 * canvas.size, 0.8 * v - 0.6 * u, size / 2)
    distance = canvas.either(0.6, shadows.hand(canvas, u, v, size), pen)
    return torch.cat([coverage(distance), 1 - 0.35 * (-distance.clamp_min(0) / 2.5).exp()], 1)


def _level(light: Tensor) -> Tensor:
    return (light / light.mean(1, keepdim=True).amax((2, 3), keepdim=True)) ** (1 / GAMMA)


def _record(canvas: Canvas, picture: Tensor, scanned: Tensor) -> Tensor:
    """Exposure, white balance, focus and noise."""
    white = F.avg_pool2d(picture[:, 1:2], 8).amax((2, 3), keepdim=True).clamp_min(0.3)
    gain = (
        torch.lerp(canvas.uniform(0.55, 1.12) * tint(canvas, 0.04), canvas.uniform(0.95, 1.1), scanned)
        / white
    )
    picture = torch.lerp(picture, box_mean(picture), canvas.uniform(-0.3, 0.7)) * gain
    return (picture + canvas.normal(1, canvas.size) * canvas.log_uniform(0.001, 0.012)).clamp(0, 1)
