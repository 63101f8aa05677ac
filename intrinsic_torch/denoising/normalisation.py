"""Bringing images of any range to the one that the models were trained on."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import quotient

_NARROW_SPAN, _STRETCHED_SPAN = 0.25, 0.9
_FAINTEST_BACKGROUND = 0.04
_BLOCK = 4
_MOST_BLOCKS_ACROSS = 160


def _sampled_blocks(images: Tensor) -> Tensor:
    """Blocks spread evenly over each image, side by side: all of them, if the image is small."""
    for axis in (2, 3):
        length = images.shape[axis]
        count = cast(int, torch.sym_min((length + _BLOCK - 1) // _BLOCK, _MOST_BLOCKS_ACROSS))
        room = cast(int, torch.sym_max(length, _BLOCK * count))
        starts = torch.arange(count, device=images.device) * room // count
        places = starts[:, None] + torch.arange(_BLOCK, device=images.device)
        images = images.index_select(axis, places.flatten().clamp_max(length - 1))
    return images


def _robust_range(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's lowest and highest value, as `(B, 1, 1, 1)`, leaving out hot pixels and glints."""
    values = values.flatten(1)
    spared = values.shape[1] // 1000 + 1
    low, high = (values.topk(spared, largest=largest).values[:, -1] for largest in (False, True))
    return low.view(-1, 1, 1, 1), high.view(-1, 1, 1, 1)


def _percentile(values: Tensor, percent: int) -> Tensor:
    """Of each plane."""
    values = values.flatten(2)
    rank = values.shape[2] * percent // 100 + 1
    if torch.compiler.is_compiling():  # ONNX has no `kthvalue`.
        return values.topk(rank, largest=False).values[..., -1, None, None]
    return values.kthvalue(rank).values[..., None, None]


def working_range(images: Tensor) -> tuple[Tensor, Tensor]:
    """A centre and a gain for each image, for `to_working_range`.

    They leave an ordinary picture as it is, however noisy. They stretch one that uses a sliver of
    the range, and draw in one that lies far outside 0 to 1.
    """
    blocks = _sampled_blocks(images)
    samples = blocks[..., ::_BLOCK, ::_BLOCK]
    low, high = _robust_range(samples)
    # Noise alone carries pixels out of range, but hardly the means of blocks.
    smooth_low, smooth_high = _robust_range(F.avg_pool2d(blocks, _BLOCK))
    outside = (smooth_low < -0.3) | (smooth_high > 1.3)
    span = high - low
    gain = torch.where(outside, 1 / span.clamp_min(1), 1)
    narrow = (span > 1e-30) & (span < _NARROW_SPAN)
    gain = torch.where(narrow, quotient(_STRETCHED_SPAN, span, narrow), gain)
    middle = low / 2 + high / 2
    reach = (span * gain / 2).clamp_max(0.5)
    # A stretched picture keeps its brightness as far as it fits, since camera noise depends on it.
    placed = torch.where(outside, 0.5, middle.clamp(reach, 1 - reach))
    centre = torch.where(outside | (gain > 1), middle + (0.5 - placed) / gain, 0.5)
    return _with_background_stretched(samples, centre, gain)


def _with_background_stretched(samples: Tensor, centre: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
    """A few bright stars can span the range, and leave the sky's noise far too faint for a model to see."""
    lowest, low, high, highest = (_percentile(samples, percent) for percent in (2, 10, 90, 98))
    middle, span = low / 2 + high / 2, (high - low).amax(1, keepdim=True)
    # What is stretched out of range keeps its noise, so that may only happen to specks.
    extent = torch.maximum(span / _FAINTEST_BACKGROUND, (highest - lowest).amax(1, keepdim=True))
    wanted = quotient(1.0, extent, span > 1e-30)
    faint = wanted > 2 * gain
    placed = to_working_range(middle, centre, gain).clamp(0.1, 0.9)
    gain = torch.where(faint, wanted, gain)
    return torch.where(faint, middle + (0.5 - placed) / gain, centre), gain


def to_working_range(images: Tensor, centre: Tensor, gain: Tensor) -> Tensor:
    # The clamp keeps glints in a stretched picture from driving the network where it was never trained.
    return ((images - centre) * gain + 0.5).clamp(-1.5, 2.5)
