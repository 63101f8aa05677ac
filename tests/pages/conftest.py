"""Pages and photos of them that owe nothing to the training generator."""

import random
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage import data, transform

FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSerif.ttf")
WORDS = ("river", "paper", "window", "garden", "letter", "market", "winter", "yellow", "number", "orange")


@pytest.fixture(scope="session")
def printed():
    """Makes a (594, 420, 3) sheet of A4 with lines of words."""

    def make(ink=(20, 20, 20), paper=(255, 255, 255), rows=range(50, 540, 24)):
        sheet, dice = Image.new("RGB", (420, 594), paper), random.Random(0)
        for row in rows:
            line = " ".join(dice.choices(WORDS, k=5))
            ImageDraw.Draw(sheet).text((40, row), line, ink, ImageFont.truetype(FONT, 16))
        return np.array(sheet)

    return make


@pytest.fixture(scope="session")
def photographed():
    """Lays a sheet on a desk before a pinhole camera. Gives the photo, and the map from the sheet to it."""

    def shoot(sheet, roll=0.15, pitch=0.35, yaw=0.15, distance=950, desk=None, shadow=0.55):
        def turn(angle, first, second):
            matrix = np.eye(3)
            matrix[np.ix_([first, second], [first, second])] = [
                [np.cos(angle), -np.sin(angle)],
                [np.sin(angle), np.cos(angle)],
            ]
            return matrix

        rotation = turn(roll, 0, 1) @ turn(pitch, 1, 2) @ turn(yaw, 0, 2)
        shift = [0, 0, distance] - rotation[:, :2] @ (np.array(sheet.shape[1::-1]) / 2)
        camera = np.array([[800, 0, 300], [0, 800, 400], [0, 0, 1]])
        view = transform.ProjectiveTransform(camera @ np.c_[rotation[:, :2], shift])
        layers = np.dstack([sheet / 255, np.ones(sheet.shape[:2])])
        layers = transform.warp(layers, view.inverse, output_shape=(800, 600))
        if desk is None:
            desk = np.tile(data.gravel(), (2, 2))[:800, :600, None] / 255 * [0.5, 0.35, 0.2] + 0.1
        rows, columns = np.indices((800, 600))
        light = 0.85 * (1 - (1 - shadow) / (1 + np.exp(-(rows + 0.6 * columns - 680) / 8)))
        photo = layers[..., :3] + desk * (1 - layers[..., 3:])
        photo = (photo + 0.055) * light[
            ..., None
        ] - 0.055  # A gain on the light itself, through sRGB's curve.
        return np.random.default_rng(0).normal(255 * photo, 1.5).clip(0, 255).astype(np.uint8), view

    return shoot
