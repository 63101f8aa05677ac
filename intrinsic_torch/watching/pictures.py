"""The picture of an event."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from intrinsic_torch.io.images import write_image
from intrinsic_torch.io.picture import convert_depth

COLOUR = (255, 40, 40)


def save_picture(folder: Path, event: dict[str, Any], frame: np.ndarray) -> Path:
    """Write the (H, W, 3) frame with a line around the event's box."""
    pixels = convert_depth(frame, np.dtype(np.uint8))
    left, top, width, height = event["box"]
    line, marked = max(2, max(pixels.shape) // 400), pixels.copy()
    marked[max(top - line, 0) : top + height + line, max(left - line, 0) : left + width + line] = COLOUR
    inside = np.s_[top : top + height, left : left + width]
    marked[inside] = pixels[inside]
    moment = re.sub("[-:]", "", event["clock"][:19])
    path = folder / f"{event['source'][:100].lstrip('.')}-{moment}Z-{event['id']}.jpg"
    write_image(path, marked)
    return path
