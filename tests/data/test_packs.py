from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from intrinsic_torch.cli.main import main
from intrinsic_torch.data import open_photos, packing, sidd
from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.packs import decoded, encoded
from intrinsic_torch.data.renders import Renders, view_path
from intrinsic_torch.data.sets import DataConfig, denoising_pairs
from intrinsic_torch.data.synthetic.canvas import Canvas
from intrinsic_torch.data.views import View
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.main import main as experiment

PHOTO = torch.tensor(data.astronaut()[:160:2, 150:310:2]).movedim(2, 0) / 255
NOISY = (PHOTO + 0.1 * torch.randn(PHOTO.shape, generator=torch.Generator().manual_seed(0))).clamp(0, 1)


@pytest.fixture
def open_sets(monkeypatch):
    monkeypatch.setattr(PublicSet, "folder_with", lambda source, *_: Path(source.name))
    monkeypatch.setattr(open_photos, "read_pixels", lambda path: PHOTO.clone())
    monkeypatch.setattr(sidd, "read_pixels", lambda path: NOISY if "noisy" in path.parts else PHOTO)
    for limits in ("_PHOTOS", "_PHONE_PAIRS", "_PAINTED_PHOTOS"):
        monkeypatch.setattr(packing, limits, {"train": 2, "validation": 1})


def view(brightness=1.0):
    ramp = torch.linspace(0, 1, 48).expand(48, 48)
    key = brightness * torch.tensor([1.2, 1, 0.7]).view(3, 1, 1) * (ramp > 0.5)
    fill = brightness * (0.1 + 0.3 * ramp.T).expand(3, -1, -1)
    codes = torch.tensor([1.0, -2, 0.5]).view(3, 1, 1) * (ramp.T > 0.3)
    return View(key, fill, 0.05 + 0.8 * PHOTO[:, :48, :48], codes, (ramp > 0.25).float()[None])


@given(height=st.integers(1, 20), width=st.integers(1, 20), seed=st.integers(0, 99))
def test_noise_is_kept_exactly(height, width, seed):
    noise = torch.randint(256, (3, height, width), generator=torch.Generator().manual_seed(seed))
    assert torch.equal(decoded(encoded("a", noise / 255, "exact")), noise.byte())


@given(brightness=st.floats(0.05, 500))
def test_a_view_keeps_its_light_and_paint_at_any_brightness(brightness):
    before = view(brightness)
    after = View.unpacked(before.packed("a"))
    assert ((after.key + after.fill) / (before.key + before.fill)).log().abs().mean() < 0.03
    assert (after.albedo / before.albedo).log().abs().mean() < 0.07
    assert (after.codes - before.codes).abs().mean() < 0.1 and torch.equal(
        after.subject, before.subject.half()
    )


def test_a_pack_stands_in_for_the_open_sets(open_sets, tmp_path):
    path = tmp_path / "open.zip"
    assert main(["pack", "-o", str(path)]) == 0
    train, validation = (
        denoising_pairs(DataConfig("open", str(path)), split, grey=False) for split in ("train", "validation")
    )
    assert (len(train), len(validation)) == (8, 4)
    photo, phone = train[:2]
    assert (photo.kind, phone.kind) == ("clean", "truth")
    assert min(psnr(photo.target, PHOTO), psnr(phone.target, PHOTO)) > 37
    torch.testing.assert_close(phone.observed, NOISY, atol=0.51 / 255, rtol=0)

    content = path.read_bytes()
    assert main(["pack", "-o", str(path)]) == 1
    assert main(["pack", "-o", str(path), "--skip-existing"]) == 0
    assert main(["pack", "-o", str(path), "--overwrite"]) == 0 and path.read_bytes() == content


def test_a_pack_of_views_trains_as_their_folder_does(open_sets, tmp_path):
    for layout in range(5):
        view(1 + layout).save(view_path(tmp_path, layout, "room", 0))
    path = tmp_path / "views.zip"
    assert main(["pack", str(tmp_path), "--views=4", "-o", str(path)]) == 0
    packed, plain = (
        Renders(root, "train", 4).scenes(Canvas(6, 32, torch.Generator().manual_seed(0)))
        for root in (path, tmp_path)
    )
    assert (packed.shading / plain.shading).log().abs().mean() < 0.05
    settings = ["experiment=general", "data=renders", f"data.root={path}", "rounds=[training]", "crop=32"]
    settings += ["fine.widths=[8]", "fine.blocks=[1]", "bulk=4", "train.batch_size=2", "train.steps=1"]
    assert experiment("train", [*settings, f"hydra.run.dir={tmp_path / 'run'}"]) == 0


def test_a_file_that_is_no_pack_is_named(tmp_path):
    (path := tmp_path / "open.zip").write_text("no pack")
    with pytest.raises(InputError, match=r"open\.zip: damaged, or not"):
        denoising_pairs(DataConfig("open", str(path)), "train", grey=True)
