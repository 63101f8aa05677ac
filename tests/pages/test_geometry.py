import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

from intrinsic_torch.pages.api import locate
from intrinsic_torch.pages.outline import find_outline
from intrinsic_torch.pages.warping import warp

CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def planes(photo):
    return torch.from_numpy(np.array(photo)).permute(2, 0, 1)[None] / 255


@settings(max_examples=8)
@given(st.floats(-0.3, 0.3), st.floats(-0.5, 0.5), st.floats(-0.3, 0.3))
def test_the_corners_and_the_true_proportions_are_found(printed, photographed, roll, pitch, yaw):
    photo, view = photographed(printed(), roll, pitch, yaw, distance=1050)
    flat, _ = locate(planes(photo))
    assert np.abs(flat.in_preview(CORNERS) - view(CORNERS * (420, 594))).max() < 7
    assert flat.size[1] / flat.size[0] == pytest.approx(594 / 420, rel=0.03)


@pytest.mark.parametrize("case", ["pale desk", "off the frame", "deep shadow", "dark header", "box"])
def test_no_ink_is_lost(printed, photographed, case):
    sheet = printed(rows=[8, *range(50, 540, 24), 570])
    if case == "dark header":
        sheet[:110] = printed(ink=(255, 255, 255), paper=(60, 40, 20))[:110]
    if case == "box":
        ImageDraw.Draw(boxed := Image.fromarray(sheet)).rectangle((25, 120, 400, 480), outline=0, width=3)
        sheet = np.array(boxed)
    options = {
        "pale desk": {"desk": 0.93},
        "off the frame": {"distance": 640},
        "deep shadow": {"shadow": 0.2, "distance": 600},
        "box": {"distance": 520, "roll": 0.05, "pitch": 0.1},
    }
    photo, view = photographed(sheet, **options.get(case, {}))
    _, kept = locate(planes(photo))
    ink = view(
        np.argwhere(np.abs(sheet[..., 0] - np.median(sheet[..., 0], 1)[:, None]) > 100)[:, ::-1]
    ).astype(int)
    ink = ink[((ink >= 0) & (ink < (600, 800))).all(1)]
    assert kept[ink[:, 1], ink[:, 0]].all()


@pytest.mark.parametrize("case", ["contact shadow", "flecks", "doubt"])
def test_a_plain_edge_is_followed_whatever_lies_beside_it(printed, photographed, case):
    inside = photographed(np.full((594, 420, 3), 255), desk=0, shadow=1)[0][..., 0] > 108
    depth = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    desk, dice = np.ones((800, 600)), np.random.default_rng(0)
    if case == "contact shadow":
        desk -= 0.45 * (depth > -3) * (np.indices(desk.shape).sum(0) % 24 < 16)
    if case == "flecks":
        for row, column in np.ndindex(2, 5):
            desk[20 + 12 * row :, 40 + 7 * column :][: dice.integers(4, 9), :2] = 0.68
    photo, _ = photographed(printed(), desk=desk[..., None] * [0.7, 0.55, 0.35], shadow=1)
    logits = (depth[5::10, (7.5 * np.arange(80) + 3).astype(int)] / 3).clip(-1 if case == "doubt" else -4, 9)
    outline = find_outline(planes(photo), logits, np.full((80, 80), -9.0))
    assert outline.kept[depth > 6].all()
    assert not outline.kept[depth < -15].any()


def test_a_footer_is_not_lost_where_a_shadow_is_taken_for_the_desk(printed, photographed):
    sheet, noise = (
        printed(rows=[*range(50, 330, 24), 560]),
        np.random.default_rng(0).normal(size=(800, 600, 1)),
    )
    photo, view = photographed(sheet, 0, 0, 0, desk=np.array([0.9, 0.7, 0.5]) + 0.08 * noise, shadow=0.35)
    rows, columns = np.indices((80, 80)) + 0.5
    x, y = view.inverse(np.c_[7.5 * columns.ravel(), 10 * rows.ravel()]).T.reshape(2, 80, 80)
    lit = np.minimum.reduce([x, 420 - x, y, 680 - 10 * rows - 4.5 * columns])
    outline = find_outline(planes(photo), lit.clip(-20, 20) / 4, np.full((80, 80), -9.0))
    across, down = view(np.array([[60, 570], [300, 570]])).astype(int).T
    assert outline is None or outline.kept[down, across].all()


