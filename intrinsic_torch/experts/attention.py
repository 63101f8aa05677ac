"""Attention with derivatives of every order. Torch's fused kernels have only the first, in reverse mode."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.autodiff import is_transformed


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """`softmax(queries keysᵀ) values`. The gates are stored only where the fused kernel cannot serve."""
    inputs = (queries, keys, values)
    if any(is_transformed(each) for each in inputs):
        return _written_out(*inputs)
    fused = F.scaled_dot_product_attention(*inputs, scale=1.0)
    if torch.compiler.is_compiling() or not fused.requires_grad:
        return fused
    return _HigherOrder.apply(fused, *inputs)


def _written_out(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return (queries.to(keys.dtype) @ keys.mT).softmax(-1) @ values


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
