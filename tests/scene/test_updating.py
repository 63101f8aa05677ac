import numpy as np
import pytest
import torch

from intrinsic_torch import Scene
from intrinsic_torch.data.street import Street
from intrinsic_torch.io.archive import read_archive
from intrinsic_torch.scene.metrics import flicker_left

BOX = np.s_[:, 38:50, 14:34]


def test_new_lights_are_learned_in_bounded_memory(tmp_path):
    frames = np.stack(list(Street(120, 48, 64, traffic=0).images()))
    scene, evening = Scene.fit(frames[:40:2], lights=32, estimator="projection"), frames[81::2]
    before = flicker_left(evening, scene.normalize(evening))
    scene.update(iter(frames[40::2]))
    assert flicker_left(evening, scene.normalize(evening)) < before / 1.5
    scene.save(tmp_path / "scene.safetensors")
    assert (tmp_path / "scene.safetensors").stat().st_size < (32 // 2 + 6) * frames[0].size


def test_a_parked_car_stays_in_view_then_joins_the_scene_then_leaves_it(street, device):
    def as_tensor(frames):
        return torch.from_numpy(frames).permute(0, 3, 1, 2).to(device)

    def state(frames):
        result = scene.analyse(as_tensor(frames[-1:]))
        red, green, _ = result.normalized[0, :, *BOX[1:]].float().mean((1, 2))
        return bool(red > 2 * green), round(float(result.foreground[BOX].float().mean()))

    scene, empty = Scene.fit(as_tensor(street.train.copy())), street.test[-16:].repeat(2, 0)
    parked = empty.copy()
    parked[BOX] = parked[BOX] * np.array((1.3, 0.3, 0.3))
    scene.update(as_tensor(parked[:16]), patience=24)
    assert state(parked[:16]) == (True, 1)
    scene.update(as_tensor(parked[16:]), patience=24)
    assert state(parked) == (True, 0)
    scene.update(as_tensor(empty[-1:].repeat(32, 0)), patience=24)
    assert state(empty) == (False, 0)


def test_a_new_season_enters_the_reflectance():
    def with_snow(frames):
        return np.where((np.arange(48) >= 39)[:, None, None], frames[..., 1:2] * 1.9, frames).astype(np.uint8)

    frames = np.stack(list(Street(240, 48, 64, days=1, traffic=0).images()))
    scene, winter = Scene.fit(frames[:120], lights=16), with_snow(frames[120:])
    scene.update(winter, patience=30)
    red, green, blue = scene.reflectance[41:].mean((0, 1))
    assert (red, blue) == pytest.approx((green, green), rel=0.15)
    assert scene.foreground(winter[-8:-2]).mean() < 0.02


def test_one_frame_at_a_time_is_the_same_as_all_at_once(street):
    first, second = Scene.fit(street.train[:10]), Scene.fit(street.train[:10])
    first.update(street.train[10:24])
    for frame in street.train[10:24]:
        with torch.inference_mode():
            second.update(frame)
    assert np.array_equal(first.normalize(street.test), second.normalize(street.test))


def test_asking_for_masks_does_not_change_what_is_learned(street):
    watched, unwatched = Scene.fit(street.train[:10]), Scene.fit(street.train[:10])
    for index, frame in enumerate(street.train[10:24]):
        # The frame itself, another one, or none.
        for asked in ([frame], [street.test[0]], [])[index % 3]:
            watched.analyse(asked)
        watched.update(frame)
        unwatched.update(frame)
    assert all(map(np.array_equal, watched.analyse(street.test), unwatched.analyse(street.test)))


def test_steady_light_stores_nothing_and_a_new_one_is_learned(tmp_path):
    def serials():
        scene.save(tmp_path / "scene.safetensors")
        return read_archive(tmp_path / "scene.safetensors", "scene")[1]["serials"].tolist()

    morning = Street(120, 48, 64, traffic=0)[20].image
    evening = (morning * np.linspace(0.5, 1.1, 64)[:, None]).astype(np.uint8)
    scene = Scene.fit(np.stack([morning] * 8), estimator="projection")
    scene.update(np.stack([morning] * 30))
    assert serials() == [0] * 8
    before = np.abs(scene.normalize(evening) / 255 - scene.reflectance).mean()
    scene.update(np.stack([evening] * 30))
    assert len(serials()) > 8
    assert np.abs(scene.normalize(evening) / 255 - scene.reflectance).mean() < before / 3


def test_a_patch_that_creeps_in_is_no_object_but_the_same_patch_at_once_is(street):
    empty = street.test[-1]

    def with_patch(share):
        frame = empty.astype(float)
        frame[BOX[1:]] *= np.array((1.3, 0.4, 0.4)) ** share
        return frame.clip(0, 255).round().astype(np.uint8)

    def masked_after(shares):
        scene = Scene.fit(street.train)
        scene.update(map(with_patch, shares), patience=1000)
        return scene.foreground(with_patch(1))[BOX[1:]].mean()

    assert masked_after(np.arange(90) >= 15) > 0.8
    assert masked_after(np.linspace(0, 1, 90)) < 0.2
