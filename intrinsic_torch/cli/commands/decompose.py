"""`decompose`: the shading and the albedo of photos, or the photos with their shading softened."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intrinsic_torch.cli.options import add_allow_loss, add_file_command, share
from intrinsic_torch.cli.outputs import output_folder
from intrinsic_torch.cli.planning import RESULT, Job, Plan, writable_name
from intrinsic_torch.cli.report import say
from intrinsic_torch.cli.streaming import in_threads
from intrinsic_torch.cli.tasks import Task, preload_model
from intrinsic_torch.errors import InputError

if TYPE_CHECKING:
    from intrinsic_torch.io.picture import Picture

EXAMPLES = """examples:
  intrinsic-torch decompose page.jpg -o out --model document    # out/page_albedo.png is the flat page
  intrinsic-torch decompose photos/ -o parts --format exr
  intrinsic-torch decompose portrait.jpg --relight 0.5 -o softer.jpg"""
HUGE_BYTES = 100_000_000
"""Past this, the two parts of a picture are written in turn, to bound memory."""


def add_command(commands: Any) -> None:
    parser = add_file_command(
        commands,
        "decompose",
        Decompose,
        summary="split photos into shading and albedo; lift shadows off a page",
        description="Split each image into its lighting, NAME_shading, and its surface colours, NAME_albedo.",
        examples=EXAMPLES,
        output="the folder to write to; with --relight, also a file for one image",
        output_name="DIR",
    )
    parser.add_argument(
        "--model",
        default="general",
        metavar="M",
        help="general (default) for objects and scenes; guided, which is slower, mostly better and "
        "downloads 88 MB once; document for pages; or a model file",
    )
    parser.add_argument(
        "--mask",
        type=Path,
        metavar="FILE",
        help="an image of the same size, black where the background is (an alpha channel does the same)",
    )
    parser.add_argument(
        "--linear", action="store_true", help="the pixels are linear light, whatever the file says"
    )
    parser.add_argument(
        "--format",
        type=lambda name: name.lower().lstrip("."),
        choices=("png", "jpg", "jpeg", "webp", "bmp", "tif", "tiff", "exr"),
        metavar="FORMAT",
        help="png (default), jpg, webp or bmp to look at; tif or exr for exact floats in linear light",
    )
    parser.add_argument(
        "--relight",
        type=share,
        metavar="X",
        help="write one finished photo, NAME_relit, in the input's format, with this share of its shading "
        "taken out: from 0 for none to 1 for all",
    )
    add_allow_loss(parser)


class Decompose(Task):
    def plan(self, plan: Plan) -> None:
        options = self.options
        plan.protect(options.model, options.mask)
        if options.relight is not None:
            plan.add_each(options.inputs, options.output, self._relit_name)
            return
        options.format = options.format or "png"
        plan.add_parts(
            options.inputs,
            output_folder(options.output, "two files are written for each image"),
            lambda name: {
                part: name.with_name(f"{name.stem}_{part}.{options.format}") for part in ("shading", "albedo")
            },
        )

    def _relit_name(self, name: Path) -> Path:
        suffix = f".{self.options.format}" if self.options.format else writable_name(name).suffix
        return name.with_name(f"{name.stem}_relit{suffix}")

    @cached_property
    def mask(self) -> Any:
        from intrinsic_torch.io.masks import read_mask

        return self.options.mask and read_mask(self.options.mask)

    def prepare(self, device: str) -> None:
        if self.options.mask and not self.mask.any():
            raise InputError(f"{self.options.mask}: the mask is all black, so it leaves nothing to work on")
        preload_model(self.options.model, "shading", device)

    def read(self, job: Job) -> list["Picture"]:
        from intrinsic_torch.io.images import check_fits, read_pages
        from intrinsic_torch.io.light import as_light, holds_floats, layer_metadata
        from intrinsic_torch.io.masks import check_mask_size

        options, pages = self.options, read_pages(job.source)
        if any(page.metadata.data_channels > 1 for page in pages) and not options.allow_loss:
            raise InputError("its channels are not colours; pass --allow-loss to split only the first")
        for page in pages if options.mask else ():
            check_mask_size(options.mask, self.mask, page.pixels.shape[:2], "the image is")
        if options.relight is not None:
            check_fits(job.outputs[RESULT], pages, allow_loss=options.allow_loss)
            return pages
        exact, by_default = holds_floats(options.format), options.format == "png"
        pages = [as_light(page, linear=options.linear, exact=exact) for page in pages]
        deep = pages[0].pixels.itemsize > 2 or pages[0].pixels.dtype.kind == "f"
        if deep and by_default and not options.allow_loss:
            say(f"{job.source}: PNG is clipped to 16-bit integers; --format exr keeps the exact floats")
        like_parts = [replace(page, metadata=layer_metadata(page.metadata, exact)) for page in pages]
        check_fits(
            next(iter(job.outputs.values())), like_parts, allow_loss=options.allow_loss or by_default or exact
        )
        return pages

    def compute(self, job: Job, pages: list["Picture"]) -> list[Any]:
        from intrinsic_torch.shading.pictures import decompose_picture, relight_picture

        options = self.options
        settings = {"mask": self.mask, "model": options.model, "device": options.device}
        if options.relight is not None:
            return [
                relight_picture(page, options.relight, linear=options.linear, **settings) for page in pages
            ]
        return [decompose_picture(page, format=options.format, **settings) for page in pages]

    def write(self, job: Job, pages: list["Picture"], result: list[Any]) -> None:
        from intrinsic_torch.io.images import write_pages

        def write_part(part: str) -> None:
            rendered = result if part == RESULT else [getattr(layers, part) for layers in result]
            write_pages(job.outputs[part], rendered, allow_loss=self.options.allow_loss)

        threads = 1 if sum(page.pixels.nbytes for page in pages) > HUGE_BYTES else 2
        for _, written in list(in_threads(write_part, job.outputs, threads)):
            written.result()
