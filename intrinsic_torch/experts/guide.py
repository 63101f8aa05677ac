"""Tells a shading network how each place compares with others of its material.

A pretrained backbone knows a material under any light, which a small network cannot learn from few scenes.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from intrinsic_torch.experts.attention import attention
from intrinsic_torch.experts.backbone import FEATURES, backbone_features

_SHARPNESS = (3.0, 5.0, 8.0, 12.0)
"""How strict each head starts out about what is alike."""
_HEADS = len(_SHARPNESS)
_COMPARISONS = 2
_MOST_WITNESSES = 1024


def _normalised(features: Tensor) -> Tensor:
    return features * (features.square().mean(1, keepdim=True) + 1e-4).rsqrt()


class _Comparison(nn.Module):
    """Each place, less the mean of those like it: in the picture itself, and in learned features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.looks = nn.Conv2d(width, width, 1, bias=False)
        self.values = nn.Conv2d(width, width - 3 * _HEADS, 1, bias=False)
        self.log_sharpness = nn.Parameter(torch.tensor(_SHARPNESS).log())
        self.merge = nn.Conv2d(width, width, 1)
        self.digest = nn.Sequential(nn.Conv2d(width, 2 * width, 1), nn.GELU(), nn.Conv2d(2 * width, width, 1))

    def forward(self, features: Tensor, picture: Tensor) -> Tensor:
        seen = _normalised(features)
        looks = self.looks(seen - seen.mean((2, 3), keepdim=True)).unflatten(1, (_HEADS, -1))
        # A head's last plane says how good a witness a place is; the rest, what it is like.
        trust, looks = looks[:, :, -1:], looks[:, :, :-1]
        looks = looks * (looks.square().sum(2, keepdim=True) + 1e-4).rsqrt()
        queries = torch.cat([looks * self.log_sharpness.exp().view(-1, 1, 1, 1), torch.ones_like(trust)], 2)
        keys = torch.cat([looks, trust], 2)
        learned = self.values(seen).unflatten(1, (_HEADS, -1))
        values = torch.cat([2 * picture[:, None].expand(-1, _HEADS, -1, -1, -1), learned], 2)
        stride = max(2, math.ceil((features.shape[2] * features.shape[3] / _MOST_WITNESSES) ** 0.5))
        witnesses = (each[..., ::stride, ::stride].flatten(3).mT.contiguous() for each in (keys, values))
        usual = attention(queries.flatten(3).mT.contiguous(), *witnesses).mT.reshape(values.shape)
        features = features + self.merge((values - usual).flatten(1, 2))
        return features + self.digest(_normalised(features))


class Guide(nn.Module):
    """Adds to a network's features. A new one adds nothing, so it can join a trained network."""

    def __init__(self, network_width: int, width: int) -> None:
        super().__init__()
        self.from_backbone = nn.Conv2d(FEATURES, width, 1)
        self.from_network = nn.Conv2d(network_width, width, 1, bias=False)
        self.comparisons = nn.ModuleList(_Comparison(width) for _ in range(_COMPARISONS))
        self.to_network = nn.Conv2d(width, network_width, 1, bias=False)
        nn.init.zeros_(self.to_network.weight)

    def forward(self, features: Tensor, log_picture: Tensor) -> Tensor:
        size = features.shape[2:]
        # A tone curve that lifts the shade and clips nothing.
        described = backbone_features(torch.sigmoid(0.7 * log_picture))
        known = self.from_backbone((described / 2).asinh())  # A few features are twenty times the rest.
        guidance = F.interpolate(known, size, mode="bilinear") + self.from_network(_normalised(features))
        small = F.avg_pool2d(log_picture, log_picture.shape[2] // size[0])
        for compare in self.comparisons:
            guidance = compare(guidance, small)
        return features + self.to_network(guidance)
