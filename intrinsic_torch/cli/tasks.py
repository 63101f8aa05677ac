"""What `denoise` and `decompose` do to one file. Torch is imported late, while the first file is read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from intrinsic_torch.cli.jobs import Job, Plan, plan_folder
from intrinsic_torch.cli.outputs import check_is_path, looks_like_a_file, names_a_folder, output_folder
from intrinsic_torch.cli.report import say
from intrinsic_torch.errors import InputError
from intrinsic_torch.io import formats
from intrinsic_torch.io.fitting import straight, without_data
from intrinsic_torch.io.images import check_fits, read_pages, write_pages
from intrinsic_torch.io.masks import is_visible, read_mask
from intrinsic_torch.io.picture import Metadata, Picture, convert_depth
from intrinsic_torch.io.profiles import as_linear, check_decodable, encode_planes, is_linear, linear_planes

BATCH_PIXELS = 32_768
BRIGHTEST_SHADING = 0.995


@dataclass(frozen=True)
class Task(ABC):
    model: str | None
    device: str
    allow_loss: bool

    model_task: ClassVar[str]

    @abstractmethod
    def plan(self, inputs: Sequence[Path], output: str) -> Plan: ...

    @abstractmethod
    def read(self, job: Job) -> list[Picture]:
        """The source's pages, checked to fit the outputs before any time is spent on them."""

    @abstractmethod
    def compute(self, pages: Sequence[Picture]) -> list[Any]:
        """A result for each page."""

    @abstractmethod
    def write(self, part: str, path: Path, pages: Sequence[Picture], results: Sequence[Any]) -> None: ...

    def finding(self, results: Sequence[Any]) -> str | None:
        """What to tell the user about a file whose pages gave these results."""
        return None

    @property
    def other_inputs(self) -> list[Path]:
        return [Path(self.model)] if self.model else []

    @property
    def batch_pixels(self) -> int:
        """How many pixels are worth computing together."""
        from intrinsic_torch.devices import cache_sized, resolve_device

        return cache_sized(BATCH_PIXELS, resolve_device(self.device))

    def prepare(self) -> None:
        """Load what every file needs, so that a fault in it ends the run with one line."""
        from intrinsic_torch.devices import resolve_device
        from intrinsic_torch.models import model_for

        device = resolve_device(self.device)
        if self.model is not None:
            model_for(self.model, self.model_task, device)

    def portable(self) -> Self:
        """The same task for a process with another working folder."""
        from intrinsic_torch.models import shipped_models

        if self.model is None or self.model in shipped_models():
            return self
        return replace(self, model=str(Path(self.model).absolute()))


class Cleaned(NamedTuple):
    pixels: np.ndarray
    noise: float


@dataclass(frozen=True)
class Denoise(Task):
    sigma: float | None
    strength: float
    colour_strength: float | None

    model_task = "denoise"

    def plan(self, inputs: Sequence[Path], output: str) -> Plan:
        check_is_path(output)
        path = Path(output)
        has_suffix = looks_like_a_file(output) or (path.suffix[1:].isalpha() and not names_a_folder(output))
        if len(inputs) == 1 and not inputs[0].is_dir() and has_suffix:
            formats.output_format(path)
            return Plan([Job(inputs[0], {"clean": path})], [inputs[0]], [])
        return plan_folder(
            inputs,
            output_folder(output, "there is a folder or several inputs"),
            lambda name: {"clean": name if formats.is_writable_name(name) else name.with_suffix(".png")},
        )

    def read(self, job: Job) -> list[Picture]:
        pages = read_pages(job.source)
        check_fits(job.outputs["clean"], pages, allow_loss=self.allow_loss)
        return pages

    def compute(self, pages: Sequence[Picture]) -> list[Any]:
        import torch

        from intrinsic_torch.denoising.api import denoise, measure_noise

        clean = partial(
            denoise,
            sigma=self.sigma,
            strength=self.strength,
            colour_strength=self.colour_strength,
            model=self.model,
            device=self.device,
        )
        measure = partial(measure_noise, model=self.model, device=self.device)
        images = [page.pixels for page in pages]
        alike = len({(image.shape, image.dtype) for image in images}) == 1
        if len(images) > 1 and alike and len(images) * pages[0].colour[..., 0].size <= self.batch_pixels:
            batch = torch.from_numpy(np.stack([np.atleast_3d(image).transpose(2, 0, 1) for image in images]))
            results = [each.permute(1, 2, 0).numpy().reshape(images[0].shape) for each in clean(batch)]
            return list(map(Cleaned, results, measure(batch).tolist()))
        return [Cleaned(clean(image), measure(image)) for image in images]

    def finding(self, results: Sequence[Cleaned]) -> str:
        levels = sorted({float(f"{each.noise:.3g}") for each in results})
        return f"noise {levels[0]:g}" + (f" to {levels[-1]:g}" if len(levels) > 1 else "")

    def write(self, part: str, path: Path, pages: Sequence[Picture], results: Sequence[Cleaned]) -> None:
        cleaned = [page.with_pixels(each.pixels) for page, each in zip(pages, results, strict=True)]
        write_pages(path, cleaned, allow_loss=self.allow_loss)


