"""Random rooms, streets and table tops, each with two groups of lights and somewhere to stand.

Lights are Mitsuba's dictionaries, and mostly white: training mixes and tints the two groups.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from intrinsic_torch.data.synthetic.rendering import fixtures
from intrinsic_torch.data.synthetic.rendering.surfaces import Finish, Surface, box, quads
from intrinsic_torch.data.synthetic.rendering.workshop import Workshop

_SIMPLE_LAYOUTS = 410


class Viewpoint(NamedTuple):
    origin: np.ndarray
    target: np.ndarray
    degrees: float


class Panel(NamedTuple):
    """A surface that glows."""

    surface: Surface
    radiance: float


@dataclass
class Layout:
    viewpoint: Callable[[], Viewpoint] = field(init=False)
    surfaces: list[Surface] = field(default_factory=list)
    key: list[dict[str, Any] | Panel] = field(default_factory=list)  # the sun, or lamps
    fill: list[dict[str, Any] | Panel] = field(default_factory=list)  # the sky, or windows
    sky: ArrayLike = (0.7, 0.7, 0.7)  # the albedo of what lies beyond everything
    subject: int = 0  # a close-up's object is this many of the first surfaces
    nearest: float = 0.0  # a view is blocked if much of it is nearer than this


class _Floor:
    """Keeps pieces from standing in one another."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.taken: list[tuple[np.ndarray, np.ndarray]] = []

    def put(self, piece: list[Surface], position: ArrayLike, turn: float) -> None:
        piece = [each.placed(position, turn) for each in piece]
        low, high = _bounds(piece)
        if not any(((low < top) & (high > bottom)).all() for bottom, top in self.taken):
            self.taken.append((low, high))
            self.layout.surfaces += piece

    def build_in(self, piece: list[Surface], turn: float = 0.0, takes_room: bool = True) -> None:
        """Fixtures may meet one another."""
        piece = [each.placed(0, turn) for each in piece]
        self.layout.surfaces += piece
        if takes_room:
            self.taken.append(_bounds(piece))


def room(shop: Workshop) -> Layout:
    return _furnished(shop, shop.dice.uniform((3.2, 2.4, 3.2), (7, 3.6, 7)), lambda *_: None)


def home(shop: Workshop) -> Layout:
    """A longer room with fixtures, mostly divided, so that one paint is seen both lit and unlit."""
    dice = shop.dice
    size = dice.uniform((3, 2.4, 4.5), (6, 3.8, 9))

    def fit_out(floor: _Floor, plaster: Finish, trim: Finish) -> None:
        for side, (turn, length, depth) in enumerate(_sides(size)):
            choices = [fixtures.stairs, fixtures.panelling, fixtures.shelves] if side else [fixtures.curtains]
            if shop.chance(0.55):
                build = shop.pick(choices)
                piece = [each.placed((0, 0, -depth / 2)) for each in build(shop, length, size[1], trim)]
                floor.build_in(piece, turn, takes_room=build in (fixtures.stairs, fixtures.shelves))
        if shop.chance(0.35):
            floor.build_in(fixtures.beams(shop, size, shop.pick([plaster, trim])))
        if shop.chance(0.7):
            across = 0, 0, dice.uniform(-0.2, 0.2) * size[2]
            for each in fixtures.partition(shop, size[0], size[1], plaster):
                floor.build_in([each.placed(across)])

    layout = _furnished(shop, size, fit_out)
    if shop.chance(0.8):
        layout.surfaces = shop.matched(layout.surfaces)
    return layout


