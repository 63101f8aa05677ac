import numpy as np
import pytest
from PIL import Image

from intrinsic_torch import InputError, Scene
from intrinsic_torch.data.mit import FOLDS, mit_objects
from intrinsic_torch.data.street import Street
from intrinsic_torch.io.images import read_image
from intrinsic_torch.io.video import Video
from intrinsic_torch.scene.metrics import TINT, contrast_kept, flicker_left, mask_scores
from intrinsic_torch.shading.metrics import lmse

UNDER_SHADOWS, IN_THE_OPEN = np.s_[60:78, 30:54], np.s_[90:108, 130:154]


def log(frames):
    return np.log(frames + 8.0)


def other_camera(count):
    random = np.random.default_rng(1)
    view = np.kron(random.uniform(60, 200, (24, 32, 3)), np.ones((3, 3, 1)))
    return (view * random.uniform(0.8, 1.1, (count, 1, 1, 1))).astype(np.uint8)


def test_each_estimator_improves_on_the_last(street):
    left = [
        flicker_left(street.test, Scene.fit(street.train, estimator=name).normalize(street.test))
        for name in ("nearest", "projection", "interpolation")
    ]
    assert left == sorted(left, reverse=True)
    assert left[0] < 0.6
    assert left[2] < 0.17


def test_the_steady_picture_is_the_reflectance_and_as_bright_as_a_typical_frame(street):
    steady = street.scene.normalize(street.test)
    assert np.abs(steady - 255 * street.scene.reflectance).mean() < 2.5
    assert steady.mean() == pytest.approx(np.median(street.train.mean((1, 2, 3))), rel=0.03)
    road = np.s_[30:54]
    error = np.log(street.scene.reflectance[road] / street.made.reflectance[road])
    assert (error - error.mean((0, 1))).std() < 0.06


def test_frames_are_steady_picture_times_illumination_and_the_gain_is_the_cameras(street):
    frames = street.test[:6] / np.float32(255)
    light, steady = street.scene.illumination(frames), street.scene.normalize(frames)
    np.testing.assert_allclose((steady + 8 / 255) * light, frames + 8 / 255, rtol=1e-4)
    assert street.scene.gain(frames * 0.7) / street.scene.gain(frames) == pytest.approx(0.72, abs=0.025)


@pytest.mark.parametrize(("tint", "least"), [(TINT, 0.95), ((0.88,) * 3, 0.8)])
def test_objects_keep_their_contrast(street, tint, least):
    assert contrast_kept(street.scene.normalize, street.test, tint) > least


@pytest.fixture(scope="module")
def morning():
    frames = np.stack(list(Street(30, 144, 192, days=0.15, traffic=0).images()))
    return frames, Scene.fit(frames).normalize(frames)


@pytest.mark.parametrize(("tint", "box"), [(TINT, UNDER_SHADOWS), ((0.85,) * 3, IN_THE_OPEN)])
@pytest.mark.parametrize("stay", [np.s_[12:13], np.s_[10:19], np.s_[:7], np.s_[23:]])
def test_an_object_that_stood_in_the_learned_footage_survives(morning, tint, box, stay):
    empty, steady = morning
    frames = empty.copy()
    frames[stay, *box] = frames[stay, *box] * np.array(tint)
    change = (log(frames[stay]) - log(empty[stay]))[:, *box]
    kept = log(Scene.fit(frames).normalize(frames[stay])) - log(steady[stay])
    assert 0.75 < kept[:, *box].mean() / change.mean() < 1.5


def test_a_slow_walker_in_a_short_clip_survives(street):
    frames = street.train[20] + np.random.default_rng(0).normal(0, 1.5, (60, 72, 96, 3)).astype(np.float32)
    truth = np.zeros(frames.shape[:3], bool)
    for step, mask in enumerate(truth):
        mask[40:54, 8 + step : 16 + step] = True
    frames[truth] = 35
    scene = Scene.fit(frames / 255)
    assert np.median(255 * scene.normalize(frames / 255)[truth]) == pytest.approx(35, abs=10)
    assert mask_scores(scene.foreground(frames / 255), truth)["f_measure"] > 0.8


