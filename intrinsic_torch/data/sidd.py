"""Real phone noise: pairs from the Smartphone Image Denoising Dataset (Abdelhamed, Lin and Brown, 2018)."""

from pathlib import Path

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.packs import is_pack, packed_pictures
from intrinsic_torch.data.splits import choose, read_pixels

# Only the odd-numbered of its 40 validation images are listed. The even ones are kept for testing.
SIDD = PublicSet.on_github(
    "sidd", "alwaysuu/ScoreDVI", "733f6795537bf657a3b6f242fcb4ff265d883f4b", "data/SIDD_Val"
)


def sidd(split: str, root: str | Path | None = None, limit: int | None = None) -> list[Pair]:
    """Blocks of 256×256. Each image is one phone at one setting, so two blocks of each are held out."""
    if is_pack(root):
        shots = zip(
            *(packed_pictures(str(root), f"{role}/{split}", limit) for role in ("noisy", "clean")),
            strict=True,
        )
        return [Pair(str(index), noisy / 255, clean / 255) for index, (noisy, clean) in enumerate(shots)]
    names = [Path(file).name for file in SIDD.files if file.startswith("noisy/")]
    held_out = [name for name in names if name.endswith(("_8.png", "_24.png"))]
    names = choose(
        split, train=[name for name in names if name not in held_out], validation=held_out, test=[]
    )
    if not (names := names[:limit]):
        return []
    folder = SIDD.folder_with([f"{role}/{name}" for name in names for role in ("noisy", "GT")], root)
    return [
        Pair(Path(name).stem, read_pixels(folder / "noisy" / name), read_pixels(folder / "GT" / name))
        for name in names
    ]
