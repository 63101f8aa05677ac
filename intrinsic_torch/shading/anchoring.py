"""Choose the constant that shading and albedo can trade, so that both look right in a viewer."""

import torch
from torch import Tensor

from intrinsic_torch.autodiff import is_transformed
from intrinsic_torch.images.filters import masked_mean

DIMMEST_WHITE = 0.2
"""A scene whose brightest albedo is below this is taken to be underexposed, and is lifted to it."""


def anchored(log_shading: Tensor, image: Tensor, known: Tensor, subject: str) -> Tensor:
    """Shift each channel of one picture's log shading.

    A page's paper comes out white. A scene's albedo keeps the brightness and colour of the
    picture's well-lit parts, as far as it fits between `DIMMEST_WHITE` and 1.
    """
    if subject == "page":
        albedo = image / log_shading.exp()
        brightness = albedo.mean(1, keepdim=True)
        white = quantile(brightness, known, 0.98)
        paper = masked_mean(albedo, known * (brightness >= 0.8 * white) * (brightness <= white))
        # An empty channel, as in a pure red picture, is no paper colour to divide by.
        return log_shading + torch.maximum(paper, 0.05 * paper.amax(1, keepdim=True)).log()
    brightness = log_shading.mean(1, keepdim=True)
    lit = (brightness >= quantile(brightness, known, 0.6)) & (brightness <= quantile(brightness, known, 0.95))
    log_shading = log_shading - masked_mean(log_shading, known * lit)
    white = quantile((image / log_shading.exp()).amax(1, keepdim=True), known, 0.98)
    return log_shading + (white / white.clamp(DIMMEST_WHITE, 1)).log()


def quantile(values: Tensor, known: Tensor, share: float) -> Tensor:
    """Of the known pixels, of which there must be one."""
    if is_transformed(values) or is_transformed(known):  # `vmap` cannot pick out a varying number of pixels.
        ordered = values.where(known > 0, torch.inf).flatten().sort().values
        return ordered.gather(0, (share * (known > 0).sum()).long()[None])
    values = values[known > 0]
    return values.kthvalue(int(share * len(values)) + 1).values
