import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.images.filters import fill_unknown
from intrinsic_torch.shading import api
from intrinsic_torch.shading.api import decompose
from intrinsic_torch.shading.cues import ALL_PLANES
from intrinsic_torch.shading.framing import within_bounds

SIDES = st.integers(1, 40)


def untrained(subject):
    torch.manual_seed(1)
    stage = StageLayout(widths=[8, 8], solver_steps=4, preconditioner="spectral")
    return Pipeline(Architecture("shading", 3, ALL_PLANES, [stage], subject=subject)).requires_grad_(False)


@pytest.fixture(params=["scene", "page"])
def model(request, monkeypatch):
    """These properties hold for any weights. A tiny working size sends many images through upsampling."""
    monkeypatch.setitem(api.WORKING_PIXELS, "learned", 400)
    return untrained(request.param)


@given(image=arrays(np.uint8, st.tuples(SIDES, SIDES, st.integers(1, 4))))
def test_the_parts_multiply_to_the_linear_image(model, image):
    shading, albedo = decompose(image, model=model)
    colours = image[..., : 1 if image.shape[2] < 3 else 3] / 255
    expected = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    assert shading.shape == albedo.shape == expected.shape
    assert (shading > 0).all()
    np.testing.assert_allclose(shading * albedo, expected, rtol=1e-5, atol=1e-7)


@given(image=arrays(np.float32, st.tuples(SIDES, SIDES, st.just(3)), elements=st.floats(-2, 1e4, width=32)))
def test_any_float_values_give_finite_parts(model, image):
    shading, albedo = decompose(image, linear=True, model=model)
    assert np.isfinite(shading).all() and np.isfinite(albedo).all()
    np.testing.assert_allclose(shading * albedo, image, rtol=1e-5, atol=1e-20)


@pytest.mark.parametrize("side", [1, 15, 45])
@pytest.mark.parametrize("value", [0, 150, 255])
def test_a_constant_image_has_constant_shading(model, side, value):
    shading, albedo = decompose(np.full((side, side), value, np.uint8), model=model)
    np.testing.assert_allclose(shading, shading.mean(), rtol=1e-4)
    unchanged = float(srgb_to_linear(torch.tensor(value / 255)))
    np.testing.assert_allclose(
        albedo, value > 0 if model.architecture.subject == "page" else unchanged, rtol=1e-4
    )


@pytest.mark.parametrize("side", [18, 50])
@pytest.mark.parametrize("as_alpha", [False, True])
def test_the_background_has_no_effect_inside_a_mask(model, side, as_alpha):
    inside = torch.zeros(1, side, side, dtype=torch.bool)
    inside[:, 3:-5, 4:-2] = True
    image = torch.rand(3, side, side)
    results = []
    for each in (image, torch.where(inside, image, 5 * torch.rand_like(image))):
        arguments = (torch.cat([each, inside]),) if as_alpha else (each, inside)
        results.append(decompose(*arguments, model=model).shading)
    torch.testing.assert_close(*results)


@given(size=st.tuples(SIDES, SIDES), margins=st.tuples(*[st.integers(0, 300)] * 4))
def test_the_size_of_the_background_has_no_effect_inside_a_mask(model, size, margins):
    image, inside = torch.rand(3, *size), torch.rand(1, *size) < 0.7
    framed, mask = F.pad(image, margins, value=0.5), F.pad(inside, margins)
    shading = decompose(framed, mask, model=model).shading
    assert (shading > 0).all()
    torch.testing.assert_close(
        shading.masked_select(mask), decompose(image, inside, model=model).shading.masked_select(inside)
    )


def test_the_shading_goes_on_smoothly_beyond_a_mask():
    image, mask = torch.rand(3, 600, 900), torch.zeros(1, 600, 900, dtype=torch.bool)
    mask[:, 100:180, 700:800] = True
    stripes = 1 + 0.5 * (torch.arange(80)[:, None] % 8 < 4)
    part = (torch.linspace(0.2, 1, 100) * stripes).expand(1, 3, -1, -1)
    shading = within_bounds(lambda *_: part, image[None], mask[None])[0, 0]
    assert torch.equal(shading[100:180, 700:800], part[0, 0])
    unshrunk = fill_unknown(F.pad(part.log(), (700, 100, 100, 420)), mask[None].float())[0, 0]
    error = (shading.log() - unshrunk).abs()
    assert error.mean() < 0.01 and error[140].max() < 0.05
    assert shading[:, :660].log().diff(dim=0).abs().max() < 0.01  # no stripe runs on


def test_a_mask_keeps_derivatives_and_vmap(model):
    images, masks = torch.rand(2, 3, 24, 24) + 0.1, torch.zeros(2, 1, 24, 24, dtype=torch.bool)
    masks[0, :, 3:20, 5:19] = masks[1, :, :12] = True

    def score(image, mask):
        return decompose(image, mask, model=model).shading.square().sum()

    mapped = torch.vmap(torch.func.grad(score), (0, None))(images, masks[0])
    plain = [torch.autograd.grad(score(each, masks[0]), each)[0] for each in images.clone().requires_grad_()]
    torch.testing.assert_close(mapped, torch.stack(plain), rtol=1e-2, atol=1e-2)
    assert mapped.any() and not mapped.masked_select(~masks[0]).any()
    masks[..., 0, 0] = masks[..., -1, -1] = True  # Mapped masks count as spanning the picture.
    torch.testing.assert_close(
        torch.vmap(score)(images, masks), torch.stack([*map(score, images, masks)]), rtol=1e-3, atol=0
    )


