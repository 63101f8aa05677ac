"""`scan` beside the untouched photo and the usual OpenCV recipe: words read, bytes and time."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from benchmarks.harness import Comparison, Contender, Settings, command
from intrinsic_torch.io.folders import list_images

FOLDER_PAGES = 20


def comparisons(settings: Settings) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as scratch:
        if settings.data is None or settings.quick:
            Image.fromarray(data.page()).convert("RGB").save(page := Path(scratch, "page.jpg"), quality=95)
            case, photos, large = "an embedded page", [page], [page]
        else:
            photos, large = (
                list_images(settings.data / "shading" / name) for name in ("pages", "large_pages")
            )
            case = "photographed pages"
        yield _words(case, photos, Path(scratch), settings)
        yield _folder(large, Path(scratch), settings)


def words_read(image: Path) -> int:
    """Words of three characters or more, with a confidence of 80 or more."""
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    table = subprocess.run(["tesseract", image, "-", "tsv"], capture_output=True, check=True, env=environment)
    rows = (line.split("\t") for line in table.stdout.decode().splitlines()[1:])
    return sum(float(row[10]) >= 80 and len(row[11].strip()) >= 3 for row in rows)


def _recipe(photos: Sequence[Path], folder: Path) -> None:
    """Divide by the photo's 7×7 dilation, median-blurred over 21 pixels."""
    import cv2

    folder.mkdir(exist_ok=True)
    for photo in photos:
        pixels = np.asarray(cv2.imread(str(photo)))
        paper = cv2.medianBlur(cv2.dilate(pixels, np.ones((7, 7), np.uint8)), 21)
        cv2.imwrite(str(folder / f"{photo.stem}.png"), cv2.divide(pixels, paper, scale=255))


def _words(case: str, photos: Sequence[Path], scratch: Path, settings: Settings) -> Comparison:
    untouched = np.array([words_read(photo) for photo in photos])

    def quality(folder: Path) -> Callable[[object], str]:
        def describe(_: object) -> str:
            words = np.array([words_read(page) for page in list_images(folder)])
            worse = (words < 0.9 * untouched).sum()
            return f"{words.sum():,} words ({untouched.sum():,} untouched); {worse} pages lose over 10%"

        return describe

    scan = command("scan", *photos, "-o", scratch / "scan", "--overwrite", "--device", settings.device)
    recipe = partial(_recipe, photos, scratch / "recipe")
    return Comparison(
        "scan",
        case,
        [
            Contender("command line", scan, quality(scratch / "scan"), items=len(photos)),
            Contender("OpenCV recipe", recipe, quality(scratch / "recipe"), peer=True, items=len(photos)),
        ],
    )


def _folder(photos: Sequence[Path], scratch: Path, settings: Settings) -> Comparison:
    count, folder, pdf = 2 if settings.quick else FOLDER_PAGES, scratch / "folder", scratch / "pages.pdf"
    folder.mkdir()
    for index in range(count):
        shutil.copyfile(photos[index % len(photos)], folder / f"{index}.jpg")
    contenders = [
        Contender(
            f"command line, {mode}",
            command("scan", folder, "-o", pdf, "--mode", mode, "--overwrite", "--device", settings.device),
            lambda _: f"{pdf.stat().st_size / count / 1000:,.0f} KB a page",
            items=count,
        )
        for mode in ("colour", "bw")
    ]
    with Image.open(photos[0]) as photo:
        megapixels = photo.width * photo.height / 1e6
    return Comparison("scan", f"{count} photos of {megapixels:.2g} megapixels to one PDF", contenders)
