"""What holds for `denoise` and `decompose` on any image, with the shipped models."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import intrinsic_torch as it
from intrinsic_torch.io.picture import convert_depth

SIDES = st.integers(1, 45)
SHAPES = st.builds(lambda h, w, c: (h, w, *c), SIDES, SIDES, st.sampled_from([(), (1,), (2,), (3,), (4,)]))
DTYPES = st.sampled_from(["uint8", "uint16", "int16", "float16", "float32", "float64"]).map(np.dtype)
CLEAN = data.camera()[100:196, 200:296] / 255
NOISY = np.random.default_rng(0).normal(CLEAN, 0.06)
CALLS = [it.denoise, lambda image: it.decompose(image).albedo]


def awkward(shape, dtype):
    """Read-only, strided and reversed."""
    values = np.random.default_rng(0).uniform(0.01, 1, (2 * shape[0], *shape[1:]))
    image = convert_depth(values, dtype)[::-2]
    image.flags.writeable = False
    return image


def colours(image):
    return image[..., :-1] if image.shape[2:] in ((2,), (4,)) else image


@given(SHAPES, DTYPES)
def test_denoise_keeps_shape_type_and_alpha(shape, dtype):
    image = awkward(shape, dtype)
    result = it.denoise(image)
    assert (result.shape, result.dtype) == (shape, dtype)
    assert np.isfinite(result).all()
    if shape[2:] in ((2,), (4,)):
        np.testing.assert_array_equal(result[..., -1], image[..., -1])


@given(SHAPES, DTYPES, st.sampled_from(["general", "document"]))
def test_the_parts_multiply_to_the_image(shape, dtype, model):
    image = awkward(shape, dtype)
    parts = it.decompose(image, linear=True, model=model)
    expected = convert_depth(colours(image), np.dtype("float64"))
    np.testing.assert_allclose(parts.shading * parts.albedo, expected, rtol=1e-5)


@given(SHAPES, DTYPES, st.sampled_from([0, 0.3, 1]), st.booleans())
def test_a_constant_image_is_unchanged(shape, dtype, level, with_sigma):
    image = convert_depth(np.full(shape, level, float), dtype)
    sigma = float(convert_depth(np.array([0.1]), dtype)[0]) if with_sigma else None
    np.testing.assert_array_equal(it.denoise(image, sigma), image)
    for part in map(np.atleast_3d, it.decompose(image)):
        np.testing.assert_allclose(part, np.broadcast_to(part[0, 0], part.shape), rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [(600, 200, np.uint16), (400, 40_000, np.uint16), (255, 0, np.float32), (3, -2, float), (1e-4, 0, float)],
)
@pytest.mark.parametrize("with_sigma", [False, True])
def test_any_range_is_denoised_as_well(gain, offset, dtype, with_sigma):
    def decibels(result):
        return -10 * np.log10(np.mean((result - CLEAN) ** 2))

    usual = decibels(it.denoise(NOISY, 0.06 if with_sigma else None))
    result = it.denoise((NOISY * gain + offset).astype(dtype), 0.06 * gain if with_sigma else None)
    assert decibels((result.astype(float) - offset) / gain) > usual - 0.5


@pytest.mark.parametrize("gain", [1e-3, 50])
def test_any_exposure_gives_the_same_shading(gain):
    usual, scaled = (np.log(it.decompose(CLEAN * each, linear=True).shading) for each in (1, gain))
    assert (scaled - usual).std() < 0.01


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("mode", ["autocast", "no_grad", "inference_mode"])
def test_the_callers_mode_changes_nothing(call, mode, device):
    def global_state():
        switches = (torch.is_grad_enabled(), torch.get_num_threads(), torch.get_default_dtype())
        return (*switches, torch.get_float32_matmul_precision(), torch.get_rng_state().tolist())

    image = torch.tensor(NOISY, dtype=torch.float32, device=device)[None]
    original, state = image.clone(), global_state()
    with torch.autocast(device.type) if mode == "autocast" else getattr(torch, mode)():
        result = call(image)
    torch.testing.assert_close(result, call(image), atol=1e-3, rtol=1e-3)
    assert torch.equal(image, original)
    assert global_state() == state
    call(image.requires_grad_()).square().sum().backward()
    assert image.grad.isfinite().all()
    assert image.grad.any()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_half_and_double_tensors(call, dtype):
    image = torch.tensor(NOISY, dtype=dtype)[None]
    torch.testing.assert_close(call(image).float(), call(image.float()), atol=0.01, rtol=0)
