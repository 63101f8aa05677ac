"""What the experts see at each pixel: the paper's patches, or features from a small network.

A descriptor maps `(B, planes, H, W)` to `(M, size)` descriptors, which choose the experts, and
`(M, C, regressors)` values, in which the experts are linear. Its M rows are the pixels in square
cells of side `cell`, cell after cell. It yields them for one band of the pictures after another,
from the top down, so that they are still in the processor's cache when the experts read them.
"""

from collections.abc import Iterator
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from intrinsic_torch.devices import cache_sized
from intrinsic_torch.experts.architecture import GUIDED_LEVEL, StageLayout
from intrinsic_torch.experts.guide import Guide
from intrinsic_torch.experts.mixture import SAMPLES_AT_ONCE
from intrinsic_torch.experts.patches import extract_patches, patch_size
from intrinsic_torch.experts.quantised import Residual
from intrinsic_torch.images.layouts import channels_last


class PatchDescriptor(nn.Module):
    """The patch around each pixel of a grey image, both to choose experts and to regress on."""

    cell = 1
    size_multiple = 1

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.size = self.regressors = patch_size(kind, 1)

    def forward(self, pictures: Tensor, context: Tensor | None) -> Iterator[tuple[Tensor, Tensor]]:
        patches = extract_patches(pictures[:, :1], self.kind).movedim(1, -1).flatten(0, 2)
        yield patches, patches[:, None]


def _blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(width) for _ in range(count)))


def _add_spread(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add a channels-last pixel shuffle of `coarse`, in which whole feature vectors move together.

    `fine` may be overwritten.
    """
    batch, _, height, width = coarse.shape
    cells = coarse.movedim(1, -1).reshape(batch, height, width, 2, -1).transpose(2, 3)
    total = fine.movedim(1, -1).reshape(cells.shape)
    # Fresh memory costs more than the sum does, but a backward pass needs `fine` as it is.
    total = total + cells if torch.is_grad_enabled() else total.add_(cells)
    return total.reshape(batch, 2 * height, 2 * width, -1).movedim(-1, 1)


def _at_half_size(context: Tensor, pictures: Tensor) -> Tensor:
    size = [side // 2 for side in pictures.shape[2:]]
    if context.shape[2:] == pictures.shape[2:]:
        return F.avg_pool2d(context, 2)
    if context.shape[2:] == (1, 1):
        return context.expand(-1, -1, *size)
    return F.interpolate(context, size, mode="bilinear")


def _bands(features: Tensor, padded: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Rows of features, each with the padded rows beneath them. Bands would tie a graph to one size."""
    if torch.compiler.is_compiling():
        return [(features, padded)]
    rows = max(cache_sized(SAMPLES_AT_ONCE, features.device) // (4 * len(features) * features.shape[3]), 1)
    bands = enumerate(features.split(rows, 2))
    return [(band, padded[:, :, index * rows : (index + 1) * rows + 2]) for index, band in bands]


class LearnedDescriptor(nn.Module):
    """A U-shaped network at half size and below. Only linear filters touch single pixels."""

    cell = 2

    def __init__(self, layout: StageLayout, channels: int, pictures: int, context: int) -> None:
        super().__init__()
        widths, blocks = layout.widths, layout.blocks
        self.size, self.regressors = layout.features, layout.regressors
        self.size_multiple = 2 ** len(widths)
        self.channels, self.gain = channels, layout.feature_gain
        planes, regressors = 4 * channels * pictures, 4 * channels * layout.regressors
        self.filters = nn.Conv2d(planes, regressors, 3, bias=False)
        self.entry = nn.Conv2d(planes + context, widths[0], 3)
        # A level's blocks are split between the way down and the way up.
        self.descent = nn.ModuleList(map(_blocks, widths, [count // 2 for count in blocks]))
        self.ascent = nn.ModuleList(map(_blocks, widths, [count - count // 2 for count in blocks]))
        # Its errors would pass straight into the regressors.
        for last in list(self.ascent[0].children())[-1:]:
            assert isinstance(last, Residual)
            last.keeps_float = True
        self.shrink = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(
            nn.Conv2d(coarse, 4 * fine, 1, bias=False) for fine, coarse in pairwise(widths)
        )
        self.to_descriptors = nn.Conv2d(widths[0], 4 * layout.features, 1)
        self.to_regressors = (
            nn.Conv2d(widths[0], regressors, 1, bias=False) if layout.refined_regressors else None
        )
        self.guide = Guide(widths[GUIDED_LEVEL], layout.guide_width) if layout.guide_width else None

    def forward(self, pictures: Tensor, context: Tensor | None) -> Iterator[tuple[Tensor, Tensor]]:
        planes = F.pixel_unshuffle(pictures, 2)
        count = planes.shape[1]
        if context is not None:
            planes = torch.cat([planes, _at_half_size(context, pictures)], 1)
        planes = channels_last(F.pad(planes, (1, 1, 1, 1), mode="replicate"))
        features = self._level(self.entry(planes * self.gain), 0, pictures)
        filters = self._zero_mean_filters()
        for band, pixels in _bands(features, planes[:, :count]):
            regressors = F.conv2d(pixels, filters)
            if self.to_regressors is not None:
                regressors = regressors.add_(self.to_regressors(band), alpha=1 / self.gain)
            descriptors = self.to_descriptors(band).movedim(1, -1).reshape(-1, self.size)
            yield descriptors, regressors.movedim(1, -1).reshape(-1, self.channels, self.regressors)

    @torch.no_grad()
    def start_as_identity(self) -> None:
        """Make each block pass its input on, and each level keep its size, so that the coarse ones learn."""
        for block in self.modules():
            if isinstance(block, Residual):
                nn.init.kaiming_uniform_(block.first.weight, nonlinearity="linear")
                block.second.weight.zero_()
        for layer in (self.entry, *self.shrink):
            assert isinstance(layer, nn.Conv2d) and layer.bias is not None
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
            layer.bias.zero_()

    def _level(self, features: Tensor, level: int, pictures: Tensor) -> Tensor:
        features = self.descent[level](features)
        if self.guide is not None and level == GUIDED_LEVEL:
            features = channels_last(self.guide(features, pictures[:, :3]))
        if level < len(self.shrink):
            coarse = self._level(self.shrink[level](features), level + 1, pictures)
            features = _add_spread(features, self.grow[level](coarse))
        return self.ascent[level](features)

    def _zero_mean_filters(self) -> Tensor:
        """Each filter ignores the level of each plane, so that it responds to structure alone."""
        kernels = self.filters.weight.unflatten(1, (-1, 4))
        return (kernels - kernels.mean((2, 3, 4), keepdim=True)).flatten(1, 2)
