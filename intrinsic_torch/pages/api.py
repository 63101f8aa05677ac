"""From a photo of a page to a finished page."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from intrinsic_torch.devices import full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.images.layouts import unpack
from intrinsic_torch.models import device_for
from intrinsic_torch.pages.finishing import finish
from intrinsic_torch.pages.geometry import Flattening, levelled, rectified, straightened
from intrinsic_torch.pages.network import predict
from intrinsic_torch.pages.outline import find_outline
from intrinsic_torch.pages.skew import mark_places, text_slope
from intrinsic_torch.pages.warping import as_floats, shrunk, size_for, warp

MODES = ("colour", "grey", "bw")
PREVIEW_PIXELS = 600_000
SMALLEST_SIDE = 32
"""A preview with a shorter side is not searched for a page."""
LARGEST_PAGE = 2067 * 2923
"""A4 at 250 dots an inch."""
LARGEST_ZOOM = 2.0
SMALL_PAGE = 3_000_000
"""Below this, strokes are so thin that they repay the slower interpolation."""


def scan(
    image: Any, crop: bool = True, mode: str = "colour", *, device: str | torch.device | None = None
) -> Any:
    """The page in a photo: cropped, seen square on, without shadows and on white paper.

    `image` is an sRGB NumPy array `(H, W[, C])`, a tensor `([1,] C, H, W)` or a Pillow image. The page has
    its type and dtype, no more pixels, and no alpha or gradient. In `mode` "grey" or "bw" it has one channel.
    With no clear outline, the whole picture is kept and its lines of text are levelled. Without `crop`, it
    keeps its size and angle. The shadows are found on `device`.
    """
    if mode not in MODES:
        raise InputError(f"mode is one of {', '.join(MODES)}, not {mode!r}")
    if isinstance(image, Image.Image):  # The page has no EXIF to say which way is up.
        image = ImageOps.exif_transpose(image)
    unpacked = unpack(image)
    if len(unpacked.pixels) > 1:
        raise InputError(f"pages differ in size, so scan one photo at a time, not {len(unpacked.pixels)}")
    photo = unpacked.pixels.detach().float().cpu()
    photo = photo / photo.max().clamp_min(1)
    if unpacked.alpha is not None:
        photo = torch.ones(()).lerp(photo, unpacked.alpha.detach().float().cpu().clamp(0, 1))
    page = scan_pixels(photo, crop, mode, device_for(image, None, device))
    return unpack(_blank_like(image, *page.shape[1:])).restore(page)


def _blank_like(image: Any, channels: int, height: int, width: int) -> Any:
    if isinstance(image, Tensor):
        return image.new_zeros((1, channels, height, width)[-image.ndim :])
    if isinstance(image, np.ndarray):
        has_axis = channels > 1 or image.shape[2:] == (1,)
        return np.zeros((height, width, channels)[: 2 + has_axis], image.dtype)
    grey = image.mode if image.mode[0] in "IF" else "L"
    return Image.new("RGB" if channels > 1 else grey, (width, height))


def scan_pixels(photo: Tensor, crop: bool, mode: str, device: torch.device) -> Tensor:
    """`scan` for one (1, 1 or 3, H, W) photo of bytes or float32 on the CPU. Grey pages have one channel."""
    with torch.no_grad(), full_precision(device), full_precision(photo.device):
        page, kept = _flat_page(photo) if crop else (photo, torch.ones(1, 1, 1, 1))
        return finish(page, kept, mode, device)


def _flat_page(photo: Tensor) -> tuple[Tensor, Tensor]:
    """The page square on, and a small mask of it."""
    preview = as_floats(shrunk(photo, PREVIEW_PIXELS)).clamp_(0, 1)
    flat, kept = locate(preview.expand(-1, 3, -1, -1))
    # Resampling a page that is flat already would only blur it.
    if kept.all() and np.array_equal(flat.homography, np.eye(3)) and not flat.drops.any():
        return shrunk(photo, LARGEST_PAGE), torch.ones(1, 1, 1, 1)
    pixels, extent = photo[0, 0].numel(), np.array(kept.shape[::-1])
    covered = flat.size.prod() / kept.size * pixels
    # Small print is read better when enlarged, by eye and by OCR.
    size = size_for(flat.size[::-1], min(pixels, LARGEST_PAGE, LARGEST_ZOOM**2 * covered))
    zoom = math.sqrt(math.prod(size) / covered)

    def source_of(places: np.ndarray) -> np.ndarray:
        return flat.in_preview(places) / extent

    def framed(places: np.ndarray) -> np.ndarray:
        return (flat.in_preview(places) + 1) / (extent + 2)

    if zoom < 0.7:
        photo = shrunk(photo, pixels * zoom**2)
    mask = warp(torch.from_numpy(np.pad(kept, 1))[None, None].float(), framed, size_for(size, kept.sum()))
    return warp(photo, source_of, size, "bicubic" if math.prod(size) < SMALL_PAGE else "bilinear"), mask


def locate(preview: Tensor) -> tuple[Flattening, np.ndarray]:
    """How to flatten the preview, and the part of it to keep."""
    height, width = preview.shape[2:]
    whole = np.ones((height, width), bool)
    if min(height, width) < SMALLEST_SIDE:
        return levelled((width, height), 0), whole
    marks = mark_places(preview)
    page, writing = predict(preview)
    outline = find_outline(preview, page.numpy(), writing.numpy())
    if outline and (flat := rectified(outline, marks[outline.kept[*marks.astype(int).T[::-1]]])):
        kept = outline.kept
    else:
        flat, kept = levelled((width, height), text_slope(marks)), whole
    return straightened(flat, preview, kept, writing), kept
