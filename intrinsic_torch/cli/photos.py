"""The arguments of `denoise` and `decompose`."""

import argparse
from pathlib import Path
from typing import Any

from intrinsic_torch.cli.options import add_file_command, non_negative

INPUT_HELP = "image files or folders, subfolders included (PNG, JPEG, TIFF, BMP, WebP, EXR, HEIC, AVIF)"
DENOISE_EXAMPLES = """examples:
  intrinsic-torch denoise photo.jpg -o clean.jpg
  intrinsic-torch denoise holiday/ -o cleaned/ --skip-existing
  intrinsic-torch denoise scan.png -o clean.png --sigma 25"""
DECOMPOSE_EXAMPLES = """examples:
  intrinsic-torch decompose page.jpg -o out --model document    # out/page_albedo.png is the flat page
  intrinsic-torch decompose photos/ -o parts --format exr"""


def add_commands(commands: Any) -> None:
    denoise = add_file_command(
        commands,
        "denoise",
        _denoise,
        summary="remove noise from photos",
        description="Remove noise from photos. Size, depth, alpha, colour profile and EXIF are kept.",
        examples=DENOISE_EXAMPLES,
        inputs=INPUT_HELP,
        output="a file, for one image; or a folder, where files keep their names (HEIC and AVIF become PNG)",
    )
    denoise.add_argument(
        "--sigma",
        type=non_negative,
        metavar="S",
        help="the standard deviation of white noise, in the file's own units: 25 in 8 bits is "
        "6425 in 16 bits and 0.098 in floats (default: measure the noise, which is best for photos)",
    )
    denoise.add_argument(
        "--strength",
        type=non_negative,
        default=1.0,
        metavar="X",
        help="under 1 keeps more grain, over 1 smooths more (default: 1)",
    )
    denoise.add_argument(
        "--colour-strength",
        type=non_negative,
        metavar="X",
        help="the same for colour noise alone, leaving --strength the brightness (default: as --strength)",
    )
    denoise.add_argument(
        "--model", metavar="M", help="a model file made by `train`, or a shipped model's name"
    )

    decompose = add_file_command(
        commands,
        "decompose",
        _decompose,
        summary="split photos into shading and albedo; lift shadows off a page",
        description="Split each image into its lighting, NAME_shading, and its surface colours, NAME_albedo.",
        examples=DECOMPOSE_EXAMPLES,
        inputs=INPUT_HELP,
        output="the folder to write to",
        output_name="DIR",
    )
    decompose.add_argument(
        "--model",
        default="general",
        metavar="M",
        help="general (default) for objects and scenes, document for pages, or a model file",
    )
    decompose.add_argument(
        "--mask",
        type=Path,
        metavar="FILE",
        help="an image of the same size, black where the background is (an alpha channel does the same)",
    )
    decompose.add_argument(
        "--linear", action="store_true", help="the pixels are linear light, whatever the file says"
    )
    decompose.add_argument(
        "--format",
        default="png",
        type=lambda name: name.lower().lstrip("."),
        choices=("png", "jpg", "jpeg", "webp", "bmp", "tif", "tiff", "exr"),
        metavar="FORMAT",
        help="png (default), jpg, webp or bmp to look at; tif or exr for exact floats in linear light",
    )

    for parser in (denoise, decompose):
        parser.add_argument(
            "--allow-loss",
            action="store_true",
            help="write a format that cannot hold the depth, a channel or the colour profile",
        )


def _denoise(options: argparse.Namespace) -> int:
    from intrinsic_torch.cli.batch import run_batch
    from intrinsic_torch.cli.tasks import Denoise

    strengths = options.strength, options.colour_strength
    task = Denoise(options.model, options.device, options.allow_loss, options.sigma, *strengths)
    return run_batch(task, options)


def _decompose(options: argparse.Namespace) -> int:
    from intrinsic_torch.cli.batch import run_batch
    from intrinsic_torch.cli.tasks import Decompose

    task = Decompose(
        options.model, options.device, options.allow_loss, options.mask, options.linear, f".{options.format}"
    )
    return run_batch(task, options)
