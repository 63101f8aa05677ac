"""The training sets of the `general` and `document` models, as functions of a count and a generator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from intrinsic_torch.data.batches import Batch, Sampler, concatenate
from intrinsic_torch.data.renders import Renders
from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.measured import Measured
from intrinsic_torch.data.synthetic.pages import pages
from intrinsic_torch.data.synthetic.posters import posters
from intrinsic_torch.data.synthetic.shots import finished_shot, page_shot, raw_shot
from intrinsic_torch.data.synthetic.solids import Layers, objects, packets, scenes
from intrinsic_torch.data.synthetic.stock import Stock
from intrinsic_torch.errors import InputError
from intrinsic_torch.settings import bounded

Render = Callable[[Canvas], Layers]
Shoot = Callable[[Canvas, Layers], Batch]


@dataclass
class Mix:
    """How often each kind of picture is drawn, in any units."""

    objects: float = bounded(0.0, 0)
    scenes: float = bounded(0.0, 0)
    pages: float = bounded(0.0, 0)
    posters: float = bounded(0.0, 0)
    packets: float = bounded(0.0, 0)
    # The next three draw on the measured examples: as they are, in other colours, under generated paint.
    measured: float = bounded(0.0, 0)
    recoloured: float = bounded(0.0, 0)
    repainted: float = bounded(0.0, 0)
    # These draw on path-traced views: as they are, the close-ups' objects alone, with grain, with new paint.
    traced_scenes: float = bounded(0.0, 0)
    traced_objects: float = bounded(0.0, 0)
    traced_grainy: float = bounded(0.0, 0)
    traced_redecorated: float = bounded(0.0, 0)
    # With new paint and a colour scheme.
    traced_matched: float = bounded(0.0, 0)
    # Rendering costs more than photographing, so each picture is shot this many times, turned each time.
    takes: int = bounded(4, 1, 8)

    @property
    def needs_stock(self) -> bool:
        generated = self.objects + self.scenes + self.pages + self.posters + self.packets
        return generated + self.repainted + self.traced_redecorated + self.traced_matched > 0

    @property
    def needs_examples(self) -> bool:
        return self.measured + self.recoloured + self.repainted > 0

    @property
    def needs_renders(self) -> bool:
        plain = self.traced_scenes + self.traced_objects + self.traced_grainy
        return plain + self.traced_redecorated + self.traced_matched > 0


def mixed_pictures(
    mix: Mix, size: int, stock: Stock | None, examples: Measured | None, renders: Renders | None = None
) -> Sampler:
    """A function that makes so many `size`-pixel pictures with their shading, kind after kind."""
    kinds: list[tuple[float, Render, Shoot]] = []
    if stock is not None:
        kinds += [
            (mix.objects, partial(objects, stock=stock), _studio_shot),
            (mix.scenes, partial(scenes, stock=stock), finished_shot),
            (mix.pages, partial(pages, stock=stock), page_shot),
            (mix.posters, partial(posters, stock=stock), finished_shot),
            (mix.packets, partial(packets, stock=stock), _studio_shot),
        ]
    if examples is not None:
        kinds += [
            (mix.measured, examples.views, _as_measured),
            (mix.recoloured, examples.recoloured, raw_shot),
        ]
    if stock is not None and examples is not None:
        kinds += [(mix.repainted, partial(examples.repainted, stock=stock), _studio_shot)]
    if renders is not None:
        kinds += [
            (mix.traced_scenes, renders.scenes, finished_shot),
            (mix.traced_objects, renders.objects, _studio_shot),
            (mix.traced_grainy, renders.grainy, finished_shot),
        ]
    if stock is not None and renders is not None:
        kinds += [
            (mix.traced_redecorated, partial(renders.redecorated, stock=stock), finished_shot),
            (mix.traced_matched, partial(renders.matched, stock=stock), finished_shot),
        ]
    if not any(share for share, _, _ in kinds):
        raise InputError("mix: at least one share must be above 0")
    ends = torch.tensor([share for share, _, _ in kinds], dtype=torch.float64).cumsum(0)

    def make(count: int, generator: torch.Generator) -> Batch:
        bounds = [0, *(ends / ends[-1] * count).round().int().tolist()]
        parts = []
        for (_, render, shoot), start, stop in zip(kinds, bounds, bounds[1:], strict=False):
            if wanted := stop - start:
                layers = render(Canvas(-(-wanted // mix.takes), size, generator))
                layers = Layers(*(_turned(plane, mix.takes)[:wanted] for plane in layers))
                parts.append(shoot(Canvas(wanted, size, generator), layers))
        return concatenate(parts)

    return make


def _turned(planes: torch.Tensor, takes: int) -> torch.Tensor:
    turns = [planes.rot90(take, (2, 3)) for take in range(takes)]
    return torch.cat([turn.mT if take in (1, 2, 4, 7) else turn for take, turn in enumerate(turns)])


def _as_measured(_: Canvas, layers: Layers) -> Batch:
    return Batch(layers.shading * layers.albedo, layers.shading, layers.mask)


def _studio_shot(canvas: Canvas, layers: Layers) -> Batch:
    """Mostly raw, as measured objects are; the rest as users' cut-out photos are."""
    raw = canvas.count * 3 // 4
    parts = []
    for shoot, part in ((raw_shot, slice(raw)), (finished_shot, slice(raw, None))):
        if count := len(layers.mask[part]):
            chosen = Layers(*(plane[part] for plane in layers))
            parts.append(shoot(Canvas(count, canvas.size, canvas.generator), chosen))
    return concatenate(parts)
