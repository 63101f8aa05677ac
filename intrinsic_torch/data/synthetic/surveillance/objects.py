"""People, vehicles and other things, with the shadows that they cast."""

from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.data.synthetic.canvas import Canvas, box_distance, coverage
from intrinsic_torch.data.synthetic.surveillance.sunlight import warm
from intrinsic_torch.images.filters import gaussian_blur


class Objects(NamedTuple):
    cover: Tensor
    shadow: Tensor
    paint: Tensor
    """Log colours."""
    place: Tensor
    """A number from 0 to 1 for each place in rows of objects. It is 0 all over a crop with only one."""

    def occupied(self, canvas: Canvas) -> "Objects":
        """Rows with some places empty, and a darker or lighter object in each of the others."""
        draw = (self.place * canvas.uniform(5, 50)).frac()
        present = draw < canvas.uniform(0.15, 0.85)
        paint = self.paint + (draw * 97).sin() * canvas.uniform(0.2, 1.2)
        return Objects(self.cover * present, self.shadow * present, paint.clamp_(-3.5, 0.3), self.place)


def objects(canvas: Canvas, ground: Tensor, photo: Tensor, throw: Tensor, crowded: float = 0.0) -> Objects:
    """One object a crop over the log `ground`, or, in a `crowded` share of the crops, rows of them.

    `photo` is a log picture to pattern them with. `throw` is where a point one unit high casts its shadow.
    """
    crowd = canvas.uniform() < crowded
    kind = torch.where(crowd & (canvas.uniform() < 0.6), 0.5, canvas.uniform())
    person, vehicle, square = kind < 0.4, (kind >= 0.4) & (kind < 0.72), kind > 0.86
    height = 8 * 22 ** (canvas.uniform() ** torch.where(person, 1.2, 1.7))
    height = torch.where(crowd, canvas.log_uniform(7, 24), height)
    width = height * torch.where(person, canvas.uniform(0.12, 0.24), canvas.log_uniform(0.35, 1.3))
    pole = square & (canvas.uniform() < 0.15)
    width, height = torch.where(pole, canvas.uniform(0.5, 2), width), torch.where(pole, 2 * height, height)
    across, down = canvas.axes(0.25 * canvas.normal() * canvas.chance(0.5), 0.47)
    up = height / 2 - down
    pitch, row = width * canvas.uniform(2.2, 5) + 6, height * canvas.uniform(1.1, 2.5)
    rank = (up / row).floor()
    across = across + crowd * pitch * (2.4 * rank).sin()
    column = (across / pitch + 0.5).floor()
    across, up = across - crowd * column * pitch, up - crowd * rank * row
    place = (column * 12.9898 + rank * 78.233 + canvas.uniform(0, 9)).sin().mul(43.7).frac().abs() * crowd

    stride, lean = canvas.uniform(0, 1.3), canvas.uniform(-0.6, 0.6) * canvas.chance(0.5)
    arm, cabin, rounding = canvas.normal(), canvas.uniform(0.5, 1), canvas.uniform(0.05, 0.4)
    lobes, phase = canvas.uniform(2, 6), canvas.uniform(0, 6)

    def outline(across: Tensor, up: Tensor) -> Tensor:
        y = up / height
        x = across / width + lean * (y - 0.5) * ~square
        side = x.abs()
        trunk = 1 - x.square() - ((y - 0.62) / 0.25).square().square()
        head = 1 - (x / 0.45).square() - ((y - 0.92) / 0.08).square()
        legs = 1 - torch.maximum(
            ((side - 0.35 - stride * (0.8 - 1.6 * y)) / 0.45).square(), ((y - 0.27) / 0.27).square()
        )
        arms = 1 - torch.maximum(
            ((x - arm.sign() * 0.8 - 4 * arm * (0.8 - y)) / 0.3).square(), ((y - 0.62) / 0.18).square()
        )
        figure = torch.maximum(torch.maximum(trunk, head), torch.maximum(legs, arms))
        tall = (2 * y - 1).abs()
        box = 1 - torch.maximum(side, tall)
        narrowed = side / (1 - (1 - cabin) * (2.2 * y - 1.1).clamp(0, 1))
        car = 1 - torch.maximum(narrowed, tall) - rounding * torch.minimum(narrowed, tall).square()
        blob = 1 - side.square() - tall.square() + 0.4 * (lobes * x + phase).sin() * (lobes * 2 * y).cos()
        inside = torch.where(person, figure, torch.where(vehicle, car, torch.where(square, box, blob)))
        return (inside > 0).float()

    cover = outline(across, up)
    sideways, along = throw.split(1, 1)
    rise = up / (along + 0.1 * along.sign())
    shadow = outline((across - sideways * rise) / (1 + 2 * sideways.abs() * person), rise)
    # Seen from above, a vehicle's shadow is its own shape, moved and drawn out.
    beside = coverage(
        box_distance(
            across - sideways * width,
            up - height * (0.25 + 0.3 * along),
            width * (1 + sideways.abs() / 2),
            0.3 * height,
        )
    )
    shadow = torch.where(vehicle, beside, shadow)
    shadow = gaussian_blur(shadow, canvas.uniform(0.4, 2), 3)

    behind = (ground * cover).sum((2, 3), keepdim=True) / (cover.sum((2, 3), keepdim=True) + 1e-3)

    def colour() -> Tensor:
        hue = canvas.uniform(-1, 1, 3) * canvas.log_uniform(0.02, 0.8)
        camouflaged = behind + 0.15 * canvas.normal() + 0.03 * canvas.normal(3)
        # Black things are the easiest to mistake for shadows.
        black = canvas.uniform(-2.8, -1.4) + 0.04 * canvas.normal(3) - warm(canvas, canvas.uniform(0, 0.12))
        return canvas.either(
            0.13, camouflaged, canvas.either(0.25, black, canvas.uniform(0.3, 1).square().log() + hue)
        )

    x, y = across / width, up / height
    waist, body = canvas.uniform(0.35, 0.6), colour()
    clothes = torch.where(
        y > 0.85, colour(), torch.where(y > waist, body, canvas.either(0.7, colour(), body))
    )
    glass = (y > waist) & (y < waist + canvas.uniform(0.15, 0.35)) & (x.abs() < 0.85 * cabin)
    dark = canvas.uniform(-2.8, -1.2) + 0.04 * canvas.normal(3)
    bodywork = torch.where(glass | (y < canvas.uniform(0, 0.25)), dark, body)
    bodywork = bodywork + (y > 0.85) * canvas.uniform(0, 0.5)
    pattern = photo - photo.mean((2, 3), keepdim=True)
    paint = torch.where(person, clothes, torch.where(vehicle, bodywork, body))
    paint = paint + pattern * canvas.log_uniform(0.03, 1.1)

    # Some are pieces of photos, some are faint, and some only tint what lies behind them, as glass does.
    piece = photo + canvas.uniform(-0.6, 0.2)
    paint = torch.where(canvas.uniform() < torch.where(person | vehicle, 0.1, 0.7), piece, paint)
    faint = behind + canvas.uniform(0.12, 0.35) * canvas.normal().sign()
    # Any tint but a blue one, which is a shadow's.
    hue = canvas.uniform(-2.3, 1.0) + torch.tensor([0, 2.1, 4.2], device=canvas.device).view(3, 1, 1)
    tinted = ground + canvas.uniform(0.25, 0.55) * hue.cos() - canvas.uniform(0, 0.9)
    paint = canvas.either(0.06, faint, canvas.either(0.06, tinted, paint))
    return Objects(cover, shadow, paint.clamp(-3.5, 0.3), place)
