"""`export`: a denoiser as an ONNX file."""

import argparse
import logging
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.guard import OutputGuard
from intrinsic_torch.cli.options import add_parser
from intrinsic_torch.cli.outputs import check_is_path
from intrinsic_torch.errors import InputError


def add_command(commands: Any) -> None:
    parser = add_parser(
        commands,
        "export",
        run,
        summary="write a denoiser as ONNX",
        description="Write a denoiser as ONNX, for images of any size, with its noise estimate.",
        examples="example:\n  intrinsic-torch export colour -o colour.onnx",
    )
    parser.add_argument("model", metavar="MODEL", help="grey, colour, or a model file made by `train`")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")
    parser.add_argument("--skip-existing", action="store_true", help="keep an existing output")


def run(options: argparse.Namespace) -> int:
    check_is_path(options.output)
    output = Path(options.output)
    if output.suffix.lower() != ".onnx":
        raise InputError(f"{output}: the output must be a file that ends in .onnx")
    guard = OutputGuard([options.model], overwrite=options.overwrite, skip_existing=options.skip_existing)
    if guard.claim(output):
        from intrinsic_torch.denoising.export import onnx_bytes
        from intrinsic_torch.io.atomic import write_bytes

        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        write_bytes(output, onnx_bytes(options.model))
    return 0
