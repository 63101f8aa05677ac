"""Attention with derivatives of every order. Torch's fused kernels have only the first, in reverse mode."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import is_transformed
from intrinsic_torch.devices import full_precision

# Up to this many, a CPU's fused kernel spends longer between its short rows than on them.
FEW_KEYS = 64


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """`softmax(queries keysᵀ) values`, each `(B, heads, rows, size)`.

    Queries and values may be shared by the heads, and keys and values by the batch. The gates of many
    keys are stored only where the fused kernel cannot serve.
    """
    inputs = (queries, keys, values)
    if torch.compiler.is_compiling():
        return _fused(*inputs)
    if (keys.is_cpu and keys.shape[-2] <= FEW_KEYS) or any(map(is_transformed, inputs)):
        return _written_out(*inputs)
    fused = _fused(*inputs)
    return _HigherOrder.apply(fused, *inputs) if fused.requires_grad else fused


def _fused(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The kernels want one head size for all three, and a multiple of 8."""
    size = -(-max(keys.shape[3], values.shape[3]) // 8) * 8

    def fitted(each: Tensor) -> Tensor:
        each = each if each.shape[3] == size else F.pad(each, (0, size - each.shape[3]))
        return each.expand(queries.shape[0], keys.shape[1], -1, -1)

    blended = F.scaled_dot_product_attention(fitted(queries), fitted(keys), fitted(values), scale=1.0)
    return blended[..., : values.shape[3]]


def _written_out(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Transposed, so that every step runs along the queries, which are many."""
    with full_precision(keys.device):
        # In place and in base 2, this is quicker than `softmax`.
        logits = (keys * math.log2(math.e)) @ queries.to(keys.dtype).mT
        gates = logits.sub_(logits.detach().amax(-2, keepdim=True)).exp2_()
        return (values.mT @ gates).div_(gates.sum(-2, keepdim=True)).mT


class _HigherOrder(torch.autograd.Function):
    """Passes the gradient on to the fused kernel, or around it if it is to be differentiated in turn."""

    generate_vmap_rule = True

    @staticmethod
    def forward(fused: Tensor, *inputs: Tensor) -> Tensor:
        return fused.view_as(fused)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled() and not is_transformed(gradient):
            return gradient, None, None, None
        blended, pull_back, *_ = torch.func.vjp(_written_out, *ctx.saved_tensors)
        return None, *pull_back(gradient.to(blended.dtype))
