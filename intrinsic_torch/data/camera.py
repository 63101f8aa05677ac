"""What a camera does to light, for batches of `(B, C, H, W)` images on any device."""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from intrinsic_torch.images.colour import LUMA, linear_to_srgb, srgb_to_linear
from intrinsic_torch.images.filters import gaussian_blur

# The example quantisation tables of the JPEG standard (ITU-T T.81, annex K), which most encoders scale.
_LUMA_STEPS = """
16 11 10 16  24  40  51  61    12 12 14 19  26  58  60  55
14 13 16 24  40  57  69  56    14 17 22 29  51  87  80  62
18 22 37 56  68 109 103  77    24 35 55 64  81 104 113  92
49 64 78 87 103 121 120 101    72 92 95 98 112 100 103  99
"""
_CHROMA_STEPS = (
    "17 18 24 47 99 99 99 99  18 21 26 66 99 99 99 99  24 26 56 99 99 99 99 99  47 66" + " 99" * 38
)


class Draws:
    """One random setting for each image of a batch, shaped `(B, channels, 1, 1)` to broadcast."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self.count, self.generator = count, generator

    def uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        unit = torch.rand(self.count, channels, 1, 1, generator=self.generator, device=self.generator.device)
        return low + (high - low) * unit

    def log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def chance(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def normal_like(self, images: Tensor) -> Tensor:
        return torch.randn(images.shape, generator=self.generator, device=images.device)


def quantise(images: Tensor) -> Tensor:
    """Clip and round to 8 bits."""
    return (images.clamp(0, 1) * 255).round() / 255


def sensor_noise(light: Tensor, shot: Tensor, read: Tensor, draws: Draws) -> Tensor:
    """Noise to add to linear light: `shot` is its deviation at white, and `read` in the dark."""
    return (shot.square() * light.clamp_min(0) + read.square()).sqrt() * draws.normal_like(light)


@cache
def _jpeg_tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    steps = torch.tensor(
        [list(map(float, table.split())) for table in (_LUMA_STEPS, _CHROMA_STEPS, _CHROMA_STEPS)]
    )
    places = torch.arange(8.0)
    cosines = F.normalize(torch.cos(places[:, None] * (2 * places + 1) * math.pi / 16), dim=1)
    to_ycbcr = torch.tensor([LUMA, [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
    to_rgb = torch.linalg.inv(to_ycbcr).to(device)
    return steps.to(device), torch.kron(cosines, cosines).to(device), to_ycbcr.to(device), to_rgb


def _mix(matrix: Tensor, images: Tensor) -> Tensor:
    return (matrix[..., None, None] * images[:, None]).sum(2)


def jpeg(images: Tensor, quality: Tensor, subsampled: Tensor) -> Tensor:
    """What survives JPEG at each image's quality (1 to 100), with hue at half size where `subsampled`."""
    steps, basis, to_ycbcr, to_rgb = _jpeg_tables(images.device)
    height, width = images.shape[2:]
    scale = torch.where(quality < 50, 50 / quality, 2 - quality / 50)

    def compress(planes: Tensor, table: Tensor) -> Tensor:
        blocks = F.pixel_unshuffle(planes[:, :, None], 8).movedim(2, -1)
        step = (scale[..., None] * table[:, None, None]).round().clamp(1, 255) / 255
        blocks = ((blocks @ basis.T / step).round() * step) @ basis
        return F.pixel_shuffle(blocks.movedim(-1, 2), 8)[:, :, 0]

    planes = F.pad(images.clamp(0, 1), (0, -width % 16, 0, -height % 16), mode="replicate") - 128 / 255
    if images.shape[1] == 1:
        planes = compress(planes, steps[:1])
    else:
        brightness, hue = _mix(to_ycbcr, planes).split([1, 2], 1)
        halved = F.interpolate(compress(F.avg_pool2d(hue, 2), steps[1:]), scale_factor=2, mode="bilinear")
        hue = torch.where(subsampled, halved, compress(hue, steps[1:]))
        planes = _mix(to_rgb, torch.cat([compress(brightness, steps[:1]), hue], 1))
    return quantise(planes[..., :height, :width] + 128 / 255)


def _demosaicked(noise: Tensor, draws: Draws) -> Tensor:
    """Keep one colour at each pixel, as a Bayer sensor does, and interpolate the rest."""
    rows, columns = (torch.arange(length, device=noise.device) % 2 for length in noise.shape[2:])
    sites = (rows[:, None] + columns == torch.arange(3, device=noise.device).view(3, 1, 1)).float()
    spread = draws.uniform(0.6, 1.2)

    def filled(values: Tensor) -> Tensor:
        return gaussian_blur(values * sites, spread, 2) / gaussian_blur(sites.expand_as(values), spread, 2)

    # Good demosaicking interpolates hue alone, so fine noise ends up the same in every channel.
    smooth = filled(noise)
    detail = ((noise - smooth) * sites).sum(1, keepdim=True)
    return smooth + draws.uniform(0.2, 1.1) * detail


def photograph(clean: Tensor, generator: torch.Generator) -> Tensor:
    """Shoot sRGB pictures again with random noisy cameras: sensor, demosaicking, in-camera clean-up, JPEG."""
    draws = Draws(len(clean), generator)
    light = srgb_to_linear(clean)
    shot = draws.log_uniform(0.006, 0.2)
    noise = sensor_noise(light, shot, shot * draws.log_uniform(0.02, 0.4), draws)
    noise = torch.where(draws.chance(0.85), _demosaicked(noise, draws), noise)
    white_balance = draws.uniform(1.0, 1.8, channels=3)
    white_balance[:, 1] = 1
    noise = noise * white_balance

    brightness = noise.mean(1, keepdim=True)
    hue = (noise - brightness) * draws.uniform(0.7, 1.8) * draws.chance(0.93)
    hue_spread = draws.log_uniform(0.7, 5.0) * draws.chance(0.7)
    hue = gaussian_blur(hue, hue_spread, 10) * (1 + draws.uniform(0, 0.7) * hue_spread)
    grain = draws.uniform(0.3, 1.3) * draws.chance(0.6)
    brightness = torch.lerp(brightness, gaussian_blur(brightness, grain, 3), draws.uniform(0.6, 1.0)) * (
        1 + grain
    )
    sharpening = draws.uniform(0, 1.5) * draws.chance(0.5)
    brightness = brightness + sharpening * (
        brightness - gaussian_blur(brightness, draws.uniform(0.7, 1.6), 4)
    )

    # A steep tone curve evens noise out over brightness; adding it after encoding stands in for that.
    noise = brightness + hue
    encoded = torch.where(draws.chance(0.8), linear_to_srgb((light + noise).clamp_min(0)), clean + noise)
    compressed = jpeg(encoded, 101 - draws.log_uniform(1, 45), draws.chance(0.6))
    return torch.where(draws.chance(0.75), compressed, quantise(encoded))
