"""Image -> descriptor -> experts -> filter responses and weights -> least squares -> component."""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.descriptors import LearnedDescriptor, PatchDescriptor
from intrinsic_torch.experts.mixture import ExpertBoost
from intrinsic_torch.experts.noise_gauge import LocalGauge, NoiseGauge
from intrinsic_torch.images.filters import cropped, pad_to_multiple
from intrinsic_torch.solver.filters import named_bank
from intrinsic_torch.solver.reconstruction import least_squares
from intrinsic_torch.solver.strategies import FixedSteps, ToTolerance

# Keeps the system definite where every nearby expert has learned an alpha of zero.
_LEAST_WEIGHT = 1e-4
# A fixed-step solve needs positive weights, so constraints outside a mask keep this one.
_WEIGHT_OUTSIDE_MASK = 1e-3
# Jacobi needs each pixel's own constraint to lead; the spectral solve needs weights of low contrast.
_ALPHA_RANGES = {"jacobi": ((1.0, 3.0), (0.05, 1.0)), "spectral": ((0.08, 0.3), (0.6, 3.0))}


class Stage(nn.Module):
    """One estimate of the component. A new stage has random experts; boosting or training replaces them."""

    def __init__(self, layout: StageLayout, channels: int, pictures: int, context: int) -> None:
        super().__init__()
        self.layout = layout
        self.bank = named_bank(layout.filters)
        self.descriptor = (
            LearnedDescriptor(layout, channels, pictures, context)
            if layout.descriptor == "learned"
            else PatchDescriptor(layout.descriptor)
        )
        self.size_multiple = self.descriptor.size_multiple * layout.reduction
        groups = 1 if layout.shared_prototypes else len(self.bank)
        prototypes = torch.empty(groups, layout.n_experts, self.descriptor.size)
        coefficients = torch.empty(layout.n_experts, len(self.bank), self.descriptor.regressors + 1)
        self.experts = ExpertBoost(prototypes, coefficients, layout.bandwidth)
        if not prototypes.is_meta:
            self._randomise_experts()
        self.solver = (
            FixedSteps(layout.solver_steps, layout.preconditioner) if layout.solver_steps else ToTolerance()
        )

    @torch.no_grad()
    def _randomise_experts(self) -> None:
        prototypes = self.experts.prototypes.normal_()
        # Equal norms, so that no expert starts out of reach.
        prototypes.copy_(F.normalize(prototypes, dim=2) * self.layout.bandwidth**0.5)
        self.experts.coefficients.normal_(std=0.2)[..., -1] = 0

    def take_solver_steps(self, steps: int) -> None:
        """Change the number of fixed steps, in the model's file too. A solve to a tolerance stays one."""
        if self.layout.solver_steps:
            self.layout.solver_steps = steps
            self.solver = FixedSteps(steps, self.layout.preconditioner)

    @torch.no_grad()
    def bound_weights(self) -> None:
        """Keep α where the fixed steps converge. Call this before each training step.

        The backward pass assumes a converged solve. Left free, α drifts until that is far from true,
        and training stalls or diverges.
        """
        for_level, for_derivative = _ALPHA_RANGES[self.layout.preconditioner]
        for alpha, each in zip(self.experts.alpha.unbind(1), self.bank.filters, strict=True):
            alpha.clamp_(*(for_derivative if each.ignores_constant else for_level))

    def constraints(
        self, pictures: Tensor, context: Tensor | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each filter's estimated `(B, C, h, w)` response, and its `(B, 1, h, w)` weight."""
        batch, _, height, width = pictures.shape
        cell, multiple = self.descriptor.cell, self.descriptor.size_multiple
        pictures = pad_to_multiple(pictures, multiple)
        if context is not None and context.shape[2:] == (height, width):
            context = pad_to_multiple(context, multiple)
        columns = pictures.shape[3] // cell

        def as_planes(bands: Sequence[Tensor]) -> list[Tensor]:
            shaped = [each.reshape(*each.shape[:2], batch, -1, columns, cell, cell) for each in bands]
            cells = torch.cat([each.permute(1, 2, 0, 3, 5, 4, 6) for each in shaped], 3)
            planes = cells.flatten(5).flatten(3, 4).to(pictures.dtype)
            return self.bank.centres(cropped(planes, height, width).unbind())

        estimates = [self.experts.regress(*band) for band in self.descriptor(pictures, context)]
        weights = [
            each[None] + _LEAST_WEIGHT if self.layout.weighted else torch.ones_like(each[None])
            for _, each in estimates
        ]
        return as_planes([responses for responses, _ in estimates]), as_planes(weights)

    def solve(
        self,
        responses: list[Tensor],
        weights: list[Tensor],
        mask: Tensor | None = None,
        unrolled: bool = False,
    ) -> Tensor:
        if mask is not None:
            outside = _WEIGHT_OUTSIDE_MASK if self.layout.solver_steps else 0.0
            inside = self.bank.inside(mask)
            weights = [
                torch.where(kept, weight, outside) for kept, weight in zip(inside, weights, strict=True)
            ]
            responses = [kept * response for kept, response in zip(inside, responses, strict=True)]
        return least_squares(self.bank, responses, weights, self.solver, unrolled)

    def forward(
        self,
        pictures: Tensor,
        context: Tensor | None = None,
        mask: Tensor | None = None,
        unrolled: bool = False,
    ) -> Tensor:
        reduction, (height, width) = self.layout.reduction, pictures.shape[2:]
        if reduction == 1:
            return self.solve(*self.constraints(pictures, context), mask, unrolled)

        def shrink(planes: Tensor) -> Tensor:
            return F.avg_pool2d(pad_to_multiple(planes, reduction), reduction)

        if context is not None and context.shape[2:] == (height, width):
            context = shrink(context)
        constraints = self.constraints(shrink(pictures), context)
        coarse = self.solve(*constraints, None if mask is None else shrink(mask.float()) > 0, unrolled)
        return cropped(F.interpolate(coarse, scale_factor=reduction, mode="bilinear"), height, width)


class Pipeline(nn.Module):
    """A chain of stages. Each later one sees the image and the estimate so far, and adds a correction.

    The component is the noise in an image on a -0.5 to 0.5 scale, or the shading in a log image.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        stages = [
            Stage(layout, architecture.channels, 2 if index else 1, architecture.context)
            for index, layout in enumerate(architecture.stages)
        ]
        self.stages = cast(Sequence[Stage], nn.ModuleList(stages))
        gauge = LocalGauge if architecture.local_gauge else NoiseGauge
        self.gauge = (
            gauge(architecture.channels, architecture.gauge_width) if architecture.gauge_width else None
        )

    def estimates(
        self, image: Tensor, context: Tensor | None = None, mask: Tensor | None = None, unrolled: bool = False
    ) -> list[Tensor]:
        """The component after each stage."""
        estimates = [self.stages[0](image, context, mask, unrolled)]
        for stage in list(self.stages)[1:]:
            estimates.append(
                estimates[-1] + stage(torch.cat([image, estimates[-1]], 1), context, mask, unrolled)
            )
        return estimates

    def forward(
        self, image: Tensor, context: Tensor | None = None, mask: Tensor | None = None, unrolled: bool = False
    ) -> Tensor:
        """The component of a `(B, C, H, W)` image.

        The mask is a plane of its size. So is the context, or else a coarser grid that is stretched over it.
        `unrolled` makes the derivatives of fixed solver steps exact; training does without, which is quicker.
        """
        return self.estimates(image, context, mask, unrolled)[-1]
