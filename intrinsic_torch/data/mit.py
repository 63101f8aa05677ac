"""The MIT intrinsic images (Grosse, Johnson, Adelson and Freeman, 2009), in linear light."""

from pathlib import Path

from intrinsic_torch.data.batches import Pair
from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.splits import choose, read_pixels

MIT = PublicSet.on_github(
    "mit", "bhushan23/SIRFS", "bed9e590a18db1a56f057ee49cf05edeaa80ff9e", "data/MIT-Berkeley-Laboratory"
)
FOLDS = {
    1: ("box", "cup1", "cup2", "dinosaur", "panther", "squirrel", "sun", "teabag2"),
    2: ("deer", "frog1", "frog2", "paper1", "paper2", "raccoon", "teabag1", "turtle"),
}
VALIDATION = ("apple", "pear", "phone", "potato")
_LIGHTS = tuple(f"light{number:02}" for number in range(1, 11))


def mit(split: str, root: str | Path | None = None, *, fold: int = 1, all_lights: bool = False) -> list[Pair]:
    """Colour photos with grey shading and a mask. `fold` is trained on and the other fold is the test set.

    `all_lights` adds each training object under ten more lights, named like `box/light01`.
    """
    objects = choose(split, train=FOLDS[fold], validation=VALIDATION, test=FOLDS[3 - fold])
    return mit_objects(objects, root, all_lights=all_lights and split == "train")


def real_paper(split: str, root: str | Path | None = None, *, fold: int = 1) -> list[Pair]:
    """The two crumpled, scribbled sheets, in grey. Sheet `fold` trains and validates, and the other tests."""
    sheet, shots = choose(
        split, train=(fold, range(9)), validation=(fold, [9]), test=(3 - fold, [0, 1, 4, 7])
    )
    pairs = mit_objects((f"paper{sheet}",), root, all_lights=True)  # `diffuse`, then the lights by number
    return [pairs[shot].within_mask().map(lambda image: image.mean(0, keepdim=True)) for shot in shots]


def mit_objects(
    objects: tuple[str, ...], root: str | Path | None = None, *, all_lights: bool = False
) -> list[Pair]:
    lights = _LIGHTS if all_lights else ()
    stems = ("diffuse", "shading", "reflectance", "mask", *lights)
    folder = MIT.folder_with([f"{name}/{stem}.png" for name in objects for stem in stems], root)
    pairs: list[Pair] = []
    for name in objects:
        diffuse, shading, albedo, mask, *relit = (
            read_pixels(folder / name / f"{stem}.png") for stem in stems
        )
        mask, grey_albedo = mask[:1] > 0, albedo.mean(0, keepdim=True)
        pairs.append(Pair(name, diffuse, shading.mean(0, keepdim=True), mask, albedo=albedo))
        for light, photo in zip(lights, relit, strict=True):
            # These shots have no shading file: dividing by the albedo gives one.
            shading = photo.mean(0, keepdim=True) / grey_albedo.clamp_min(1e-4) * mask
            pairs.append(Pair(f"{name}/{light}", photo, shading, mask & (grey_albedo > 0), albedo=albedo))
    return pairs
