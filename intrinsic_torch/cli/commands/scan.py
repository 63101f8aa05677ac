"""`scan`: finished pages from photos of them."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intrinsic_torch.cli.options import add_file_command
from intrinsic_torch.cli.outputs import check_is_path, looks_like_a_file
from intrinsic_torch.cli.planning import RESULT, Job, Plan
from intrinsic_torch.cli.streaming import in_threads, sharing_cores
from intrinsic_torch.cli.tasks import Task, preload_model
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.folders import in_natural_order

if TYPE_CHECKING:
    from intrinsic_torch.io.picture import Picture

EXAMPLES = """examples:
  intrinsic-torch scan photo.jpg -o page.jpg
  intrinsic-torch scan photos/ -o letter.pdf --mode bw
  intrinsic-torch scan photos/ -o pages/"""
MOST_PAGES_AT_ONCE = 4


def add_command(commands: Any) -> None:
    parser = add_file_command(
        commands,
        "scan",
        Scan,
        summary="turn photos of pages into flat, clean pages or one PDF",
        description="Find the page in each photo, straighten it, lift its shadows and make its paper white.",
        examples=EXAMPLES,
        inputs="photos, PDFs of photos, or folders of them, subfolders included",
        output="a .jpg or .png file for one page; a .pdf or .tif file for all the pages; or a folder",
    )
    parser.add_argument(
        "--mode",
        default="colour",
        choices=("colour", "grey", "bw"),
        help="colour (default), grey, or bw for black and white, which makes the smallest files",
    )
    parser.add_argument(
        "--no-crop", dest="crop", action="store_false", help="leave the picture's size and angle as they are"
    )
    parser.add_argument(
        "--quality",
        type=_quality,
        default=80,
        metavar="Q",
        help="of JPEG and PDF, from 1 to 100 (default: 80)",
    )
    parser.add_argument(
        "--format",
        type=lambda name: name.lower().lstrip("."),
        choices=("jpg", "png", "tif", "pdf"),
        help="of the files in an output folder (default: each input's own; PNG for bw JPEGs)",
    )


def _quality(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 100):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 100, not {text!r}")
    return int(text)


class Scan(Task):
    def plan(self, plan: Plan) -> None:
        from intrinsic_torch.io.pdf import SUFFIX
        from intrinsic_torch.pages.files import format_of, holds_many

        options, plan.other_suffixes = self.options, (SUFFIX,)
        check_is_path(options.output)
        output = Path(options.output)
        if not looks_like_a_file(options.output):
            plan.add_parts(options.inputs, output, lambda name: {RESULT: self._renamed(name)})
            return
        if options.format and format_of(output.with_suffix(f".{options.format}")) != format_of(output):
            raise argparse.ArgumentError(None, "--format is for a folder; a file's suffix names its format")
        plan.add_merged(_in_reading_order(options.inputs), output)
        if not holds_many(output) and len(plan.jobs[0].inputs) > 1:
            raise InputError(
                f"{output}: it cannot hold several pages; write a .pdf or .tif file, or a folder"
            )

    def _renamed(self, name: Path) -> Path:
        from intrinsic_torch.pages.files import FORMATS

        format = FORMATS.get(name.suffix.lower())
        if self.options.format:
            return name.with_suffix(f".{self.options.format}")
        if self.options.mode == "bw" and format in (None, "JPEG"):
            return name.with_suffix(".png")
        return name if format else name.with_suffix(".jpg")

    def prepare(self, device: str) -> None:
        preload_model("document", "shading", device)

    def read(self, job: Job) -> list["Picture"]:
        """A lone photo is read ahead. Longer jobs are streamed, once each of their files looks readable."""
        from intrinsic_torch.io.formats import input_format
        from intrinsic_torch.io.pdf import is_pdf
        from intrinsic_torch.pages.files import read_photos

        images = [file for file in job.inputs if not is_pdf(file)]
        if len(images) == len(job.inputs) == 1:
            return list(read_photos(images[0]))
        for file in images:
            try:
                input_format(file)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
        return []

    def compute(self, job: Job, pages: list["Picture"]) -> None:
        import numpy as np
        import torch

        from intrinsic_torch.devices import resolve_device
        from intrinsic_torch.pages.api import scan_pixels
        from intrinsic_torch.pages.files import encoded, format_of, read_photos, write_encoded

        options, output = self.options, job.outputs[RESULT]

        def finished(photo: "Picture") -> bytes:
            pixels = torch.from_numpy(np.require(np.atleast_3d(photo.pixels), requirements=["C", "W"]))[None]
            page = scan_pixels(
                pixels.permute(0, 3, 1, 2), options.crop, options.mode, resolve_device(options.device)
            )
            return encoded(
                page[0].permute(1, 2, 0).squeeze(2).numpy(),
                format_of(output),
                options.mode == "bw",
                options.quality,
            )

        photos = pages or (photo for file in job.inputs for photo in read_photos(file))
        with sharing_cores(min(len(pages) or MOST_PAGES_AT_ONCE, MOST_PAGES_AT_ONCE)) as threads:
            results = in_threads(finished, photos, threads, ahead=threads)
            write_encoded(output, (page.result() for _, page in results))


def _in_reading_order(inputs: Sequence[Path]) -> list[Path]:
    """As they were typed, unless they are in a shell's order, which has page 10 before page 2."""
    names = [str(each) for each in inputs]
    by_locale = sorted(names, key=lambda name: re.sub(r"[\W_]", "", name).casefold())
    return in_natural_order(inputs) if names in (sorted(names), by_locale) else list(inputs)
