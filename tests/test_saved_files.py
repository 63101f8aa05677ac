"""Model files of the first format version, and model and scene files whose metadata is damaged."""

import copy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

import intrinsic_torch as it
from intrinsic_torch.io.archive import read_archive, write_archive

FIXTURES = Path(__file__).parent / "fixtures"
PHOTO = np.ascontiguousarray(data.astronaut()[40:72, 180:220]) / np.float32(255)
VALUES = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        1,
        2,
        3,
        7,
        999,
        2**31,
        10**400,
        0.5,
        1e-11,
        1e308,
        "",
        "basic",
        "six",
        [],
        [10**9],
        [[]],
        {},
    ]
)


def denoised(path):
    return it.denoise(PHOTO, model=path)


def shading(path):
    return it.decompose(PHOTO, model=path).shading


def normalized(path):
    scene = it.Scene.load(path)
    return scene.normalize(scene.reflectance[None])


def places(node):
    """Every (container, key) in a JSON value."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize(("name", "use"), [("denoise_v1", denoised), ("shading_v1", shading)])
def test_first_version_models_give_what_they_always_gave(name, use):
    expected = np.load(FIXTURES / f"{name}.npy")
    np.testing.assert_allclose(use(FIXTURES / f"{name}.safetensors")[::4, ::4], expected, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "kind", "use"),
    [("denoise_v1", "model", denoised), ("shading_v1", "model", shading), ("scene_v1", "scene", normalized)],
)
@settings(max_examples=100)
@given(choices=st.data())
def test_damaged_metadata_works_or_gets_one_line(tmp_path, name, kind, use, choices):
    header, tensors = read_archive(FIXTURES / f"{name}.safetensors", kind)
    entries = list(places(header))
    container, key = entries[choices.draw(st.integers(0, len(entries) - 1))]
    if choices.draw(st.integers(0, 5)):
        container[key] = copy.deepcopy(choices.draw(VALUES))
    else:
        del container[key]
    write_archive(tmp_path / "damaged.safetensors", kind, header, tensors)
    try:
        assert np.isfinite(use(tmp_path / "damaged.safetensors")).all()
    except it.IntrinsicError as error:
        assert "\n" not in str(error)
