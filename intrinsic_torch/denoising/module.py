"""A denoiser as a torch module: a layer to train through, a prior, or a graph to export."""

from pathlib import Path

from torch import Tensor, nn

from intrinsic_torch.denoising.removal import remove_noise
from intrinsic_torch.denoising.sigma import broadcast_sigma
from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.models import load_model


class Denoiser(nn.Module):
    """A shipped model, by name, or a model file. It is frozen until you call `requires_grad_()`.

    Unlike `denoise`, it reads no value back from the device, so it checks shapes but not pixels.

    >>> import torch
    >>> images = 0.5 + 0.1 * torch.randn(2, 3, 32, 32)
    >>> bool(Denoiser("colour")(images, sigma=0.1).std() < 0.02)
    True
    """

    def __init__(self, model: str | Path = "colour") -> None:
        super().__init__()
        self.model = load_model(model, "denoise")

    def forward(self, images: Tensor, sigma: float | Tensor | None = None) -> Tensor:
        """Denoise `(B, C, H, W)` floats. `sigma` is a number, `(B,)` or `(B, 1, H, W)`; None measures it."""
        if not isinstance(images, Tensor) or images.ndim != 4 or images.shape[1] not in (1, 3):
            found = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
            raise InputError(f"a Denoiser takes a (B, C, H, W) tensor with 1 or 3 channels, not {found}")
        if not images.is_floating_point() or 0 in images.shape[2:]:
            raise InputError(
                f"a Denoiser takes floats from 0 to 1, not {tuple(images.shape)} of {images.dtype}"
            )
        if images.shape[0] == 0:
            return images.clone()
        pixels = images.to(self.model.stages[0].experts.alpha.dtype)
        with full_precision(images.device):
            return remove_noise(self.model, pixels, broadcast_sigma(sigma, pixels)).image.to(images.dtype)
