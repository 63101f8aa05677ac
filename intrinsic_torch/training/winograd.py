"""3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.

As matrix products, it trains wide layers faster on a CPU than torch's own convolution.
"""

from functools import cache
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from intrinsic_torch.experts.quantised import Chain

# In a narrower layer, or with fewer pixels, the transforms cost more than they save.
_LEAST_WIDTH, _LEAST_PIXELS = 64, 512
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)


def run_chain(chain: Chain, features: Tensor) -> Tensor:
    """What `chain(features)` gives, up to rounding."""
    values = features
    for layer in chain:
        if isinstance(layer, nn.Conv2d) and _suits(layer, values):
            values = convolve(values, layer.weight)
            values = values if layer.bias is None else values + layer.bias[:, None, None]
        else:
            # Changing a view in place would cost the backward pass a copy.
            values = values.relu() if isinstance(layer, nn.ReLU) else layer(values)
    return values + features if chain.residual else values


def convolve(features: Tensor, kernels: Tensor) -> Tensor:
    """`conv2d` with a padding of 1, for `(B, C, H, W)` features whose sides are multiples of 4."""
    batch, channels, height, width = features.shape
    of_tiles, of_kernels, back = (each.to(features) for each in _transforms())
    tiles = of_tiles @ _Tiles.apply(features.movedim(1, -1)).view(36, -1)
    kernels = of_kernels @ kernels.permute(2, 3, 0, 1).reshape(9, -1)
    products = tiles.view(36, -1, channels) @ kernels.view(36, -1, channels).mT
    result = (back @ products.view(36, -1)).view(4, 4, batch, height // 4, width // 4, -1)
    return result.permute(2, 3, 0, 4, 1, 5).reshape(batch, height, width, -1).movedim(-1, 1)


def _suits(layer: nn.Conv2d, features: Tensor) -> bool:
    batch, _, height, width = features.shape
    return (
        (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and min(layer.in_channels, layer.out_channels) >= _LEAST_WIDTH
        and batch * height * width >= _LEAST_PIXELS
        and height % 4 == width % 4 == 0
    )


@cache
def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """For tiles, kernels and results: Toom-Cook multiplication at five points and infinity, transposed."""

    def evaluation(terms: int) -> Tensor:
        rows = [[point**power for power in range(terms)] for point in _POINTS]
        return torch.tensor([*rows, [0] * (terms - 1) + [1]], dtype=torch.float64)

    along_one_axis = torch.linalg.inv(evaluation(6)).T, evaluation(3), evaluation(4).T
    of_tiles, of_kernels, back = (torch.kron(*[each.contiguous()] * 2) for each in along_one_axis)
    return of_tiles, of_kernels, back


class _Tiles(torch.autograd.Function):
    """`(B, H, W, C)` to overlapping `(6, 6, B, H / 4, W / 4, C)` tiles. `unfold` has a slow backward pass."""

    @staticmethod
    def forward(ctx: Any, features: Tensor) -> Tensor:
        padded = F.pad(features, (0, 0, 1, 1, 1, 1))
        return padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3).contiguous()

    @staticmethod
    def backward(ctx: Any, tiles: Tensor) -> Tensor:
        batch, down, across, channels = tiles.shape[2:]
        padded = tiles.new_zeros(batch, down + 1, 4, across + 1, 4, channels)
        tiles = tiles.permute(2, 3, 0, 4, 1, 5)
        # A tile's last two rows and columns lie in the next square of 4×4.
        for below, beside in product((0, 1), repeat=2):
            part = tiles[:, :, 4 * below : 4 * below + 4, :, 4 * beside : 4 * beside + 4]
            place = padded[
                :, below : below + down, : part.shape[2], beside : beside + across, : part.shape[4]
            ]
            place.add_(part)
        return padded.view(batch, 4 * down + 4, 4 * across + 4, channels)[:, 1:-3, 1:-3]
