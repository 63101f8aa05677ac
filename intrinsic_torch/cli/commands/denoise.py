"""`denoise`: photos without their noise."""

from typing import TYPE_CHECKING, Any

from intrinsic_torch.cli.options import add_allow_loss, add_file_command, non_negative
from intrinsic_torch.cli.planning import RESULT, Job, Plan
from intrinsic_torch.cli.streaming import in_batches
from intrinsic_torch.cli.tasks import Task, preload_model

if TYPE_CHECKING:
    from intrinsic_torch.io.picture import Picture

EXAMPLES = """examples:
  intrinsic-torch denoise photo.jpg -o clean.jpg
  intrinsic-torch denoise holiday/ -o cleaned/ --skip-existing
  intrinsic-torch denoise scan.png -o clean.png --sigma 25"""
BATCH_PIXELS = 32_768


def add_command(commands: Any) -> None:
    parser = add_file_command(
        commands,
        "denoise",
        Denoise,
        summary="remove noise from photos",
        description="Remove noise from photos. Size, depth, alpha, colour profile and EXIF are kept.",
        examples=EXAMPLES,
        output="a file, for one image; or a folder, where files keep their names (HEIC and AVIF become PNG)",
    )
    parser.add_argument(
        "--sigma",
        type=non_negative,
        metavar="S",
        help="the standard deviation of white noise, in the file's own units: 25 in 8 bits is "
        "6425 in 16 bits and 0.098 in floats (default: measure the noise, which is best for photos)",
    )
    parser.add_argument(
        "--strength",
        type=non_negative,
        default=1.0,
        metavar="X",
        help="under 1 keeps more grain, over 1 smooths more (default: 1)",
    )
    parser.add_argument(
        "--colour-strength",
        type=non_negative,
        metavar="X",
        help="the same for colour noise alone, leaving --strength the brightness (default: as --strength)",
    )
    parser.add_argument(
        "--model", metavar="M", help="a model file made by `train`, or a shipped model's name"
    )
    add_allow_loss(parser)


class Denoise(Task):
    def plan(self, plan: Plan) -> None:
        plan.protect(self.options.model)
        plan.add_each(self.options.inputs, self.options.output)

    def prepare(self, device: str) -> None:
        preload_model(self.options.model, "denoise", device)
        from intrinsic_torch.devices import cache_sized, resolve_device

        self.batch_pixels = cache_sized(BATCH_PIXELS, resolve_device(device))

    def read(self, job: Job) -> list["Picture"]:
        from intrinsic_torch.io.images import check_fits, read_pages

        pages = read_pages(job.source)
        check_fits(job.outputs[RESULT], pages, allow_loss=self.options.allow_loss)
        return pages

    def compute(self, job: Job, pages: list["Picture"]) -> list[tuple[Any, float]]:
        """Each page's clean pixels and its noise."""
        import numpy as np
        import torch

        from intrinsic_torch.denoising.api import denoise_and_measure, measure_noise

        where = {name: getattr(self.options, name) for name in ("model", "device")}
        amounts = {name: getattr(self.options, name) for name in ("sigma", "strength", "colour_strength")}

        def cleaned(images: Any) -> tuple[Any, Any]:
            clean, noise = denoise_and_measure(images, **amounts, **where)
            return clean, noise if self.options.sigma is None else measure_noise(images, **where)

        results: list[tuple[Any, float]] = []
        for first, *others in in_batches(pages, lambda page: [page], self.batch_pixels):
            if not others:
                pixels, noise = cleaned(first.pixels)
                results.append((pixels, float(noise)))
                continue
            stack = np.stack([np.atleast_3d(page.pixels).transpose(2, 0, 1) for page in (first, *others)])
            batch, noise = cleaned(torch.from_numpy(stack))
            images = batch.permute(0, 2, 3, 1).numpy().reshape(-1, *first.pixels.shape)
            results += zip(images, noise.tolist(), strict=True)
        return results

    def write(self, job: Job, pages: list["Picture"], result: list[tuple[Any, float]]) -> str:
        from intrinsic_torch.io.images import write_pages

        cleaned = [page.with_pixels(pixels) for page, (pixels, _) in zip(pages, result, strict=True)]
        write_pages(job.outputs[RESULT], cleaned, allow_loss=self.options.allow_loss)
        levels = sorted({float(f"{noise:.3g}") for _, noise in result})
        return f"noise {levels[0]:g}" + (f" to {levels[-1]:g}" if len(levels) > 1 else "")