def _furnished(shop: Workshop, size: np.ndarray, fit_out: Callable[[_Floor, Finish, Finish], None]) -> Layout:
    """`fit_out` is given the empty floor, the plaster and the trim."""
    dice, layout = shop.dice, Layout(nearest=1.0)
    x, y, z = np.diag(size)
    flooring = shop.paving() if shop.chance(0.7) else shop.pick([shop.paint, shop.patterned])()
    corner = -(x + z) / 2
    layout.surfaces += [
        quads(corner, x, z, flooring, dice.uniform(1, 2.5)),
        quads(corner + y, x, z, shop.plaster()),
    ]
    floor, plaster, trim = _Floor(layout), shop.plaster(), shop.pick([shop.plaster, shop.wood])()
    fit_out(floor, plaster, trim)
    for side, (turn, length, depth) in enumerate(_sides(size)):
        finish = plaster if shop.chance(0.7) else shop.pick([shop.paint, shop.patterned, shop.paving])(0.1)
        wall, window = _wall(shop, length, size[1], finish, trim, has_window=side == 0 or shop.chance(0.25))
        layout.surfaces += [each.placed((0, 0, -depth / 2)).placed(0, turn) for each in wall]
        layout.fill += [Panel(each.placed((0, 0, -depth / 2)).placed(0, turn), 6) for each in window]
        for _ in range(3):
            piece = shop.furniture(lambda each: each.indoors, 0.6, 2.6)
            along = dice.uniform(-0.4, 0.4) * length, 0, _bounds(piece)[1][2] + 0.05 - depth / 2
            floor.put([each.placed(along) for each in piece], 0, turn)

    def anywhere(low: float, high: float, reach: float = 0.4) -> np.ndarray:
        return dice.uniform(
            (-reach * size[0], low, -reach * size[2]), (reach * size[0], high, reach * size[2])
        )

    for _ in range(dice.integers(2, 7)):
        floor.put(
            shop.furniture(lambda each: each.indoors, 0.5, 1.9), anywhere(0, 0, 0.3), dice.uniform(0, 7)
        )
    for low, high in [each for each in floor.taken if each[1][1] < 1.3][:6]:
        top = dice.uniform(low, high) / 2 + (low + high) / 4
        floor.put(
            shop.furniture(lambda each: each.indoors, 0.12, 0.5),
            (top[0], high[1], top[2]),
            dice.uniform(0, 7),
        )
    if shop.chance(0.5):
        layout.surfaces.append(box(-size * (0.25, 0, 0.2), size * (0.25, 0.004, 0.2), shop.patterned(0), 1.5))

    if shop.chance(0.55):
        towards = _direction(dice.uniform(2.3, 4), dice.uniform(0.2, 0.8))
        layout.key.append(_sun(towards, 9))
        if shop.chance(0.35):
            layout.surfaces.append(shop.foliage(np.array([0, 1.5, -size[2] / 2]) + 4 * towards, 1.8, 500))
    else:
        layout.key += [_lamp(shop, anywhere(1.2, size[1] - 0.3)) for _ in range(dice.integers(1, 4))]
    layout.viewpoint = lambda: Viewpoint(
        eye := anywhere(0.9, 1.9, 0.45), anywhere(0.3, 1.4, 0.25) - eye * (0.5, 0, 0.5), dice.uniform(45, 80)
    )
    return layout


def _sides(size: np.ndarray) -> list[tuple[float, float, float]]:
    """Each wall's turn and length, and the depth of the room before it."""
    width, _, depth = size
    spans = [(width, depth), (depth, width)] * 2
    return [(side * np.pi / 2, *span) for side, span in enumerate(spans)]


