"""What the shipped weights must do, on pictures that the generator did not make."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from skimage import data

from intrinsic_torch.data.documents import documents
from intrinsic_torch.data.mit import mit
from intrinsic_torch.data.splits import read_pixels
from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.models import load_model
from intrinsic_torch.shading.api import decompose
from intrinsic_torch.shading.metrics import albedo_errors, lmse
from intrinsic_torch.shading.model import estimate_log_shading
from intrinsic_torch.shading.page_scores import page_psnr


def linear(photo):
    return srgb_to_linear(torch.from_numpy(np.atleast_3d(photo) / 255).float().movedim(-1, 0))


def shadow(height, width, depth=0.35):
    """A soft diagonal edge, with the lower right in shade."""
    across = torch.arange(width) + 0.4 * torch.arange(height)[:, None] - 0.6 * width
    return 1 - (1 - depth) * torch.sigmoid(across / 4)


@pytest.fixture(params=["general", "guided"])
def scene_model(request):
    if request.param == "guided":
        request.getfixturevalue("backbone")
    return request.param


def test_a_real_page_comes_out_white_with_its_ink():
    photo, page = linear(data.page())[0].numpy(), decompose(data.page(), model="document").albedo
    dim, bright = np.s_[40:130, :60], np.s_[40:130, -60:]
    assert np.quantile(photo[dim], 0.75) < 0.4 * np.quantile(photo[bright], 0.75)
    for part in (dim, bright):
        assert np.quantile(page[part], 0.75) == pytest.approx(1, abs=0.12)
        assert np.quantile(page[part], 0.03) < 0.3


def test_a_shadow_goes_and_highlighter_and_a_figure_stay(device):
    clean = torch.ones(3, 384, 448)
    for row in range(20, 360, 16):
        clean[:, row : row + 7, 20:428] = torch.where(torch.rand(7, 408) < 0.4, 0.1, 1.0)
    clean[2, 48:62, 60:400] *= 0.3
    clean[:, 170:320, 130:356] = linear(data.chelsea())[:, ::2, ::2]
    photo = (0.6 * clean * shadow(384, 448)).to(device)
    page = decompose(photo, linear=True, model="document").albedo.cpu()
    assert page_psnr(page[None], clean[None]) > 28
    assert (page / clean)[:, 170:320, 130:356].nanmedian().item() == pytest.approx(1, abs=0.2)
    assert (page / clean)[2, 48:62, 60:400].median().item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("photo", [data.coffee, data.chelsea, data.brick])
def test_a_shadow_laid_over_a_photo_ends_up_in_the_shading(photo, scene_model):
    image = linear(photo())[:, :300, :400]
    cast = shadow(300, 400)
    plain, shaded = (
        decompose(each, linear=True, model=scene_model).shading.mean(0).log()
        for each in (image, image * cast)
    )
    assert (shaded - plain - cast.log()).std() < 0.5 * cast.log().std()


@pytest.mark.parametrize(
    ("name", "photo"), [("general", data.coffee), ("general", data.rocket), ("document", data.page)]
)
def test_the_fixed_steps_end_near_the_exact_solution(name, photo):
    model, image = load_model(name), linear(photo())[None, :, :384, :384]
    shipped = estimate_log_shading(model, image)[-1]
    model.stages[-1].take_solver_steps(40)
    assert 0 < (shipped - estimate_log_shading(model, image)[-1]).square().mean().sqrt() < 0.015


def test_paint_stays_out_of_the_shading():
    board = torch.from_numpy(np.indices((160, 160)) // 20).sum(0) % 2
    paint = torch.where(
        board == 1,
        torch.tensor([0.7, 0.6, 0.5])[:, None, None],
        torch.tensor([0.05, 0.1, 0.3])[:, None, None],
    )
    assert decompose(paint, linear=True).shading.log().std((1, 2)).max() < 0.1


@pytest.mark.parametrize("model", ["general", "document"])
def test_the_result_does_not_depend_on_resolution(model):
    def resized(image, side):
        return F.interpolate(image, side, mode="bilinear", antialias=True)

    large = resized(linear(data.astronaut())[None], 1500)
    first, second = (
        resized(decompose(each, linear=True, model=model).shading, 256)
        for each in (large, resized(large, 900))
    )
    assert (first / second).log().abs().mean() < 0.04


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_black_or_blown_patch_leaves_at_most_a_faint_halo_on_a_wall(value):
    wall = torch.tensor([0.4, 0.35, 0.25])[:, None, None] * torch.linspace(0.6, 1, 200).expand(200, -1)
    wall[:, 80:120, 80:120] = value
    albedo = decompose(wall, linear=True).albedo.mean(0)
    beside, far = albedo[72:77, 80:120].mean(), albedo[10:30, 80:120].mean()
    assert (beside / far).item() == pytest.approx(1, abs=0.08)


def test_the_mit_objects_that_no_model_saw(public_data, scene_model):
    scores = [
        lmse(*decompose(pair.observed, pair.mask, True, scene_model), pair.target, pair.albedo, pair.mask)
        for fold in (1, 2)
        for pair in mit("test", public_data, fold=fold)
    ]
    assert torch.stack(scores).mean() < {"general": 0.021, "guided": 0.0135}[scene_model]


def test_path_traced_rooms(public_data, scene_model):
    errors = []
    for room in (public_data / "shading" / "rooms").iterdir():
        photo, albedo, mask = (
            srgb_to_linear(read_pixels(room / f"{name}.png")) for name in ("photo", "albedo", "mask")
        )
        errors.append(
            albedo_errors(decompose(photo, linear=True, model=scene_model).albedo, albedo, mask[:1] > 0)
        )
    grey, hue = torch.tensor(errors).mean(0)
    most_grey, most_hue = {"general": (0.59, 0.195), "guided": (0.49, 0.165)}[scene_model]
    assert grey < most_grey and hue < most_hue


def test_document_on_photographed_pages(public_data):
    scores = [
        page_psnr(decompose(pair.observed[None], linear=True, model="document").albedo, pair.albedo[None])
        for pair in documents(public_data)
    ]
    assert torch.cat(scores).mean() > 25.3
