"""Grey test images in the manner of Tappen, Adelson and Freeman: marker on crumpled paper, and shapes."""

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch, Pair
from intrinsic_torch.data.splits import SPLITS, choose
from intrinsic_torch.data.synthetic.canvas import Canvas, coverage
from intrinsic_torch.data.synthetic.lighting import lambert, light_direction, surface_normals
from intrinsic_torch.data.synthetic.paints import scribbles
from intrinsic_torch.data.synthetic.surfaces import crumples, dome

SENSOR_NOISE = 0.002


def paper_and_shapes(split: str) -> list[Pair]:
    """As many sheets and shapes as the paper trains and tests on. The run's seed does not change them."""
    sheets, shapes = choose(split, train=(22, 10), validation=(6, 2), test=(11, 4))
    seed = 2 * SPLITS.index(split)
    batches = {"paper": crumpled_paper(sheets, seed=seed), "shapes": simple_shapes(shapes, seed=seed + 1)}
    return [
        Pair(f"{kind}{index + 1}", observed, target)
        for kind, batch in batches.items()
        for index, (observed, target) in enumerate(zip(batch.observed, batch.target, strict=True))
    ]


def crumpled_paper(count: int, size: int = 127, seed: int = 0) -> Batch:
    """Marker scribbles on creased paper: `(count, 1, size, size)` image and shading in linear light."""
    canvas = Canvas(count, size, torch.Generator().manual_seed(seed))
    height = crumples(canvas, canvas.uniform(25, 50)) * canvas.uniform(0.08, 0.18)
    albedo = torch.ones_like(height)
    for _ in range(2):
        strokes = scribbles(canvas, canvas.uniform(3, 8), canvas.uniform(22, 45))
        albedo = albedo * (1 - strokes * canvas.uniform(0.3, 0.6) * (1 + 0.05 * canvas.noise(9.0)))
    return _photograph(canvas, height, albedo)


def simple_shapes(count: int, size: int = 127, seed: int = 0) -> Batch:
    """Flat ellipses and bars painted over smooth bumps, in the same form as `crumpled_paper`."""
    canvas = Canvas(count, size, torch.Generator().manual_seed(seed))
    height = canvas.noise(size / 3) * size / 30
    albedo = torch.ones_like(height)
    for _ in range(4):
        height = torch.maximum(height, dome(canvas, canvas.uniform(0.1, 0.25) * size) * 0.4 - size / 40)
        u, v = canvas.axes(shift=0.4)
        u = u * canvas.uniform(0.4, 1)
        reach = canvas.either(0.5, torch.hypot(u, v), torch.maximum(u.abs(), v.abs()))
        shape = coverage(canvas.uniform(0.06, 0.16) * size - reach)
        albedo = torch.lerp(albedo, canvas.uniform(0.35, 0.8), shape)
    return _photograph(canvas, height, albedo)


def _photograph(canvas: Canvas, height: Tensor, albedo: Tensor) -> Batch:
    shading = 0.12 + 0.83 * lambert(surface_normals(height), light_direction(canvas, 35, 55))
    observed = shading * albedo + SENSOR_NOISE * canvas.normal(side=canvas.size)
    return Batch(observed.clamp(1 / 255, 1), shading, torch.ones_like(shading, dtype=torch.bool))
