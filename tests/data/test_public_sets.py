from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from intrinsic_torch.data import open_photos, sidd
from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.mit import FOLDS, mit, mit_objects, real_paper
from intrinsic_torch.data.photos import bsd_paper, embedded_photos
from intrinsic_torch.data.polyu import polyu
from intrinsic_torch.data.splits import SPLITS
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.errors import InputError


def test_no_embedded_scene_is_in_two_splits():
    scenes = [{pair.name.partition("_")[0] for pair in embedded_photos(split)} for split in SPLITS]
    assert all(scenes) and sum(map(len, scenes)) == len(set.union(*scenes))


def test_an_unknown_split_is_named():
    with pytest.raises(InputError, match="'val'"):
        embedded_photos("val")


def test_the_papers_test_photos_match_pillow(public_data):
    pairs = bsd_paper("test", public_data)
    assert len(pairs) == 40 and {pair.target.shape for pair in pairs} == {(1, 128, 128)}
    photo = (
        Image.open(public_data / "denoise/CBSD68/101085.jpg").convert("F").resize((160, 240), Image.BICUBIC)
    )
    np.testing.assert_allclose(
        255 * pairs[0].target[0], np.asarray(photo)[56:184, 16:144].clip(0, 255), atol=0.6
    )


def test_polyu_is_split_by_camera_and_scene(public_data):
    train, validation, test = (polyu(split, public_data) for split in SPLITS)
    assert [len(each) for each in (train, validation, test)] == [44, 11, 45]
    scenes = [{pair.name.rpartition("_")[0] for pair in each} for each in (train, validation)]
    assert not set.intersection(*scenes) and not any(pair.name.startswith("Canon") for pair in test)
    input_psnr = torch.stack([psnr(pair.observed, pair.target) for pair in test]).mean()
    assert float(input_psnr) == pytest.approx(35.69, abs=0.01)


def test_a_mit_fold_loads_without_the_other(public_data, tmp_path):
    for name in FOLDS[2]:
        (tmp_path / name).symlink_to(public_data / "shading/mit" / name)
    assert tuple(pair.name for pair in mit("train", tmp_path, fold=2)) == FOLDS[2]
    with pytest.raises(InputError, match="box/diffuse"):
        mit("test", tmp_path, fold=2)


def test_the_other_lights_multiply_back_to_their_photos(public_data):
    _, *relit = mit_objects(("cup1",), public_data, all_lights=True)
    assert [pair.name for pair in relit][::9] == ["cup1/light01", "cup1/light10"]
    for pair in relit:
        inside = pair.mask[0]
        torch.testing.assert_close((pair.target * pair.albedo).mean(0)[inside], pair.observed.mean(0)[inside])


def test_real_paper_tests_on_the_other_sheet(public_data):
    train, validation, test = (real_paper(split, public_data, fold=2) for split in SPLITS)
    assert [pair.name for pair in train[::8] + validation] == ["paper2", "paper2/light08", "paper2/light09"]
    assert [pair.name for pair in test] == ["paper1", "paper1/light01", "paper1/light04", "paper1/light07"]
    (whole,) = mit_objects(("paper1",), public_data)
    assert torch.equal(test[0].observed[test[0].mask], whole.observed.mean(0, keepdim=True)[whole.mask])


def test_only_odd_sidd_images_are_listed_and_their_splits_do_not_meet(monkeypatch):
    monkeypatch.setattr(PublicSet, "folder_with", lambda *_: Path())
    monkeypatch.setattr(sidd, "read_pixels", lambda path: path)
    train, validation, test = (sidd.sidd(split) for split in SPLITS)
    assert (len(train), len(validation), len(test)) == (600, 40, 0)
    files = {each.as_posix() for pair in train + validation for each in (pair.observed, pair.target)}
    assert files == set(sidd.SIDD.files)
    assert all(int(pair.name.partition("_")[0]) % 2 for pair in train + validation)


def test_no_open_photo_both_trains_and_validates(monkeypatch):
    read = []
    monkeypatch.setattr(PublicSet, "folder_with", lambda source, *_: Path(source.name))
    monkeypatch.setattr(open_photos, "read_pixels", lambda path: read.append(path) or torch.zeros(3, 4, 4))
    assert [len(open_photos.clean_photos(split)) for split in SPLITS] == [957, 54, 55]
    assert len(set(read)) == len(read)