@pytest.mark.parametrize("exposure", [1e-6, 300.0])
def test_exposure_only_scales_the_shading(model, exposure):
    image = torch.rand(3, 30, 33)
    ratio = decompose(image * exposure, linear=True, model=model).shading
    ratio = ratio / decompose(image, linear=True, model=model).shading
    torch.testing.assert_close(ratio / ratio.mean(), torch.ones_like(ratio), atol=1e-3, rtol=0)


def test_a_batch_equals_its_items_and_stays_on_its_device(model, device):
    images = torch.rand(2, 3, 25, 31, device=device) * torch.tensor([1.0, 0.1], device=device).view(
        2, 1, 1, 1
    )
    model.to(device)
    together = decompose(images, model=model).albedo
    assert together.device == images.device
    torch.testing.assert_close(
        together, torch.stack([decompose(each, model=model).albedo for each in images])
    )


@pytest.mark.parametrize("side", [16, 30])
def test_the_gradient_matches_a_finite_difference(model, side):
    image = torch.rand(3, side, side) * 0.5 + 0.25
    image[:, :2, :2] = 0
    probe = torch.randn_like(image)

    def score(values):
        log_shading = decompose(values, model=model).shading.log()
        return ((log_shading - log_shading.mean((1, 2), keepdim=True)) * probe).sum()

    (gradient,) = torch.autograd.grad(score(image.requires_grad_()), image)
    direction = gradient.sign() * (image > 0)
    with torch.no_grad():
        expected = (score(image + 1e-3 * direction) - score(image - 1e-3 * direction)) / 2e-3
    assert gradient.isfinite().all()
    assert (gradient * direction).sum().item() == pytest.approx(expected.item(), rel=0.05)


@pytest.mark.parametrize("side", [16, 30])
@pytest.mark.parametrize("trained", ["image", "model"])
def test_a_black_picture_keeps_its_graph(model, side, trained):
    image = torch.zeros(3, side, side)
    leaves = [image] if trained == "image" else list(model.parameters())
    for each in leaves:
        each.requires_grad_()
    shading = decompose(image, model=model).shading
    assert torch.equal(shading, torch.ones_like(image))
    assert not any(each.any() for each in torch.autograd.grad(shading.sum(), leaves))


def test_forward_mode_and_the_second_derivative_match_finite_differences(model):
    image, direction, probe = (torch.rand(3, 24, 24) / 2 + 0.25).double(), *torch.randn(2, 3, 24, 24).double()
    model.double()  # so that the step can be too small to cross a kink

    def score(values):
        return (decompose(values, model=model).shading.log() * probe).sum()

    slope = torch.func.grad(score)
    _, along = torch.func.jvp(score, (image,), (direction,))
    assert along.item() == pytest.approx((slope(image) * direction).sum().item(), rel=1e-3)
    _, curvature = torch.autograd.functional.vhp(score, image, direction)
    expected = (slope(image + 1e-8 * direction) - slope(image - 1e-8 * direction)) / 2e-8
    assert (curvature - expected).abs().mean() < 0.001 * expected.abs().mean()


def test_autocast_and_inference_mode_change_nothing(model):
    image = torch.rand(3, 24, 24)
    original, expected = image.clone(), decompose(image, linear=True, model=model).albedo
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(decompose(image, linear=True, model=model).albedo, expected)
    assert torch.equal(image, original)


def test_a_grey_patch_model_gives_grey_shading_for_a_colour_image():
    stage = StageLayout("basic", "derivatives", n_experts=4)
    shading, _ = decompose(
        np.random.default_rng(0).random((20, 20, 3)), model=Pipeline(Architecture("shading", stages=[stage]))
    )
    assert shading.dtype == np.float64 and shading.std() > 0
    np.testing.assert_allclose(shading[..., 0], shading[..., 2], rtol=1e-5)


def test_a_grey_picture_stored_in_colour_stays_grey(model):
    albedo = decompose(torch.rand(1, 30, 30).expand(3, -1, -1), model=model).albedo
    torch.testing.assert_close(albedo[0], albedo[2])


@pytest.mark.parametrize("value", [1e4, 1e30])
def test_a_hot_pixel_leaves_the_rest_alone(value):
    image = torch.rand(3, 120, 120)
    hot = image.clone()
    hot[:, 2, 2] = value
    plain, spoilt = (decompose(each, linear=True, model=untrained("scene")).albedo for each in (image, hot))
    torch.testing.assert_close(spoilt[:, 60:, 60:], plain[:, 60:, 60:], atol=0.02, rtol=0)


def test_the_ends_of_the_float_range_give_a_result_or_one_clear_error(model):
    image = torch.rand(3, 30, 30)
    torch.testing.assert_close(
        decompose(image * 1e-42, linear=True, model=model).albedo, image * 1e-42, atol=0, rtol=0
    )
    with pytest.raises(InputError, match="too large"):
        decompose(image * 1e30, model=model)


def test_a_denoiser_is_refused():
    with pytest.raises(InputError, match="a denoise model"):
        decompose(np.ones((4, 4)), model=Pipeline(Architecture("denoise")))
