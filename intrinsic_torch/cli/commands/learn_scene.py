"""`learn-scene`: a fixed camera's footage to a scene file."""

from pathlib import Path
from typing import Any

from intrinsic_torch.cli.cameras import (
    FOOTAGE_HELP,
    CameraJob,
    add_learning_options,
    find_camera,
    group_by_camera,
)
from intrinsic_torch.cli.options import add_file_command
from intrinsic_torch.cli.outputs import check_is_path, looks_like_a_file, names_a_folder
from intrinsic_torch.cli.planning import RESULT, Plan
from intrinsic_torch.cli.tasks import Task, preload_model
from intrinsic_torch.errors import InputError

EXAMPLES = """examples:
  intrinsic-torch learn-scene monday.mp4 tuesday.mp4 -o yard.safetensors
  intrinsic-torch learn-scene cameras/* -o scenes/          # one scene for each input"""


def add_command(commands: Any) -> None:
    parser = add_file_command(
        commands,
        "learn-scene",
        LearnScene,
        summary="learn a fixed camera's view and its changing light",
        description="Learn a fixed camera's view from footage that shows the lights it will meet.",
        examples=EXAMPLES,
        inputs=FOOTAGE_HELP,
        output="a .safetensors file, if all the inputs come from one camera; or a folder, for one scene each",
    )
    add_learning_options(parser, "interpolation")


class LearnScene(Task):
    unit = "camera"

    def plan(self, plan: Plan) -> None:
        given, groups = self.options.output, group_by_camera(self.options.inputs)
        output = Path(given)
        check_is_path(given)
        if looks_like_a_file(given) and output.suffix.lower() != ".safetensors":
            raise InputError(f"{given}: cannot write this format; a scene is a .safetensors file")
        one_each = names_a_folder(given) or (len(groups) > 1 and not output.suffix)
        for together in [[group] for group in groups] if one_each else [groups]:
            with plan.attempt():
                cameras = [find_camera(plan, group) for group in together]
                path = output / f"{cameras[0].name}.safetensors" if one_each else output
                files = [file for camera in cameras for file in camera.files]
                plan.jobs.append(CameraJob(cameras[0].path, files, {RESULT: path}, cameras))

    def prepare(self, device: str) -> None:
        preload_model(None, "scene", device)

    def compute(self, job: Any, pages: object) -> None:
        from intrinsic_torch.cli.footage import learn_scene

        learn_scene(job.cameras, job.outputs[RESULT], self.options)
