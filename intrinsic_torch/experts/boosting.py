"""ExpertBoost: grow a mixture of linear experts, one prototype at a time."""

import math
import random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.criteria import Neighbours, Prior, named_criterion

_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 4096, 8192
_BANDWIDTH_SAMPLES = 1024
_LOWEST_LOG_ODDS = -30.0  # a share of 1e-13 changes nothing, and smaller ones turn into slow denormals


def boost(
    patches: Tensor, targets: Tensor, n_experts: int, bandwidth: float, **options: Any
) -> tuple[Tensor, Tensor]:
    """Fit `(M, K)` targets from `(M, d)` patches. `options` are those of `Booster`.

    Returns prototypes `(G, N, d)` and coefficients `(N, K, d + 1)`, the constant last.
    """
    if n_experts < 1:
        raise InputError(f"n_experts must be at least 1, not {n_experts}")
    booster = Booster(torch.as_tensor(patches), torch.as_tensor(targets), bandwidth, **options)
    for _ in range(n_experts):
        booster.step()
    return booster.experts()


def default_bandwidth(patches: Tensor, targets: Tensor, n_experts: int) -> float:
    """Half the mean squared distance from a patch to the nearest of `n_experts` others.

    Each expert's gate then reaches about as far as its neighbours, whatever the patches' units.
    """
    _check(patches, targets, n_experts=n_experts)
    # However many experts there are, a gate must span several samples.
    count = min(n_experts, max(len(patches) // 8, 1), _MOST_NEIGHBOURS)
    drawn = random.Random(0).sample(range(len(patches)), min(count + _BANDWIDTH_SAMPLES, len(patches)))
    sample = patches.detach()[drawn].cpu().double()
    distances = torch.cdist(sample[count:], sample[:count], compute_mode="donot_use_mm_for_euclid_dist")
    nearest = distances.where(distances > 0, math.inf).amin(1).square()
    nearest = nearest[nearest < math.inf]  # Copies of a patch say nothing about the spacing.
    if len(nearest):
        spacing = nearest.clamp_max(nearest.quantile(0.98)).mean()  # Nor may a few outliers set it.
    else:
        spacing = patches.detach().cpu().double().var(0, correction=0).sum()
    # The gate takes a difference of squared lengths, so it must be wider than their rounding.
    eps = torch.finfo(torch.promote_types(patches.dtype, torch.float32)).eps
    return max(float(spacing) / 2, 100 * eps * float(sample.square().sum(1).median())) or 1.0


class RunningMixture:
    """The exact output of a growing mixture on fixed samples. Adding an expert takes one pass.

    Targets are laid out as `G` gates with `J` targets each, and samples lie along the last axis.
    """

    def __init__(self, patches: Tensor, targets: Tensor, gates: int, bandwidth: float) -> None:
        self.bandwidth = bandwidth
        self.rows = F.pad(patches, (0, 1), value=1.0)  # (M, d + 1): quick to pick samples from
        self.features = self.rows.T.contiguous()  # quick to pass over
        self.targets = targets.T.reshape(gates, -1, len(targets)).contiguous()  # (G, J, M)
        self.estimate = torch.zeros_like(self.targets)
        self.log_normaliser: Tensor | None = None  # (G, 1, M)

    def admit(self, prototypes: Tensor) -> Tensor:
        """Add `(G, d)` prototypes to the gates, and return their share of each sample, `(G, 1, M)`."""
        keys = torch.cat([2 * prototypes, -prototypes.square().sum(-1, keepdim=True)], -1) / self.bandwidth
        logits = (keys @ self.features)[:, None]
        if self.log_normaliser is None:
            self.log_normaliser = logits
            return torch.ones_like(logits)
        log_odds = logits.sub_(self.log_normaliser).clamp_(min=_LOWEST_LOG_ODDS)
        # Softplus and sigmoid from one exponential, which is several times quicker than calling both.
        odds = log_odds.clamp(max=-_LOWEST_LOG_ODDS).exp_()
        growth = odds + 1
        self.log_normaliser += torch.maximum(growth.log(), log_odds)
        return odds.div_(growth)

    def blend(self, share: Tensor, coefficients: Tensor) -> None:
        """Mix in the admitted experts, whose coefficients are `(G, J, d + 1)`."""
        self.estimate.lerp_((coefficients.flatten(0, 1) @ self.features).view_as(self.estimate), share)


class Booster:
    """Algorithm 1 of Tappen et al. (2006). No step waits for the device.

    Args:
        patches: `(M, d)`.
        targets: `(M, K)`.
        bandwidth: `h` in the gate `softmax(-|prototype - patch|² / h)`.
        shared: one set of prototypes for all targets, instead of one set each.
        criterion: "squared", "lorentzian" or "classification".
        grey_level: one 8-bit step in the targets' units, which the last two criteria measure by.
        random_share: how often the next prototype is a random sample, not the worst fitted.
        ridge: the pull of each expert towards the global linear fit, as a number of samples.
        seed: the same seed gives the same model; the global generator is left alone.
    """

    def __init__(
        self,
        patches: Tensor,
        targets: Tensor,
        bandwidth: float,
        *,
        shared: bool = True,
        criterion: str = "squared",
        grey_level: float = 1.0,
        random_share: float = 0.25,
        ridge: float = 1.0,
        seed: int = 0,
    ) -> None:
        _check(patches, targets, bandwidth=bandwidth, grey_level=grey_level, ridge=ridge)
        if not 0 <= random_share <= 1:
            raise InputError(f"random_share must lie between 0 and 1, not {random_share}")
        self.criterion = named_criterion(criterion, grey_level)
        self.random_share, self.seed = random_share, seed
        self.gates = 1 if shared else targets.shape[1]
        dtype = torch.promote_types(patches.dtype, torch.float32)
        targets = self.criterion.encode(targets.detach().to(patches.device, dtype))
        self.mixture = RunningMixture(patches.detach().to(dtype), targets, self.gates, bandwidth)
        self.unused = torch.ones_like(self.mixture.targets[:, 0])  # 0 for the samples that are prototypes
        self._solve_dtype = torch.float32 if patches.device.type == "mps" else torch.float64
        self._prototypes: list[Tensor] = []
        self._coefficients: list[Tensor] = []

        energy = self.mixture.features.square().mean(-1).to(self._solve_dtype)
        energy = torch.where(energy > 0, energy, 1.0)
        zero = energy.new_zeros(*self.mixture.targets.shape[:2], len(energy))
        # The first expert is the global fit: it needs only enough prior for features that repeat others.
        self._first_prior = Prior(zero, energy * len(patches) * torch.finfo(self._solve_dtype).eps ** 0.5)
        self._strength = energy * ridge

    def __len__(self) -> int:
        return len(self._prototypes)

    def step(self) -> None:
        """Add one expert to each gate."""
        # Each step has its own stream, so a resumed fit makes the same choices.
        chance = random.Random(f"{self.seed}/{len(self)}")
        with full_precision(self.unused.device):
            chosen = self._choose(chance)
            self.unused.scatter_(1, chosen[:, None], 0.0)
            prototypes = self.mixture.rows[chosen, :-1]
            share = self.mixture.admit(prototypes)
            coefficients = self.criterion.fit(self._neighbours(share, chance), self._prior()).to(share.dtype)
            self.mixture.blend(share, coefficients)
        self._prototypes.append(prototypes)
        self._coefficients.append(coefficients)

    def error(self) -> Tensor:
        """The criterion's mean over the training samples."""
        return self.criterion.loss(self.mixture.estimate, self.mixture.targets).mean()

    def experts(self) -> tuple[Tensor, Tensor]:
        """Prototypes `(G, N, d)` and coefficients `(N, K, d + 1)` so far."""
        return torch.stack(self._prototypes, dim=1), torch.stack(self._coefficients).flatten(1, 2)

    def adopt(self, prototypes: Tensor, coefficients: Tensor) -> None:
        """Take over experts fitted earlier, in the shapes of `experts`, so that later steps add to them."""
        prototypes, coefficients = prototypes.detach().to(self.unused), coefficients.detach().to(self.unused)
        with full_precision(self.unused.device):
            for index, expert in enumerate(coefficients.unflatten(1, (self.gates, -1))):
                self.mixture.blend(self.mixture.admit(prototypes[:, index]), expert)
                self._prototypes.append(prototypes[:, index])
                self._coefficients.append(expert)

    def _choose(self, chance: random.Random) -> Tensor:
        """The index of each gate's next prototype."""
        if not self._prototypes or chance.random() < self.random_share:
            index = chance.randrange(self.unused.shape[1])
            return torch.full((self.gates,), index, device=self.unused.device)
        loss = self.criterion.loss(self.mixture.estimate, self.mixture.targets).sum(1)
        # A sample that no expert can fit would otherwise be chosen again and again.
        return loss.mul_(self.unused).max(-1).indices

    def _prior(self) -> Prior:
        if not self._coefficients:
            return self._first_prior
        return Prior(self._coefficients[0].to(self._solve_dtype), self._strength)

    def _neighbours(self, share: Tensor, chance: random.Random) -> Neighbours:
        """A sample of the training set, drawn in proportion to the new expert's share.

        A cut-off on the share would need its count on the host. This sample's size is known beforehand,
        and its sums are unbiased. Only the solve is sampled: the running estimate stays exact.
        """
        mixture, samples = self.mixture, share.shape[-1]
        size = min(max(8 * samples // (len(self) + 1), _FEWEST_NEIGHBOURS), _MOST_NEIGHBOURS)
        features, targets, estimate = mixture.features[None], mixture.targets, mixture.estimate
        if size >= samples or not self._prototypes:
            count = torch.ones_like(share)
        else:
            cumulative = share[:, 0].cumsum(-1, dtype=self._solve_dtype)
            spacing = cumulative[:, -1:] / size
            marks = (torch.arange(size, device=share.device) + chance.random()) * spacing
            drawn = torch.searchsorted(cumulative, marks).clamp_(max=samples - 1)[:, None]
            features = mixture.rows.index_select(0, drawn.flatten()).unflatten(0, (self.gates, size)).mT
            targets, estimate, share = (
                values.gather(2, drawn.expand(-1, values.shape[1], -1))
                for values in (targets, estimate, share)
            )
            count = spacing[:, None] / share
        parts = (features, targets, (1 - share) * estimate, share, count)
        return Neighbours(*(part.to(self._solve_dtype) for part in parts))


def _check(patches: Tensor, targets: Tensor, **positive: float) -> None:
    if patches.ndim != 2 or targets.ndim != 2 or len(patches) != len(targets) or targets.numel() == 0:
        shapes = f"{tuple(patches.shape)} and {tuple(targets.shape)}"
        raise InputError(f"expected (M, d) patches and (M, K) targets, not {shapes}")
    if not (patches.isfinite().all() and targets.isfinite().all()):
        raise InputError("the patches or targets hold NaN or infinite values")
    for name, value in positive.items():
        if not 0 < value < math.inf:
            raise InputError(f"{name} must be a positive number, not {value}")
