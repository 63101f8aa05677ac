"""Kinds of noise. Each takes clean `(B, C, H, W)` pictures from 0 to 1, and returns them noisy and clean.

The clean ones come back too because some noise belongs with pictures that are darker, softer or linear.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.data.camera import Draws, jpeg, photograph, quantise
from intrinsic_torch.images.colour import linear_to_srgb, luma, srgb_to_linear
from intrinsic_torch.images.filters import gaussian_blur

Noise = Callable[[Tensor, Draws], tuple[Tensor, Tensor]]


def camera(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Phones and cameras, some so underexposed that their noise is clipped at black."""
    clean = _enlarged(clean, draws) * torch.where(draws.chance(0.3), draws.log_uniform(0.15, 1), 1)
    noisy = photograph(clean.expand(-1, 3, -1, -1), draws.generator)
    return (noisy if clean.shape[1] == 3 else quantise(luma(noisy))), clean


def in_camera(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """A large sensor's JPEG: a soft picture, whose noise the camera has smoothed except at edges."""
    # Enlarged twice, since such sensors have far more pixels than their lenses resolve.
    clean = _through_lens(_enlarged(_enlarged(clean, draws), draws), draws)
    noise = photograph(clean.expand(-1, 3, -1, -1), draws.generator) - clean
    noise = noise if clean.shape[1] == 3 else luma(noise)
    level = noise.square().mean((1, 2, 3), keepdim=True).sqrt()
    noise = noise * (draws.log_uniform(0.012, 0.05) / level.clamp_min(1e-4)).clamp_max(2.5)
    detail = luma(clean) - gaussian_blur(luma(clean), draws.uniform(1, 2), 4)
    edges = (gaussian_blur(detail.abs(), draws.uniform(1, 2), 4) / draws.log_uniform(0.005, 0.04)).tanh()
    noise = noise * (1 - (1 - edges) * draws.uniform(0, 0.5))
    return jpeg(clean + noise, 101 - draws.log_uniform(13, 34), draws.chance(0.9)), clean


def photons(clean: Tensor, draws: Draws, most: float = 3000) -> tuple[Tensor, Tensor]:
    """Counted light, from two photons at white upwards, as microscopes and linear files record it."""
    light = srgb_to_linear(_enlarged(clean, draws))
    # Fluorescence: bright shapes on a ground that is nearly black.
    ground = light.mean((2, 3), keepdim=True) * draws.uniform(0.3, 1.3)
    glowing = (light - ground).clamp_min(0) + ground * draws.log_uniform(0.01, 0.4)
    glowing = glowing / glowing.amax((1, 2, 3), keepdim=True).clamp_min(0.02) * draws.log_uniform(0.1, 1)
    light = torch.where(draws.chance(0.45), gaussian_blur(glowing, draws.uniform(0, 1.6), 4), light)
    return counted(light, draws, 2, most)


def counted(light: Tensor, draws: Draws, fewest: float, most: float) -> tuple[Tensor, Tensor]:
    """Linear light through a detector that gets from `fewest` to `most` photons at white."""
    at_white = draws.log_uniform(fewest, most)
    counts = torch.poisson(light * at_white, draws.generator)
    # A photomultiplier's gain varies from photon to photon.
    excess, read = draws.uniform(0, 0.8) * draws.chance(0.5), draws.log_uniform(0.03, 3)
    read = read.minimum(0.06 * at_white)
    noise = (counts + (excess**2 * counts + read**2).sqrt() * draws.normal_like(light)) / at_white - light
    # A scanning detector is too slow to keep neighbours apart.
    noise = torch.lerp(noise, noise.roll(1, 3), draws.uniform(0, 0.4) * draws.chance(0.25))
    light = (light + draws.uniform(0, 0.08) * draws.chance(0.4)).clamp_max(1)
    noisy, encoded = (light + noise).clamp_min(0), draws.chance(0.2)
    noisy, light = (torch.where(encoded, linear_to_srgb(each), each) for each in (noisy, light))
    return torch.where(draws.chance(0.6), quantise(noisy), noisy), light


def few_photons(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """So few that the picture is made of dots, as a halftone is."""
    noisy, light = photons(clean, draws, most=15)
    # A detector that counts adds no noise of its own, so its picture has only a few levels.
    plain, at_white = (srgb_to_linear(clean) * draws.uniform(0.4, 1)), draws.log_uniform(1.5, 15)
    light = torch.where(counts := draws.chance(0.6), torch.where(draws.chance(0.5), plain, light), light)
    dots = torch.poisson(light * at_white, draws.generator) / at_white
    return torch.where(counts, torch.where(draws.chance(0.5), quantise(dots), dots), noisy), light


def monochrome(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """The same noise in every channel, mostly of a picture that is grey or toned."""
    toned = luma(clean) ** (1 + draws.uniform(-0.3, 0.3, clean.shape[1]) * draws.chance(0.5))
    clean = torch.where(draws.chance(0.65), toned, clean)
    return _saved(clean + _pixel_noise(luma(clean), draws.log_uniform(0.008, 0.2), draws), draws, 0.1), clean


def grain(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Film: clumps wider than a pixel, strongest in the midtones, and mostly alike in every channel."""
    clean = _enlarged(clean, draws)
    size = draws.log_uniform(0.4, 1.8)
    field = draws.normal_like(clean[:, :1]) + draws.uniform(0, 1.2) * draws.normal_like(clean)
    fine = gaussian_blur(field, size, 4)
    field = fine + draws.uniform(-0.7, 0.7) * gaussian_blur(fine, 1.5 * size, 5)
    field = field / field.std((1, 2, 3), keepdim=True)
    field = field + draws.uniform(-0.12, 0.12) * (field.square() - 1)
    midtones = (4 * (0.03 + 0.94 * clean) * (0.97 - 0.94 * clean)) ** draws.uniform(0, 0.8)
    return _saved(clean + draws.log_uniform(0.008, 0.13) * midtones * field, draws, 0.3), clean


def compressed(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """JPEG down to a low quality, of a picture with or without white noise."""
    noisy = clean + draws.log_uniform(0.004, 0.14) * draws.chance(0.8) * draws.normal_like(clean)
    return jpeg(noisy, draws.uniform(25, 96), draws.chance(0.7)), clean


def banding(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """An offset for each row, or each column, beside the noise of single pixels."""
    sigma, column = draws.log_uniform(0.004, 0.08), clean[..., :1]
    offsets = torch.where(draws.chance(0.6), draws.normal_like(column[:, :1]), draws.normal_like(column))
    offsets = torch.lerp(offsets, offsets.roll(1, 2), draws.uniform(0, 0.5) * draws.chance(0.3))
    bands = (offsets * (sigma * draws.log_uniform(0.25, 2.5)).clamp_max(0.08)).expand_as(clean)
    bands = torch.where(draws.chance(0.7), bands, bands.mT)
    return _saved(clean + bands + _pixel_noise(clean, sigma, draws), draws, 0.1), clean


def hot_pixels(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Single pixels that are far too bright, or dead, beside ordinary noise."""
    noisy = clean + _pixel_noise(clean, draws.log_uniform(0.004, 0.08), draws)
    chances = torch.rand(clean.shape, generator=draws.generator, device=clean.device)
    # Where a pixel is hit, this is uniform from 0 to 1, and so serves as the size of the hit too.
    chances = torch.where(draws.chance(0.5), chances[:, :1], chances) / draws.log_uniform(2e-4, 0.01)
    stuck = torch.where(draws.chance(0.5), 1, noisy + 0.15 + chances).clamp_max(1)
    stuck = torch.where(chances < 0.4 * draws.chance(0.3), 0, stuck)
    return _saved(torch.where(chances < 1, stuck, noisy), draws, 0.0), clean


def uneven(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Noise that swells across the picture or stops at an edge: lifted corners, collages and borders."""
    shot, clean = camera(clean, draws)
    noise = torch.where(
        draws.chance(0.5), shot - clean, draws.log_uniform(0.01, 0.15) * draws.normal_like(clean)
    )
    ramp = torch.linspace(-0.5, 0.5, clean.shape[3], device=clean.device) * (draws.uniform() - 0.5).sign()
    ramp = ramp.expand_as(clean[:, :1])
    ramp = torch.where(draws.chance(0.5), ramp, ramp.mT)
    beyond = (ramp > draws.uniform(-0.3, 0.3)) & draws.chance(0.6)
    noise = noise * torch.where(
        beyond, draws.uniform(-0.3, 0.5).clamp_min(0), (draws.uniform(0, 2) * ramp).exp()
    )
    blank, fill = beyond & draws.chance(0.5), draws.uniform(-0.5, 1.5).clamp(0, 1)
    return torch.where(blank, fill, quantise(clean + noise)), torch.where(blank, fill, clean)


def none(clean: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    clean = quantise(clean)
    return clean, clean


NOISES: dict[str, Noise] = {
    each.__name__: each
    for each in (
        camera,
        in_camera,
        photons,
        grain,
        compressed,
        banding,
        hot_pixels,
        uneven,
        none,
        few_photons,
        monochrome,
    )
}


def _enlarged(clean: Tensor, draws: Draws) -> Tensor:
    """Cameras and scanners resolve less for each pixel than small web photos do."""
    zoom = (draws.log_uniform(0.3, 1.3).clamp_max(1)[:, 0]) * torch.eye(2, 3, device=clean.device)
    grid = F.affine_grid(zoom, list(clean.shape), align_corners=False)
    return F.grid_sample(clean, grid, "bicubic", "reflection", align_corners=False).clamp(0, 1)


def _through_lens(clean: Tensor, draws: Draws) -> Tensor:
    """Blurred, its hue more than its brightness, and then sharpened as a camera does."""
    clean = gaussian_blur(clean, draws.log_uniform(0.45, 1.6), 4)
    brightness = luma(clean)
    hue = gaussian_blur(clean - brightness, draws.uniform(0.6, 1.6), 4)
    detail = brightness - gaussian_blur(brightness, draws.uniform(0.8, 1.8), 4)
    return (brightness + draws.uniform(0, 1.5) * detail + hue).clamp(0, 1)


def _pixel_noise(clean: Tensor, sigma: Tensor, draws: Draws) -> Tensor:
    """White, or growing with brightness."""
    shot = draws.uniform() * draws.chance(0.5)
    return sigma * (1 + shot * (2 * clean - 1)).sqrt() * draws.normal_like(clean)


def _saved(noisy: Tensor, draws: Draws, as_jpeg: float) -> Tensor:
    """As an 8-bit file, or left in floats as a 16-bit one nearly is."""
    lossless = torch.where(draws.chance(0.75), quantise(noisy), noisy)
    if not as_jpeg:
        return lossless
    return torch.where(draws.chance(as_jpeg), jpeg(noisy, draws.uniform(75, 98), draws.chance(0.6)), lossless)
