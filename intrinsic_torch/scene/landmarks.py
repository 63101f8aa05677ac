"""How far the camera has drifted, and whether it is the same camera, by phase correlation of patches."""

import torch
from torch import Tensor

PATCH = 32
PATCHES_A_SIDE = 4
REACH = 8  # The largest drift that is followed, in working pixels.


class Landmarks:
    """Patches of a (H, W, C) reference. Each has one vote, so a burnt-in clock or a lorry is outvoted."""

    def __init__(self, reference: Tensor) -> None:
        height, width, channels = reference.shape
        device = reference.device
        self.usable = min(height, width) >= PATCH
        # What an unrelated picture scores. It is more in small pictures, whose patches overlap.
        independent = min(1, height / (PATCH * PATCHES_A_SIDE)) * min(1, width / (PATCH * PATCHES_A_SIDE))
        self.chance = 0.05 / independent**0.5
        if not self.usable:
            return
        rows, columns = (
            torch.linspace(0, side - PATCH, 2 * PATCHES_A_SIDE + 1, device=device)[1::2].long()[:, None]
            + torch.arange(PATCH, device=device)
            for side in (height, width)
        )
        places = rows[:, None, :, None] * width + columns[None, :, None, :]
        self._places = (places * channels + channels // 2).flatten()
        taper = torch.hann_window(PATCH + 2, periodic=False, dtype=torch.float32, device=device)[1:-1]
        self._taper = taper[:, None] * taper
        down = torch.fft.fftfreq(PATCH, dtype=torch.float32, device=device)
        radius = torch.hypot(down[:, None], down[: PATCH // 2 + 1])
        # Light lives in the lowest frequencies, and noise and compression in the highest.
        band = ((radius > 0.06) & (radius < 0.35)).float()
        weights = band / torch.fft.irfft2(band.to(torch.complex64))[0, 0] / PATCHES_A_SIDE**2
        self._reference = self._phases(reference[None]).conj().resolve_conj() * weights
        self._steps = torch.arange(-REACH, REACH + 1, device=device)

    def locate(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """For (B, H, W, C) pictures: (B, 2) whole-pixel drifts down and right, and (B,) matches up to 1."""
        if not self.usable:
            return pictures.new_zeros(len(pictures), 2, dtype=torch.long), pictures.new_zeros(len(pictures))
        surface = torch.fft.irfft2(self._phases(pictures).mul_(self._reference).sum(1))
        match, best = surface[:, self._steps[:, None], self._steps].flatten(1).max(1)
        drift = torch.stack([best // len(self._steps), best % len(self._steps)], 1) - REACH
        # Stripes and weak texture match almost as well in several places: then stay put.
        moved = (match > 1.6 * self.chance) & (match > 1.25 * surface[:, 0, 0])
        return drift * moved[:, None], match

    def _phases(self, pictures: Tensor) -> Tensor:
        places = self._places.expand(len(pictures), -1)
        patches = pictures.flatten(1).gather(1, places).float().view(len(pictures), -1, PATCH, PATCH)
        spectra = torch.fft.rfft2((patches - patches.mean((2, 3), keepdim=True)).mul_(self._taper))
        # The constant keeps flat patches from voting with their rounding errors.
        return spectra.mul_((spectra * spectra.conj()).real.add(25).rsqrt_())
