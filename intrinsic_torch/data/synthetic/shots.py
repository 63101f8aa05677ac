"""Photograph generated layers, and keep the shading true to what the camera did."""

import torch
from torch import Tensor

from intrinsic_torch.colour import linear_to_srgb, srgb_to_linear
from intrinsic_torch.data.batches import Batch
from intrinsic_torch.data.camera import gaussian_blur, jpeg, sensor_noise
from intrinsic_torch.data.synthetic.canvas import Canvas, soften
from intrinsic_torch.data.synthetic.solids import Layers


def raw_shot(canvas: Canvas, layers: Layers) -> Batch:
    """A linear sensor behind a good lens."""
    light, shading = _expose(canvas, layers, widest_blur=0.8)
    shot = canvas.log_uniform(0.001, 0.012)
    observed = light + canvas.log_uniform(1e-4, 3e-3) + sensor_noise(light, shot, 0.05 * shot, canvas)
    return Batch(observed.clamp_min(0), shading, layers.mask)


def finished_shot(canvas: Canvas, layers: Layers, is_page: bool = False) -> Batch:
    """An everyday camera, read as sRGB: glare, noise, a tone curve, clipping, sharpening, JPEG."""
    light, shading = _expose(canvas, layers, widest_blur=1.0)
    if not is_page:
        light, shading = _defocus(canvas, light, shading)
    exposure = canvas.either(0.85, canvas.uniform(0.4, 1.0), canvas.uniform(1.0, 1.7))
    light, shading = light * exposure, shading * exposure
    glare = (
        light.mean((1, 2, 3), keepdim=True) * canvas.log_uniform(0.001, 0.03) * canvas.normal().clamp(-0.7, 1)
    )
    gamma = canvas.uniform(0.85, 1.35) * (1 + 0.015 * canvas.normal(3))
    knee = canvas.log_uniform(2.5, 20)

    def tone(values: Tensor) -> Tensor:
        values = values.clamp_min(1e-6)
        return (values * (1 + (values / 1.1) ** knee) ** (-1 / knee) * 1.1).clamp_max(1) ** gamma

    shot = canvas.log_uniform(0.002, 0.03)
    encoded = linear_to_srgb(
        tone((light + glare + sensor_noise(light, shot, 0.08 * shot, canvas)).clamp_max(8))
    )
    grey = encoded.mean(1, keepdim=True)
    encoded = encoded + (grey - soften(grey, 1)) * (canvas.uniform(0, 1.2) * canvas.chance(0.4))
    compressed = jpeg(encoded, 101 - canvas.log_uniform(2, 35), canvas.chance(0.7) > 0)
    # Shrinking a large photo to the working size averages its JPEG away.
    observed = srgb_to_linear(canvas.either(0.5, compressed, encoded.clamp(0, 1)))
    # Highlights that the curve flattens or clips lose shading, not albedo.
    if is_page:
        shading = tone((shading + glare).clamp_max(8))
    else:
        brightness = light.mean(1, keepdim=True).clamp(1e-4, 8)
        shading = shading**gamma * tone(brightness) / brightness**gamma
    return Batch(observed, shading, layers.mask)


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
