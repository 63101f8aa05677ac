"""What boosting minimises, and how each criterion sets the coefficients of a new expert."""

from dataclasses import dataclass

import torch
from torch import Tensor

from intrinsic_torch.errors import InputError


@dataclass
class Neighbours:
    """The `S` samples that decide a new expert, for each of `G` gates with `J` targets each."""

    features: Tensor  # (G, d + 1, S): the patch, then a one
    targets: Tensor  # (G, J, S)
    inherited: Tensor  # (G, J, S): what the earlier experts will still add to the estimate
    share: Tensor  # (G, 1, S): the new expert's part in the estimate
    count: Tensor  # (G, 1, S): how many training samples each one stands for


@dataclass
class Prior:
    """Where the coefficients of an expert with few neighbours are pulled, and how hard."""

    coefficients: Tensor  # (G, J, d + 1)
    strength: Tensor  # (d + 1,)


@dataclass
class Criterion:
    """Squared error, which the others build on. `grey_level` is one 8-bit step in the data's units."""

    grey_level: float = 1.0

    def encode(self, targets: Tensor) -> Tensor:
        """What the mixture is asked to predict."""
        return targets

    def loss(self, estimate: Tensor, targets: Tensor) -> Tensor:
        return (estimate - targets).square_()

    def fit(self, neighbours: Neighbours, prior: Prior) -> Tensor:
        """The new expert's coefficients, `(G, J, d + 1)`."""
        return _ridge(neighbours, prior, neighbours.count)


class Lorentzian(Criterion):
    """log(1 + x²/2) of the error in grey levels, minimised by reweighted least squares."""

    def loss(self, estimate: Tensor, targets: Tensor) -> Tensor:
        return ((estimate - targets) / self.grey_level).square_().div_(2).log1p_()

    def fit(self, neighbours: Neighbours, prior: Prior) -> Tensor:
        coefficients = super().fit(neighbours, prior)
        for _ in range(4):
            estimate = neighbours.inherited + neighbours.share * (coefficients @ neighbours.features)
            trust = (-self.loss(estimate, neighbours.targets)).exp()
            coefficients = _ridge(neighbours, prior, neighbours.count * trust)
        return coefficients


class Classification(Criterion):
    """Exponential loss on whether a target exceeds two grey levels. The estimate's sign is the answer."""

    def encode(self, targets: Tensor) -> Tensor:
        return (targets.abs() > 2 * self.grey_level).to(targets.dtype) * 2 - 1

    def loss(self, estimate: Tensor, targets: Tensor) -> Tensor:
        return (-estimate * targets).exp_()

    def fit(self, neighbours: Neighbours, prior: Prior) -> Tensor:
        """Each expert is one constant: a Newton step from zero, as in GentleBoost."""
        pull = neighbours.count * neighbours.share * self.loss(neighbours.inherited, neighbours.targets)
        coefficients = torch.zeros_like(prior.coefficients)
        curvature = (pull * neighbours.share).sum(-1) + prior.strength[-1]
        coefficients[..., -1] = (pull * neighbours.targets).sum(-1) / curvature
        return coefficients


CRITERIA = {"squared": Criterion, "lorentzian": Lorentzian, "classification": Classification}


def named_criterion(name: str, grey_level: float = 1.0) -> Criterion:
    if name not in CRITERIA:
        raise InputError(f"unknown criterion {name!r}: choose from {', '.join(CRITERIA)}")
    return CRITERIA[name](grey_level)


def _ridge(neighbours: Neighbours, prior: Prior, weights: Tensor) -> Tensor:
    """Weighted least squares for the step away from the prior. `weights` is `(G, 1 or J, S)`."""
    features, share = neighbours.features, neighbours.share
    missing = neighbours.targets - neighbours.inherited - share * (prior.coefficients @ features)
    moments = (missing * weights * share) @ features.mT
    gram = (features[:, None] * (weights * share.square())[:, :, None]) @ features[:, None].mT
    # solve_ex leaves its status on the device; the prior keeps the matrix positive definite.
    step, _ = torch.linalg.solve_ex(gram + prior.strength.diag(), moments[..., None])
    return prior.coefficients + step[..., 0]
