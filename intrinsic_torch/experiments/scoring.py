"""Score methods side by side on a data set, and draw their results."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from intrinsic_torch.data.batches import Batch, Pair
from intrinsic_torch.denoising.metrics import high_pass_psnr, psnr, ssim
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experts.pipeline import Pipeline
from intrinsic_torch.images.colour import linear_to_srgb
from intrinsic_torch.shading.api import decompose
from intrinsic_torch.shading.metrics import lmse, mean_removed_error
from intrinsic_torch.shading.model import BLACK, mean_brightness
from intrinsic_torch.shading.page_scores import page_psnr

Denoiser = Callable[[Tensor], Tensor]
"""From a `(1, C, H, W)` noisy image to the clean one."""
ShadingEstimator = Callable[[Tensor, Tensor], Tensor]
"""From a `(1, C, H, W)` image and its mask to the shading, both in linear light."""

_ROWS_SHOWN = 4


def with_noise(pairs: Sequence[Pair], sigma: float, seed: int = 0) -> list[Pair]:
    """Add unclipped white noise to the clean photos, the same on any device. Real pairs stay as they are."""
    generator = torch.Generator().manual_seed(seed)
    return [
        Pair(
            pair.name, pair.target + sigma * torch.randn(pair.target.shape, generator=generator), pair.target
        )
        if pair.kind == "clean"
        else pair
        for pair in pairs
    ]


def decomposer(model: Pipeline) -> ShadingEstimator:
    return lambda image, mask: decompose(image, mask, linear=True, model=model).shading


def score_denoisers(
    methods: Mapping[str, Denoiser], pairs: Sequence[Pair], run: Run, figure: str | None = None, step: int = 0
) -> Metrics:
    """Each method's mean `psnr`, `high_pass_psnr` and `ssim`. A `figure` shows the first few results."""

    def judge(method: str, _: Pair, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        estimate = methods[method](batch.observed)
        return estimate, {
            score.__name__: score(estimate, batch.target) for score in (psnr, high_pass_psnr, ssim)
        }

    def show(image: Tensor, _: Batch) -> Tensor:
        # Noise is invisible in a thumbnail of the whole photo.
        top, left = (max(side - 192, 0) // 2 for side in image.shape[2:])
        return image[0, :, top : top + 192, left : left + 192]

    return _score(list(methods), judge, show, pairs, run, figure, step)


def score_shading(
    methods: Mapping[str, ShadingEstimator],
    pairs: Sequence[Pair],
    run: Run,
    figure: str | None = None,
    step: int = 0,
) -> Metrics:
    """Each method's mean `mse` (of log shading in grey, its mean removed) and `lmse`."""

    def judge(method: str, pair: Pair, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        assert batch.mask is not None
        estimate = methods[method](batch.observed, batch.mask)
        ours, truth = _above_black(estimate, batch.mask), _above_black(batch.target, batch.mask)
        true_albedo = pair.albedo.to(truth) if pair.albedo is not None else batch.observed / truth
        albedo = batch.observed / estimate.clamp_min(torch.finfo(estimate.dtype).tiny ** 0.25)
        return estimate, {
            "mse": mean_removed_error(ours.mean(1, True).log(), truth.mean(1, True).log(), batch.mask),
            "lmse": lmse(estimate, albedo, batch.target, true_albedo, batch.mask),
        }

    def show(image: Tensor, batch: Batch) -> Tensor:
        assert batch.mask is not None
        return linear_to_srgb(0.35 * image * batch.mask / mean_brightness(image, batch.mask.float()))[0]

    return _score(list(methods), judge, show, pairs, run, figure, step)


def score_pages(
    methods: Mapping[str, ShadingEstimator],
    pairs: Sequence[Pair],
    run: Run,
    figure: str | None = None,
    step: int = 0,
) -> Metrics:
    """Each method's mean `psnr` against the clean pages. A `figure` shows the first few results."""

    def judge(method: str, _: Pair, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        assert batch.mask is not None
        page = batch.observed / methods[method](batch.observed, batch.mask)
        return page, {"psnr": page_psnr(page, batch.target)}

    pages = [Pair(pair.name, pair.observed, clean_page(pair), pair.mask) for pair in pairs]
    return _score(list(methods), judge, lambda page, _: linear_to_srgb(page[0]), pages, run, figure, step)


def clean_page(pair: Pair) -> Tensor:
    return pair.albedo if pair.albedo is not None else pair.observed / pair.target.clamp_min(1e-4)


def _above_black(shading: Tensor, mask: Tensor) -> Tensor:
    """Without a floor, the few pixels that the camera recorded as zero would make up the whole log error."""
    return shading.clamp_min(BLACK * mean_brightness(shading, mask.float()))


@torch.no_grad()
def _score(
    methods: list[str],
    judge: Callable[[str, Pair, Batch], tuple[Tensor, dict[str, Tensor]]],
    show: Callable[[Tensor, Batch], Tensor],
    pairs: Sequence[Pair],
    run: Run,
    figure: str | None,
    step: int,
) -> Metrics:
    scores: dict[str, dict[str, list[float]]] = {method: {} for method in methods}
    columns: dict[str, list[Tensor]] = {}
    shown = range(0, len(pairs), -(-len(pairs) // _ROWS_SHOWN)) if figure else range(0)
    for index, pair in enumerate(tqdm(pairs, desc="scoring", delay=3, leave=False, disable=not run.is_main)):
        batch = pair.as_batch().to(run.device)
        images = {"input": batch.observed}
        for method in methods:
            images[method], values = judge(method, pair, batch)
            for name, value in values.items():
                scores[method].setdefault(name, []).append(float(value))
        if index in shown:
            for title, image in {**images, "truth": batch.target}.items():
                columns.setdefault(title, []).append(show(image, batch).cpu())
    if figure:
        run.dashboard.pictures(figure, columns, step)
    return {method: {name: fmean(each) for name, each in values.items()} for method, values in scores.items()}
