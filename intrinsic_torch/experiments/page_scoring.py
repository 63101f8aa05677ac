"""Score ways of flattening a page against its clean shot, and draw their results."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import torch
from torch import Tensor

from intrinsic_torch.colour import linear_to_srgb
from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.mit import MeasuredPair
from intrinsic_torch.experiments.run import Metrics, Run
from intrinsic_torch.experiments.scoring import ShadingEstimator, as_batch
from intrinsic_torch.shading.page_scores import blurred_background, page_psnr

PAGE_BASELINES: dict[str, ShadingEstimator] = {
    "input": lambda image, _: torch.ones_like(image),
    "blurred_background": lambda image, _: blurred_background(image),
}
_PAGES_SHOWN = 4


def clean_page(pair: Pair) -> Tensor:
    return pair.albedo if isinstance(pair, MeasuredPair) else pair.observed / pair.target.clamp_min(1e-4)


@torch.no_grad()
def score_pages(
    methods: Mapping[str, ShadingEstimator],
    pairs: Sequence[Pair],
    run: Run,
    figure: str | None = None,
    step: int = 0,
) -> Metrics:
    """Each method's mean `psnr`. A `figure` shows the first few pages as each method leaves them."""
    scores: dict[str, list[float]] = {method: [] for method in methods}
    columns: dict[str, list[Tensor]] = {}
    for index, pair in enumerate(pairs):
        batch, clean = as_batch(pair).to(run.device), clean_page(pair)[None].to(run.device)
        assert batch.mask is not None
        pages = {
            name: batch.observed / method(batch.observed, batch.mask) for name, method in methods.items()
        }
        for name, page in pages.items():
            scores[name].append(float(page_psnr(page, clean)))
        if index < _PAGES_SHOWN:
            for title, page in {"input": batch.observed, **pages, "clean": clean}.items():
                columns.setdefault(title, []).append(linear_to_srgb(page[0]).cpu())
    if figure:
        run.dashboard.pictures(figure, columns, step)
    return {name: {"psnr": fmean(values)} for name, values in scores.items()}
