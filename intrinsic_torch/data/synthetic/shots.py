"""Photograph generated layers, and keep the shading true to what the camera did."""

import torch
from torch import Tensor

from intrinsic_torch.data.batches import Batch
from intrinsic_torch.data.camera import jpeg, sensor_noise
from intrinsic_torch.data.synthetic.canvas import Canvas, soften
from intrinsic_torch.data.synthetic.solids import Layers
from intrinsic_torch.images.colour import linear_to_srgb, srgb_to_linear
from intrinsic_torch.images.filters import gaussian_blur, masked_mean

_INK_BLACK = 0.03
"""Keeps the ratio of two shots calm where both are nearly black."""


def raw_shot(canvas: Canvas, layers: Layers) -> Batch:
    """A linear sensor behind a good lens."""
    light, shading = _expose(canvas, layers, widest_blur=0.8)
    shot = canvas.log_uniform(0.001, 0.012)
    observed = light + canvas.log_uniform(1e-4, 3e-3) + sensor_noise(light, shot, 0.05 * shot, canvas)
    return Batch(observed.clamp_min(0), shading, layers.mask)


def finished_shot(canvas: Canvas, layers: Layers) -> Batch:
    """An everyday camera, read as sRGB: glare, noise, a tone curve, clipping, sharpening, JPEG."""
    light, shading = _defocus(canvas, *_expose(canvas, layers, widest_blur=0.7))
    # A camera mostly meters the whole view, and lets windows and patches of sun burn out.
    middle = masked_mean(light.mean(1, keepdim=True).sqrt().sqrt(), layers.mask.to(light.dtype)) ** 4
    gain = (canvas.log_uniform(0.05, 0.3) / middle).clamp(1, 300) ** canvas.chance(0.95)
    camera = _Camera(canvas, light * gain)
    albedo, light = light / shading.clamp_min(1e-9), light * (gain * camera.exposure)
    # Highlights that the curve flattens or clips lose shading, not albedo.
    shading = camera.tone(light) / (albedo.clamp_min(1e-4).log() * camera.gamma).exp()
    return Batch(camera.record(light), shading, layers.mask)


def page_shot(canvas: Canvas, layers: Layers) -> Batch:
    """As `finished_shot`, but the albedo is what the same camera records of the page under even light.

    A tone curve and the sheen of ink make print darker in a shadow and paler in the light, even against
    the paper beside it. That difference is the light's doing, so it goes into the shading.
    """
    light, shading = _expose(canvas, layers, widest_blur=1.0)
    camera = _Camera(canvas, light, toe=canvas.log_uniform(0.01, 0.15) * canvas.chance(0.6))
    albedo, direct = light / shading.clamp_min(1e-6), shading.mean(1, keepdim=True).clamp_max(1)
    sheen = canvas.log_uniform(0.005, 0.08) * canvas.chance(0.5) * (1 - albedo)
    light, shading = (light + sheen * direct * shading) * camera.exposure, shading * camera.exposure
    # Exposed for even light, paper is a pale grey whatever a shadow made the camera do.
    even = shading.mean((2, 3), keepdim=True)
    even = even / even.amax(1, keepdim=True) * camera.exposure.clamp_max(0.7)
    bleed = canvas.uniform(0.4, 1) * canvas.chance(0.5)
    clean = camera.tone((albedo + sheen) * even + camera.glare) / camera.tone(even + camera.glare)
    paper, page = camera.tone(shading + camera.glare), camera.tone(light + camera.glare)
    shading = (_bled(page, bleed) + _INK_BLACK * paper) / (_bled(clean, bleed) + _INK_BLACK)
    return Batch(camera.record(light, bleed), shading, layers.mask)


def _bled(light: Tensor, share: Tensor) -> Tensor:
    """Phones blur colour more than brightness, so ink takes on the tint of the paper around it."""
    encoded = light.clamp_min(0).sqrt()
    colour = encoded - encoded.mean(1, keepdim=True)
    return (encoded + share * (soften(colour, 2) - colour)).clamp_min(0).square()


class _Camera:
    """One random camera a picture. Below `toe`, its curve deepens the shadows."""

    def __init__(self, canvas: Canvas, light: Tensor, toe: Tensor | float = 0.0) -> None:
        self.canvas, self.toe = canvas, toe
        self.exposure = canvas.either(0.85, canvas.uniform(0.4, 1.0), canvas.uniform(1.0, 1.7))
        level = light.mean((1, 2, 3), keepdim=True) * self.exposure
        self.glare = level * canvas.log_uniform(0.001, 0.03) * canvas.normal().clamp(-0.7, 1)
        self.gamma = canvas.uniform(0.85, 1.35) * (1 + 0.015 * canvas.normal(3))
        self.knee = canvas.log_uniform(2.5, 20)

    def tone(self, light: Tensor) -> Tensor:
        light = light.clamp(1e-6, 8)
        light = light * (light + 0.4 * self.toe) / (light + self.toe)
        shoulder = ((light / 1.1).log() * self.knee).exp().log1p() / self.knee
        # In logs, because a power with an exponent for each picture is several times slower.
        return (((1.1 * light).log() - shoulder).clamp_max(0) * self.gamma).exp()

    def record(self, light: Tensor, bleed: Tensor | None = None) -> Tensor:
        """The picture that is saved, back in linear light."""
        canvas = self.canvas
        shot = canvas.log_uniform(0.002, 0.03)
        toned = self.tone(light + self.glare + sensor_noise(light, shot, 0.08 * shot, canvas))
        encoded = linear_to_srgb(toned if bleed is None else _bled(toned, bleed))
        grey = encoded.mean(1, keepdim=True)
        encoded = encoded + (grey - soften(grey, 1)) * (canvas.uniform(0, 1.2) * canvas.chance(0.4))
        compressed = jpeg(encoded, 101 - canvas.log_uniform(2, 35), canvas.chance(0.7) > 0)
        # Shrinking a large photo to the working size averages its JPEG away.
        return srgb_to_linear(canvas.either(0.5, compressed, encoded.clamp(0, 1)))


def _defocus(canvas: Canvas, light: Tensor, shading: Tensor) -> tuple[Tensor, Tensor]:
    """Put part of some pictures out of focus, where a soft edge is no sign of a shadow."""
    both = torch.cat([light, shading], 1)
    share = torch.sigmoid(4 * canvas.swell(float(canvas.size))) * canvas.chance(0.2)
    light, shading = torch.lerp(both, soften(both, 2), share).split(3, dim=1)
    return light, shading


def _expose(canvas: Canvas, layers: Layers, widest_blur: float) -> tuple[Tensor, Tensor]:
    """The light on the sensor and its shading, scaled so that the brighter areas come to 1."""
    shading = layers.shading.expand(-1, 3, -1, -1)
    both = torch.cat([shading * layers.albedo, shading], 1)
    both = gaussian_blur(both, canvas.uniform(0.25, widest_blur), 2)
    white = soften(both[:, :3].amax(1, keepdim=True) * layers.mask, 4).amax((2, 3), keepdim=True)
    both = both / white.clamp_min(1e-3)
    colour, grey = both.unflatten(1, (2, 3)), both.unflatten(1, (2, 3)).mean(2, keepdim=True)
    light, shading = torch.lerp(colour, grey, canvas.chance(0.06)[:, None]).unbind(1)
    return light, shading
