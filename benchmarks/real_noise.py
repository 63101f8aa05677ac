"""`denoise` with no options on real noise, beside the Gaussian blur that suits each set best."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

from torch import Tensor

from benchmarks.harness import Comparison, Contender, Settings
from intrinsic_torch import denoise
from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.camera import quantise
from intrinsic_torch.data.polyu import polyu
from intrinsic_torch.data.splits import read_pixels
from intrinsic_torch.denoising.metrics import psnr
from intrinsic_torch.images.colour import luma
from intrinsic_torch.images.filters import gaussian_blur
from intrinsic_torch.io.folders import list_images

BLURS = (0.7, 1.0, 1.4, 2.0, 2.8)


def comparisons(settings: Settings) -> Iterator[Comparison]:
    if settings.data is None:
        return
    phones = _pairs(settings.data / "denoise" / "phones")
    sets = {
        "phones": phones,
        "phones, turned grey": [pair.map(lambda image: quantise(luma(image))) for pair in phones],
        "confocal": _pairs(settings.data / "denoise" / "confocal"),
        "PolyU": polyu("test", settings.data),
    }
    for name, pairs in sets.items():
        yield _comparison(name, pairs[:2] if settings.quick else pairs, settings)


def _pairs(folder: Path) -> list[Pair]:
    return [
        Pair(path.stem, read_pixels(path), read_pixels(folder / "clean" / path.name))
        for path in list_images(folder / "noisy")
    ]


def _comparison(name: str, pairs: list[Pair], settings: Settings) -> Comparison:
    def results(method: Callable[[Tensor], Tensor]) -> list[Tensor]:
        return [method(pair.observed) for pair in pairs]

    def score(images: list[Tensor]) -> float:
        return fmean(float(psnr(image, pair.target)) for image, pair in zip(images, pairs, strict=True))

    blur = max((partial(_blurred, width=each) for each in BLURS), key=lambda each: score(results(each)))
    methods: dict[str, Callable[[Tensor], Tensor]] = {
        "denoise": partial(denoise, device=settings.device),
        "Gaussian blur": blur,
        "input": Tensor.clone,
    }
    contenders = [
        Contender(
            method, partial(results, each), lambda images: f"{score(images):.2f} dB", index > 0, len(pairs)
        )
        for index, (method, each) in enumerate(methods.items())
    ]
    return Comparison("real noise", name, contenders)


def _blurred(image: Tensor, width: float) -> Tensor:
    return gaussian_blur(image[None], image.new_full((1, 1, 1, 1), width), round(3 * width))[0]
