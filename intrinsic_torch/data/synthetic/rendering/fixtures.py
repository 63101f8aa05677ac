"""What is built into a home. Each part is of few finishes and many faces, so its edges are mostly light."""

import numpy as np

from intrinsic_torch.data.synthetic.rendering.surfaces import Finish, Surface, box, quads
from intrinsic_torch.data.synthetic.rendering.workshop import Workshop


def partition(shop: Workshop, length: float, height: float, finish: Finish) -> list[Surface]:
    """A wall along x, with a doorway or a wider opening."""
    dice, end = shop.dice, length / 2
    width = dice.uniform(0.3, 0.7) * length
    left, top = dice.uniform(-end, end - width), dice.uniform(2, height - 0.05)
    spans = [(-end - 0.1, 0, left), (left + width, 0, end + 0.1), (left, top, left + width)]
    return [box((x0, y0, -0.08), (x1, height, 0.08), finish) for x0, y0, x1 in spans]


def stairs(shop: Workshop, length: float, height: float, trim: Finish) -> list[Surface]:
    """A flight that climbs along a wall, with a banister. The wall runs along x, and faces +z."""
    dice, steps = shop.dice, round(height / 0.2)
    going, rise, width = min(0.27, 0.8 * length / steps), height / steps, dice.uniform(0.7, 1.1)
    treads, is_open = shop.pick([trim, shop.wood(), shop.paint()]), shop.chance(0.4)
    starts = [(length / 2 + (step - steps) * going, (step + 1) * rise) for step in range(steps)]
    flight = [box((x - 0.03, y - 0.04, 0), (x + going, y, width + 0.02), treads) for x, y in starts]
    if not is_open:
        flight += [box((x, 0, 0), (x + going, y - 0.04, width), trim) for x, y in starts]
    flight += [box((x + 0.1, y, width - 0.05), (x + 0.14, y + 0.85, width - 0.01), trim) for x, y in starts]
    rail = (starts[0][0] + 0.1, rise + 0.8, width), (steps * going, height, 0), (0, 0.08, -0.04)
    return [*flight, quads(*rail, treads)]


def panelling(shop: Workshop, length: float, height: float, trim: Finish) -> list[Surface]:
    """Rails and stiles on the lower part of such a wall."""
    dice, end = shop.dice, length / 2
    top, relief = shop.pick([dice.uniform(0.7, 1.3), height - 0.3]), dice.uniform(0.03, 0.06)
    return [
        box((-end, 0, 0), (end, top, 0.01), trim),
        box((-end, top, 0), (end, top + 0.06, relief + 0.02), trim),
        box((-end, height - 0.1, 0), (end, height, 0.08), trim),
        *(
            box((x, 0, 0), (x + 0.08, top, relief), trim)
            for x in np.arange(-end, end, dice.uniform(0.25, 0.9))
        ),
    ]


def shelves(shop: Workshop, length: float, height: float, trim: Finish) -> list[Surface]:
    """Deep cubbyholes against such a wall, some with books."""
    dice = shop.dice
    width, top, depth = dice.uniform((1, 0.9, 0.25), (0.6 * length, height - 0.2, 0.5))
    levels, uprights = (
        np.linspace(0.05, top, round(top / 0.4) + 1),
        np.linspace(0, width, dice.integers(2, 6)),
    )
    case = [box((0, 0, 0), (width, top, 0.07), trim)]
    case += [box((0, y, 0), (width, y + 0.03, depth), trim) for y in levels]
    case += [box((x, 0, 0), (x + 0.03, top, depth + 0.002), trim) for x in uprights]
    for y in levels[:-1]:
        start = dice.uniform(0, width)
        for x in np.arange(start, min(start + dice.uniform(0, 0.6), width - 0.06), 0.06):
            far_corner = x + 0.055, y + dice.uniform(0.18, 0.3), depth * dice.uniform(0.7, 0.95)
            case.append(box((x, y, 0), far_corner, shop.paint()))
    left = dice.uniform(-length / 2, length / 2 - width)
    return [each.placed((left, 0, 0)) for each in case]


def curtains(shop: Workshop, length: float, height: float, _: Finish) -> list[Surface]:
    """Folds of one cloth at both ends of such a wall."""
    dice, cloth = shop.dice, shop.pick([shop.plaster(), shop.paint(0)])
    pair = []
    for end in (-1, 1):
        along = np.arange(0, dice.uniform(0.12, 0.25) * length, 0.012)
        phase = np.cumsum(dice.uniform(0.1, 0.9, len(along)))
        hem = np.stack([end * (length / 2 - along), 0 * along, 0.16 + 0.04 * np.sin(phase)], 1)
        pair.append(quads(hem[:-1], np.diff(hem, axis=0), (0, height - 0.12, 0), cloth))
    return pair


def beams(shop: Workshop, size: np.ndarray, finish: Finish) -> list[Surface]:
    """Across the ceiling of a room of this size."""
    (width, height, depth), drop = size, shop.dice.uniform(0.1, 0.3)
    return [
        box((-width / 2, height - drop, z), (width / 2, height, z + 0.14), finish)
        for z in np.arange(0.3 - depth / 2, depth / 2, shop.dice.uniform(0.6, 2))
    ]
