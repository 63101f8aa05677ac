import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.data import astronaut

from intrinsic_torch.data import noises
from intrinsic_torch.data.batches import Crops, Pair
from intrinsic_torch.data.camera import Draws, jpeg, photograph
from intrinsic_torch.data.noisy import NoiseMix, NoisyCrops
from intrinsic_torch.data.synthetic.graphics import GRAPHICS
from intrinsic_torch.experts.noise_profile import measured_profile, noise_level, overall_profile
from intrinsic_torch.images.filters import gaussian_blur


def as_tensor(array):
    return torch.tensor(np.asarray(array)).permute(2, 0, 1)[None] / 255


@given(height=st.integers(1, 30), width=st.integers(1, 30))
def test_crops_are_unbroken_pieces_of_one_example(height, width):
    ramp = (torch.arange(height)[:, None] * 100 + torch.arange(width))[None].float()
    pairs = [Pair("a", ramp, -ramp, ramp % 2 == 0), Pair("b", ramp + 10_000, -ramp - 10_000, ramp % 2 == 0)]
    batch = Crops(pairs, torch.device("cpu")).sample(16, 8, torch.Generator().manual_seed(0))
    assert torch.equal(batch.target, -batch.observed)
    assert torch.equal(batch.mask, batch.observed % 2 == 0)
    assert all(set(batch.observed.diff(dim=axis).abs().unique().tolist()) <= {0, 1, 100} for axis in (2, 3))


def test_blur_matches_scipy():
    image = torch.rand(1, 1, 20, 20)
    expected = gaussian_filter(image[0, 0].numpy(), 1.5, mode="nearest", radius=4)
    np.testing.assert_allclose(
        gaussian_blur(image, torch.full((1, 1, 1, 1), 1.5), 4)[0, 0], expected, atol=1e-6
    )


@pytest.mark.parametrize("subsampled", [False, True])
def test_jpeg_loses_what_libjpeg_loses(subsampled):
    photo = astronaut()[64:192, 160:288]
    Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=40, subsampling=2 * subsampled)
    real = as_tensor(Image.open(file))
    ours = jpeg(as_tensor(photo), torch.full((1, 1, 1, 1), 40.0), torch.tensor(subsampled))
    assert (ours - real).std() < 0.35 * (real - as_tensor(photo)).std()


def test_camera_noise_is_shared_between_neighbours():
    clean = torch.full((64, 3, 48, 48), 0.4)
    profile = measured_profile(photograph(clean, torch.Generator().manual_seed(0)) - clean)
    assert (profile[:, 3] / profile[:, 1]).nanmedian() > 1.8


@pytest.mark.parametrize("channels", [1, 3])
def test_batches_state_their_noise_truly(device, channels):
    photo = as_tensor(astronaut())[0, :channels]
    pairs = [Pair.clean("a", photo), Pair("b", photo + 0.05 * torch.randn_like(photo), photo)]
    batch = NoisyCrops(pairs, NoiseMix(), channels, 48, device)(40, torch.Generator(device).manual_seed(0))
    assert batch.observed.shape == batch.target.shape == (40, channels, 48, 48)
    ratio = measured_profile(batch.observed - batch.target)[:, 0] / batch.context[:, 0]
    assert float(ratio.nanmedian()) == pytest.approx(1, abs=0.03)


def test_a_real_pair_keeps_its_noise_under_a_photos_detail():
    flat = torch.full((3, 64, 64), 0.4)
    pairs = [Pair.clean("a", PHOTO), Pair("b", flat + 0.02 * torch.randn(flat.shape), flat)]
    crops = NoisyCrops(pairs, NoiseMix(0, 0, 0, overlaid=1), 3, 48, torch.device("cpu"))
    batch = crops.kinds["overlaid"](draws(16))
    assert float((batch.observed - batch.target).std()) == pytest.approx(0.02, rel=0.03)
    assert batch.target.std((2, 3)).median() > 0.02


KINDS = ["white", "stars", *noises.NOISES]
PHOTO = as_tensor(astronaut())[0]


def only(kind, channels, size=32):
    mix = NoiseMix(**{"white": 0, "camera": 0, "real": 0, kind: 1, "graphics": 0.3})
    return NoisyCrops([Pair.clean("a", PHOTO[:channels])], mix, channels, size, torch.device("cpu"))


