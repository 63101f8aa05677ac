"""The shipped denoisers, with no options, on what is not white noise and on what is not noise at all."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from intrinsic_torch import denoise

PHOTOS = {"grey": data.camera()[60:252, 150:342] / 255, "colour": data.astronaut()[20:212, 120:312] / 255}
ROWS, COLUMNS = np.mgrid[:192, :192]


@pytest.fixture
def dice():
    return np.random.default_rng(0)


def decibels(clean, estimate):
    return peak_signal_noise_ratio(clean, estimate, data_range=1)


def best_blur(clean, noisy):
    return max(decibels(clean, gaussian_filter(noisy, each, axes=(0, 1))) for each in (0.5, 0.7, 1, 1.5, 2.2))


@pytest.mark.parametrize("kind", PHOTOS)
@pytest.mark.parametrize("photons", [5, 100])
def test_shot_noise_is_removed_better_than_by_any_blur(kind, photons, dice):
    light = 0.7 * PHOTOS[kind] ** 2.2
    counted = dice.poisson(light * photons) / photons
    assert decibels(light, denoise(counted)) > best_blur(light, counted) + 1


@pytest.mark.parametrize("kind", PHOTOS)
def test_grain_is_removed_better_than_by_any_blur(kind, dice):
    grain = gaussian_filter(dice.normal(size=PHOTOS[kind].shape), 0.8, axes=(0, 1))
    grainy = PHOTOS[kind] + 0.05 * grain / grain.std()
    assert decibels(PHOTOS[kind], denoise(grainy)) > best_blur(PHOTOS[kind], grainy) + 1


@pytest.mark.parametrize("kind", PHOTOS)
def test_the_offsets_of_rows_are_halved(kind, dice):
    clean = np.atleast_3d(PHOTOS[kind])
    offsets = dice.normal(0, 0.025, (192, 1, 1))
    left = denoise(clean + offsets + dice.normal(0, 0.025, clean.shape)) - clean
    assert left.mean((1, 2)).std() < 0.5 * offsets.std()


@pytest.mark.parametrize("kind", PHOTOS)
def test_hot_pixels_go(kind, dice):
    clean = 0.5 * PHOTOS[kind]
    hot = dice.random(clean.shape) < 0.003
    left = denoise(np.where(hot, 1, clean + dice.normal(0, 0.02, clean.shape))) - clean
    assert np.median(left[hot]) < 0.1


@pytest.mark.parametrize("kind", PHOTOS)
def test_a_noisy_half_is_cleaned_and_a_clean_half_is_kept(kind, dice):
    clean = PHOTOS[kind]
    collage = clean.copy()
    collage[:, 96:] += dice.normal(0, 0.1, collage[:, 96:].shape)
    found = denoise(collage)
    assert decibels(clean[:, :80], found[:, :80]) > 38 and decibels(clean[:, 96:], found[:, 96:]) > 28


@pytest.mark.parametrize("ink", [(0.1,), (0.1, 0.15, 0.5)])
@pytest.mark.parametrize("period", [3, 5])
def test_clean_hatching_stays(ink, period):
    lines = ((ROWS + COLUMNS) % period == 0) | ((ROWS > 96) & ((ROWS - COLUMNS) % (period + 1) == 0))
    drawing = np.where(lines[..., None], ink, 0.95)
    np.testing.assert_allclose(denoise(drawing), drawing, atol=1e-6)


@pytest.mark.parametrize("period", [3, 5])
def test_scanned_hatching_stays(period):
    lines = ((ROWS + COLUMNS) % period == 0) | ((ROWS > 96) & ((ROWS - COLUMNS) % (period + 1) == 0))
    scanned = gaussian_filter(np.where(lines, 0.1, 0.95), 0.5)
    assert decibels(scanned, denoise(scanned)) > 40


@pytest.mark.parametrize("kind", PHOTOS)
def test_a_fine_noisy_halftone_survives(kind, dice):
    screen = 0.5 + 0.25 * (np.cos(0.9 * (ROWS + COLUMNS)) + np.cos(0.9 * (ROWS - COLUMNS)))
    printed = gaussian_filter(0.1 + 0.8 * (np.atleast_3d(PHOTOS[kind]) > screen[..., None]), 0.5, axes=(0, 1))
    scanned = printed + dice.normal(0, 0.02, printed.shape)
    assert decibels(printed, denoise(scanned)) > decibels(printed, scanned)
