"""Whole printed pages as thumbnails: columns, tables, boxes, figures and handwriting, in sRGB."""

import random

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.paints import colours, scribbles
from intrinsic_torch.data.synthetic.stock import text_sheets
from intrinsic_torch.images.colour import linear_to_srgb
from intrinsic_torch.images.filters import dilate, halve

SIDE = 320
"""Pages are set at this size, and halved."""


class Typesetter:
    """Sets pages of `(4, SIDE / 2, SIDE / 2)`: their colours, then 1 on and between lines of writing."""

    def __init__(self, photos: Tensor, sheets: int, generator: torch.Generator) -> None:
        self.photos, self.dice = photos, random.Random(generator.initial_seed())
        self.type = text_sheets(sheets, self.dice.getrandbits(31), 4.5, 40).repeat(1, 1, 3, 3)
        canvas = Canvas(max(sheets // 4, 1), SIDE, generator)
        self.strokes = scribbles(canvas, canvas.log_uniform(0.7, 2.5), canvas.log_uniform(4, 25))
        self.paints = linear_to_srgb(colours(Canvas(256, 1, generator)))

    def page(self) -> Tensor:
        dice = self.dice
        page = torch.zeros(4, SIDE, SIDE)
        page[:3] = dice.choices([torch.ones(()), self._paint() ** 0.3, self._paint()], [80, 10, 10])[0]
        if dice.random() < 0.06:  # A magazine's cover.
            self._photo(page)
        if dice.random() < 0.14:  # Ruled or squared paper.
            self._rules(page, dice.randint(7, 16), dice.random() < 0.4, dice.uniform(0.1, 0.5))
        # Colour that runs to the page's edge is the easiest thing to take for the desk.
        for band in (page[:, : dice.randint(15, 110)], page[:, -dice.randint(8, 70) :], page[:, :, :70]):
            if dice.random() < 0.09:
                self._figure(band)
        left, top, right, bottom = (dice.randint(6, 45) for _ in range(4))
        body = page[:, top : SIDE - bottom, left : SIDE - right]
        if dice.random() < 0.12:  # A form, a certificate or a slide: one large box.
            self._box(body)
            body = body[:, 6:-6, 6:-6]
        if dice.random() < 0.25:
            body = body[:, : dice.randint(40, 220)]
        self._fill(body, dice.random() ** 2.5, dice.choice([0, 0, 0.2, 0.5, 0.8]), dice.random() < 0.15)
        if dice.random() < 0.4:  # A page number or a note in the margin.
            row, column = dice.choice([3, SIDE - 14]), dice.randint(5, SIDE - 70)
            self._write(page[:, row : row + 10, column : column + dice.randint(10, 60)], 0.15)
        if dice.random() < 0.1:  # Punched holes or a spiral.
            for row in range(dice.randint(5, 30), SIDE, dice.choice([9, 14, 90])):
                page[:3, row : row + 5, 3:11] = 0.25
        page = halve(page[None])[0]
        page[3] = dilate(page[3] > 0.1).float()
        return page

    def _fill(self, area: Tensor, size: float, figures: float, by_hand: bool) -> None:
        """Split the area into columns and paragraphs, and put something in most of them."""
        dice = self.dice
        axis = 1 if dice.random() < 0.7 else 2
        length = area.shape[axis]
        if length > 50 and dice.random() < length / 220:
            cut, gap = int(length * dice.uniform(0.2, 0.7)), dice.randint(2, 10)
            for part in (area.narrow(axis, 0, cut), area.narrow(axis, cut + gap, length - cut - gap)):
                self._fill(part, size, figures, by_hand)
        elif dice.random() < figures:
            self._figure(area)
        elif by_hand and dice.random() < 0.7:
            self._ink(area, dice.choice(self.strokes)[:, : area.shape[1], : area.shape[2]])
        elif dice.random() < 0.88:
            self._write(area, size if dice.random() < 0.85 else dice.random())

    def _figure(self, area: Tensor) -> None:
        kind = self.dice.random()
        if kind < 0.35:
            self._photo(area)
            return
        self._box(area)
        if kind < 0.6:
            self._rules(area, self.dice.randint(8, 30), True, self.dice.uniform(0.4, 1))
        if kind < 0.92:
            self._write(area[:, 3:-3, 3:-3], self.dice.random() ** 1.5)

    def _box(self, area: Tensor) -> None:
        dice = self.dice
        if dice.random() < 0.6:
            area[:3], area[3] = self._paint() ** dice.choice([0.25, 1]), 0
        if dice.random() < 0.6:
            width, colour = dice.choice([1, 1, 2, 4]), self._paint() * dice.random()
            for side in (area[:3, :width], area[:3, -width:], area[:3, :, :width], area[:3, :, -width:]):
                side[:] = colour

    def _rules(self, area: Tensor, pitch: int, squared: bool, strength: float) -> None:
        colour = self._paint() * 0.5
        area[:3, ::pitch].lerp_(colour, strength)
        if squared:
            area[:3, :, :: pitch * self.dice.choice([1, 1, 3, 5])].lerp_(colour, strength)

    def _photo(self, area: Tensor) -> None:
        photo = self.dice.choice(self.photos)[None] / 255
        area[:3], area[3] = F.interpolate(photo, area.shape[1:], mode="bilinear")[0], 0

    def _write(self, area: Tensor, size: float) -> None:
        """`size` runs from 0, the smallest type, to 1."""
        top, left = self.dice.randrange(256), self.dice.choice([0, self.dice.randrange(256)])
        sheet = self.type[int(size * len(self.type))]
        self._ink(area, sheet[:, top : top + area.shape[1], left : left + area.shape[2]])

    def _ink(self, area: Tensor, marks: Tensor) -> None:
        dice = self.dice
        dark = self._paint() * 0.8 if dice.random() < 0.2 else torch.tensor(dice.uniform(0, 0.35))
        area[:3].lerp_(dark if area[:3].mean() > 0.45 else torch.tensor(0.95), marks * dice.uniform(0.6, 1))
        area[3:] += marks

    def _paint(self) -> Tensor:
        return self.dice.choice(self.paints)
