"""Path-traced views to train on. Mixing its lights and repainting its surfaces gives each many looks."""

from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.packs import is_pack, read_pack
from intrinsic_torch.data.splits import choose
from intrinsic_torch.data.synthetic import shadows
from intrinsic_torch.data.synthetic.canvas import Canvas, coverage, look_up
from intrinsic_torch.data.synthetic.paints import (
    BRIGHTEST,
    DARKEST,
    colours,
    materials,
    mottle,
    tint,
    warm_hue,
)
from intrinsic_torch.data.synthetic.shots import finished_shot
from intrinsic_torch.data.synthetic.solids import Layers
from intrinsic_torch.data.synthetic.stock import Stock
from intrinsic_torch.data.views import View
from intrinsic_torch.errors import InputError

_MOST_SCORED = 48
_BOUNCED_HUE = 0.3
"""The share of a room's mean hue that its light gains as it dims by a factor of e, in path-traced rooms."""


def view_path(folder: Path, layout: int, kind: str, number: int) -> Path:
    return folder / f"{layout:05}-{kind}-{number}.safetensors"


def view_files(folder: str | Path) -> list[Path]:
    return sorted(Path(folder).expanduser().glob("[0-9]" * 5 + "-*-*.safetensors"))


class Renders:
    """One split of a folder or a pack. Of every twenty layouts, one validates and one tests.

    A folder is read as it is drawn from, and a pack is held on the `device`. `views` keeps to the first
    so many, so that more can be rendered during training.
    """

    def __init__(
        self, root: str | Path, split: str, views: int | None = None, device: torch.device | None = None
    ) -> None:
        remainders = choose(split, train={0, 1, *range(4, 20)}, validation={2}, test={3})
        self.folder = Path(root).expanduser()
        entries = {each.name: each for each in read_pack(root, "views")} if is_pack(root) else {}
        names = [*entries] or [each.name for each in view_files(root)]
        self.names = [each for each in names[:views] if int(each[:5]) % 20 in remainders]
        self.close_ups = [each for each in self.names if "close_up" in each]
        if not self.names:
            raise InputError(f"{root}: no view is there for the {split} split; make 16 or more with `render`")
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            unpacked = pool.map(View.unpacked, [entries[name] for name in self.names if entries])
            self.held = {
                name: view.planes().to(device) for name, view in zip(self.names, unpacked, strict=False)
            }

    def scenes(self, canvas: Canvas) -> Layers:
        return _varied(canvas, self._drawn(canvas, self.names))

    def grainy(self, canvas: Canvas) -> Layers:
        """Views with grain and stains on some surfaces. The models' own textures are too coarse."""
        return _grained(canvas, self._drawn(canvas, self.names))

    def redecorated(self, canvas: Canvas, stock: Stock) -> Layers:
        """Grainy views with new paint on some surfaces and new shadows, so that none is learned by heart."""
        return _grained(canvas, self._redecorated(canvas, stock).planes())

    def matched(self, canvas: Canvas, stock: Stock) -> Layers:
        """Redecorated views with a colour scheme, which tints the shade as bounced light would."""
        view = self._redecorated(canvas, stock)
        shading, albedo, mask = _grained(canvas, view.planes())
        warm = tint(canvas, 0.1).log() + canvas.uniform(0.3, 2) * warm_hue(canvas)
        scheme = canvas.either(0.65, warm, 0.45 * canvas.normal(3))
        change = scheme - albedo.mean((2, 3), keepdim=True).log()
        change = (change - change.mean(1, keepdim=True)) * canvas.chance(0.7)
        share = (view.codes * F.normalize(canvas.normal(3))).sum(1, keepdim=True) + canvas.uniform(0, 1.3)
        share, light = share.clamp(0, 1), shading.log().mean(1, keepdim=True)
        shade = (light.mean((2, 3), keepdim=True) - light).clamp(-1.5, 2.5)
        bounce = _BOUNCED_HUE * canvas.log_uniform(0.8, 2.2) * share.mean((2, 3), keepdim=True) * shade
        albedo = (albedo * (share * change).exp()).clamp(DARKEST, BRIGHTEST)
        return Layers(shading * (bounce * change).exp(), albedo, mask)

    def _redecorated(self, canvas: Canvas, stock: Stock) -> View:
        # Which way is up says much about where the light comes from.
        view = View(*self._drawn(canvas, self.names, upright=0.9).split(3, 1))
        # Each surface shifts the shadows, as its depth would.
        u, v = canvas.axes()
        u = u + (view.codes * canvas.normal(3)).sum(1, keepdim=True).clamp(-2, 2) * canvas.uniform(0, 4)
        v = v * canvas.log_uniform(1, 3) + u * canvas.uniform(-1, 1)
        caster = canvas.among(
            shadows.window(canvas, u, v),
            shadows.foliage(canvas, canvas.log_uniform(10, 80)),
            shadows.hand(canvas, u, v, canvas.log_uniform(0.08, 0.4) * canvas.size),
        )
        hidden = shadows.penumbra(canvas, caster, 1, 14) * canvas.chance(0.28)
        view.key = view.key * (1 - hidden * canvas.uniform(0.8, 1))
        for paint in (materials(canvas, stock, natural=0.45), colours(canvas)):
            nearness = (view.codes * F.normalize(canvas.normal(3))).sum(1, keepdim=True) - canvas.uniform(
                0.3, 2
            )
            view.albedo = torch.lerp(view.albedo, paint, coverage(nearness, 0.5))
        return view

    def objects(self, canvas: Canvas) -> Layers:
        """Close-ups with all but the object masked. A split too small to have one gives whole views."""
        return _varied(canvas, self._drawn(canvas, self.close_ups or self.names), masked=bool(self.close_ups))

    def pairs(self) -> list[Pair]:
        """Some of the views as a camera records them, the same in every run."""
        pairs = []
        for seed, name in enumerate(self.names[:: -(-len(self.names) // _MOST_SCORED)]):
            planes = self._planes(name)[None].float().cpu()
            canvas = Canvas(1, planes.shape[-1], torch.Generator().manual_seed(seed))
            shot = finished_shot(canvas, _varied(canvas, planes))
            pairs.append(Pair(Path(name).stem, shot.observed[0], shot.target[0]))
        return pairs

    def _planes(self, name: str) -> Tensor:
        return self.held[name] if self.held else View.load(self.folder / name).planes()

    def _drawn(self, canvas: Canvas, names: list[str], upright: float = 0.5) -> Tensor:
        """Random views, each enlarged, mirrored and cropped at random."""
        views = [self._planes(names[index])[None] for index in canvas.choose(len(names)).tolist()]
        side = round(1.25 * canvas.size)
        # Views of one size are resized together, which spares a GPU many small launches.
        lots = [torch.cat([*lot]).to(canvas.device).float() for _, lot in groupby(views, Tensor.size)]
        planes = torch.cat(
            [F.interpolate(each, side, mode="bilinear", antialias=side < each.shape[3]) for each in lots]
        )
        share = canvas.uniform(0.65, 1)
        u, v = (
            (2 * axis / canvas.size * share + canvas.uniform(-1, 1) * (1 - share))
            * (2 * canvas.chance(kept) - 1)
            for axis, kept in zip(canvas.pixels(), (0.5, upright), strict=True)
        )
        return look_up(planes, u, v, "border")


def _grained(canvas: Canvas, planes: Tensor) -> Layers:
    shading, albedo, mask = _varied(canvas, planes)
    for code in View(*planes.split(3, 1)).codes.split(1, 1):
        albedo = albedo * (mottle(canvas).log() * (2 * code).clamp(0, 1.3)).exp()
    return Layers(shading, albedo.clamp(DARKEST, BRIGHTEST), mask)


def _varied(canvas: Canvas, planes: Tensor, masked: bool = False) -> Layers:
    key, fill, albedo, codes, subject = planes.split(3, 1)
    key = key * canvas.log_uniform(0.2, 5) * canvas.chance(0.9) * tint(canvas, 0.25)
    shading = key + fill * canvas.log_uniform(0.4, 1.5) * tint(canvas, 0.18)
    lightness, hue = ((codes * canvas.normal(3)).sum(1, keepdim=True) for _ in range(2))
    repaint = 0.35 * lightness + 0.12 * hue * canvas.normal(3)
    # Furnishings are chosen to match, so real rooms have less contrast than those furnished at random.
    albedo = albedo.clamp_min(DARKEST).log()
    grey, usual = albedo.mean(1, keepdim=True), canvas.uniform(-1.6, -0.5)
    stays_black = canvas.chance(0.65) * torch.sigmoid(-4 * (grey + 3))
    albedo = albedo + (usual - grey) * canvas.uniform(-0.25, 0.65).clamp_min(0) * (1 - stays_black)
    albedo = (albedo + repaint * canvas.uniform(-0.3, 1).clamp_min(0)).exp().clamp(DARKEST, BRIGHTEST)
    # The denoiser makes up whatever lies far below the mean.
    shading = shading + 0.004 * shading.mean((1, 2, 3), keepdim=True) + 1e-6
    # Phones lift the shade; deep rooms darken it, and colour it with more bounces.
    grey = (shading := shading.log()).mean(1, keepdim=True)
    hue = shading - grey
    hue = hue - hue.mean((2, 3), keepdim=True) * canvas.uniform(0.2, 0.9)  # as far as it is white-balanced
    shading = (grey * canvas.log_uniform(0.8, 1.6) + hue * canvas.log_uniform(0.8, 2.2)).exp()
    return Layers(shading, albedo, subject > 0.99 if masked else torch.ones_like(subject, dtype=torch.bool))
