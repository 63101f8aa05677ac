import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from intrinsic_torch import InputError, Scene
from intrinsic_torch.data.street import Street
from intrinsic_torch.io.archive import read_archive, write_archive
from intrinsic_torch.scene.metrics import flicker_left

FIXTURES = Path(__file__).parents[1] / "fixtures"
DTYPES = [np.uint8, np.uint16, np.int16, np.uint32, np.float16, np.float32, np.float64]


def as_type(frames, dtype):
    return (frames / 255 * (np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1)).astype(dtype)


@settings(max_examples=15)
@given(
    st.integers(3, 7),
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([(), (1,), (2,), (3,), (4,)]),
    st.sampled_from(DTYPES),
)
def test_any_shape_and_type_comes_back(count, height, width, channels, dtype):
    frames = as_type(np.random.default_rng(0).uniform(0, 255, (count, height, width, *channels)), dtype)
    scene = Scene.fit(frames)
    steady, light = scene.normalize(frames), scene.illumination(frames)
    assert (steady.shape, steady.dtype) == (frames.shape, dtype)
    assert (scene.foreground(frames).shape, scene.gain(frames).shape) == (frames.shape[:3], (count,))
    assert np.isfinite(steady).all() and (light > 0).all() and np.isfinite(light).all()
    assert scene.reflectance.shape == (height, width, *[3] * (channels >= (3,)))
    if channels in ((2,), (4,)):
        assert np.array_equal(steady[..., -1], frames[..., -1])
    scene.update(np.concatenate([frames, frames]), patience=1)


@pytest.mark.parametrize("value", [0, 77, 255])
def test_constant_footage_is_unchanged(value):
    frames = np.full((3, 33, 35, 3), value, np.uint8)
    scene = Scene.fit(frames)
    assert np.array_equal(scene.normalize(frames), frames)
    assert not scene.foreground(frames).any()


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_the_type_does_not_change_the_result(street, dtype):
    steady = street.scene.normalize(as_type(street.test[:4], dtype)) / float(as_type(np.array(255), dtype))
    assert np.abs(np.clip(255 * steady, 0, 255) - street.scene.normalize(street.test[:4])).max() < 2


@pytest.mark.parametrize(
    "scaled", [lambda x: x.astype(np.uint16) * 2, lambda x: x * 40.0, lambda x: x * 1e-7]
)
def test_dim_and_very_bright_footage_is_treated_as_well(street, scaled):
    steady = Scene.fit(scaled(street.train)).normalize(scaled(street.test)) / scaled(np.ones(1))
    assert flicker_left(street.test, steady) < 0.25


@pytest.mark.parametrize("size", [(300, 1), (1, 300), (2, 16_384), (16_384, 17)])
def test_thin_frames_work(size):
    frames = np.random.default_rng(0).integers(90, 110, (3, *size, 3), np.uint8)
    result = Scene.fit(frames).analyse(frames)
    assert np.abs(result.normalized - frames.astype(int)).mean() < 8


def test_one_rgba_tensor_is_one_frame(street):
    frame = torch.from_numpy(np.dstack([street.test[0], street.test[1, ..., 0]])).permute(2, 0, 1)
    result = street.scene.analyse(frame)
    assert result.foreground.shape == frame.shape[1:] and torch.equal(result.normalized[3], frame[3])
    assert np.array_equal(result.normalized[:3].permute(1, 2, 0), street.scene.normalize(street.test[0]))


@given(st.floats(0, 1), st.booleans())
def test_strength_is_the_share_of_the_log_light_that_goes(street, strength, exposure_only):
    frames = street.test[:2] / 255

    def light(strength):
        steady = street.scene.normalize(frames, strength=strength, exposure_only=exposure_only)
        return np.log((frames + 8 / 255) / (steady + 8 / 255))

    np.testing.assert_allclose(light(strength), strength * light(1), atol=1e-4)


def test_exposure_only_steadies_the_brightness_with_one_factor_a_channel(street):
    frames = street.test / 255
    steady = street.scene.normalize(frames, exposure_only=True)
    assert ((steady + 8 / 255) / (frames + 8 / 255)).std((1, 2)).max() < 1e-5
    before, after = (np.log(each + 8 / 255).mean((1, 2)).std(0) for each in (frames, steady))
    assert (after < before / 10).all()


