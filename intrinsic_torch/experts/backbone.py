"""Frozen features of DINOv2-small (Oquab et al. 2023, Apache-2.0), which is downloaded on first use.

Its pass is written out here, so that it has derivatives of every order and needs no further package.
"""

from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from intrinsic_torch.autodiff import untransformed
from intrinsic_torch.downloads import downloaded
from intrinsic_torch.experts.attention import attention

_URL = "https://huggingface.co/facebook/dinov2-small/resolve/ed25f3a31f01632728cabb09d1542f84ab7b0056/"
_FILE, _SHA256 = "model.safetensors", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
_WIDTH, _HEADS, _PATCH, _TRAINED_SIDE = 384, 6, 14, 37
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LAYERS_READ = (2, 5, 8, 11)
_FEWEST_PATCHES, _MOST_PATCHES = 12**2, 20**2
FEATURES = _WIDTH * len(_LAYERS_READ)

Weights = dict[str, Tensor]


def backbone_file() -> Path:
    return downloaded("dinov2-small", _URL, {_FILE: _SHA256}) / _FILE


@lru_cache(maxsize=2)
def backbone_weights(device: torch.device, dtype: torch.dtype) -> Weights:
    file = backbone_file()  # On this thread, so that Ctrl-C stops the download.
    return untransformed(lambda: {name: each.to(device, dtype) for name, each in load_file(file).items()})


def backbone_features(picture: Tensor) -> Tensor:
    """`(B, FEATURES, rows, columns)`, on a coarse grid that spans a `(B, 3, H, W)` sRGB picture."""
    weights = backbone_weights(picture.device, picture.dtype)
    grid = _grid(*picture.shape[2:])
    tokens, features = _embedded(picture, grid, weights), []
    for layer in range(_LAYERS_READ[-1] + 1):
        tokens = _transformed(tokens, weights, f"encoder.layer.{layer}")
        if layer in _LAYERS_READ:
            features.append(_normalised(tokens[:, 1:], weights, "layernorm"))
    return torch.cat(features, 2).unflatten(1, grid).movedim(-1, 1)


def _grid(height: int, width: int) -> tuple[int, int]:
    patches = min(max(height * width / _PATCH**2, _FEWEST_PATCHES), _MOST_PATCHES)
    scale = (patches / (height * width)) ** 0.5
    return max(round(height * scale), 1), max(round(width * scale), 1)


def _embedded(picture: Tensor, grid: tuple[int, int], weights: Weights) -> Tensor:
    picture = F.interpolate(picture, [_PATCH * side for side in grid], mode="bilinear", antialias=True)
    planes = [
        (plane - mean) / spread for plane, mean, spread in zip(picture.unbind(1), _MEAN, _SPREAD, strict=True)
    ]
    kernel, bias = (weights[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias"))
    places = weights["embeddings.position_embeddings"]
    over_grid = F.interpolate(places[:, 1:].mT.unflatten(2, (_TRAINED_SIDE, -1)), grid, mode="bicubic")
    patches = F.conv2d(torch.stack(planes, 1), kernel, bias, _PATCH) + over_grid
    summary = weights["embeddings.cls_token"] + places[:, :1]
    return torch.cat([summary.expand(len(picture), -1, -1), patches.flatten(2).mT], 1)


def _transformed(tokens: Tensor, weights: Weights, layer: str) -> Tensor:
    def linear(name: str, values: Tensor) -> Tensor:
        return F.linear(values, weights[f"{layer}.{name}.weight"], weights[f"{layer}.{name}.bias"])

    seen = _normalised(tokens, weights, f"{layer}.norm1")
    queries, keys, values = (
        linear(f"attention.attention.{name}", seen).unflatten(2, (_HEADS, -1)).transpose(1, 2)
        for name in ("query", "key", "value")
    )
    blend = attention(queries * queries.shape[3] ** -0.5, keys, values).transpose(1, 2).flatten(2)
    tokens = tokens + weights[f"{layer}.layer_scale1.lambda1"] * linear("attention.output.dense", blend)
    hidden = F.gelu(linear("mlp.fc1", _normalised(tokens, weights, f"{layer}.norm2")))
    return tokens + weights[f"{layer}.layer_scale2.lambda1"] * linear("mlp.fc2", hidden)


def _normalised(tokens: Tensor, weights: Weights, name: str) -> Tensor:
    return F.layer_norm(tokens, (_WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-6)
