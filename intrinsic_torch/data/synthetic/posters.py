"""Flat things seen from the front: posters, tiles and cloth, in even light or under cast shadows."""

import torch

from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.pages import cast_light
from intrinsic_torch.data.synthetic.paints import colours, materials, patches, pattern
from intrinsic_torch.data.synthetic.solids import Layers
from intrinsic_torch.data.synthetic.stock import Stock


def posters(canvas: Canvas, stock: Stock) -> Layers:
    u, v = canvas.axes(canvas.uniform(0, 7) * canvas.chance(0.5))
    albedo = canvas.either(0.55, materials(canvas, stock, natural=0.4), colours(canvas))
    for probability, marks in (
        (0.55, pattern(canvas, u, v)),
        (0.4, patches(canvas, canvas.log_uniform(12, 90))),
    ):
        albedo = torch.lerp(albedo, colours(canvas), marks * canvas.chance(probability))
    shading = cast_light(canvas) ** canvas.either(0.55, canvas.uniform(0.7, 1.4), canvas.uniform(0, 0.1))
    return Layers(shading, albedo, torch.ones_like(u, dtype=torch.bool))
