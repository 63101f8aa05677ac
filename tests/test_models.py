from dataclasses import asdict
from pathlib import Path

import pytest
import torch

import intrinsic_torch
from intrinsic_torch import InputError, denoise, load_model
from intrinsic_torch.devices import resolve_device
from intrinsic_torch.experts.architecture import Architecture, StageLayout
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.io.archive import write_archive
from intrinsic_torch.models import save_model, shipped_models


def small_model():
    return Pipeline(
        Architecture("denoise", stages=[StageLayout(widths=[8], blocks=[1], solver_steps=2)], sigma=0.1)
    )


def test_a_saved_model_comes_back_the_same(tmp_path):
    model = small_model()
    save_model(model, tmp_path / "m.safetensors")
    loaded = load_model(tmp_path / "m.safetensors")
    assert loaded.architecture == model.architecture
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_a_header_that_claims_more_than_the_file_holds_allocates_nothing(tmp_path):
    huge = Architecture("denoise", stages=[StageLayout(widths=[1024] * 7, blocks=[32] * 7)] * 8)
    write_archive(
        tmp_path / "m.safetensors", "model", {"architecture": asdict(huge)}, small_model().state_dict()
    )
    with pytest.raises(InputError, match="do not fit its architecture"):
        load_model(tmp_path / "m.safetensors")


def test_a_file_that_changes_is_read_again(tmp_path):
    path, image = tmp_path / "m.safetensors", torch.rand(1, 8, 8)
    for _ in range(2):
        save_model(model := small_model().requires_grad_(False), path)
        torch.testing.assert_close(denoise(image, 0.1, model=path), denoise(image, 0.1, model=model))


def test_shipped_models_load_and_are_small():
    assert {"grey", "colour", "general", "document"} <= set(shipped_models())
    for name in shipped_models():
        assert load_model(name).architecture.task in ("denoise", "shading")
        assert (
            Path(intrinsic_torch.__file__).parent / "weights" / f"{name}.safetensors"
        ).stat().st_size < 5e6


def test_loading_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    load_model("grey")
    assert torch.equal(state, torch.get_rng_state())


def test_a_wrong_name_task_or_device_is_named():
    with pytest.raises(InputError, match="shipped models are"):
        load_model("gray")
    with pytest.raises(InputError, match="a denoise model, where a shading model is needed"):
        load_model("grey", "shading")
    for name in ("cuda:99", "gpu", "meta"):
        with pytest.raises(InputError, match=name):
            resolve_device(name)
