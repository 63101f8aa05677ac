import numpy as np
import pytest
import torch
from PIL import Image

from intrinsic_torch.data.documents import documents
from intrinsic_torch.errors import InputError
from intrinsic_torch.shading.page_scores import page_psnr


def write_page(path, value, height=6):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((height, 8, 3), value, np.uint8)).save(path)


def test_pages_are_paired_by_name_in_linear_light(tmp_path):
    write_page(tmp_path / "documents/photo/a.png", 128)
    write_page(tmp_path / "documents/clean/a.png", 255)
    (pair,) = documents(tmp_path)
    assert pair.observed.mean().item() == pytest.approx(0.2159, abs=1e-4)
    torch.testing.assert_close(pair.albedo, torch.ones(3, 6, 8))


def test_a_missing_or_mismatched_clean_shot_is_named(tmp_path):
    with pytest.raises(InputError, match="photo/"):
        documents(tmp_path)
    write_page(tmp_path / "photo/a.png", 128)
    with pytest.raises(InputError, match=r"a\.png"):
        documents(tmp_path)
    write_page(tmp_path / "clean/a.png", 255, height=7)
    with pytest.raises(InputError, match="size"):
        documents(tmp_path)


def test_the_untouched_test_pages_score_their_known_figure(public_data):
    scores = [page_psnr(pair.observed[None], pair.albedo[None]) for pair in documents(public_data)]
    assert torch.cat(scores).mean().item() == pytest.approx(18.4, abs=0.06)
