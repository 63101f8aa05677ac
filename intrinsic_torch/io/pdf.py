"""Read the pages of a PDF as pictures, and bind encoded pictures into one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.formats import check_pixel_count
from intrinsic_torch.io.picture import Picture

SUFFIX = ".pdf"
POINTS_PER_INCH = 72
DRAWN_DPI = 300
"""For a page that is more than a photo."""
MOST_DRAWN_PIXELS = 50_000_000
"""A larger page is drawn smaller."""
MOST_PAGES = 5000


def is_pdf(path: Path) -> bool:
    """By the file's first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(5) == b"%PDF-"


def read_pdf(path: Path) -> Iterator[Picture]:
    """Each page as a viewer shows it, in sRGB, at the resolution of its photo. Use one thread at a time."""
    import pypdfium2 as pdfium

    try:
        with path.open("rb") as file, closing(pdfium.PdfDocument(file)) as document:
            if len(document) > MOST_PAGES:
                raise InputError(f"too long: {len(document):,} pages, and the limit is {MOST_PAGES:,}")
            document.init_forms()  # Or what was typed into a form would not be drawn.
            for index in range(len(document)):
                with closing(document[index]) as page:
                    drawing = page.render(_pixels_per_point(page), rev_byteorder=True)
                    pixels = drawing.to_numpy()[..., :3].copy()
                yield Picture(pixels)
    except pdfium.PdfiumError as error:
        cause = "it needs a password" if "password" in str(error) else "damaged or truncated PDF file"
        raise InputError(f"{path}: {cause}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _pixels_per_point(page: Any) -> float:
    """As fine as the page's finest part: text over a coarse background must not be drawn at its size."""
    from pypdfium2 import raw

    area, drawn = math.prod(page.get_size()), (DRAWN_DPI / POINTS_PER_INCH) ** 2
    densities = [drawn] if raw.FPDFPage_GetAnnotCount(page) else []
    for part in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_PATH]):
        if part.type == raw.FPDF_PAGEOBJ_IMAGE:
            check_pixel_count(pixels := math.prod(part.get_px_size()))
            left, bottom, right, top = part.get_bounds()
            covered = (right - left) * (top - bottom)
            densities.append(pixels / covered if covered > area / 4 else drawn)
        elif raw.FPDFTextObj_GetTextRenderMode(part) != raw.FPDF_TEXTRENDERMODE_INVISIBLE:  # OCR's is.
            densities.append(drawn)
    density = max(densities, default=drawn)
    # The drawing's size is rounded up, and one pixel too many would resample the photo.
    return math.sqrt(min(density, MOST_DRAWN_PIXELS / area)) * (1 - 1e-5)


def bound(pictures: Sequence[bytes]) -> bytes:
    """A PDF with a page for each JPEG or Group 4 TIFF, as large as its DPI says, and not encoded again."""
    import img2pdf

    return bytes(img2pdf.convert(list(pictures), engine=img2pdf.Engine.internal, nodate=True))
