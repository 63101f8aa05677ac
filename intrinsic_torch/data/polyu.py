"""Real camera noise: the PolyU pairs of one shot and the mean of many (Xu et al., 2018)."""

from pathlib import Path

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.splits import choose, read_pixels

POLYU = PublicSet.on_github(
    "polyu",
    "csjunxu/PolyU-Real-World-Noisy-Images-Dataset",
    "3af0f2646b267a00446fe4b7113a15e67bc80b4e",
    "CroppedImages",
)
# One scene from each Canon body. Crops of a scene share content and noise level, so they stay together.
_VALIDATION_SCENES = ("_desk_", "_book_", "_comproom_")


def polyu(split: str, root: str | Path | None = None) -> list[Pair]:
    """Noisy and clean crops: Canon for training and validation, Nikon and Sony for testing."""
    names = [file.removesuffix("_real.JPG") for file in POLYU.files if file.endswith("_real.JPG")]
    canon = [name for name in names if name.startswith("Canon")]
    held_out = [name for name in canon if any(scene in name for scene in _VALIDATION_SCENES)]
    names = choose(
        split,
        train=[name for name in canon if name not in held_out],
        validation=held_out,
        test=[name for name in names if name not in canon],
    )
    folder = POLYU.folder_with([f"{name}_{shot}.JPG" for name in names for shot in ("real", "mean")], root)
    return [
        Pair(name, read_pixels(folder / f"{name}_real.JPG"), read_pixels(folder / f"{name}_mean.JPG"))
        for name in names
    ]