@dataclass(frozen=True)
class Decompose(Task):
    mask: Path | None
    linear: bool
    suffix: str

    model_task = "shading"

    @property
    def other_inputs(self) -> list[Path]:
        return super().other_inputs + ([self.mask] if self.mask else [])

    @property
    def exact(self) -> bool:
        return formats.BY_SUFFIX[self.suffix] in formats.TAGGED

    def plan(self, inputs: Sequence[Path], output: str) -> Plan:
        return plan_folder(
            inputs,
            output_folder(output, "two files are written for each image"),
            lambda name: {
                part: name.with_name(f"{name.stem}_{part}{self.suffix}") for part in ("shading", "albedo")
            },
        )

    def prepare(self) -> None:
        if self.mask:
            _read_mask(self.mask)
        super().prepare()

    def portable(self) -> Self:
        return replace(super().portable(), mask=self.mask and self.mask.absolute())

    def read(self, job: Job) -> list[Picture]:
        pages = [self._as_lit(page) for page in read_pages(job.source)]
        for page in pages if self.mask else ():
            found, needed = ("{1}×{0}".format(*each.shape) for each in (_read_mask(self.mask), page.pixels))
            if found != needed:
                raise InputError(f"the mask {self.mask} is {found} but the image is {needed}")
        deep = pages[0].pixels.itemsize > 2 or pages[0].pixels.dtype.kind == "f"
        by_default = self.suffix == ".png"
        if deep and by_default and not self.allow_loss:
            say(f"{job.source}: PNG is clipped to 16-bit integers; --format exr keeps the exact floats")
        like_parts = [replace(page, metadata=self._label(page.metadata)) for page in pages]
        check_fits(
            next(iter(job.outputs.values())),
            like_parts,
            allow_loss=self.allow_loss or by_default or self.exact,
        )
        return pages

    def _as_lit(self, page: Picture) -> Picture:
        """The page with only colour and alpha, and a label that says what light its values stand for."""
        if page.metadata.data_channels > 1 and not self.allow_loss:
            raise InputError("its channels are not colours; pass --allow-loss to split only the first")
        page = without_data(page)
        if self.linear:
            page = replace(page, metadata=as_linear(page.metadata))
        check_decodable(page.metadata)
        if not (self.exact and page.metadata.premultiplied and is_linear(page.metadata)):
            # A tone curve applies to the colours themselves, not to their product with alpha.
            unmixed = straight(page)
            page = unmixed.with_pixels(convert_depth(unmixed.pixels, page.pixels.dtype))
        # A stack's description calibrates the values, and the parts have other values.
        return replace(page, metadata=replace(page.metadata, stack=None))

    def compute(self, pages: Sequence[Picture]) -> list[Any]:
        return [self._split(page) for page in pages]

    def _split(self, page: Picture) -> dict[str, np.ndarray]:
        import torch

        from intrinsic_torch.shading.api import decompose

        # Planes in and planes out: interleaving the channels would copy each part once more.
        planes = torch.from_numpy(linear_planes(page.colour, page.metadata))
        mask = _read_mask(self.mask) if self.mask else None
        if page.alpha is not None:
            mask = is_visible(page) if mask is None else is_visible(page) & mask
        with torch.no_grad():
            parts = decompose(planes, mask, True, self.model or "general", device=self.device)
        return {name: part.numpy() for name, part in parts._asdict().items()}

    def write(self, part: str, path: Path, pages: Sequence[Picture], results: Sequence[Any]) -> None:
        rendered = [self._render(part, parts[part], page) for page, parts in zip(pages, results, strict=True)]
        write_pages(path, rendered, allow_loss=self.allow_loss)

    def _label(self, metadata: Metadata) -> Metadata:
        """The page's metadata with the tone curve of its parts."""
        if self.exact:
            return as_linear(metadata)
        if not metadata.icc and metadata.gamma is not None:  # Many viewers ignore a bare gamma.
            return replace(as_linear(metadata), gamma=None)
        return metadata

    def _render(self, part: str, light: np.ndarray, page: Picture) -> Picture:
        """(C, H, W) light as floats, or integers exposed for a viewer, with the page's alpha and metadata."""
        metadata = self._label(page.metadata)
        if part == "shading":
            metadata = replace(metadata, premultiplied=False)
            if self.suffix == ".exr" and page.alpha is not None:
                # EXR's colours are premultiplied, and only one factor of a product may be.
                page = without_data(replace(page, metadata=replace(metadata, data_channels=1)))
                metadata = page.metadata
        integers = np.uint8 if page.pixels.itemsize == 1 else np.uint16
        pixels = np.empty(np.atleast_3d(page.pixels).shape, np.float32 if self.exact else integers)
        if self.exact:
            np.stack(list(light), axis=2, out=pixels[..., : len(light)])
        else:
            encode_planes(light, metadata.icc, _exposure(light) if part == "shading" else 1, out=pixels)
        if page.alpha is not None:
            pixels[..., -1:] = convert_depth(page.alpha, pixels.dtype)
        return Picture(pixels, metadata)


def _exposure(shading: np.ndarray) -> float:
    """The gain that keeps all but the brightest specks from clipping."""
    step = max(1, max(shading.shape) // 512)
    return 1 / max(1.0, float(np.quantile(shading[:, ::step, ::step].max(axis=0), BRIGHTEST_SHADING)))


@lru_cache(maxsize=1)
def _read_mask(path: Path) -> np.ndarray:
    inside = read_mask(path)
    if not inside.any():
        raise InputError(f"{path}: the mask is all black, so it leaves nothing to work on")
    return inside
