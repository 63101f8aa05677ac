"""The arguments of `learn-scene` and `deshadow`."""

import argparse
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.options import add_file_command, non_negative, share

INPUT_HELP = "a video, a folder of frames (subfolders included, in natural order), or image files"
LEARN_EXAMPLES = """examples:
  intrinsic-torch learn-scene monday.mp4 tuesday.mp4 -o yard.safetensors
  intrinsic-torch learn-scene cameras/* -o scenes/          # one scene for each input"""
DESHADOW_EXAMPLES = """examples:
  intrinsic-torch deshadow yard.mp4 -o steady.mp4           # learns the scene from yard.mp4 first
  intrinsic-torch deshadow frames/ -o steady/ --scene yard.safetensors --masks masks/
  intrinsic-torch deshadow sunset/ -o lapse.mp4 --exposure-only
  intrinsic-torch deshadow cameras/* -o steady/ --scene scenes/ --ray auto"""


def add_commands(commands: Any) -> None:
    learn = add_file_command(
        commands,
        "learn-scene",
        _learn,
        summary="learn a fixed camera's view and its changing light",
        description="Learn a fixed camera's view from footage that shows the lights it will meet.",
        examples=LEARN_EXAMPLES,
        inputs=INPUT_HELP,
        output="a .safetensors file, if all the inputs come from one camera; or a folder, for one scene each",
    )
    deshadow = add_file_command(
        commands,
        "deshadow",
        _deshadow,
        summary="remove moving shadows and changing light from a fixed camera's footage",
        description="Show footage under one steady light. People, vehicles, timestamps and sound are kept.",
        examples=DESHADOW_EXAMPLES,
        inputs=f"{INPUT_HELP}; each video or folder is one camera",
        output="a video (.mp4, .mov, .mkv, .webm, .avi, .ts), an image for one image, "
        "or a folder, where files keep their names; with --masks it may be left out",
        output_required=False,
    )
    deshadow.set_defaults(refuse=deshadow.error)
    deshadow.add_argument(
        "--scene",
        type=Path,
        metavar="FILE",
        help="a file from learn-scene, or a folder of them named after the inputs (default: learn one)",
    )
    deshadow.add_argument(
        "--masks",
        metavar="DIR",
        help="write a PNG for each frame, white on people and vehicles",
    )
    deshadow.add_argument(
        "--strength",
        type=share,
        default=1.0,
        metavar="X",
        help="the share of the light that goes (default: 1)",
    )
    deshadow.add_argument(
        "--exposure-only",
        action="store_true",
        help="only even out each frame's brightness and colour, and leave its shadows",
    )
    deshadow.add_argument(
        "--ignore",
        type=Path,
        metavar="MASK",
        help="an image of the frames' size, white on places that get only that correction, and no mask",
    )
    deshadow.add_argument(
        "--fps",
        type=non_negative,
        metavar="N",
        help="for images or a raw stream, which have no timestamps (default: the stream's own, or 25)",
    )

    for parser, default in ((learn, "interpolation"), (deshadow, "the scene's own")):
        parser.add_argument(
            "--estimator",
            choices=("interpolation", "projection", "nearest"),
            help=f"how a frame's light is estimated from the stored ones (default: {default})",
        )
        parser.add_argument(
            "--lights",
            type=int,
            default=64,
            metavar="N",
            help="the most lights to learn; more suit long archives, and make a larger file (default: 64)",
        )


def _learn(options: argparse.Namespace) -> int:
    from intrinsic_torch.cli.cameras import learn_scenes

    return learn_scenes(options)


def _deshadow(options: argparse.Namespace) -> int:
    if options.output is None and options.masks is None:
        options.refuse("give -o, --masks or both")
    from intrinsic_torch.cli.cameras import deshadow_cameras

    return deshadow_cameras(options)
