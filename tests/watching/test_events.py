import json

import numpy as np
import pytest
import torch

import intrinsic_torch as it
from intrinsic_torch.data.street import Street
from intrinsic_torch.watching import live_scene


def kinds(frames, **options):
    return [event.get("cause", event["event"]) for event in it.watch(frames, **{"fps": 5} | options)]


@pytest.fixture(scope="module")
def saved(film, tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "yard.safetensors"
    assert kinds(film.empty(10), scene=path) == []
    return path


@pytest.fixture
def scene(saved):
    return it.Scene.load(saved)


def test_a_crossing_is_a_start_with_its_box_and_an_end(film):
    start, end = json.loads(json.dumps(list(it.watch(film.crossing(), fps=10, source="yard"))))
    assert list(start) == list(end) == ["event", "id", "source", "frame", "time", "clock", "box"]
    assert [start[key] for key in ("event", "id", "source")] == ["start", 1, "yard"]
    assert start["frame"] <= 15 and start["time"] == start["frame"] / 10 and start["clock"].endswith("+00:00")
    assert start["box"] == pytest.approx([12 * (start["frame"] - 12), 56, 12, 24], abs=2)
    assert (end["event"], end["id"]) == ("end", 1) and 21 < end["frame"] < 35


def test_events_come_while_the_stream_runs_even_from_one_reused_tensor(film):
    def camera():
        buffer = torch.empty(3, 96, 128)
        for frame in film.crossing()[:17]:
            yield buffer.copy_(torch.from_numpy(frame).permute(2, 0, 1) / 255)
        pytest.fail("the start was held back")

    assert next(it.watch(camera()))["event"] == "start"


def test_an_object_in_a_clip_shorter_than_the_opening_is_found_and_ended(film):
    assert kinds(film.walk(film.empty(8), 0, range(0, 120, 15))) == ["start", "end"]


def test_moving_shadows_and_clouds_are_no_events_and_an_object_that_pauses_under_them_is_one(film):
    frames = np.stack(list(Street(90, 96, 128, days=0.3, traffic=0).images()))
    film.walk(frames, 25, [*range(0, 60, 6), *[60] * 25, *range(60, 116, 6)], top=40)
    start, end = it.watch(frames)
    assert 25 <= start["frame"] < 32 and end["frame"] > 70


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"min_area": 200}, 2),
        ({"min_area": 400}, 0),
        ({"sensitivity": 0.01}, 0),
        ({"ignore": np.s_[:40]}, 2),
        ({"ignore": np.s_[50:]}, 0),
    ],
)
def test_the_options_choose_what_counts(film, scene, options, expected):
    if "ignore" in options:
        mask = np.zeros((96, 128), np.uint8)
        mask[options["ignore"]] = 255
        options = {"ignore": mask}
    assert len(kinds(film.crossing()[11:18], scene=scene, **options)) == expected


def test_what_stands_joins_the_reflectance_and_ends_then(film, scene):
    start, end = it.watch(film.walk(film.empty(118), 1, [30, 40, 50, *[60] * 114]), scene=scene, fps=5)
    assert start["frame"] < 8 and end["frame"] == pytest.approx(104, abs=2)
    assert 255 * scene.reflectance[58:66, 62:70].mean((0, 1)) == pytest.approx((40, 90, 200), abs=25)


def test_a_parked_object_that_leaves_is_one_event_and_its_place_is_none(film):
    start, end = it.watch(film.walk(film.empty(44), 0, [*[20] * 12, *range(23, 116, 6)]), fps=5)
    assert 12 <= start["frame"] < 20 and end["box"][0] > 100


def test_someone_who_fidgets_on_the_spot_stays_one_event(film, scene):
    frames = film.walk(film.empty(122), 1, [30, 40, 50, *[60] * 112, 70, 80, 90, 100, 110])
    for number in range(4, 116):
        frames[number, 58 + number % 16 :][:4, 62:70] = (220, 220, 40)
    _, end = it.watch(frames, scene=scene, fps=5)
    assert end["box"][0] > 100


def test_the_place_that_a_thin_figure_has_left_is_no_event(film):
    frames = film.empty(30)
    for frame, left in zip(frames, [*[10] * 12, *range(18, 90, 8)], strict=False):
        frame[24:84, left : left + 8] = frame[24:32, left : left + 40] = (40, 90, 200)
    _, end = it.watch(frames, fps=5)
    assert end["box"][0] > 80


def test_a_restart_resumes_and_so_sees_what_came_meanwhile(film, scene):
    frames = film.walk(film.empty(10), 0, [60] * 10)
    assert kinds(frames, scene=scene) == ["start", "end"]
    assert kinds(frames) == []