def test_writing_that_the_network_misses_is_kept(printed, photographed):
    """It is told that the page ends above the last line, and that nothing is written."""
    photo, view = photographed(printed(rows=[*range(50, 400, 24), 555]), 0, 0, 0, shadow=1)
    rows, columns = np.indices((80, 80)) + 0.5
    x, y = view.inverse(np.c_[7.5 * columns.ravel(), 10 * rows.ravel()]).T.reshape(2, 80, 80)
    logits = np.minimum(np.minimum(x, 420 - x), np.minimum(y, 520 - y)).clip(-20, 20) / 4
    outline = find_outline(planes(photo), logits, np.full((80, 80), -9.0))
    across, down = view(np.array([[60, 565], [300, 565]])).astype(int).T
    assert outline.kept[down, across].all()


@pytest.mark.parametrize("degrees", [-7, 3, 32])
def test_a_page_that_fills_the_frame_is_levelled_and_keeps_its_corners(printed, degrees):
    photo = np.array(Image.fromarray(printed()).rotate(degrees, Image.Resampling.BICUBIC, fillcolor="white"))
    photo = photo[70:-70, 50:-50]
    flat, kept = locate(planes(photo))
    left, right = flat.in_preview(CORNERS[:2])
    assert np.degrees(np.arctan2(*(right - left)[::-1])) == pytest.approx(-degrees, abs=0.3)
    assert kept.all()
    assert (flat.size > photo.shape[1::-1]).all()


def test_curved_lines_are_straightened(printed):
    def row_on_sheet(x, y):
        return y + 44 * (x / 420) ** 3 * (y / 297 - 1)

    rows, columns = np.indices((594, 420))
    photo = ndimage.map_coordinates(
        printed()[..., 0], [row_on_sheet(columns, rows), columns], order=1, cval=255
    )
    flat, _ = locate(planes(np.dstack([photo] * 3)))
    for height in (0.2, 0.8):
        x, y = flat.in_preview(np.c_[np.linspace(0.12, 0.8, 20), np.full(20, height)]).T
        assert np.ptp(row_on_sheet(x, y.mean())) > 10
        assert np.ptp(row_on_sheet(x, y)) < 3


def test_a_flat_scan_with_a_figure_is_not_moved(printed):
    sheet = printed()
    sheet[300:556, 80:336] = data.astronaut()[::2, ::2]
    flat, kept = locate(planes(sheet))
    places = np.random.default_rng(0).random((50, 2))
    np.testing.assert_allclose(flat.in_preview(places), places * (420, 594), atol=1e-6)
    assert kept.all()


@given(st.integers(1, 300), st.integers(1, 300), st.floats(-1, 1))
def test_a_tiled_warp_equals_scipys(height, width, shear):
    picture = np.random.default_rng(0).random((37, 52), np.float32)
    matrix = np.array([[1, shear], [-shear, 1]]) / 2
    warped = warp(
        torch.from_numpy(picture)[None, None], lambda places: places @ matrix + 0.2, (height, width)
    )
    places = (np.stack(np.indices((height, width))[::-1], -1) + 0.5) / (width, height)
    x, y = np.moveaxis((places @ matrix + 0.2) * (52, 37) - 0.5, -1, 0)
    np.testing.assert_allclose(
        warped[0, 0], ndimage.map_coordinates(picture, [y, x], order=1, mode="nearest"), atol=1e-3
    )