def draws(count):
    return Draws(count, torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def quick_text(monkeypatch):
    monkeypatch.setattr(NoisyCrops, "_text", (torch.rand(2, 1, 256, 256) < 0.2).float())


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_noise_is_seeded_and_labelled_with_its_strength(kind, channels):
    batch, again = (only(kind, channels)(24, torch.Generator().manual_seed(0)) for _ in range(2))
    assert batch.observed.shape == batch.target.shape == (24, channels, 32, 32)
    torch.testing.assert_close(batch.tensors(), again.tensors(), atol=0, rtol=0)
    noise, labels = batch.observed - batch.target, noise_level(overall_profile(batch.context[:, :-1]))
    deviations = noise.var((2, 3), correction=0).mean(1).sqrt()
    torch.testing.assert_close(labels.flatten(), deviations, rtol=0.02, atol=1e-6)
    assert (deviations.median() > 0.005) == (kind != "none")
    assert (batch.context[:, -1] >= 0).any() == (kind == "white")


@given(count=st.integers(1, 12), seed=st.integers(0, 99))
def test_a_batch_has_the_size_asked_for_however_many_kinds_share_it(count, seed):
    mix = NoiseMix(**dict.fromkeys(KINDS, 0.1), graphics=0.5)
    crops = NoisyCrops([Pair.clean("a", PHOTO)], mix, 3, 20, torch.device("cpu"))
    batch = crops(count, torch.Generator().manual_seed(seed))
    assert all(len(each) == count and each.isfinite().all() for each in batch.tensors().values())


def test_shot_noise_grows_with_the_light():
    noisy, clean = noises.photons(torch.linspace(0.2, 0.9, 64).expand(64, 1, 64, 64), draws(64))
    noise = noisy - clean
    assert (noise[..., -8:].std((1, 2, 3)) / noise[..., :8].std((1, 2, 3))).median() > 1.5


def test_a_camera_leaves_more_noise_at_a_soft_edge_than_beside_it():
    step = torch.where(torch.arange(96) < 48, 0.35, 0.65).expand(32, 3, 96, 96)
    noisy, clean = noises.in_camera(step, draws(32))
    assert clean.diff(dim=3).amax((1, 2, 3)).median() < 0.15
    power = (noisy - clean).square().mean((1, 2))
    assert (power[:, 45:51].mean(1) / power[:, [*range(16), *range(80, 96)]].mean(1)).median() > 1.3


def test_grain_bands_and_hot_pixels_have_their_traits():
    flat = torch.full((32, 1, 64, 64), 0.4)
    grain, bands, hot = (
        make(flat, draws(32))[0] - 0.4 for make in (noises.grain, noises.banding, noises.hot_pixels)
    )
    every = (1, 2, 3)
    assert ((grain * grain.roll(1, 3)).mean(every) / grain.var(every)).median() > 0.4
    lines = torch.maximum(bands.mean(2).std((1, 2)), bands.mean(3).std((1, 2)))
    assert (lines / bands.std(every)).min() > 0.18  # white noise gives an eighth
    assert (hot.abs().amax(every) / hot.abs().flatten(1).median(1).values).median() > 15


def test_the_label_follows_noise_that_varies_over_the_image():
    noise = torch.cat([0.01 * torch.randn(1, 3, 64, 32), 0.1 * torch.randn(1, 3, 64, 32)], 3)
    levels = noise_level(measured_profile(noise)).mean(2).flatten()
    assert levels[[1, -2]].tolist() == pytest.approx([0.01, 0.1], rel=0.05)


@pytest.mark.parametrize("kind", range(len(GRAPHICS)))
def test_graphics_have_sharper_detail_than_photos(kind):
    pictures = only("white", 3, 48).graphics(kind, draws(32))
    assert pictures.shape == (32, 3, 48, 48) and pictures.min() >= 0 and pictures.max() <= 1 + 1e-6
    assert (pictures.diff().abs() > 0.3).float().mean() > 2 * (PHOTO.diff().abs() > 0.3).float().mean()


@pytest.mark.parametrize(("kind", "target_sigma"), [("truth", 0), ("two_shots", 0.05)])
def test_a_pair_is_labelled_with_the_noise_of_one_shot(kind, target_sigma):
    pair = Pair("a", *(PHOTO + sigma * torch.randn_like(PHOTO) for sigma in (0.05, target_sigma)), kind=kind)
    batch = NoisyCrops([pair], NoiseMix(), 3, 48, torch.device("cpu"))(16, torch.Generator().manual_seed(0))
    assert float(noise_level(batch.context[:, :-1]).median()) == pytest.approx(0.05, rel=0.03)
