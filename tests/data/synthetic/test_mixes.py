import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.measured import Measured
from intrinsic_torch.data.synthetic.mixes import Mix, mixed_pictures
from intrinsic_torch.data.synthetic.paper import crumpled_paper, simple_shapes
from intrinsic_torch.data.synthetic.shots import finished_shot, page_shot
from intrinsic_torch.data.synthetic.solids import Layers, objects, packets
from intrinsic_torch.data.synthetic.stock import make_stock
from intrinsic_torch.errors import InputError

EVERYTHING = Mix(
    objects=1, scenes=1, pages=1, posters=1, packets=1, measured=1, recoloured=1, repainted=1, takes=2
)


def half_albedo_pair():
    shading = torch.linspace(0.2, 1, 90).expand(1, 70, 90)
    mask = torch.ones(1, 70, 90, dtype=torch.bool)
    mask[:, :10] = False
    return Pair("ramp", 0.5 * shading * mask, shading, mask)


def maker(mix, device, size=48):
    stock = make_stock([torch.rand(3, 40, 60), torch.rand(1, 50, 30)], device, sheets=4)
    return mixed_pictures(mix, size, stock, Measured([half_albedo_pair()], device))


@settings(max_examples=5)
@given(count=st.integers(1, 20), size=st.integers(32, 50), seed=st.integers(0, 1000))
def test_any_count_and_size_gives_finite_pictures(device, count, size, seed):
    batch = maker(EVERYTHING, device, size)(count, torch.Generator(device).manual_seed(seed))
    assert batch.observed.shape == batch.target.shape == (count, 3, size, size)
    assert batch.mask.shape == (count, 1, size, size) and batch.mask.device.type == device.type
    assert batch.observed.isfinite().all() and batch.target.isfinite().all()
    assert (batch.observed >= 0).all() and (batch.target >= 0).all()


def test_the_generator_alone_decides_the_pictures():
    make, state = maker(EVERYTHING, torch.device("cpu")), torch.get_rng_state()
    first, again, other = (make(12, torch.Generator().manual_seed(seed)).observed for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_dividing_a_page_by_its_shading_leaves_white_paper():
    batch = maker(Mix(pages=1, takes=1), torch.device("cpu"), 96)(16, torch.Generator().manual_seed(0))
    paper = (batch.observed / batch.target).mean(1).flatten(1).quantile(0.8, dim=1)
    assert paper.median().item() == pytest.approx(1, abs=0.04)


def test_print_in_a_shadow_has_the_albedo_of_print_in_the_light():
    albedo, shading = torch.ones(64, 3, 48, 48), torch.ones(64, 1, 48, 48)
    albedo[:, :, 16:32], shading[..., 24:] = 0.3, 0.2
    batch = page_shot(Canvas(64, 48, torch.Generator().manual_seed(0)), Layers(shading, albedo, shading > 0))
    lit, shaded = (
        (batch.observed / batch.target)[:, :, 21:27, at : at + 12].mean((1, 2, 3)) for at in (4, 32)
    )
    assert (lit / shaded).log().abs().mean() < 0.04


def test_packets_have_more_sharp_dark_print_than_other_objects():
    stock = make_stock([torch.rand(3, 40, 60)], torch.device("cpu"), sheets=12)

    def share_of_strong_edges(draw):
        _, albedo, mask = draw(Canvas(48, 96, torch.Generator().manual_seed(0)), stock)
        grey = albedo.mean(1, keepdim=True).log()
        return ((grey[..., 2:] - grey[..., :-2]).abs() > 1)[mask[..., 1:-1]].float().mean()

    assert share_of_strong_edges(packets) > 1.5 * share_of_strong_edges(objects)


def test_a_camera_exposes_for_the_room_and_not_for_its_window():
    albedo, shading = torch.full((64, 3, 48, 48), 0.5), torch.ones(64, 1, 48, 48)
    shading[..., :16, :16] = 100
    layers = Layers(shading, albedo, shading > 0)
    batch = finished_shot(Canvas(64, 48, torch.Generator().manual_seed(0)), layers)
    assert batch.observed[..., 24:, 24:].median() > 0.03
    found = (batch.observed / batch.target).log()
    assert (
        found[..., 4:10, 4:10].mean((1, 2, 3)) - found[..., 30:, 30:].mean((1, 2, 3))
    ).abs().median() < 0.1


def test_views_of_a_measured_example_keep_its_albedo(device):
    canvas = Canvas(6, 64, torch.Generator(device).manual_seed(0))
    _, albedo, mask = Measured([half_albedo_pair()], device).views(canvas)
    inside = albedo.masked_select(mask)
    assert mask.any() and not mask.all()
    torch.testing.assert_close(inside, torch.full_like(inside, 0.5), atol=2e-3, rtol=0)


def test_a_black_example_is_named():
    with pytest.raises(InputError, match="night"):
        Measured([Pair("night", torch.zeros(3, 8, 8), torch.ones(1, 8, 8))], torch.device("cpu"))


def test_an_empty_mix_is_refused():
    with pytest.raises(InputError, match="mix"):
        mixed_pictures(Mix(), 32, None, None)


@pytest.mark.parametrize("generate", [crumpled_paper, simple_shapes])
def test_paper_images_are_shading_darkened_by_marks(generate):
    batch = generate(4, seed=3)
    albedo = batch.observed / batch.target
    assert batch.observed.shape == (4, 1, 127, 127)
    assert albedo.max() < 1.1 and 0.03 < (albedo < 0.8).float().mean() < 0.6
    assert torch.equal(batch.observed, generate(4, seed=3).observed)
