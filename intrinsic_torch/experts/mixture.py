"""The mixture-of-experts estimator, evaluated as attention."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from intrinsic_torch.autodiff import is_transformed
from intrinsic_torch.devices import cache_sized, full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.attention import attention

# Attention kernels share out their backward pass by sequence, so one long sequence would run on one core.
# It is no power of two, since rows that far apart would compete for the same lines of the cache.
_SEQUENCE_LENGTH = 1008
SAMPLES_AT_ONCE = 32 * _SEQUENCE_LENGTH


class ExpertBoost(nn.Module):
    """Linear experts, each trusted near its prototype: the gate is `softmax(-|p - o|² / bandwidth)`.

    `prototypes` is `(1, N, d)` when the K outputs share them and `(K, N, d)` when each has its own.
    `coefficients` is `(N, K, r + 1)`, the last being a constant. `alpha` is `(N, K)`; the gate's blend
    of its squares is the weight of an estimate.

    >>> patches = torch.linspace(-1, 1, 200)[:, None]
    >>> experts = ExpertBoost.fit(patches, patches.abs(), n_experts=8)
    >>> values, weights = experts(patches)
    >>> bool((values - patches.abs()).abs().mean() < 0.05), weights.shape
    (True, torch.Size([200, 1]))
    """

    def __init__(self, prototypes: Tensor, coefficients: Tensor, bandwidth: float) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(prototypes)
        self.coefficients = nn.Parameter(coefficients)
        self.alpha = nn.Parameter(coefficients.new_ones(coefficients.shape[:2]))
        self.bandwidth = bandwidth

    @classmethod
    def fit(
        cls,
        patches: Tensor,
        targets: Tensor,
        n_experts: int = 1000,
        bandwidth: float | None = None,
        **options: Any,
    ) -> "ExpertBoost":
        """Add experts greedily to predict `(M, K)` targets from `(M, d)` patches. See `boosting.boost`.

        `bandwidth` is in the patches' units, squared. By default it is taken from their spacing.
        The result is frozen, so that calling it keeps no graph; `requires_grad_()` makes it trainable.
        """
        from intrinsic_torch.experts.boosting import boost, default_bandwidth

        patches, targets = torch.as_tensor(patches), torch.as_tensor(targets)
        if bandwidth is None:
            bandwidth = default_bandwidth(patches, targets, n_experts)
        return cls(*boost(patches, targets, n_experts, bandwidth, **options), bandwidth).requires_grad_(False)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Estimates and their weights, `(M, K)` each, for `(M, d)` patches."""
        patches = torch.as_tensor(patches)
        if patches.ndim != 2 or patches.shape[1] != self.prototypes.shape[2]:
            raise InputError(
                f"expected patches of shape (M, {self.prototypes.shape[2]}); got {tuple(patches.shape)}"
            )
        patches = patches.to(self.prototypes.dtype)
        with full_precision(patches.device):
            values, weights = self.regress(patches, patches[:, None])
        return values[0].T, weights.T

    def regress(self, descriptors: Tensor, regressors: Tensor) -> tuple[Tensor, Tensor]:
        """Choose experts by `(M, d)` descriptors and apply them to each channel's `(M, C, r)` regressors.

        Returns `(C, K, M)` estimates and `(K, M)` weights. In the paper both inputs are the patch.
        """
        keys, values = self._keys_and_values()
        if torch.compiler.is_compiling():  # Pieces would tie the graph to one number of samples.
            return self._regress_piece(descriptors, regressors, keys, values, descriptors.shape[0])
        size = cache_sized(SAMPLES_AT_ONCE, descriptors.device)
        pieces = [
            self._regress_piece(*piece, keys, values, min(max(len(piece[0]), 1), _SEQUENCE_LENGTH))
            for piece in zip(descriptors.split(size), regressors.split(size), strict=True)
        ]
        if len(pieces) == 1:
            return pieces[0]
        estimates, weights = zip(*pieces, strict=True)
        return torch.cat(estimates, -1), torch.cat(weights, -1)

    def _keys_and_values(self) -> tuple[Tensor, Tensor]:
        """`|o|²` cancels in the softmax, which leaves the product of `[o, 1]` and `[2p, -|p|²] / h`."""
        keys = (
            torch.cat([2 * self.prototypes, -self.prototypes.square().sum(2, keepdim=True)], 2)
            / self.bandwidth
        )
        table = torch.cat([self.coefficients, self.alpha.square()[..., None]], 2)
        return keys, table.view(len(table), len(keys), -1).transpose(0, 1).contiguous()

    def _regress_piece(
        self, descriptors: Tensor, regressors: Tensor, keys: Tensor, values: Tensor, length: int
    ) -> tuple[Tensor, Tensor]:
        count = descriptors.shape[0]
        _, outputs, terms = self.coefficients.shape
        queries = F.pad(descriptors, (0, 1, 0, -count % length), value=1.0)
        blended = attention(queries.view(-1, 1, length, keys.shape[2]), keys[None], values[None])

        # Samples go last within each sequence, so that the products below run along contiguous memory.
        blended = blended.mT.contiguous().view(-1, 1, outputs, terms + 1, length)
        slopes, constants, weights = blended.split([terms - 1, 1, 1], 3)
        channels = regressors.shape[1]
        if count % length:
            regressors = F.pad(regressors, (0, 0, 0, 0, 0, -count % length))
        regressors = regressors.reshape(-1, length, channels * (terms - 1)).mT.contiguous()
        regressors = regressors.view(-1, channels, 1, terms - 1, length)
        # Term by term, since all the products at once would outgrow the processor's cache.
        estimates = constants.squeeze(3).repeat(1, channels, 1, 1).to(keys.dtype)
        # `vmap` has no rule for the sum in place.
        add_product = (
            Tensor.addcmul if is_transformed(slopes) or is_transformed(regressors) else Tensor.addcmul_
        )
        for slope, regressor in zip(slopes.unbind(3), regressors.unbind(3), strict=True):
            estimates = add_product(estimates, slope, regressor)
        return (
            estimates.movedim(0, 2).flatten(2)[..., :count],
            weights[:, 0, :, 0].movedim(0, 1).flatten(1)[..., :count],
        )