def test_ignored_places_get_only_the_exposure_and_no_mask(street):
    frames, ignore = street.test[:3].copy(), np.zeros(street.scene.size, bool)
    frames[:, 40:56, 20:76], ignore[:, :48] = (200, 30, 30), True
    plain, result = street.scene.analyse(frames), street.scene.analyse(frames, ignore=ignore)
    exposed = street.scene.normalize(frames, exposure_only=True)
    assert np.array_equal(result.normalized, np.where(ignore[..., None], exposed, plain.normalized))
    assert np.array_equal(result.foreground, plain.foreground & ~ignore) and plain.foreground[:, ignore].any()


def test_floats_are_never_clipped(street):
    frames = street.test[:2] / 255
    frames[:, 40:44, 40:44], frames[:, 50:54, 40:44] = 3, -0.2
    steady = street.scene.normalize(frames)
    assert steady.max() > 1.5 and steady.min() < -0.1


def test_strided_frames_single_frames_and_lists_give_the_same(street):
    frames, scene = street.test[:30], street.scene
    whole = scene.normalize(frames.copy()).astype(int)
    backwards = np.asfortranarray(frames[::-1, :, ::-1])[::-1, :, ::-1]
    for result in (
        scene.normalize(backwards),
        scene.normalize(list(frames)),
        np.stack([*map(scene.normalize, frames)]),
    ):
        assert np.abs(result - whole).max() <= 1
    assert scene.foreground(frames[0]).shape == frames.shape[1:3]
    assert scene.normalize(frames[:0]).shape == frames[:0].shape
    assert np.array_equal(Scene.fit(iter(street.train)).reflectance, scene.reflectance)


@pytest.mark.parametrize("estimator", ["interpolation", "projection", "nearest"])
def test_tensors_stay_on_their_device_and_keep_their_gradient(street, device, estimator):
    train, test = (
        torch.from_numpy(each / np.float32(255)).permute(0, 3, 1, 2).to(device)
        for each in (street.train, street.test)
    )
    state, original = torch.get_rng_state(), test.clone()
    with torch.inference_mode(), torch.autocast(device.type):
        scene = Scene.fit(train, estimator=estimator)
        plain, masks = scene.normalize(test), scene.foreground(test)
    assert plain.device == masks.device == scene.reflectance.device == test.device
    assert (scene.reflectance.shape, masks.dtype) == (test.shape[1:], torch.bool)
    assert flicker_left(255 * test.cpu().numpy(), 255 * plain.cpu().numpy()) < 0.6
    steady = scene.normalize(test.requires_grad_())
    steady.sum().backward()
    torch.testing.assert_close(steady, plain)
    torch.testing.assert_close(test.grad, 1 / scene.illumination(test))
    assert torch.equal(test, original) and torch.equal(state, torch.get_rng_state())
    assert scene.normalize(test.half()).dtype == torch.half


def test_large_frames_keep_their_full_detail(device):
    frames = np.stack(list(Street(14, 433, 641, days=0.1, traffic=0).images()))
    scene, test = Scene.fit(frames, device=device), frames[5:8].copy()
    test[:, 300:380, 100:180:2] //= 2
    steady = scene.normalize(test).astype(float)
    assert np.abs(steady - 255 * scene.reflectance)[:, :290].mean() < 3
    assert steady[:, 300:380, 100:180:2].mean() / steady[:, 300:380, 101:180:2].mean() == pytest.approx(
        0.5, abs=0.05
    )
    assert scene.foreground(test).shape == test.shape[:3]
    scene.update(test.repeat(3, 0), patience=3)
    assert scene.reflectance.shape == frames.shape[1:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scene, frames: Scene.fit(frames[:2]), "at least 3 frames"),
        (lambda scene, frames: Scene.fit([]), "at least 3 frames"),
        (lambda scene, frames: Scene.fit(frames[0]), "one colour frame"),
        (lambda scene, frames: Scene.fit("clip.mp4"), "not str"),
        (lambda scene, frames: Scene.fit([frames[0], frames[1, 1:]]), "frame 1 is 96×71"),
        (lambda scene, frames: Scene.fit(frames * np.nan), "NaN"),
        (lambda scene, frames: Scene.fit(frames > 0), "integers or floats"),
        (lambda scene, frames: Scene.fit(frames, estimator="best"), "unknown estimator"),
        (lambda scene, frames: Scene.fit(frames, lights=1), "lights"),
        (lambda scene, frames: Scene.fit(frames.transpose(0, 3, 1, 2)), "1 to 4 channels"),
        (lambda scene, frames: scene.normalize(frames[:, 2:]), "96×70 but the scene is 96×72"),
        (lambda scene, frames: scene.foreground(frames + np.inf), "infinite"),
        (lambda scene, frames: scene.normalize(frames, strength=1.5), "strength"),
        (lambda scene, frames: scene.foreground(frames, ignore=frames[0]), "mask of the frames' shape"),
        (lambda scene, frames: Scene.fit(np.zeros((3, 2, 200_000), np.uint8)), "16384 at most"),
        (lambda scene, frames: scene.update(iter(frames[:, 2:])), "96×70"),
    ],
)
def test_bad_input_is_refused(street, call, message):
    with pytest.raises(InputError, match=message):
        call(street.scene, street.test[:4])


