import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from intrinsic_torch import denoise, load_model, measure_noise
from intrinsic_torch.denoising import measurement
from intrinsic_torch.denoising.removal import remove_noise
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.noise_gauge import LocalGauge
from intrinsic_torch.experts.noise_profile import measured_profile, noise_level, profile_error, profile_size
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.models import save_model


def untrained(channels):
    stage = StageLayout(widths=[8, 8], blocks=[1, 1], n_experts=4, solver_steps=20)
    return Pipeline(Architecture("denoise", channels, profile_size(channels), [stage], 8, local_gauge=True))


@given(height=st.integers(1, 40), width=st.integers(1, 40), channels=st.sampled_from([1, 3]))
def test_any_size_in_gives_that_size_out_and_a_batch_equals_its_items(height, width, channels):
    model, images = untrained(channels), torch.rand(2, channels, height, width)
    together = denoise(images, model=model)
    assert together.shape == images.shape
    torch.testing.assert_close(together[1], denoise(images[1], model=model), atol=1e-4, rtol=0)
    assert float(measure_noise(images, model=model)[1]) == pytest.approx(
        measure_noise(images[1], model=model)
    )


@pytest.mark.parametrize("size", [(163, 150), (24, 301)])
def test_tiles_equal_the_whole(size, monkeypatch):
    model, image = untrained(1), torch.rand(1, 1, *size) * torch.linspace(0.3, 1, size[1])
    whole = remove_noise(model, image, None).image
    monkeypatch.setattr(measurement, "_TILE", 40)
    torch.testing.assert_close(remove_noise(model, image, None, tile=40).image, whole, atol=1e-4, rtol=0)


def test_it_is_saved_with_the_model(tmp_path):
    model, image = untrained(3).requires_grad_(False), torch.rand(3, 30, 30)
    save_model(model, tmp_path / "m.safetensors")
    assert measure_noise(image, model=load_model(tmp_path / "m.safetensors")) == pytest.approx(
        measure_noise(image, model=model)
    )


def test_it_learns_to_tell_a_quiet_half_from_a_noisy_one():
    def halves(left, right):
        return torch.cat([left * torch.randn(8, 1, 16, 32), right * torch.randn(8, 1, 16, 32)], 3)

    gauge = LocalGauge(1, 8)
    optimizer = torch.optim.Adam(gauge.parameters(), 0.01)
    for _ in range(150):
        noise = halves(*(0.01 * 10 ** torch.rand(2, 8, 1, 1, 1)))
        optimizer.zero_grad()
        profile_error(gauge(noise + 0.5), measured_profile(noise)).backward()
        optimizer.step()
    levels = noise_level(gauge(halves(0.015, 0.08) + 0.5)).mean((0, 1, 2))
    assert levels[[0, -1]].tolist() == pytest.approx([0.015, 0.08], rel=0.3)
