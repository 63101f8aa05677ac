"""`decompose` beside colour Retinex on objects, and beside a blurred background on pages."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.harness import Comparison, Contender, Settings, command
from intrinsic_torch.data.batches import Batch
from intrinsic_torch.data.documents import documents
from intrinsic_torch.data.mit import mit
from intrinsic_torch.data.photos import embedded_photos
from intrinsic_torch.data.splits import read_pixels
from intrinsic_torch.data.synthetic.held_out import generated_pairs
from intrinsic_torch.experiments.baselines import fitted_baselines
from intrinsic_torch.experiments.recipes.learned_shading import PAGE_BASELINES
from intrinsic_torch.experiments.scoring import ShadingEstimator, clean_page
from intrinsic_torch.images.colour import srgb_to_linear
from intrinsic_torch.io.images import write_image
from intrinsic_torch.models import shipped_models
from intrinsic_torch.shading.api import decompose
from intrinsic_torch.shading.metrics import albedo_errors, lmse
from intrinsic_torch.shading.page_scores import page_psnr

Judge = Callable[[Tensor, Batch, Tensor], Tensor]
"""From an estimated shading, its example and the true albedo to a score."""


def comparisons(settings: Settings) -> Iterator[Comparison]:
    yield _objects(settings)
    if settings.data and not settings.quick:
        yield _rooms(settings.data / "shading" / "rooms", settings.device)
    yield _pages(settings)
    yield from _photos(settings)


def _scene_models(settings: Settings) -> list[str]:
    """Only a run on the public data downloads what `guided` needs."""
    return ["general", "guided"] if settings.data and not settings.quick else ["general"]


def _objects(settings: Settings) -> Comparison:
    if settings.data is None or settings.quick:
        case, count = "generated scenes", 1 if settings.quick else 8
        training, pairs = (generated_pairs("scene", split, count) for split in ("train", "test"))
    else:
        case, training, pairs = "MIT fold 2", mit("train", settings.data), mit("test", settings.data)
    retinex = fitted_baselines(training, settings.device, "lmse")["colour_retinex"]

    def judge(shading: Tensor, batch: Batch, albedo: Tensor) -> Tensor:
        return lmse(shading, batch.observed / shading, batch.target, albedo, batch.mask)

    albedos = [pair.albedo if pair.albedo is not None else pair.observed / pair.target for pair in pairs]
    examples = [(pair.as_batch(), albedo[None]) for pair, albedo in zip(pairs, albedos, strict=True)]
    methods = {name: _shipped(name) for name in _scene_models(settings)} | {"colour Retinex": retinex}
    return Comparison(
        "decompose", case, _contenders(methods, examples, judge, "LMSE {:.4f}", settings.device)
    )


def _rooms(root: Path, device: torch.device) -> Comparison:
    photos, albedos, masks = (
        [srgb_to_linear(read_pixels(room / f"{name}.png")).to(device) for room in sorted(root.iterdir())]
        for name in ("photo", "albedo", "mask")
    )

    def quality(estimates: list[Tensor]) -> str:
        errors = map(albedo_errors, estimates, albedos, (mask[:1] > 0 for mask in masks))
        return "log error {:.2f}, hue {:.3f}".format(*torch.tensor(list(errors)).mean(0).tolist())

    methods: dict[str, Callable[[Tensor], Tensor]] = {
        "general": lambda photo: decompose(photo, linear=True).albedo,
        "guided": lambda photo: decompose(photo, linear=True, model="guided").albedo,
        "a constant albedo": torch.ones_like,
        "the photo itself": torch.clone,
    }

    def run(name: str) -> list[Tensor]:
        return list(map(methods[name], photos))

    contenders = [Contender(name, partial(run, name), quality, items=len(photos)) for name in methods]
    return Comparison("decompose", "a path-traced room", contenders)


def _pages(settings: Settings) -> Comparison:
    if settings.data is None or settings.quick:
        case, pairs = "generated pages", generated_pairs("page", "test", 1 if settings.quick else 8)
    else:
        case, pairs = "photographed pages", documents(settings.data)

    def judge(shading: Tensor, batch: Batch, clean: Tensor) -> Tensor:
        return page_psnr(batch.observed / shading, clean)

    examples = [(pair.as_batch(), clean_page(pair)[None]) for pair in pairs]
    methods = {"document": _shipped("document"), "blurred background": PAGE_BASELINES["blurred_background"]}
    return Comparison("decompose", case, _contenders(methods, examples, judge, "{:.2f} dB", settings.device))


def _photos(settings: Settings) -> Iterator[Comparison]:
    photo = embedded_photos("train")[0].target[None]
    sizes = [(240, 320)] if settings.quick else [(866, 1155), (3000, 4000), (4000, 6000)]
    for height, width in sizes:
        enlarged = F.interpolate(photo, (height, width), mode="bicubic")[0].movedim(0, -1).numpy()
        # Without grain, an enlargement would compress far faster than a photo does.
        grain = np.random.default_rng(0).standard_normal((height, width, 1), np.float32)
        pixels = (255 * enlarged + 2 * grain).clip(0, 255).astype(np.uint8, order="C")
        with tempfile.TemporaryDirectory() as folder:
            write_image(file := Path(folder, "photo.jpg"), pixels)
            options = ("-o", Path(folder, "parts"), "--overwrite", "--device", settings.device)
            contenders = [
                *(
                    Contender(
                        f"Python, {name}", partial(decompose, pixels, model=name, device=settings.device)
                    )
                    for name in _scene_models(settings)
                ),
                Contender("command line, JPEG to two PNGs", command("decompose", file, *options)),
            ]
            yield Comparison("decompose", f"{height * width / 1e6:.2g} megapixels", contenders)


def _shipped(model: str) -> ShadingEstimator:
    return lambda image, mask: decompose(image, mask, linear=True, model=model).shading


def _contenders(
    methods: dict[str, ShadingEstimator],
    examples: Sequence[tuple[Batch, Tensor]],
    judge: Judge,
    wording: str,
    device: torch.device,
) -> list[Contender]:
    examples = [(batch.to(device), albedo.to(device)) for batch, albedo in examples]

    def run(method: ShadingEstimator) -> list[Tensor]:
        return [method(batch.observed, batch.tensors()["mask"]) for batch, _ in examples]

    def quality(shadings: list[Tensor]) -> str:
        scores = (judge(shading, *example) for shading, example in zip(shadings, examples, strict=True))
        return wording.format(fmean(map(float, scores)))

    ours = shipped_models()
    return [
        Contender(name, partial(run, method), quality, peer=name not in ours, items=len(examples))
        for name, method in methods.items()
    ]
