"""Pages that the `document` model alone gets wrong, through `decompose`."""

import numpy as np
import pytest
import torch

import intrinsic_torch as it
from intrinsic_torch.images.colour import linear_to_srgb


def albedo(photo):
    return 255 * linear_to_srgb(torch.from_numpy(it.decompose(photo, model="document").albedo)).numpy()


@pytest.mark.parametrize("colour", [(120, 190, 240), (250, 170, 60)])
def test_a_large_fill_stays_one_colour(printed, colour):
    sheet = printed()[::2, ::2].copy()
    sheet[70:220, 30:180] = colour
    fill = albedo((sheet * np.linspace(0.7, 0.9, 210)[:, None]).astype(np.uint8))[75:215, 35:175]
    assert np.ptp(fill, (0, 1)).max() < 8
    assert np.abs(fill.mean((0, 1)) - colour).max() < 20


def test_a_dark_page_loses_its_shadow_and_keeps_its_hues(printed):
    sheet = printed(ink=(250, 150, 60), paper=(45, 45, 45))[:260, :260]
    page = albedo((sheet * (0.6 + 0.4 / (1 + np.exp((np.arange(260) - 150) / 6)))[:, None]).astype(np.uint8))
    for part in (np.s_[:, :120], np.s_[:, 180:]):
        assert np.abs(np.median(page[part], (0, 1)) - 45).max() < 6
        red, green, blue = page[part][sheet[part][..., 0] > 230].mean(0)
        assert red > 1.4 * green > 2.5 * blue


def test_paper_in_a_deep_red_shadow_comes_out_white(printed):
    depth = np.clip((np.add(*np.indices((260, 260))) - 230) / 200, 0, 1)[..., None]
    page = albedo((printed()[:260, :260] * ([0.85, 0.78, 0.55] - depth * [0.5, 0.66, 0.4])).astype(np.uint8))
    assert np.abs(np.median(page[-60:, -60:], (0, 1)) - 255).max() < 6


def test_vmap_gives_what_a_batch_does(printed):
    light, dark = printed()[40:104, 30:94], printed((250, 250, 250), (30, 30, 30))[40:104, 30:94]
    pages = torch.from_numpy(np.stack([light, dark])).permute(0, 3, 1, 2) / 255

    def shading(page):
        return it.decompose(page, model="document").shading

    torch.testing.assert_close(torch.vmap(shading)(pages), shading(pages), atol=1e-3, rtol=1e-3)