def test_a_saved_scene_gives_the_same_results(street, tmp_path):
    street.scene.save(tmp_path / "scene.safetensors")
    loaded = Scene.load(tmp_path / "scene.safetensors").analyse(street.test)
    assert all(map(np.array_equal, loaded, street.scene.analyse(street.test)))


@pytest.mark.parametrize("version", [1, 2])
def test_a_scene_of_each_format_version_opens_whole_and_works(tmp_path, version):
    frames, path = np.load(FIXTURES / "scene_v1.npy"), FIXTURES / f"scene_v{version}.safetensors"
    scene = Scene.load(path)
    assert flicker_left(frames, scene.normalize(frames)) < 0.3
    scene.save(tmp_path / "again.safetensors")
    (header, before), (saved, after) = (
        read_archive(each, "scene") for each in (path, tmp_path / "again.safetensors")
    )
    assert header == saved and all(
        torch.equal(before[name], after[name]) for name in ("reflectance", "serials")
    )


def test_a_large_scene_of_the_first_format_is_brought_to_the_present_working_size(tmp_path):
    frames = np.stack(list(Street(4, 720, 1280, days=0.5, traffic=0).images()))
    levels = torch.from_numpy(frames + np.float32(8))
    tensors = {
        "reflectance": levels[1],
        "backgrounds": levels[:, 1::3, ::3].half(),
        "serials": torch.arange(4),
        "noise": torch.full((240, 427), 0.02),
    }
    header, _ = read_archive(FIXTURES / "scene_v1.safetensors", "scene")
    write_archive(path := tmp_path / "scene.safetensors", "scene", header, tensors)
    assert flicker_left(frames, Scene.load(path).normalize(frames)) < 0.5


VALUES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=3)
)


@settings(max_examples=15)
@given(
    st.sampled_from(["estimator", "lights", "white", "match", "tensors"]),
    VALUES | st.lists(VALUES, max_size=2),
)
def test_a_damaged_header_is_refused_or_harmless(tmp_path, name, value):
    header, tensors = read_archive(FIXTURES / "scene_v1.safetensors", "scene")
    write_archive(path := tmp_path / "scene.safetensors", "scene", header | {name: value}, tensors)
    try:
        assert np.isfinite(Scene.load(path).illumination(np.load(FIXTURES / "scene_v1.npy"))).all()
    except InputError as error:
        assert "damaged scene file" in str(error) or "another camera" in str(error)


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, name) for name in ("reflectance", "backgrounds", "serials", "noise")]
    + [(2, name) for name in ("lights", "deviation", "variation")],
)
@pytest.mark.parametrize(
    "damage", [lambda x: x[1:], lambda x: x[:0], lambda x: -x - 99, lambda x: x[None], torch.Tensor.double]
)
def test_tensors_that_do_not_fit_are_refused(tmp_path, version, name, damage):
    header, tensors = read_archive(FIXTURES / f"scene_v{version}.safetensors", "scene")
    write_archive(
        path := tmp_path / "scene.safetensors", "scene", header, tensors | {name: damage(tensors[name])}
    )
    with pytest.raises(InputError, match="damaged scene file"):
        Scene.load(path)


def test_scenes_import_no_video_or_image_library():
    code = "import sys, intrinsic_torch as it; it.Scene; print(*{'av', 'hydra', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_large_frames_give_the_same_results_together_as_one_by_one():
    small = np.stack(list(Street(7, 60, 100, days=0.1).images()))
    frames = small.repeat(7, 1).repeat(7, 2)
    frames[4] //= 4
    scene, ignore = Scene.fit(frames), np.broadcast_to(np.arange(700) < 100, (420, 700))
    together = scene.analyse(frames, ignore=ignore)
    for index, frame in enumerate(frames):
        alone = scene.analyse(frame, ignore=ignore)
        assert np.abs(alone.normalized.astype(int) - together.normalized[index]).max() <= 1
        assert (alone.foreground != together.foreground[index]).mean() < 1e-4
    assert together.foreground.any() and not together.foreground[..., :100].any()