def _wall(
    shop: Workshop, length: float, height: float, finish: Finish, trim: Finish, has_window: bool
) -> tuple[list[Surface], list[Surface]]:
    """A wall along x that faces +z, and the glowing pane of any window."""
    dice, end, tile = shop.dice, length / 2, shop.dice.uniform(0.6, 2)
    skirting = box((-end, 0, 0), (end, dice.uniform(0.06, 0.2), 0.02), trim)
    if not has_window:
        wall = [box((-end, 0, -0.2), (end, height, 0), finish, tile), skirting]
        for _ in range(dice.integers(3)):
            side, centre = dice.uniform(0.4, 1.1), dice.uniform((-end + 0.6, 1.4, 0), (end - 0.6, 1.8, 0))
            frame = box(
                (-0.04, -0.04, 0), (side + 0.04, side + 0.04, depth := dice.uniform(0.02, 0.06)), shop.paint()
            )
            picture = quads((0, 0, depth + 0.002), (side, 0, 0), (0, side, 0), shop.picture(), side)
            wall += [each.placed(centre - (side / 2, side / 2, 0)) for each in (frame, picture)]
        return wall, []
    width = dice.uniform(0.25, 0.75) * length
    left, sill, top = dice.uniform(-end + 0.2, end - 0.2 - width), dice.uniform(0.25, 1), height - 0.3
    spans = [
        (-end, 0, left, height),
        (left + width, 0, end, height),
        (left, 0, left + width, sill),
        (left, top, left + width, height),
    ]
    wall = [box((x0, y0, -0.2), (x1, y1, 0), finish, tile) for x0, y0, x1, y1 in spans]
    bars = np.linspace(left, left + width, dice.integers(2, 6))
    wall += [box((at - 0.03, sill, -0.14), (at + 0.03, top, -0.08), trim) for at in bars]
    slats = np.linspace(sill, top, dice.integers(10, 30) if shop.chance(0.3) else dice.integers(2, 5))
    wall.append(quads([(left, at, -0.07) for at in slats], (width, 0, 0), (0, 0.035, 0.01), trim))
    return [*wall, skirting], [
        quads((left, sill, -0.19), (width, 0, 0), (0, top - sill, 0), Finish(np.full(3, 0.7)))
    ]


def street(shop: Workshop) -> Layout:
    dice, layout = shop.dice, Layout(nearest=2.5)
    half, ground = dice.uniform(3, 9), shop.pick([shop.paving, shop.patterned, shop.paint])(0.05)
    layout.surfaces.append(quads((-200, 0, -200), (400, 0, 0), (0, 0, 400), ground, dice.uniform(2, 6)))
    if shop.chance(0.6):
        asphalt, marks = (
            np.full(3, shop.log_uniform(0.04, 0.25)),
            [(-0.08, 0.02, at) for at in range(-40, 40, 5)],
        )
        layout.surfaces.append(box((1.5 - half, 0, -99), (half - 1.5, 0.01, 99), Finish(asphalt)))
        layout.surfaces.append(quads(marks, (0.16, 0, 0), (0, 0, 2.5), Finish(np.full(3, 0.75))))
    for turn in (np.pi / 2, -np.pi / 2):
        for start, end in pairwise(np.cumsum(dice.uniform(6, 14, 7)) - 40):
            front = -half - dice.uniform(0, 2)
            layout.surfaces += [
                each.placed((start, 0, front)).placed(0, turn)
                for each in _house(shop, end - start - dice.uniform(0, 3))
            ]

    def anywhere(low: float, high: float) -> np.ndarray:
        return dice.uniform((-half, low, -10), (half, high, 10))

    floor = _Floor(layout)
    for _ in range(14):
        floor.put(
            shop.furniture(lambda each: each.outdoors, 0.7, 8), anywhere(0.01, 0.01), dice.uniform(0, 7)
        )
    for _ in range(dice.integers(5)):
        crown = anywhere(3.5, 6)
        trunk = box(crown * (1, 0, 1), crown + np.array([0.2, 0, 0.2]), Finish(shop.wood().albedo))
        layout.surfaces += [trunk, shop.foliage(crown, dice.uniform(1.2, 2.6), 1500)]
    layout.key.append(_sun(_direction(dice.uniform(0, 7), dice.uniform(0.3, 1.3)), 9))
    blue = np.array([0.45, 0.7, 1.0]) ** dice.uniform(0, 1.3)
    layout.fill.append(_sky(blue))
    layout.sky = 0.8 * blue

    def viewpoint() -> Viewpoint:
        target = anywhere(0.3, 2.5)
        eye = anywhere(1.2, shop.pick([2, 2, 7]))
        eye[2] = target[2] + shop.pick([-1, 1]) * dice.uniform(4, 12)
        return Viewpoint(eye, target, dice.uniform(30, 70))

    layout.viewpoint = viewpoint
    return layout


