"""`render`: path-traced views to train a shading model on."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.options import add_parser, whole_number
from intrinsic_torch.cli.outputs import check_is_path
from intrinsic_torch.errors import InputError

EXAMPLES = """examples:
  intrinsic-torch render /usr/share/sweethome3d/furniture -o renders
  intrinsic-torch render /usr/share/sweethome3d/furniture my_models/ -o renders --views 400"""


def add_command(commands: Any) -> None:
    parser = add_parser(
        commands,
        "render",
        run,
        summary="path-trace training data for shading",
        description="Path-trace rooms, streets and objects. Views that the folder already holds are kept.",
        examples=EXAMPLES,
    )
    models = "3D models, or folders of them: SH3F libraries, OBJ, GLB, glTF, PLY or STL, with y up"
    parser.add_argument("models", nargs="+", type=Path, metavar="MODELS", help=models)
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    for name, default, low, high, meaning in (
        ("views", 4000, 1, 400_000, "how many the folder is to hold"),
        ("size", 256, 32, 2048, "their side in pixels"),
        ("samples", 4, 1, 4096, "paths a pixel, for each of two groups of lights"),
        ("seed", 0, 0, 2**31, "another seed gives other views"),
    ):
        text = f"{meaning} (default: {default})"
        parser.add_argument(
            f"--{name}", type=whole_number(low, high), default=default, metavar="N", help=text
        )
    parser.add_argument(
        "--photos", metavar="DIR", help="your copy of the open photos, for textures (default: download them)"
    )


def run(options: argparse.Namespace) -> int:
    check_is_path(options.output)
    if not all(map(find_spec, ("mitsuba", "pyoidn", "trimesh"))):
        raise InputError("render needs the render extra: pip install '.[render]' in a clone")
    from intrinsic_torch.data.open_photos import open_photos
    from intrinsic_torch.data.synthetic.rendering.folder import render_folder
    from intrinsic_torch.data.synthetic.rendering.furniture import catalogue

    pieces, folder = catalogue(options.models), Path(options.output)
    folder.mkdir(parents=True, exist_ok=True)
    photos = [each / 255 for each in open_photos("train", options.photos, limit=200)]
    render_folder(folder, options.views, pieces, photos, options.size, options.samples, options.seed)
    return 0
