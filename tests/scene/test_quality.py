"""What a scene makes of generated footage, whose truth is known."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage import data
from skimage.measure import label

from intrinsic_torch import InputError, Scene
from intrinsic_torch.data.street import Street
from intrinsic_torch.scene.metrics import contrast_kept, flicker_left, mask_scores

STEADY = 0.25  # The most flicker that may be left on the street.
UNDER_SHADOWS, IN_THE_OPEN = np.s_[60:78, 30:54], np.s_[90:108, 130:154]


def log(frames):
    return np.log(frames + 8.0)


def other_camera(count):
    random = np.random.default_rng(1)
    view = np.kron(random.uniform(60, 200, (24, 32, 3)), np.ones((3, 3, 1)))
    return (view * random.uniform(0.8, 1.1, (count, 1, 1, 1))).astype(np.uint8)


def filmed(frames, seed=0):
    return (
        (frames + np.random.default_rng(seed).normal(0, 1.5, frames.shape))
        .round()
        .clip(0, 255)
        .astype(np.uint8)
    )


def still(count):
    """A photo under one light, as floats."""
    return np.repeat(data.coffee()[None, 80:320:2, 100:420:2].astype(float), count, 0)


def test_each_estimator_improves_on_the_last(street):
    left = [
        flicker_left(street.test, Scene.fit(street.train, estimator=name).normalize(street.test))
        for name in ("nearest", "projection", "interpolation")
    ]
    assert left == sorted(left, reverse=True)
    assert left[0] < 0.6
    assert left[2] < STEADY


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


def test_objects_keep_their_contrast(street):
    assert contrast_kept(street.scene.normalize, street.test) > 0.85


@pytest.fixture(scope="module")
def morning():
    frames = np.stack(list(Street(30, 144, 192, days=0.15, traffic=0).images()))
    return frames, Scene.fit(frames).normalize(frames)


@pytest.mark.parametrize(("colour", "box"), [((0.9, 0.4, 0.2), UNDER_SHADOWS), ((0.15,) * 3, IN_THE_OPEN)])
@pytest.mark.parametrize("stay", [np.s_[12:13], np.s_[10:19], np.s_[:7], np.s_[23:]])
def test_an_object_that_stood_in_the_learned_footage_survives(morning, colour, box, stay):
    empty, steady = morning
    frames = empty.copy()
    frames[stay, *box] = frames[stay].mean((1, 2, 3), keepdims=True) * np.array(colour)
    change = (log(frames[stay]) - log(empty[stay]))[:, *box]
    kept = log(Scene.fit(frames).normalize(frames[stay])) - log(steady[stay])
    assert 0.75 < kept[:, *box].mean() / change.mean() < 1.5


@pytest.mark.parametrize("stay", [np.s_[10:13], np.s_[:8]])
@pytest.mark.parametrize("tint", [0.88, 0.5])
def test_in_steady_light_even_what_looks_like_a_shadow_is_left_alone(stay, tint):
    frames = still(30)
    frames[stay, 30:90, 20:100] *= tint
    frames = filmed(frames)
    change = log(Scene.fit(frames).normalize(frames[stay])) - log(frames[stay])
    assert np.abs(change[:, 30:90, 20:100]).mean() < 0.06


def test_a_slow_walker_in_a_short_clip_survives(street):
    frames = street.train[20] + np.random.default_rng(0).normal(0, 1.5, (60, 72, 96, 3)).astype(np.float32)
    truth = np.zeros(frames.shape[:3], bool)
    for step, mask in enumerate(truth):
        mask[40:54, 8 + step : 16 + step] = True
    frames[truth] = 35
    scene = Scene.fit(frames / 255)
    assert np.median(255 * scene.normalize(frames / 255)[truth]) == pytest.approx(35, abs=10)
    assert mask_scores(scene.foreground(frames / 255), truth)["f_measure"] > 0.8


def test_someone_who_stands_for_most_of_a_clip_is_not_taken_for_the_scene():
    frames, truth = still(30), np.zeros((30, 120, 160), bool)
    truth[:20, 40:90, 110:130] = True
    frames[truth] = np.tile(data.astronaut()[20:120:2, 200:240:2].reshape(-1, 3)[:, ::-1], (20, 1))
    scene = Scene.fit(frames := filmed(frames))
    assert np.abs(255 * scene.reflectance - still(1)[0])[truth[0]].mean() < 6
    assert mask_scores(scene.foreground(frames), truth)["f_measure"] > 0.9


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


@pytest.fixture(scope="module")
def indoors():
    return Scene.fit(filmed(still(8)))


def test_rain_stays_in_the_picture_and_out_of_the_masks(indoors):
    random, frames = np.random.default_rng(0), still(6)
    for frame in frames:
        for top, left in random.integers(0, (108, 160), (40, 2)):
            frame[top : top + 12, left] += 0.4 * (230 - frame[top : top + 12, left])
    result = indoors.analyse(frames := filmed(frames, 1))
    assert np.mean([label(mask).max() for mask in result.foreground]) < 1
    assert np.abs(result.normalized - frames.astype(int)).mean() < 1.5


@pytest.mark.parametrize("gain", [0.5, 1.9])
def test_a_jump_of_exposure_is_not_an_object(indoors, gain):
    assert indoors.foreground(filmed(still(2) * gain, 1)).mean() < 0.01


def test_large_objects_on_plain_ground_that_has_lost_its_grain_are_still_masked():
    ground = np.linspace(90, 130, 160)[:, None] + np.random.default_rng(0).normal(0, 6, (120, 160, 1)) * [
        1,
        1,
        1,
    ]
    scene = Scene.fit(filmed(np.repeat(ground[None], 6, 0)))
    frame = np.broadcast_to(np.linspace(90, 130, 160)[:, None], ground.shape).astype(np.uint8)
    frame[20:100, 40:100] = data.astronaut()[100:260:2, 150:270:2]
    result = scene.analyse(frame)
    assert result.recognised != [False]
    assert result.foreground[20:100, 40:100].mean() > 0.8


def test_drift_is_followed_and_not_undone(street):
    def drifted(frames, steps):
        return np.stack([np.roll(frame, step, (0, 1)) for frame, step in zip(frames, steps, strict=True)])

    steps = np.random.default_rng(0).integers(-3, 4, (2, 48, 2))
    scene, test = Scene.fit(drifted(street.train, steps[0])), drifted(street.test, steps[1])
    inner = np.s_[:, 7:-7, 7:-7]
    assert flicker_left(street.test[inner], drifted(scene.normalize(test), -steps[1])[inner]) < STEADY
    assert scene.foreground(test)[inner].mean() < 0.005


def test_a_burnt_in_clock_keeps_its_time_and_spoils_nothing(morning):
    frames, box = morning[0].copy(), np.s_[:, 122:142, 60:120]
    for number, frame in enumerate(frames):
        picture = Image.fromarray(frame)
        time = f"{9 + number // 6:02}:{number % 6}{number * 7 % 10}"
        ImageDraw.Draw(picture).text(
            (64, 122), time, "white", ImageFont.load_default(16), stroke_fill="black", stroke_width=1
        )
        frame[:] = picture
    result = Scene.fit(frames).analyse(frames)
    given, kept = (
        each - each.mean((1, 2), keepdims=True) for each in (log(frames[box]), log(result.normalized[box]))
    )
    given, kept = given - given.mean(0), kept - kept.mean(0)
    assert (given * kept).sum() / np.square(given).sum() > 0.85
    assert result.foreground[box].mean() < 0.1
    assert flicker_left(frames[:, :110], result.normalized[:, :110]) < STEADY


def test_night_grey_and_blank_frames_spoil_nothing(street):
    random = np.random.default_rng(0)
    night = (street.train[:30] * 0.04 + random.uniform(0, 3, street.train[:30].shape)).astype(np.uint8)
    grey = np.repeat((street.train[::3] @ [0.299, 0.587, 0.114]).astype(np.uint8)[..., None], 3, 3)
    blank = np.full_like(night[:3], 128)
    scene = Scene.fit(np.concatenate([night, street.train, blank, grey, night]))
    assert np.abs(scene.reflectance - street.scene.reflectance).mean() < 0.015
    assert flicker_left(street.test, scene.normalize(street.test)) < STEADY
    assert np.array_equal(scene.normalize(blank), blank)
    for frames in (night, grey, blank):
        assert scene.foreground(frames).mean() < 0.02
    assert flicker_left(grey[..., 0], street.scene.normalize(grey[..., 0])) < STEADY


def test_floodlit_nights_stay_nights_and_stay_out_of_the_days(street):
    rows, columns = np.mgrid[:72, :96]
    lamps = 0.02 + 5 * np.exp(-((rows - 50) ** 2 + (columns - 60) ** 2) / 300)[..., None]
    nights = filmed(np.repeat(255 * street.scene.reflectance[None] * lamps, 60, 0))
    scene = Scene.fit(np.concatenate([nights[:30], street.train, nights[30:]]))
    assert np.abs(scene.reflectance - street.scene.reflectance).mean() < 0.015
    assert np.array_equal(scene.normalize(nights[:2]), nights[:2])
    assert flicker_left(street.test, scene.normalize(street.test)) < STEADY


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


@pytest.mark.parametrize("strangers", [20, 48])
def test_two_cameras_are_not_learned_as_one(street, strangers):
    with pytest.raises(InputError, match="more than one view"):
        Scene.fit(np.concatenate([street.train, other_camera(strangers)]))
