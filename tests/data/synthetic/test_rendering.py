import shutil
import zipfile

import numpy as np
import pytest
import torch
import trimesh
from skimage import data

from intrinsic_torch.cli.main import main
from intrinsic_torch.data import open_photos
from intrinsic_torch.data.renders import Renders
from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.synthetic.mixes import Mix, mixed_pictures
from intrinsic_torch.data.synthetic.rendering.furniture import catalogue, surfaces_of
from intrinsic_torch.data.synthetic.rendering.layouts import Layout, Viewpoint, home, layout_kind, room
from intrinsic_torch.data.synthetic.rendering.surfaces import Finish, quads
from intrinsic_torch.data.synthetic.rendering.tracing import traced_views
from intrinsic_torch.data.synthetic.rendering.workshop import Workshop
from intrinsic_torch.data.synthetic.stock import make_stock
from intrinsic_torch.data.views import View

CATALOGUE = "category#1=Kitchen\nmodel#1=/m/a.obj\nwidth#1=50\nheight#1=120\ndepth#1=30\n"


def render(models, folder, *options):
    return main(["render", str(models), "-o", str(folder), "--size=32", *options])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    trimesh.creation.icosphere(1, radius=40).export(folder / "ball.glb")
    with zipfile.ZipFile(folder / "kitchen.sh3f", "w") as library:
        library.writestr("PluginFurnitureCatalog.properties", CATALOGUE)
        library.writestr("m/a.obj", trimesh.creation.box().export(file_type="obj"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            open_photos, "open_photos", lambda *_, **__: [torch.tensor(data.coffee()).movedim(2, 0)]
        )
        yield folder


@pytest.fixture(scope="module")
def rendered(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    assert render(models, folder, "--views=16") == 0
    return folder


@pytest.fixture(scope="module")
def stock():
    return make_stock([torch.tensor(data.coffee()).movedim(2, 0) / 255], torch.device("cpu"), sheets=2)


def hue(light):
    return light.log() - light.log().mean(-3, keepdim=True)


def test_a_textured_floor_gets_lamberts_shading_and_a_shadow_that_the_albedo_lacks():
    texture = np.random.default_rng(0).uniform(0.05, 0.9, (4, 6, 3))
    floor = quads((-9, 0, -9), (18, 0, 0), (0, 0, 18), Finish(texture))
    roof = quads((-90, 30, -90), (90, 0, 0), (0, 0, 180), Finish(np.zeros(3)))
    sun = {"type": "directional", "direction": [0, -0.8, 0.6], "irradiance": float(np.pi)}
    layout = Layout([floor, roof], key=[sun], fill=[{"type": "constant"}])
    layout.viewpoint = lambda: Viewpoint(np.array([0, 2, 1.0]), np.zeros(3), 40)
    (view,) = traced_views(layout, 1, 48, 4)
    shaded, sunny = view.key[..., :20].float(), view.key[..., 28:].float()
    assert shaded.mean() < 0.01 and float(sunny.mean()) == pytest.approx(0.8, rel=0.03)
    assert sunny.std() < 0.015 < 0.1 < view.albedo.std()
    assert view.albedo[..., :20].mean() > 0.7 * view.albedo[..., 28:].mean()


def test_a_library_gives_sizes_and_a_mesh_file_is_a_metre_long(models):
    for piece, size in zip(catalogue([models]), [(1, 1, 1), (0.5, 1.2, 0.3)], strict=True):
        (surface,) = surfaces_of(piece)
        np.testing.assert_allclose(surface.vertices.max(0), np.multiply(size, (0.5, 1, 0.5)), rtol=1e-5)
        assert surface.vertices[:, 1].min() == 0


def test_a_stopped_run_makes_just_the_missing_views_as_they_would_have_been(models, rendered):
    first, second = sorted(rendered.iterdir())[5:7]
    kept, expected = first.stat().st_mtime_ns, View.load(second)
    second.unlink()
    assert render(models, rendered, "--views=16") == 0
    assert first.stat().st_mtime_ns == kept and len(list(rendered.iterdir())) == 16
    torch.testing.assert_close(vars(View.load(second)), vars(expected), atol=0.01, rtol=0.01)


def test_a_view_of_another_kind_fills_its_place(models, rendered, tmp_path):
    shutil.copy(rendered / "00000-room-0.safetensors", tmp_path / "00000-street-0.safetensors")
    assert render(models, tmp_path, "--views=2") == 0
    assert {each.stem for each in tmp_path.iterdir()} == {"00000-street-0", "00000-room-1"}


def test_the_first_layouts_keep_their_kinds_and_most_later_ones_are_homes():
    kinds = [layout_kind(index) for index in range(750)]
    assert home not in kinds[:410] and kinds[410:].count(home) > 200


def test_light_has_more_colour_in_homes_than_in_rooms_furnished_at_random(models, stock):
    def colour(build):
        layouts = [build(Workshop((0, seed), catalogue([models]), stock)) for seed in range(16)]
        views = [view for each in layouts for view in traced_views(each, 1, 16, 16)]
        lights = torch.stack([each.fill.float() for each in views])
        assert lights.isfinite().all()
        return hue(lights + 1e-3 * lights.mean()).abs().mean()

    assert colour(home) > 1.5 * colour(room)


def test_a_colour_scheme_tints_the_shade_with_the_hue_that_it_gives_the_paint(rendered, stock):
    views = Renders(rendered, "train")
    plain, matched = (
        draw(Canvas(64, 32, torch.Generator().manual_seed(0)), stock)
        for draw in (views.redecorated, views.matched)
    )
    light = plain.shading.log().mean(1, keepdim=True)
    torch.testing.assert_close(matched.shading.log().mean(1, keepdim=True), light)
    shade = light.mean((2, 3), keepdim=True) - light
    in_shade = (hue(matched.shading / plain.shading) * shade).mean((2, 3))
    in_paint = hue(matched.albedo / plain.albedo).mean((2, 3))
    changed = in_paint.norm(dim=1) > 0.05
    assert changed.sum() > 20 and torch.cosine_similarity(in_shade, in_paint)[changed].min() > 0.9


def test_training_pictures_vary_and_objects_are_masked(rendered):
    splits = [Renders(rendered, split) for split in ("train", "validation", "test")]
    assert sum(len(each.names) for each in splits) == len({name for each in splits for name in each.names})
    objects = splits[0].objects(Canvas(8, 32, torch.Generator().manual_seed(0)))
    assert 0.1 < objects.mask.float().mean() < 0.95
    draw = mixed_pictures(Mix(traced_scenes=1, traced_objects=1), 32, None, None, splits[0])
    batch = draw(8, torch.Generator().manual_seed(0))
    assert batch.target.min() > 0 and batch.target.log().std((1, 2, 3)).median() > 0.15
    assert torch.equal(splits[1].pairs()[0].observed, splits[1].pairs()[0].observed)


@pytest.mark.parametrize("name", ["notes.txt", "broken.glb", "broken.sh3f"])
def test_a_file_that_is_no_model_is_named(models, name, tmp_path, capsys):
    (tmp_path / name).write_text("not a model")
    assert render(tmp_path / name, tmp_path / "views", "--views=1") == 1
    assert name in capsys.readouterr().err
