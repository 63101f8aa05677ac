"""`pack`: a training set in one small file."""

import argparse
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.guard import OutputGuard
from intrinsic_torch.cli.options import add_parser, whole_number
from intrinsic_torch.cli.outputs import check_is_path
from intrinsic_torch.errors import InputError

EXAMPLES = """examples:
  intrinsic-torch pack -o open.zip
  intrinsic-torch pack renders -o renders.zip"""


def add_command(commands: Any) -> None:
    parser = add_parser(
        commands,
        "pack",
        run,
        summary="put training data into one small file",
        description="Pack the open photos and phone pairs, or rendered views. Train with data.root=FILE.",
        examples=EXAMPLES,
    )
    parser.add_argument("renders", nargs="?", metavar="RENDERS", help="a folder that `render` filled")
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    parser.add_argument("--views", type=whole_number(1, 400_000), metavar="N", help="only the first N views")
    parser.add_argument("--photos", metavar="DIR", help="your copy of the open sets (default: download them)")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")
    parser.add_argument("--skip-existing", action="store_true", help="keep an existing output")


def run(options: argparse.Namespace) -> int:
    check_is_path(options.output)
    if options.views and not options.renders:
        raise InputError("--views needs a folder of views")
    path = Path(options.output)
    if OutputGuard([], overwrite=options.overwrite, skip_existing=options.skip_existing).claim(path):
        from intrinsic_torch.data.packing import pack_open_sets, pack_renders

        if options.renders:
            pack_renders(path, options.renders, options.views, options.photos)
        else:
            pack_open_sets(path, options.photos)
    return 0