def test_the_scene_is_saved_while_the_stream_runs(film, tmp_path, monkeypatch):
    def camera():
        for frame in film.empty(22):
            yield frame
            versions.add(path.exists() and path.stat().st_mtime_ns)

    monkeypatch.setattr(live_scene, "SAVE_SECONDS", 0)
    monkeypatch.setattr(live_scene, "LONGEST_SAVE_GAP", 0)
    path, versions = tmp_path / "scene.safetensors", set()
    kinds(camera(), scene=path)
    assert len(versions) >= 3 and it.Scene.load(path).size == (96, 128)


def test_a_moved_camera_says_so_and_learns_the_new_view(film, scene, tmp_path):
    scene.save(path := tmp_path / "scene.safetensors")
    frames = np.concatenate([film.empty(2), film.walk(film.empty(28, other=True), 20, range(0, 96, 12))])
    assert kinds(frames, scene=path) == ["view", "start", "end"]
    assert np.abs(255 * it.Scene.load(path).reflectance - film.view(True)).mean() < 4


@pytest.mark.parametrize("level", [8, 170])
def test_a_covered_camera_says_so_and_keeps_its_scene(film, scene, level):
    cover = np.random.default_rng(0).normal(level + np.linspace(0, 20, 128)[:, None], 1.5, (16, 96, 128, 3))
    frames = np.concatenate([film.empty(2), cover.astype(np.uint8), film.crossing()[2:18]])
    assert kinds(frames, scene=scene) == ["covered", "back", "start", "end"]
    assert np.abs(255 * scene.reflectance - film.view()).mean() < 3


def test_a_glitch_a_shake_and_a_jump_of_exposure_are_no_events(film, scene):
    frames = film.empty(16)
    frames[2], frames[4] = 0, film.view(True)
    frames[6:10] = np.roll(frames[6:10], (3, -5), (1, 2))
    frames[11:] = frames[11:] * 0.55
    assert kinds(frames, scene=scene) == []


def test_dusk_and_infrared_are_no_events_and_objects_are_still_found(film, scene):
    dusk = film.empty(16) * np.geomspace(1, 0.25, 16)[:, None, None, None]
    lamp = 0.4 + np.exp(-(((np.arange(128) - 64) / 50) ** 2))[:, None]
    night = (film.empty(24)[..., :1] * lamp * 0.7).repeat(3, 3)
    for step, frame in enumerate(night[14:]):
        frame[56:80, 12 * step : 12 * step + 12] = 250
    events = list(
        it.watch(np.concatenate([dusk, night, film.empty(14)]).astype(np.uint8), scene=scene, fps=5)
    )
    assert [event["event"] for event in events] == ["start", "end"] and 30 <= events[0]["frame"] < 36
    assert np.abs(255 * scene.reflectance - film.view()).mean() < 3


@pytest.mark.parametrize("switch", [3, 9])
def test_a_crossing_is_followed_through_a_switch_to_infrared(film, scene, switch):
    frames = film.empty(32)
    frames[switch:] = frames[switch:, ..., :1] * np.linspace(0.3, 1, 128)[:, None]
    start, end = it.watch(film.walk(frames, 3, range(0, 120, 10)), scene=scene, fps=25)
    assert start["frame"] <= 6 and end["box"][0] > 100 and end["frame"] < 30


def test_a_scene_that_was_learned_at_night_gives_way_to_the_day(film, tmp_path, monkeypatch):
    monkeypatch.setattr(live_scene, "UPDATE_FRAMES", 1)
    frames = np.concatenate([film.empty(10)[..., :1].repeat(3, 3) // 2, film.empty(32)])
    assert kinds(frames, scene=tmp_path / "scene.safetensors") == []
    assert np.abs(255 * it.Scene.load(tmp_path / "scene.safetensors").reflectance - film.view()).mean() < 3


def test_large_frames_give_boxes_in_their_own_pixels_and_a_scene_of_their_size(film, tmp_path):
    frames = film.crossing()[2:17].repeat(4, 1).repeat(4, 2)
    start, _ = it.watch(frames, scene=tmp_path / "scene.safetensors")
    assert start["box"] == pytest.approx([48 * (start["frame"] - 10), 224, 48, 96], abs=8)
    scene = it.Scene.load(tmp_path / "scene.safetensors")
    assert np.abs(255 * scene.reflectance - film.view().repeat(4, 0).repeat(4, 1)).mean() < 3
    assert scene.foreground(frames[-1])[224:320, 192:240].mean() > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fps": 0}, "fps"), ({"sensitivity": -1}, "sensitivity"), ({"ignore": np.ones((5, 5))}, "5×5")],
)
def test_bad_options_are_refused(film, options, message):
    with pytest.raises(it.InputError, match=message):
        kinds(film.empty(3), **options)


def test_frames_that_cannot_be_used_are_refused(film, scene):
    with pytest.raises(it.InputError, match="128×90 but the scene is 128×96"):
        kinds(film.empty(3)[:, :90], scene=scene)
    with pytest.raises(it.InputError, match="NaN"):
        kinds(film.empty(10) * np.nan)
