"""`deshadow`: a fixed camera's footage under one steady light, and masks of what moves."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.cameras import (
    FOOTAGE_HELP,
    Camera,
    CameraJob,
    add_learning_options,
    find_camera,
    group_by_camera,
)
from intrinsic_torch.cli.options import add_file_command, non_negative, share
from intrinsic_torch.cli.outputs import check_is_path, looks_like_a_file, names_a_folder, output_folder
from intrinsic_torch.cli.planning import Plan, name_outputs, writable_name
from intrinsic_torch.cli.tasks import Task, preload_model
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.formats import VIDEO_CONTAINERS, is_video_name, output_format

EXAMPLES = """examples:
  intrinsic-torch deshadow yard.mp4 -o steady.mp4           # learns the scene from yard.mp4 first
  intrinsic-torch deshadow frames/ -o steady/ --scene yard.safetensors --masks masks/
  intrinsic-torch deshadow sunset/ -o lapse.mp4 --exposure-only
  intrinsic-torch deshadow cameras/* -o steady/ --scene scenes/ --ray auto"""

Outputs = dict[tuple[str, int], Path]


def add_command(commands: Any) -> None:
    parser = add_file_command(
        commands,
        "deshadow",
        Deshadow,
        summary="remove moving shadows and changing light from a fixed camera's footage",
        description="Show footage under one steady light. People, vehicles, timestamps and sound are kept.",
        examples=EXAMPLES,
        inputs=f"{FOOTAGE_HELP}; each video or folder is one camera",
        output="a video (.mp4, .mov, .mkv, .webm, .avi, .ts), an image for one image, "
        "or a folder, where files keep their names; with --masks it may be left out",
        output_required=False,
    )
    parser.add_argument(
        "--scene",
        type=Path,
        metavar="FILE",
        help="a file from learn-scene, or a folder of them named after the inputs (default: learn one)",
    )
    parser.add_argument(
        "--masks", metavar="DIR", help="write a PNG for each frame, white on people and vehicles"
    )
    parser.add_argument(
        "--strength",
        type=share,
        default=1.0,
        metavar="X",
        help="the share of the light that goes (default: 1)",
    )
    parser.add_argument(
        "--exposure-only",
        action="store_true",
        help="only even out each frame's brightness and colour, and leave its shadows",
    )
    parser.add_argument(
        "--ignore",
        type=Path,
        metavar="MASK",
        help="an image of the frames' size, white on places that get only that correction, and no mask",
    )
    parser.add_argument(
        "--fps",
        type=non_negative,
        metavar="N",
        help="for images or a raw stream, which have no timestamps (default: the stream's own, or 25)",
    )
    add_learning_options(parser, "the scene's own")


class Deshadow(Task):
    unit = "camera"

    def plan(self, plan: Plan) -> None:
        options, groups = self.options, group_by_camera(self.options.inputs)
        if options.output is None and options.masks is None:
            raise argparse.ArgumentError(None, "give -o, --masks or both")
        if options.output is not None:
            check_is_path(options.output)
            if len(groups) > 1:
                output_folder(options.output, "there are several cameras")
        if options.masks is not None:
            output_folder(options.masks, "there is a mask for each frame")
        if options.fps is not None and not 0.001 <= options.fps <= 1000:
            raise InputError("--fps runs from 0.001 to 1000")
        for group in groups:
            with plan.attempt():
                camera = find_camera(plan, group)
                plan.protect(self._scene_file(camera), options.ignore)
                inner = camera.name if len(groups) > 1 else ""
                outputs = _pictures(camera, options.output, inner) if options.output else {}
                outputs |= _masks(camera, Path(options.masks, inner)) if options.masks else {}
                plan.jobs.append(CameraJob(camera.path, camera.files, outputs, [camera]))

    def prepare(self, device: str) -> None:
        preload_model(None, "scene", device)

    def compute(self, job: Any, pages: object) -> None:
        from intrinsic_torch.cli.footage import deshadow

        deshadow(job.cameras[0], self._scene_file(job.cameras[0]), job.outputs, self.options)

    def _scene_file(self, camera: Camera) -> Path | None:
        given: Path | None = self.options.scene
        return given / f"{camera.name}.safetensors" if given and given.is_dir() else given


def _pictures(camera: Camera, given: str, inner: str) -> Outputs:
    """The video to write, or else where each image goes. `inner` names the camera if it is one of several."""
    output, is_file, suffixes = Path(given), looks_like_a_file(given), ", ".join(VIDEO_CONTAINERS)
    if is_file and is_video_name(output):
        return {("video", 0): output}
    if camera.is_video:
        if is_file or (output.suffix and not inner and not names_a_folder(given)):
            raise InputError(f"{given}: cannot write this kind of video; use {suffixes}")
        name = camera.path.name if is_video_name(camera.path) else f"{camera.name}.mp4"
        return {("video", 0): output / name}
    if not is_file:
        return _for_each_image(camera, "frame", output / inner, writable_name)
    if camera.path.is_dir() or len(camera.found) > 1:
        raise InputError(f"{given}: for many frames, name a folder or a video ({suffixes})")
    output_format(given)
    return {("frame", 0): output}


def _masks(camera: Camera, folder: Path) -> Outputs:
    from intrinsic_torch.io.video import Video

    if camera.is_video:
        return {
            ("mask", number): folder / f"{number + 1:06}.png" for number in range(len(Video(camera.path)))
        }
    return _for_each_image(camera, "mask", folder, lambda name: name.with_suffix(".png"))


def _for_each_image(camera: Camera, kind: str, folder: Path, rename: Callable[[Path], Path]) -> Outputs:
    named = name_outputs(camera.found, folder, lambda name: {kind: rename(name)})
    return {(kind, number): named[file][kind] for number, file in enumerate(camera.files) if file in named}