def _house(shop: Workshop, width: float) -> list[Surface]:
    """Its front runs along x from the origin, and faces +z."""
    dice, height, trim = shop.dice, shop.dice.uniform(3, 11), shop.paint(0.1)
    walls = shop.pick([shop.plaster, shop.plaster, shop.paving, shop.patterned])()
    house = [
        box((0, 0, -7), (width, height, 0), walls, dice.uniform(1.5, 4)),
        box((-0.3, height, -7.3), (width + 0.3, height + 0.25, dice.uniform(0.2, 1)), trim),
    ]
    across, up = dice.uniform(0.7, 1.3), dice.uniform(1, 1.6)
    places = np.array(
        [
            (x, y, 0.02)
            for x in np.arange(0.4, width - 1.4, dice.uniform(1.7, 3))
            for y in np.arange(1, height - 1.7, 2.8)
        ]
    )
    glass = shop.coated(np.full(3, shop.log_uniform(0.015, 0.1)))
    sills = quads(places - (0.1, 0, 0), (across + 0.2, 0, 0), (0, -0.08, dice.uniform(0.1, 0.5)), trim)
    return [*house, quads(places, (across, 0, 0), (0, up, 0), glass), sills]


def close_up(shop: Workshop) -> Layout:
    dice, layout = shop.dice, Layout()
    floor = _Floor(layout)
    stout = [
        shop.furniture(lambda each: min(each.size or [1]) > 0.25 * max(each.size or [1]), 0.05, 5)
        for _ in range(3)
    ]
    # Plain boxes teach little.
    floor.put(max(stout, key=lambda piece: sum(len(each.faces) for each in piece)), 0, 0)
    (low, high), layout.subject = floor.taken[0], len(layout.surfaces)
    centre, size = (low + high) / 2, float((high - low).max())
    for _ in range(dice.integers(4)):
        place = 1.3 * size * _direction(dice.uniform(1.5, 4.8), 0)
        floor.put(shop.furniture(lambda _: True, 0.4 * size, 1.2 * size), place, dice.uniform(0, 7))
    table = shop.pick([shop.paint, shop.paint, shop.wood, shop.paving, shop.patterned])()
    layout.surfaces.append(
        box(size * np.array([-30, -1, -30]), size * np.array([30, 0, 30]), table, 2 * size)
    )
    layout.key.append(_sun(_direction(dice.uniform(-1.8, 1.8), dice.uniform(0.25, 1.2)), 5))
    layout.fill.append(_sky(np.full(3, shop.log_uniform(0.03, 0.8))))
    layout.viewpoint = lambda: Viewpoint(
        centre + 2.5 * size * _direction(dice.uniform(-1.2, 1.2), dice.uniform(0.1, 0.8)),
        centre,
        dice.uniform(20, 36),
    )
    return layout


def layout_kind(index: int) -> Callable[[Workshop], Layout]:
    """Kinds are taken in turn. The simpler ones come first, and the early rounds of training keep to them."""
    if index < _SIMPLE_LAYOUTS:
        return (room, close_up, room, street, room, close_up, room)[index % 7]
    return (home, close_up, home, street, home, home, home)[index % 7]


def _bounds(surfaces: list[Surface]) -> tuple[np.ndarray, np.ndarray]:
    points = np.concatenate([each.vertices for each in surfaces])
    return points.min(0), points.max(0)


def _direction(turn: float, elevation: float) -> np.ndarray:
    return np.array([np.sin(turn) * np.cos(elevation), np.sin(elevation), np.cos(turn) * np.cos(elevation)])


def _sun(towards: np.ndarray, irradiance: float) -> dict[str, Any]:
    return {"type": "directional", "direction": (-towards).tolist(), "irradiance": float(irradiance)}


def _sky(radiance: np.ndarray) -> dict[str, Any]:
    return {"type": "constant", "radiance": {"type": "rgb", "value": radiance.tolist()}}


def _lamp(shop: Workshop, position: np.ndarray) -> dict[str, Any] | Panel:
    """A bare bulb, warm or cool, or a soft panel that faces down."""
    if shop.chance(0.6):
        colour = np.array([1.25, 1, 0.65]) ** shop.dice.uniform(-0.6, 1.6)
        return {
            "type": "point",
            "position": position.tolist(),
            "intensity": {"type": "rgb", "value": (4 * colour).tolist()},
        }
    side = shop.log_uniform(0.15, 0.7)
    return Panel(quads(position, (side, 0, 0), (0, 0, side), Finish(np.full(3, 0.7))), 10 / side**2)
