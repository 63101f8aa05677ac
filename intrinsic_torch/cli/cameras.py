"""The inputs and options of the commands for fixed cameras."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from intrinsic_torch.cli.planning import Job, Plan
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.formats import is_image_name

FOOTAGE_HELP = "a video, a folder of frames (subfolders included, in natural order), or image files"


@dataclass(frozen=True)
class Camera:
    """One video, one folder, or all the loose image files."""

    found: dict[Path, list[Path]]
    """The files in each of its inputs."""

    @property
    def path(self) -> Path:
        return next(iter(self.found))

    @property
    def files(self) -> list[Path]:
        return [file for files in self.found.values() for file in files]

    @property
    def is_video(self) -> bool:
        return not self.path.is_dir() and not is_image_name(self.path)

    @property
    def name(self) -> str:
        place = Path(os.path.abspath(self.path))  # noqa: PTH100
        return place.name if place.is_dir() else place.stem if self.is_video else place.parent.name


@dataclass(frozen=True)
class CameraJob(Job):
    cameras: Sequence[Camera]


def group_by_camera(inputs: Sequence[Path]) -> list[list[Path]]:
    loose = [path for path in inputs if is_image_name(path) and not path.is_dir()]
    others = [[path] for path in dict.fromkeys(inputs) if path.is_dir() or not is_image_name(path)]
    return [*others, loose] if loose else others


def find_camera(plan: Plan, inputs: Sequence[Path]) -> Camera:
    camera = Camera({given: plan.find(given) for given in inputs})
    if not camera.path.exists():
        raise InputError(f"{camera.path}: no such file or folder")
    return camera


def add_learning_options(parser: argparse.ArgumentParser, default_estimator: str) -> None:
    parser.add_argument(
        "--estimator",
        choices=("interpolation", "projection", "nearest"),
        help=f"how a frame's light is estimated from the stored ones (default: {default_estimator})",
    )
    parser.add_argument(
        "--lights",
        type=int,
        default=64,
        metavar="N",
        help="the most lights to learn; more suit long archives, and make a larger file (default: 64)",
    )
