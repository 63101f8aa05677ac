"""Fill a folder with views. Each follows from the seed and its number, so a stopped run can go on."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from intrinsic_torch.data.renders import view_files, view_path
from intrinsic_torch.data.synthetic.rendering.furniture import Piece
from intrinsic_torch.data.synthetic.rendering.layouts import layout_kind
from intrinsic_torch.data.synthetic.rendering.tracing import traced_views
from intrinsic_torch.data.synthetic.rendering.workshop import Workshop
from intrinsic_torch.data.synthetic.stock import make_stock

VIEWS_OF_A_LAYOUT = 4


def render_folder(
    folder: Path,
    views: int,
    pieces: Sequence[Piece],
    photos: Sequence[Tensor],
    side: int,
    samples: int,
    seed: int,
) -> None:
    """Render whichever of the first `views` the folder lacks. `photos` become pictures and textures."""
    stock = make_stock(photos, torch.device("cpu"), sheets=24)
    # By number alone: a view of any kind fills its place.
    held = {(each.stem[:5], each.stem[-1]) for each in view_files(folder)}
    with tqdm(total=views, unit="view", disable=None) as progress:
        for index, first in enumerate(range(0, views, VIEWS_OF_A_LAYOUT)):
            build, count = layout_kind(index), min(VIEWS_OF_A_LAYOUT, views - first)
            paths = [view_path(folder, index, build.__name__, number) for number in range(count)]
            missing = [path for path in paths if (path.stem[:5], path.stem[-1]) not in held]
            if missing:
                layout = build(Workshop((seed, index), pieces, stock))
                for path, view in zip(paths, traced_views(layout, count, side, samples), strict=True):
                    if path in missing:
                        view.save(path)
            progress.update(count)
