import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from scipy import ndimage
from skimage import data

import intrinsic_torch as it


def likeness(page, sheet):
    """The correlation of their ink, blurred over about a letter."""
    page = np.array(Image.fromarray(page).convert("L").resize(sheet.shape[1::-1], Image.Resampling.BILINEAR))
    first, second = (ndimage.gaussian_filter(each.astype(float), 3).ravel() for each in (page, sheet.mean(2)))
    return np.corrcoef(first, second)[0, 1]


def test_a_shadowed_photo_on_a_desk_gives_the_sheet_back(printed, photographed):
    sheet = printed()
    photo, _ = photographed(sheet)
    page = it.scan(photo)
    assert page.dtype == np.uint8
    assert page.size <= photo.size
    assert page.shape[0] / page.shape[1] == pytest.approx(297 / 210, rel=0.03)
    assert likeness(page, sheet) > 0.8
    for rim in (page[:25], page[-25:], page[:, :25], page[:, -25:]):
        assert np.quantile(rim, 0.002) > 235
    for lit_or_shaded in np.array_split(page, 4):
        assert np.median(lit_or_shaded) == 255
        assert np.quantile(lit_or_shaded, 0.005) < 70


def test_faint_ink_gains_contrast_and_a_figure_keeps_its_colours(printed):
    sheet = printed(ink=(170, 170, 170), rows=range(40, 260, 24))
    sheet[330:480, 90:316] = data.chelsea()[::2, ::2]
    page = it.scan((0.8 * sheet).astype(np.uint8), crop=False)
    assert page.shape == sheet.shape
    assert np.quantile(page[:280], 0.01) < 125
    assert np.abs(page[335:475, 95:311].astype(int) - sheet[335:475, 95:311]).mean() < 20


def test_black_and_white_keeps_writing_on_dark_and_coloured_fills(printed):
    sheet, is_ink = printed(), printed()[..., 0] < 128
    sheet[140:220] = printed(ink=(255, 255, 255), paper=(20, 30, 90))[140:220]
    sheet[340:420] = printed(paper=(220, 90, 90))[340:420]
    page = it.scan(sheet, crop=False, mode="bw")
    assert set(np.unique(page)) == {0, 255}
    far = ~ndimage.binary_dilation(is_ink, iterations=2)
    for rows, ink in ((slice(30, 130), 0), (slice(145, 215), 255), (slice(345, 415), 0)):
        assert (page[rows][is_ink[rows]] == ink).mean() > 0.9
        assert (page[rows][far[rows]] == ink).mean() < 0.05


def test_a_dark_page_keeps_its_hues_and_prints_as_black_on_white(printed, photographed):
    sheet = printed(ink=(250, 220, 90), paper=(25, 40, 80))
    photo, _ = photographed(sheet, 0, 0, 0, distance=560)
    page = it.scan(photo, crop=False).astype(int)
    lit, shaded = (np.median(part, (0, 1)) for part in (page[:200], page[-200:]))
    assert np.abs(lit - shaded).max() <= 6
    assert lit[2] > 1.5 * lit[1] > 1.5 * lit[0]
    red, _, blue = page[page[..., 0] > 150].mean(0)
    assert red > blue + 70
    assert 0.8 < it.scan(photo, crop=False, mode="bw").mean() / 255 < 0.97


def test_ink_in_a_deep_warm_shadow_stays_neutral(printed):
    depth = 1 / (1 + np.exp(-(np.arange(594) - 330) / 30))[:, None, None]
    photo = printed(ink=(70, 70, 70)) * (0.8 - depth * [0.5, 0.6, 0.66])
    # A camera keeps brightness sharp and blurs colour.
    grey = photo.mean(2, keepdims=True)
    photo = (grey + ndimage.gaussian_filter(photo - grey, (3, 3, 0))).clip(0, 255).astype(np.uint8)
    shaded = it.scan(photo, crop=False)[450:].astype(int)
    assert np.ptp(shaded[shaded.mean(2) < 170].mean(0)) < 20
    assert np.median(shaded, (0, 1)).min() >= 250


@settings(max_examples=12)
@given(
    st.sampled_from([(1, 1), (2, 70), (45, 33), (40, 64, 1), (33, 40, 2), (50, 36, 3), (9, 5, 4)]),
    st.sampled_from([np.uint8, np.uint16, np.int32, np.float32, np.float64]),
    st.sampled_from(["colour", "grey", "bw"]),
    st.sampled_from([0, 1]),
)
def test_any_picture_gives_a_page_of_its_dtype_and_no_more_pixels(shape, dtype, mode, contrast):
    white = np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1
    image = (np.random.default_rng(0).random(shape) * contrast * white).astype(dtype)
    page = it.scan(image, mode=mode)
    assert page.dtype == dtype
    assert page.shape[0] * page.shape[1] <= shape[0] * shape[1]
    assert np.atleast_3d(page).shape[2] == (3 if mode == "colour" and shape[2:] > (2,) else 1)
    assert 0 <= page.min() <= page.max() <= white


def test_tensors_and_pillow_images_come_back_as_such(printed, device):
    photo = printed()[40:120, 30:150] // 2
    expected = it.scan(photo)
    tensor = it.scan(torch.from_numpy(photo).permute(2, 0, 1).to(device) / 255)
    assert tensor.device.type == device.type
    np.testing.assert_allclose(255 * tensor.permute(1, 2, 0).cpu(), expected, atol=2)
    np.testing.assert_array_equal(it.scan(Image.fromarray(photo)), expected)


def test_a_pillow_image_is_turned_as_its_exif_says(printed):
    photo = printed()[40:100, 30:130]
    sideways = Image.fromarray(np.rot90(photo))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    sideways.info["exif"] = exif.tobytes()
    np.testing.assert_array_equal(it.scan(sideways, crop=False), it.scan(photo, crop=False))


@pytest.mark.parametrize(
    ("image", "mode", "cause"),
    [
        (np.zeros((8, 8)), "sepia", "colour, grey, bw"),
        (torch.zeros(2, 3, 8, 8), "grey", "one photo at a time"),
    ],
)
def test_refusals(image, mode, cause):
    with pytest.raises(it.InputError, match=cause):
        it.scan(image, mode=mode)