def test_a_small_loiterer_under_passing_clouds_is_found(street):
    sunny, dull = street.train[20].astype(np.float32), 170 * street.scene.reflectance
    frames = np.stack([dull + (sunny - dull) * (0.5 + 0.5 * np.sin(step / 3)) for step in range(60)])
    truth = np.zeros(frames.shape[:3], bool)
    for step, mask in enumerate(truth):
        mask[40:51, 20 + step // 3 : 24 + step // 3] = True
    frames[truth] = (20, 25, 40)
    frames = frames.round().astype(np.uint8)
    assert mask_scores(Scene.fit(frames).foreground(frames), truth)["f_measure"] > 0.7


def test_masks_hold_the_vehicles_and_not_the_light(street):
    assert street.scene.foreground(street.test).mean() < 0.003
    made = list(Street(100, 120, 160, days=0.5))
    frames, truth = np.stack([each.image for each in made]), np.stack([each.foreground for each in made])
    assert mask_scores(Scene.fit(frames).foreground(frames), truth)["f_measure"] > 0.75


def test_drift_is_followed_and_not_undone(street):
    def drifted(frames, steps):
        return np.stack([np.roll(frame, step, (0, 1)) for frame, step in zip(frames, steps, strict=True)])

    steps = np.random.default_rng(0).integers(-3, 4, (2, 48, 2))
    scene, test = Scene.fit(drifted(street.train, steps[0])), drifted(street.test, steps[1])
    inner = np.s_[:, 7:-7, 7:-7]
    assert flicker_left(street.test[inner], drifted(scene.normalize(test), -steps[1])[inner]) < 0.2
    assert scene.foreground(test)[inner].mean() < 0.005


def test_a_burnt_in_clock_stays_legible_and_spoils_nothing(street):
    def with_clock(frames, seed):
        frames, digits = frames.copy(), np.random.default_rng(seed).random((len(frames), 3, 12)) < 0.5
        frames[:, 2:8, 4:28] = 255 * np.kron(digits, np.ones((2, 2)))[..., None]
        return frames

    test = with_clock(street.test, 1)
    steady = Scene.fit(with_clock(street.train, 0)).normalize(test)
    assert flicker_left(test[:, 14:], steady[:, 14:]) < 0.17
    lit, clock = test[:, 2:8, 4:28] > 0, steady[:, 2:8, 4:28]
    assert np.quantile(clock[lit], 0.05) > np.quantile(clock[~lit], 0.95) + 40


def test_night_grey_and_blank_frames_spoil_nothing(street):
    random = np.random.default_rng(0)
    night = (street.train[:30] * 0.04 + random.uniform(0, 3, street.train[:30].shape)).astype(np.uint8)
    grey = np.repeat((street.train[::3] @ [0.299, 0.587, 0.114]).astype(np.uint8)[..., None], 3, 3)
    blank = np.full_like(night[:3], 128)
    scene = Scene.fit(np.concatenate([night, street.train, blank, grey, night]))
    assert np.abs(scene.reflectance - street.scene.reflectance).mean() < 0.015
    assert flicker_left(street.test, scene.normalize(street.test)) < 0.17
    assert np.array_equal(scene.normalize(blank), blank)
    for frames in (night, grey, blank):
        assert scene.foreground(frames).mean() < 0.02
    assert flicker_left(grey[..., 0], street.scene.normalize(grey[..., 0])) < 0.17


def test_another_camera_is_refused(street):
    for call in (street.scene.normalize, street.scene.foreground, street.scene.illumination):
        with pytest.raises(InputError, match="another camera"):
            call(other_camera(2))
    mixed = np.concatenate([street.test[:2], other_camera(1)])
    assert street.scene.analyse(mixed).recognised == [True, True, False]
    assert np.array_equal(street.scene.normalize(mixed)[2], mixed[2])


def test_a_dim_frame_of_another_camera_is_still_refused(street):
    dim = other_camera(4) * (0.8 * street.train.mean() / other_camera(4).mean())
    with pytest.raises(InputError, match="another camera"):
        street.scene.normalize(dim.astype(np.uint8))


def test_dawn_and_dusk_are_not_taken_for_another_camera(shared_data):
    video = Video(shared_data / "scenes" / "towers.mp4")
    frames = {
        frame.number: frame.picture.pixels
        for frame in video.frames(pytest.fail, lambda number: number % 20 == 0 or not 25 < number < 550)
    }
    scene = Scene.fit([frames[number] for number in range(40, 540, 20)])
    verdicts = scene.analyse(list(frames.values()), masks=False).recognised
    assert False not in verdicts
    assert verdicts.count(True) > 25


@pytest.mark.parametrize("strangers", [20, 48])
def test_two_cameras_are_not_learned_as_one(street, strangers):
    with pytest.raises(InputError, match="more than one view"):
        Scene.fit(np.concatenate([street.train, other_camera(strangers)]))


def test_ten_lights_give_an_objects_reflectance(shared_data):
    errors = []
    for name in FOLDS[1] + FOLDS[2]:
        pair, *lit = mit_objects((name,), shared_data, all_lights=True)
        albedo = Scene.fit([each.observed for each in lit]).reflectance.mean(0, keepdim=True)
        shading = pair.observed.mean(0, keepdim=True) / albedo
        errors.append(float(lmse(shading, albedo, pair.target, pair.albedo, pair.mask)))
    assert np.mean(errors) < 0.0215


def test_towers(shared_data):
    decoded = Video(shared_data / "scenes" / "towers.mp4").frames(pytest.fail, range(60, 490, 5).__contains__)
    frames = np.stack([Image.fromarray(frame.picture.pixels).reduce(2) for frame in decoded])
    scene, test = Scene.fit(frames[::2]), frames[1::2]
    assert flicker_left(test, scene.normalize(test)) <= 0.17
    assert contrast_kept(scene.normalize, test) >= 0.9


def test_campus_masks_get_no_worse(shared_data):
    frames, truth = (
        np.stack(
            [read_image(path).pixels for path in sorted((shared_data / "scenes" / "campus" / part).iterdir())]
        )
        for part in ("frames", "masks")
    )
    assert (
        mask_scores(Scene.fit(frames).foreground(frames[56:]), truth > 0)["f_measure"] > 0.72
    )  # Measured: 0.746.
