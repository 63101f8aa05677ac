"""Bitmaps made once, from which every generated picture borrows: sheets of text, photos and textures."""

import math
import random
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.images.filters import box_mean

SIDE = 256
BLACK = 0.006
"""Added to photos, whose darkest pixels have no colour to speak of."""
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSerif"),
    *("DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "cmr10", "cmss10", "cmb10"),
)
SMALLEST_TYPE, LARGEST_TYPE = 4.5, 72.0
ALPHABETS = ("eeettaaooiinnsshrdlcumwfgypbvk",) * 3 + (string.ascii_uppercase, string.digits + ".,-+=()%")


@dataclass(frozen=True)
class Stock:
    text: Tensor
    """Ink coverage `(sheets, 1, SIDE, SIDE)`, from the smallest type to the largest."""
    photos: Tensor
    """`(photos, 3, SIDE, SIDE)` in linear light."""
    textures: Tensor
    """The photos with their large changes of brightness, which are mostly light, divided out."""

    def text_between(self, smallest: float, largest: float) -> Tensor:
        """The sheets whose type size, in pixels, lies in this range."""
        first, last = (
            math.log(size / SMALLEST_TYPE, LARGEST_TYPE / SMALLEST_TYPE) * (len(self.text) - 1)
            for size in (smallest, largest)
        )
        return self.text[int(first) : int(last) + 1]


def make_stock(photos: Sequence[Tensor], device: torch.device, sheets: int = 96, seed: int = 0) -> Stock:
    """Render the text and prepare `photos`, each `(C, H, W)` sRGB from 0 to 1."""
    text = text_sheets(sheets, seed).to(device)
    squares = srgb_to_linear(torch.stack([square(photo.to(device)) for photo in photos])) + BLACK
    return Stock(text, squares, _flatten(squares))


@lru_cache(maxsize=4)
def text_sheets(
    count: int, seed: int = 0, smallest: float = SMALLEST_TYPE, largest: float = LARGEST_TYPE
) -> Tensor:
    """Read-only ink coverage `(count, 1, SIDE, SIDE)`, from the smallest type, in pixels, to the largest."""
    dice = random.Random(seed)
    sizes = torch.logspace(math.log10(smallest), math.log10(largest), count).tolist()
    return torch.stack([_text_sheet(size, dice) for size in sizes])


def _text_sheet(size: float, dice: random.Random) -> Tensor:
    import matplotlib  # only for its fonts, and slow to import

    oversample = 2 if size < 12 else 1
    side, size = SIDE * oversample, size * oversample
    font_file = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{dice.choice(FONTS)}.ttf")
    font = ImageFont.truetype(font_file, size, layout_engine=ImageFont.Layout.BASIC)
    alphabet, leading = dice.choice(ALPHABETS), size * dice.uniform(1.1, 1.9)
    letters = int(2.2 * side / size)
    # Printing twice over gives glyphs as dense as those of East Asian scripts.
    passes = 2 if dice.random() < 0.2 else 1
    sheet = Image.new("L", (side, side))
    pen = ImageDraw.Draw(sheet)
    for row in range(int(side / leading)):
        length = int(letters * dice.choice([1, 1, 1, 1, 1, 1, dice.random(), 0 if row else 1]))
        gaps = [dice.random() < 0.16 for _ in range(length)]
        for _ in range(passes):
            line = "".join(" " if gap else dice.choice(alphabet) for gap in gaps)
            pen.text((0, row * leading), line, fill=255, font=font)
    return torch.from_numpy(np.array(sheet.reduce(oversample)))[None] / 255


def square(photo: Tensor) -> Tensor:
    """Its middle, at the size of the stock."""
    side = min(photo.shape[-2:])
    top, left = ((length - side) // 2 for length in photo.shape[-2:])
    middle = photo[None, :, top : top + side, left : left + side]
    return F.interpolate(middle, size=SIDE, mode="bilinear", antialias=True)[0].expand(3, -1, -1)


def _flatten(photos: Tensor) -> Tensor:
    """Divide by an edge-preserving blur of the brightness, so that cast shadows go with it."""
    log_grey = photos.mean(1, keepdim=True).log()
    light = log_grey
    for radius, contrast in ((3, 0.3), (10, 0.12)):
        mean = box_mean(light, radius, "cut")
        variance = box_mean(light.square(), radius, "cut") - mean.square()
        slope = variance / (variance + contrast)
        light = box_mean(slope, radius, "cut") * light + box_mean((1 - slope) * mean, radius, "cut")
    # Some of what the blur kept is paint, so a quarter of it stays.
    return (0.4 * photos / (0.75 * light).exp()).clamp(0.01, 1)
