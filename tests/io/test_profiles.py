import imagecodecs
import numpy as np
import pytest
import torch

from intrinsic_torch.errors import InputError
from intrinsic_torch.images.colour import linear_to_srgb, srgb_to_linear
from intrinsic_torch.io.picture import Metadata, Picture
from intrinsic_torch.io.profiles import D65, as_linear, embeddable_profile, encode_planes, tone_curve

ADOBE = imagecodecs.cms_profile("adobergb")
GREY = imagecodecs.cms_profile("gray", whitepoint=D65, gamma=1.8)
CURVES = [
    (tone_curve(), lambda values: srgb_to_linear(torch.from_numpy(values)).numpy()),
    (tone_curve(ADOBE), lambda values: values ** (563 / 256)),
    (tone_curve(GREY), lambda values: values**1.8),
    (tone_curve(gamma=2.5), lambda values: values**2.5),
]


@pytest.mark.parametrize(("curve", "formula"), CURVES)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_curves_match_their_formula_and_invert(curve, formula, dtype):
    top = np.iinfo(dtype).max
    levels = np.arange(top + 1).astype(dtype).reshape(16, -1)
    linear = curve.decode(levels)
    np.testing.assert_allclose(linear, formula(levels / top), atol=1e-5)
    np.testing.assert_array_equal(curve.encode(linear, np.dtype(dtype)), levels)


def test_encoding_clips_and_rounds():
    light = np.linspace(-0.5, 1.5, 10_000, dtype=np.float32).reshape(100, 100)
    expected = 255 * linear_to_srgb(torch.from_numpy(light / 2).clamp(0, 1)).numpy()
    pixels = np.empty((100, 100, 1), np.uint8)
    encode_planes(light[None], Metadata(), pixels, 0.5)
    assert np.abs(pixels[..., 0] - expected).max() < 0.51


def test_floats_are_not_clipped():
    decoded = tone_curve(ADOBE).decode(np.float32([[-0.5, 4]]))
    np.testing.assert_allclose(decoded, [[-(0.5**2.2), 4**2.2]], rtol=0.005)
    values = np.float32([-0.5, 0.01, 4])
    np.testing.assert_allclose(
        tone_curve().decode(values), srgb_to_linear(torch.from_numpy(values)), rtol=1e-4
    )


@pytest.mark.parametrize("curve", [curve for curve, _ in CURVES])
@pytest.mark.parametrize(
    "values", [np.float32([-2, -0.3, 0, 0.01, 0.7, 1, 4]), np.int16([-900, 0, 77, 32767])]
)
def test_other_pixel_types_invert_too(curve, values):
    np.testing.assert_allclose(curve.encode(curve.decode(values), values.dtype), values, 1e-5, strict=True)


def test_the_linear_profile_shows_the_same_colours():
    colours = np.random.default_rng(0).random((1, 50, 3), np.float32)
    srgb, linear = (
        imagecodecs.cms_profile("srgb"),
        embeddable_profile(Picture(colours, as_linear(Metadata(icc=ADOBE)))),
    )
    spaces = {"colorspace": "rgb", "outcolorspace": "rgb"}
    np.testing.assert_allclose(
        imagecodecs.cms_transform(tone_curve(ADOBE).decode(colours), linear, srgb, **spaces).clip(0, 1),
        imagecodecs.cms_transform(colours, ADOBE, srgb, **spaces).clip(0, 1),
        atol=0.003,
    )


def test_a_damaged_profile_is_named():
    with pytest.raises(InputError, match="colour profile is damaged"):
        tone_curve(ADOBE[:200])
