"""Real objects with measured shading, turned, zoomed and repainted so that a few go a long way."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.synthetic.canvas import Canvas, look_up
from intrinsic_torch.data.synthetic.paints import colours, materials
from intrinsic_torch.data.synthetic.solids import Layers
from intrinsic_torch.data.synthetic.stock import Stock
from intrinsic_torch.errors import InputError

SIDE = 512
"""Larger examples are shrunk to this."""


class Measured:
    """Examples cut to their masks and centred on squares of one size, on the training device."""

    def __init__(self, pairs: Sequence[Pair], device: torch.device) -> None:
        cut = [_cut_out(pair) for pair in pairs]
        self.extents = torch.tensor([each.shape[:0:-1] for each in cut], device=device)[..., None, None]
        self.table = torch.zeros(len(cut), 7, SIDE, SIDE, dtype=torch.float16, device=device)
        for square, planes in zip(self.table, cut, strict=True):
            top, left = ((SIDE - length) // 2 for length in planes.shape[1:])
            square[:, top : top + planes.shape[1], left : left + planes.shape[2]] = planes.to(device)

    def views(self, canvas: Canvas) -> Layers:
        """Random views of the examples as they are."""
        chosen = canvas.choose(len(self.table))
        centre = canvas.uniform(-0.5, 0.5, 2) * self.extents[chosen] / SIDE
        step = 2 / SIDE / canvas.log_uniform(0.6, 1.25)
        u, v = canvas.axes(shift=0)
        planes = look_up(
            self.table[chosen].float(), u * step + centre[:, :1], v * step + centre[:, 1:], "zeros"
        )
        image, shading, inside = planes.split(3, dim=1)
        shading = shading.clamp_min(1e-3)
        return Layers(shading, (image / shading).clamp_min(1e-3), inside > 0.99)

    def recoloured(self, canvas: Canvas) -> Layers:
        """Views whose own paint has another hue, saturation and contrast."""
        shading, albedo, mask = self.views(canvas)
        log_albedo = albedo.log()
        grey = log_albedo.mean(1, keepdim=True)
        hue = log_albedo - grey
        turn = canvas.uniform(-3.2, 3.2) * canvas.chance(0.6)
        hue = hue * turn.cos() + (hue.roll(1, 1) - hue.roll(-1, 1)) * (turn.sin() / 3**0.5)
        log_albedo = grey * canvas.uniform(0.7, 1.2) + hue * canvas.uniform(0.4, 1.2)
        return Layers(shading, log_albedo.exp() * colours(canvas) ** 0.2, mask)

    def repainted(self, canvas: Canvas, stock: Stock) -> Layers:
        """Real shading over generated paint."""
        shading, _, mask = self.views(canvas)
        return Layers(shading ** canvas.uniform(0.8, 1.2), materials(canvas, stock, natural=0.1), mask)


def _cut_out(pair: Pair) -> Tensor:
    """Image, shading and mask as seven planes, within the mask's bounds."""
    batch = pair.as_batch()
    if not all((each * batch.tensors()["mask"] > 0).any() for each in (batch.observed, batch.target)):
        raise InputError(f"{pair.name}: its image or its shading is black inside the mask")
    *images, mask = (each[0] for each in pair.within_mask().as_batch().tensors().values())
    image, shading = ((each * mask).clamp_min(0).expand(3, -1, -1) for each in images)
    planes = torch.cat([image / image.max(), shading / image.max(), mask])
    size = [max(length * SIDE // max(*planes.shape[1:], SIDE), 1) for length in planes.shape[1:]]
    return F.interpolate(planes[None], size, mode="bilinear", antialias=True)[0]
