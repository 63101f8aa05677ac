"""Signs of paint and of light that a shading network is handed, since it would be slow to find them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.experts.attention import attention
from intrinsic_torch.images.filters import halve

LOCAL_PLANES, ALL_PLANES = 6, 15
"""A model takes the local cues, or all of them."""
_WITNESSES = 14
"""Each pixel is compared with a grid of this many others, squared."""
_LIKENESS = ((0.04, 0.6), (0.08, 0.15), (0.15, 1.0))
"""How near a witness must be: in hue, and as a share of the picture's sides."""
_NO_WITNESS = -1.5
"""The log weight of a pixel's own word, which prevails where nothing is like it."""


def cues(log_image: Tensor, known: Tensor, planes: int) -> Tensor:
    """So many planes of the size of a `(B, 3, H, W)` log image."""
    red, green, blue = log_image.split(1, dim=1)
    opponents = torch.cat([(red + green + blue) / 3, red - blue, 2 * green - red - blue], 1)
    local = _local(opponents, known)
    if planes == LOCAL_PLANES:
        return local
    half = halve(opponents)
    wider = F.interpolate(_edges(halve(half), 10000), scale_factor=2, mode="bilinear")
    wide = [_edges(half, 5000), wider[..., : half.shape[2], : half.shape[3]], _among_its_hue(half, known)]
    enlarged = F.interpolate(torch.cat(wide, 1), scale_factor=2)
    return torch.cat([local, enlarged[..., : local.shape[2], : local.shape[3]]], 1)


def _local(opponents: Tensor, known: Tensor) -> Tensor:
    """The mask, brightness, two of hue, and the strength of edges in brightness and in hue.

    Hue changes by far less than brightness and tells far more, so it is handed over amplified.
    """
    padded = F.pad(opponents, (0, 1, 0, 1), mode="replicate")
    energy = (padded[..., :-1, 1:] - opponents).square() + (padded[..., 1:, :-1] - opponents).square()
    edges = torch.cat([energy[:, :1], energy[:, 1:2] + energy[:, 2:]], 1)
    brightness = (0.45 * opponents[:, :1]).exp().clamp_max(4) - 1
    return torch.cat([1 - known, 2 * brightness, opponents[:, 1:], torch.log1p(2500 * edges) / 2 - 1], 1)


def _edges(opponents: Tensor, gain: float) -> Tensor:
    """Their strength in brightness and in hue, and the ratio of the two, which is low where light changes."""
    padded = F.pad(opponents, (1, 1, 1, 1), mode="replicate")
    across, down = (
        padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2],
        padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1],
    )
    brightness, warmth, greenness = (across.square() + down.square()).split(1, 1)
    hue = warmth + greenness / 3
    strengths = torch.log1p(gain * torch.cat([brightness, hue], 1)) / 2 - 1.5
    return torch.cat([strengths, ((hue + 2e-4) / (brightness + 2e-3)).log() / 1.5 + 1], 1)


def _among_its_hue(opponents: Tensor, known: Tensor) -> Tensor:
    """How much brighter each pixel is than others of its hue, which mostly share its paint."""
    batch, _, height, width = opponents.shape
    lines = (
        torch.linspace(0, 1, side, dtype=opponents.dtype, device=opponents.device) for side in (height, width)
    )
    places = torch.stack(torch.meshgrid(*lines, indexing="ij")).expand(batch, -1, -1, -1)
    planes = torch.cat([opponents[:, 1:], places, opponents[:, :1], halve(known)], 1)
    witnesses = F.interpolate(planes, _WITNESSES, mode="nearest-exact").flatten(2).mT[:, None]
    # Filled on the device, since a CUDA graph cannot record a copy from the host.
    sizes = [size for hue, place in _LIKENESS for size in (hue, 1.7 * hue, place, place)]
    reach = torch.stack([places.new_full((), size) for size in sizes]).view(-1, 1, 4)
    own, theirs = planes[:, :4].flatten(2).mT[:, None] / reach, witnesses[..., :4] / reach

    # These products are minus half the squared distances. The last key and value stand for no witness.
    queries = F.pad(torch.cat([own, -own.square().sum(3, keepdim=True) / 2], 3), (0, 1), value=1.0)
    offsets = 30 * (witnesses[..., 5:] - 1) - theirs.square().sum(3, keepdim=True) / 2 - _NO_WITNESS
    keys = F.pad(torch.cat([theirs, torch.ones_like(offsets), offsets], 3), (0, 0, 0, 1))
    values = F.pad(F.pad(witnesses[..., 4:5], (0, 1), value=1.0), (0, 0, 0, 1))
    with torch.autocast(opponents.device.type, enabled=False):
        blend = attention(queries, keys, values).unflatten(2, (height, width))
    return 1.5 * (opponents[:, :1] * blend[..., 1] - blend[..., 0])
