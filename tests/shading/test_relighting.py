import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from intrinsic_torch import InputError
from intrinsic_torch.shading.relighting import relight, soften

PHOTO = np.ascontiguousarray(data.coffee()[::8, ::8])


def everywhere(light):
    return torch.ones_like(light[:, :1], dtype=torch.bool)


@given(st.floats(0, 1))
def test_the_share_of_the_log_shading_goes(amount):
    albedo, shading = torch.rand(2, 3, 9, 7) * 0.1 + 0.01, torch.rand(2, 3, 9, 7) + 0.3
    relit = soften(albedo * shading, shading, everywhere(albedo), amount)
    assert (relit / albedo / shading ** (1 - amount)).log().std((2, 3)).max() < 1e-3


@given(st.floats(0, 1), st.sampled_from([1e-4, 1, 50]))
def test_each_channel_keeps_its_level_and_the_brightest_light_is_not_passed(amount, scale):
    light, shading = scale * torch.rand(1, 3, 20, 20) ** 2, (torch.randn(1, 3, 20, 20)).exp()
    relit = soften(light, shading, everywhere(light), amount)
    torch.testing.assert_close(
        *((each ** (1 / 2.2)).mean((2, 3)) for each in (relit, light)), rtol=0.01, atol=0
    )
    assert relit.max() <= max(1, light.max()) * 1.00001


def test_highlights_keep_their_order_and_white_stays_white():
    light = torch.linspace(0, 1, 100).expand(1, 1, 2, -1)
    relit = soften(light, torch.tensor([[0.3], [1.0]]).expand_as(light), everywhere(light), 1)[0, 0].numpy()
    assert relit[0, 20] == pytest.approx(relit[1, 20] / 0.3, rel=0.02)
    assert (np.diff(relit) > 0).all()
    assert relit[:, -1].tolist() == pytest.approx([1, 1])


def test_a_real_pages_shadow_fades_with_the_amount():
    page = data.page()[::2, ::2]
    relit = [relight(page, amount, model="document") for amount in (0, 0.5, 1)]
    steps = [np.median(each[:, -30:]) - np.median(each[:, :30]) for each in relit]
    np.testing.assert_array_equal(relit[0], page, strict=True)
    assert 0.35 < steps[1] / steps[0] < 0.7 and abs(steps[2] / steps[0]) < 0.2
    assert relit[2].mean() == pytest.approx(page.mean(), abs=1.5)


def test_only_pixels_inside_the_mask_set_the_brightness():
    mask = np.indices(PHOTO.shape[:2])[1] < 25
    assert relight(PHOTO, 1, mask=mask)[mask].mean() == pytest.approx(PHOTO[mask].mean(), abs=1.5)


def test_every_layout_gives_the_same_and_tensors_keep_their_gradient():
    expected = relight(PHOTO, 0.5)
    np.testing.assert_array_equal(relight(Image.fromarray(PHOTO), 0.5), expected)
    tensor = (torch.from_numpy(PHOTO).permute(2, 0, 1) / 255).requires_grad_()
    relit = relight(tensor, 0.5)
    assert np.abs(255 * relit.detach().permute(1, 2, 0).numpy() - expected).max() < 1
    relit.square().sum().backward()
    assert tensor.grad.isfinite().all() and tensor.grad.any()


@pytest.mark.parametrize("level", [0, 90, 255])
def test_a_blank_picture_stays_as_it_is(level):
    assert (relight(np.full((1, 9, 3), level, np.uint8), 1) == level).all()


@pytest.mark.parametrize("amount", [-0.1, 1.5, float("nan"), "half"])
def test_the_amount_is_a_share(amount):
    with pytest.raises(InputError, match="from 0 to 1"):
        relight(PHOTO, amount)
