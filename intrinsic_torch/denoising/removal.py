"""Applying a denoising model to images of any size, range and noise."""

import torch
from torch import Tensor

from intrinsic_torch.denoising.exposure import to_working_range, working_range
from intrinsic_torch.denoising.tiling import in_tiles, sample_windows
from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.noise_gauge import noise_level, profile_planes, scaled_profile, white_profile
from intrinsic_torch.experts.pipeline import Pipeline, pad_to_multiple
from intrinsic_torch.experts.quantised import eight_bits, mosaics
from intrinsic_torch.models import model_for

TILE = 768
# The stronger the noise, the further the network looks. These keep tiles within a grey level of the whole.
_HALO, _WIDE_HALO, _WIDE_HALO_ABOVE = 32, 48, 16 / 255
_GAUGE_WINDOW = 96
_GAUGE_WINDOWS_ACROSS = 8
_STRONGEST_TRAINED_NOISE = 75 / 255


@torch.no_grad()
def _gauged_profile(model: Pipeline, images: Tensor, centre: Tensor, gain: Tensor) -> Tensor:
    """Models without a gauge borrow the shipped one."""
    gauge = (
        model.gauge or model_for("colour" if images.shape[1] == 3 else "grey", "denoise", images.device).gauge
    )
    assert gauge is not None
    windows = sample_windows(images, _GAUGE_WINDOW, _GAUGE_WINDOWS_ACROSS)
    windows = to_working_range(windows, centre[:, None], gain[:, None])
    return torch.cat([gauge(pad_to_multiple(each, gauge.cell)[None]) for each in windows])


def remove_noise(
    model: Pipeline, images: Tensor, sigma: float | None, strength: float = 1.0, tile: int = TILE
) -> Tensor:
    """Denoise `(B, C, H, W)` floats. `sigma` is in their units; None measures the noise in each image."""
    architecture, channels = model.architecture, images.shape[1]
    if channels > architecture.channels:
        return remove_noise(model, images.flatten(0, 1)[:, None], sigma, strength, tile).view_as(images)
    if channels < architecture.channels:
        # Three equal channels do not hold white noise, so a given sigma cannot describe them.
        if sigma is not None:
            raise InputError("a colour model takes no sigma for a grey image: leave out sigma, or the model")
        return remove_noise(model, images.expand(-1, 3, -1, -1), None, strength, tile).mean(1, keepdim=True)

    centre, gain = working_range(images)
    if sigma is None:
        profile = _gauged_profile(model, images, centre, gain)
    else:
        profile = white_profile(sigma * gain.flatten(), channels)
    profile = scaled_profile(profile, max(strength, 1))
    # Scale the picture until its noise is one that the model knows.
    level = noise_level(profile).clamp_min(1e-12)[:, None]
    rescale = (
        architecture.sigma / level if architecture.sigma else (_STRONGEST_TRAINED_NOISE / level).clamp_max(1)
    )
    rescale = rescale[..., None, None]
    # No pixel moves by more than noise of this profile could have moved it, so clean images stay as they are.
    limit = (level * (5 + 10 * profile[:, -1:]))[..., None, None]
    profile = scaled_profile(profile, rescale[..., 0, 0])
    low, high = images.detach().flatten(2).aminmax(dim=2)
    share = min(strength, 1) * (high > low).any(1).view(-1, 1, 1, 1) / gain

    def clean(piece: Tensor, items: slice) -> Tensor:
        working = (to_working_range(piece, centre[items], gain[items]) - 0.5) * rescale[items]
        noise = model(working, profile_planes(profile[items], working) if architecture.context else None)
        return piece - (noise / rescale[items]).clamp(-limit[items], limit[items]) * share[items]

    multiple = max(stage.size_multiple for stage in model.stages)
    halo = _WIDE_HALO if profile[:, :-1].max() > _WIDE_HALO_ABOVE else _HALO
    with eight_bits(model, lambda: _calibrate(model)):
        return in_tiles(clean, images, tile, halo, multiple)


def _calibrate(model: Pipeline) -> None:
    architecture, sigmas = model.architecture, [0.01, 0.06, 0.2, 0.35]
    images = mosaics(architecture.channels, sigmas) - 0.5
    profile = white_profile(images.new_tensor(sigmas), architecture.channels)
    model(images, profile_planes(profile, images) if architecture.context else None)
