"""The paper's estimator beside its formulas written out: inference, boosting and a step of training α."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.harness import Comparison, Contender, Settings
from intrinsic_torch import ExpertBoost
from intrinsic_torch.experts.architecture import StageLayout
from intrinsic_torch.experts.patches import extract_patches
from intrinsic_torch.experts.pipeline import Stage

BANDWIDTH = 384.0


def comparisons(settings: Settings) -> Iterator[Comparison]:
    n_experts, sides = (20, [32]) if settings.quick else (1000, [127, 256])
    training = _samples(*_painted_surface(sides[0], 3, settings.device))
    fit = partial(ExpertBoost.fit, *training, n_experts, BANDWIDTH)
    own, shared = fit(shared=False), fit()

    for side, experts in [*((side, own) for side in sides), (sides[-1], shared)]:
        patches, _ = _samples(*_painted_surface(side, 1, settings.device))
        formula = partial(_written_out, experts, patches)
        agreement = partial(_agreement, expected=formula()[0])
        contenders = [
            Contender("ExpertBoost", partial(experts, patches), agreement),
            Contender("cdist and softmax", formula, peer=True),
        ]
        sharing = "shared by two filters" if experts is shared else "for each of two filters"
        yield Comparison("estimator", f"{side}×{side}, {n_experts:,} experts {sharing}", contenders)

    error = partial(_training_error, patches=training[0], targets=training[1])
    contenders = [
        Contender("ExpertBoost.fit", fit, error),
        Contender("a full solve each step", partial(_boost_plainly, *training, n_experts), error, peer=True),
    ]
    yield Comparison("boosting", f"{len(training[0]):,} patches, {n_experts:,} experts", contenders)

    for side, count in [(sides[0], 1), (sides[0], 8)]:
        step = partial(_alpha_gradient, own, *_painted_surface(side, count, settings.device))
        case = f"{count} of {side}×{side}, {n_experts:,} experts"
        yield Comparison("α training step", case, [Contender("gradient through the solver", step)])


def _painted_surface(side: int, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Log images and their shading, in grey levels. Made here so that only torch is needed."""
    generator = torch.Generator().manual_seed(side + count)

    def field(cell: int) -> Tensor:
        cells = torch.randn(count, 1, side // cell + 2, side // cell + 2, generator=generator)
        return F.interpolate(cells, (side, side), mode="bicubic").to(device)

    shading = 20 * field(16) + 8 * field(5)
    return shading - 40 * (field(12).abs() < 0.25), shading


def _samples(image: Tensor, shading: Tensor) -> tuple[Tensor, Tensor]:
    derivatives = [F.pad(shading.diff(dim=3), (0, 1)), F.pad(shading.diff(dim=2), (0, 0, 0, 1))]
    planes = (extract_patches(image, "multiscale"), torch.cat(derivatives, 1))
    patches, targets = (each.movedim(1, -1).flatten(0, 2).contiguous() for each in planes)
    return patches, targets


def _written_out(experts: ExpertBoost, patches: Tensor) -> tuple[Tensor, Tensor]:
    """Equations 2 and 8: every expert's answer for every patch, averaged by the gate."""
    gates = [(-torch.cdist(patches, each).square() / BANDWIDTH).softmax(1) for each in experts.prototypes]
    features = F.pad(patches, (0, 1), value=1.0)
    filters = list(zip(cycle(gates), experts.coefficients.unbind(1), experts.alpha.unbind(1)))
    values = [(gate * (features @ coefficients.T)).sum(1) for gate, coefficients, _ in filters]
    return torch.stack(values, 1), torch.stack([gate @ alpha.square() for gate, _, alpha in filters], 1)


def _agreement(result: Any, expected: Tensor) -> str:
    return f"within {float((result[0] - expected).norm() / expected.norm()):.0e} of the formula"


def _boost_plainly(patches: Tensor, targets: Tensor, n_experts: int) -> ExpertBoost:
    """Algorithm 1 with running sums, and each expert's least squares taken over all the samples."""
    features, targets = F.pad(patches, (0, 1), value=1.0).double(), targets.double()
    ridge = features.square().mean(0).diag()
    estimate, log_normaliser = torch.zeros_like(targets), torch.full_like(targets[:, :1], -torch.inf)
    prototypes, coefficients = [], []
    for index in range(n_experts):
        worst = (estimate - targets).square().sum(1).argmax()
        prototypes.append(patches[index * 7919 % len(patches) if index % 4 == 0 else worst])
        logits = -torch.cdist(patches, prototypes[-1][None]).square().double() / BANDWIDTH
        log_normaliser = torch.logaddexp(log_normaliser, logits)
        share = (logits - log_normaliser).exp()
        inherited, design = (1 - share) * estimate, share * features
        coefficients.append(torch.linalg.solve(design.T @ design + ridge, design.T @ (targets - inherited)))
        estimate = inherited + design @ coefficients[-1]
    fitted = ExpertBoost(torch.stack(prototypes)[None], torch.stack(coefficients).mT.float(), BANDWIDTH)
    return fitted.requires_grad_(False)


def _training_error(experts: ExpertBoost, patches: Tensor, targets: Tensor) -> str:
    return f"squared error {float((experts(patches)[0] - targets).square().mean()):.3f}"


def _alpha_gradient(experts: ExpertBoost, image: Tensor, shading: Tensor) -> Tensor:
    stage = Stage(StageLayout("multiscale", "derivatives", n_experts=1), channels=1, pictures=1, context=0)
    stage.experts = ExpertBoost(experts.prototypes, experts.coefficients, BANDWIDTH).requires_grad_(False)
    # Weights as uneven as trained ones, since equal weights make the solve trivial.
    alpha = stage.experts.alpha.copy_(torch.linspace(0.1, 2, experts.alpha.numel()).view_as(experts.alpha))
    alpha.requires_grad_()
    return torch.autograd.grad((stage(image) - shading).var(), alpha)[0]
