"""Grey test images in the manner of Tappen, Adelson and Freeman: marker on crumpled paper, and shapes."""

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch, Pair
from intrinsic_torch.data.splits import SPLITS, choose
from intrinsic_torch.data.synthetic.canvas import Canvas, contour_distance, coverage
from intrinsic_torch.data.synthetic.lighting import lambert, light_direction, surface_normals
from intrinsic_torch.data.synthetic.surfaces import dome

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
    """Pen scribbles on creased paper: `(count, 1, size, size)` image and shading in linear light.

    The sizes and contrasts follow MIT's photographs of such paper: wide facets, and thin, sharp strokes.
    """
    canvas = Canvas(count, size, torch.Generator().manual_seed(seed))
    height = _facets(canvas) - _facets(canvas) + _wrinkles(canvas) + 1.5 * canvas.noise(60.0)
    ink = torch.zeros_like(height)
    for _ in range(3):
        path = contour_distance(canvas.noise(canvas.uniform(22, 40), stretch=canvas.log_uniform(1, 3)))
        pen_down = contour_distance(canvas.noise(50.0) + 0.4)
        stroke = coverage(torch.minimum(canvas.uniform(1.1, 1.7) - path.abs(), pen_down), 0.5)
        ink = torch.maximum(ink, stroke * canvas.uniform(0.42, 0.52) * (1 + 0.08 * canvas.noise(9.0)))
    grain = 0.025 * canvas.normal(side=size)  # The fibres shade each other.
    shading = (0.06 + 0.8 * _lit(canvas, height)) * grain.exp()
    return _photograph(canvas, shading, 1 - ink)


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
    return _photograph(canvas, 0.12 + 0.83 * _lit(canvas, height), albedo)


def _facets(canvas: Canvas, planes: int = 6) -> Tensor:
    """The highest of some planes. They meet in rounded folds, which wander a little."""
    x, y = (axis + 0.5 * canvas.noise(12.0) for axis in canvas.pixels())
    across, down = (0.38 * canvas.normal(planes) for _ in range(2))
    heights = across * x + down * y - 0.2 * canvas.size * (across.square() + down.square())
    roundness = canvas.log_uniform(0.15, 1.2)
    return roundness * ((heights + 4 * canvas.normal(planes)) / roundness).logsumexp(1, keepdim=True)


def _wrinkles(canvas: Canvas) -> Tensor:
    """Narrow ridges, left by folds that were flattened again."""
    distance = contour_distance(canvas.noise(25.0, stretch=canvas.uniform(2, 5), faceted=True))
    distance = distance + 0.5 * canvas.noise(5.0)
    return 1.3 * torch.exp(-(distance / 1.5).square()) * canvas.noise(30.0).clamp(-1, 1)


def _lit(canvas: Canvas, height: Tensor) -> Tensor:
    return lambert(surface_normals(height), light_direction(canvas, 35, 55))


def _photograph(canvas: Canvas, shading: Tensor, albedo: Tensor) -> Batch:
    observed = shading * albedo + SENSOR_NOISE * canvas.normal(side=canvas.size)
    return Batch(observed.clamp(1 / 255, 1), shading, torch.ones_like(shading, dtype=torch.bool))
