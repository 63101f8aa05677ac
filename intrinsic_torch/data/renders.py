"""A folder of path-traced views. Mixing its lights and repainting its surfaces gives each many looks."""

from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.splits import choose
from intrinsic_torch.data.synthetic.canvas import Canvas, look_up
from intrinsic_torch.data.synthetic.paints import BRIGHTEST, DARKEST, mottle, tint
from intrinsic_torch.data.synthetic.shots import finished_shot
from intrinsic_torch.data.synthetic.solids import Layers
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.archive import read_archive, write_archive

_MOST_SCORED = 48


@dataclass
class View:
    """Square `(C, H, W)` planes in linear light."""

    key: Tensor  # the shading from the sun or the lamps
    fill: Tensor  # and from the sky or the windows
    albedo: Tensor
    # Three random numbers for each surface. Unlike an index, they can be blended at an edge.
    codes: Tensor
    subject: Tensor  # 1 on a close-up's object

    def save(self, path: Path) -> None:
        write_archive(path, "view", {}, vars(self))

    @classmethod
    def load(cls, path: Path) -> "View":
        return cls(**read_archive(path, "view")[1])


def view_path(folder: Path, layout: int, kind: str, number: int) -> Path:
    return folder / f"{layout:05}-{kind}-{number}.safetensors"


class Renders:
    """One split, read from disk as it is drawn. Of every twenty layouts, one validates and one tests.

    `views` keeps to the first so many of the folder, so that more can be rendered during training.
    """

    def __init__(self, root: str | Path, split: str, views: int | None = None) -> None:
        remainders = choose(split, train={0, 1, *range(4, 20)}, validation={2}, test={3})
        files = sorted(Path(root).expanduser().glob("[0-9]" * 5 + "-*-*.safetensors"))
        self.files = [each for each in files[:views] if int(each.name[:5]) % 20 in remainders]
        self.close_ups = [each for each in self.files if "close_up" in each.name]
        if not self.files:
            raise InputError(f"{root}: no view is there for the {split} split; make 16 or more with `render`")

    def scenes(self, canvas: Canvas) -> Layers:
        return _varied(canvas, _drawn(canvas, self.files))

    def grainy(self, canvas: Canvas) -> Layers:
        """Views with grain and stains on some surfaces. The models' own textures are too coarse."""
        planes = _drawn(canvas, self.files)
        shading, albedo, mask = _varied(canvas, planes)
        for code in View(*planes.split(3, 1)).codes.split(1, 1):
            albedo = albedo * (mottle(canvas).log() * (2 * code).clamp(0, 1.3)).exp()
        return Layers(shading, albedo.clamp(DARKEST, BRIGHTEST), mask)

    def objects(self, canvas: Canvas) -> Layers:
        """Close-ups with all but the object masked. A split too small to have one gives whole views."""
        return _varied(canvas, _drawn(canvas, self.close_ups or self.files), masked=bool(self.close_ups))

    def pairs(self) -> list[Pair]:
        """Some of the views as a camera records them, the same in every run."""
        pairs = []
        for seed, path in enumerate(self.files[:: -(-len(self.files) // _MOST_SCORED)]):
            view = View.load(path)
            canvas = Canvas(1, view.albedo.shape[-1], torch.Generator().manual_seed(seed))
            shot = finished_shot(canvas, _varied(canvas, _stacked(view)))
            pairs.append(Pair(path.stem, shot.observed[0], shot.target[0]))
        return pairs


def _stacked(view: View) -> Tensor:
    return torch.cat(list(vars(view).values()))[None].float()


def _drawn(canvas: Canvas, files: list[Path]) -> Tensor:
    """Random views, each enlarged, mirrored and cropped at random."""
    views = (
        _stacked(View.load(files[index])).to(canvas.device) for index in canvas.choose(len(files)).tolist()
    )
    side = round(1.25 * canvas.size)
    planes = torch.cat([F.interpolate(each, side, mode="bilinear", antialias=True) for each in views])
    share = canvas.uniform(0.65, 1)
    u, v = (
        (2 * axis / canvas.size * share + canvas.uniform(-1, 1) * (1 - share)) * (2 * canvas.chance(0.5) - 1)
        for axis in canvas.pixels()
    )
    return look_up(planes, u, v, "border")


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
