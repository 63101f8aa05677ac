"""Scores on the public footage. docs/scenes.md defines them."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from intrinsic_torch import Scene
from intrinsic_torch.data.mit import FOLDS, mit_objects
from intrinsic_torch.io.images import read_image
from intrinsic_torch.io.video import Video
from intrinsic_torch.scene.metrics import (
    contrast_kept,
    detail_kept,
    flicker_left,
    mask_scores,
    objects_changed,
)
from intrinsic_torch.shading.metrics import lmse


def images(folder):
    return np.stack([read_image(path).pixels for path in sorted(folder.iterdir())])


def test_dawn_and_dusk_are_not_taken_for_another_camera(public_data):
    video = Video(public_data / "scenes" / "towers.mp4")
    frames = {
        frame.number: frame.picture.pixels
        for frame in video.frames(pytest.fail, lambda number: number % 20 == 0 or not 25 < number < 550)
    }
    scene = Scene.fit([frames[number] for number in range(40, 540, 20)])
    verdicts = scene.analyse(list(frames.values()), masks=False).recognised
    assert False not in verdicts
    assert verdicts.count(True) > 25


def test_ten_lights_give_an_objects_reflectance(public_data):
    errors = []
    for name in FOLDS[1] + FOLDS[2]:
        pair, *lit = mit_objects((name,), public_data, all_lights=True)
        albedo = Scene.fit([each.observed for each in lit]).reflectance.mean(0, keepdim=True)
        shading = pair.observed.mean(0, keepdim=True) / albedo
        errors.append(float(lmse(shading, albedo, pair.target, pair.albedo, pair.mask)))
    assert np.mean(errors) < 0.0215


def test_towers(public_data):
    decoded = Video(public_data / "scenes" / "towers.mp4").frames(pytest.fail, range(60, 490, 5).__contains__)
    frames = np.stack([Image.fromarray(frame.picture.pixels).reduce(2) for frame in decoded])
    scene, test = Scene.fit(frames[::2]), frames[1::2]
    assert flicker_left(test, scene.normalize(test)) <= 0.35
    assert contrast_kept(scene.normalize, test) >= 0.85


def test_live_masks_under_passing_clouds(public_data):
    frames, truth = (images(public_data / "scenes" / "campus" / part) for part in ("frames", "masks"))
    scene, masks = Scene.fit(frames[:56]), []
    for frame in frames[56:]:
        masks.append(scene.foreground(frame))
        scene.update(frame)
    assert mask_scores(np.stack(masks), truth > 0)["f_measure"] > 0.71


def test_traffic_is_kept(public_data):
    folder = public_data / "scenes" / "labelled" / "highway_1"
    frames = np.stack([frame.picture.pixels for frame in Video(folder / "frames.mp4").frames(pytest.fail)])
    some = slice(330, 400)  # A lorry passes.
    steady = Scene.fit(frames).normalize(frames[some])
    assert objects_changed(frames[some], steady, tifffile.imread(folder / "masks.tif")[some]) <= 0.02


def test_a_site_that_changes_is_not_frozen_and_its_clouds_stay_whole(public_data):
    frames = images(public_data / "scenes" / "building_site")
    steady = Scene.fit(frames).normalize(frames)
    assert detail_kept(frames, steady, slice(200, None)) >= 0.8
    red_of_a_cloud = np.log(steady[20, 40:100, 230:380, 0] / frames[20, 40:100, 230:380, 0])
    assert red_of_a_cloud.std() < 0.06
