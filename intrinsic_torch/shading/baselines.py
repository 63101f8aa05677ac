"""Shading by deciding which of an image's derivatives to keep: Retinex, and a classifier in its place.

Each module maps a `(B, C, H, W)` log image to its `(B, 1, H, W)` log shading.
"""

import torch
from torch import Tensor, nn

from intrinsic_torch.experts.pipeline import Stage
from intrinsic_torch.solver.filters import named_bank
from intrinsic_torch.solver.reconstruction import reconstruct


class Retinex(nn.Module):
    """Large derivatives are paint: each is multiplied by `1 / (1 + exp(a·|derivative| + b))`.

    With `colour`, a change of hue counts as paint too, by a third parameter.
    """

    def __init__(self, colour: bool = False) -> None:
        super().__init__()
        # Logarithms keep the slopes positive, and let one learning rate suit any contrast.
        self.log_slope = nn.Parameter(torch.tensor(3.0))
        self.offset = nn.Parameter(torch.tensor(-3.0))
        self.log_hue_slope = nn.Parameter(torch.tensor(5.0)) if colour else None

    def forward(self, log_image: Tensor) -> Tensor:
        bank, grey = named_bank("derivatives"), log_grey(log_image)
        responses = []
        for derivative, hue_change in zip(bank.apply(grey), bank.apply(log_image - grey), strict=True):
            paint = self.log_slope.exp() * derivative.abs() + self.offset
            if self.log_hue_slope is not None:
                paint = paint + self.log_hue_slope.exp() * hue_change.square().sum(1, keepdim=True).sqrt()
            responses.append(derivative * torch.sigmoid(-paint))
        return reconstruct(bank, responses)


class ClassifiedDerivatives(nn.Module):
    """Keeps the derivatives that experts boosted with the classification criterion call shading."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage = stage

    def forward(self, log_image: Tensor) -> Tensor:
        bank, grey = self.stage.bank, log_grey(log_image)
        votes, _ = self.stage.constraints(grey)
        return reconstruct(
            bank, [each * (vote > 0) for each, vote in zip(bank.apply(grey), votes, strict=True)]
        )


def log_grey(log_image: Tensor) -> Tensor:
    """The logarithm of the mean of the channels."""
    return log_image if log_image.shape[1] == 1 else log_image.exp().mean(1, keepdim=True).log()
