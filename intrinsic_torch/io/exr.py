"""EXR's attributes, and its writer."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio

from intrinsic_torch.io.exif import attributes_to_exif, exif_to_attributes
from intrinsic_torch.io.names import utf8_name
from intrinsic_torch.io.picture import Metadata, Picture

# These describe how a file was stored, not what it shows.
STORAGE_ATTRIBUTES = ("oiio:", "openexr:", "compression", "Orientation")
LAYOUT = ("channelnames", "x", "y", "full_x", "full_y", "full_width", "full_height")


def exr_metadata(spec: Any) -> Metadata:
    attributes = {
        attribute.name: (str(attribute.type), attribute.value)
        for attribute in spec.extra_attribs
        if not attribute.name.startswith(STORAGE_ATTRIBUTES)
        and isinstance(attribute.value, str | int | float | tuple)  # The rest are opaque bytes.
    }
    return Metadata(
        gamma=None if spec.get_string_attribute("oiio:ColorSpace").startswith("srgb") else 1.0,
        exif=attributes_to_exif(attributes),
        premultiplied=True,
        exr_attributes=attributes,
        exr_layout={name: getattr(spec, name) for name in LAYOUT},
    )


def write_exr(path: Path, picture: Picture) -> None:
    pixels = np.ascontiguousarray(np.atleast_3d(picture.pixels))
    with utf8_name(path) as name:
        writer: Any = oiio.ImageOutput.create("exr")
        written = writer.open(name, _spec(picture)) and writer.write_image(pixels)
        writer.close()
        # On a full disk the writer can report success, so only reading the last row back tells.
        whole = written and not writer.geterror() and _has_last_row(name)
    if not whole:
        raise OSError("the file came out incomplete; is there space on the disk?")


def _spec(picture: Picture) -> Any:
    metadata = picture.metadata
    height, width, channels = np.atleast_3d(picture.pixels).shape
    spec = oiio.ImageSpec(width, height, channels, "half" if picture.pixels.dtype == np.float16 else "float")
    if channels == 2:
        spec.channelnames, spec.alpha_channel = ("Y", "A"), 1
    for name, value in metadata.exr_layout.items():
        setattr(spec, name, value)
    for name, (kind, value) in (exif_to_attributes(metadata.exif) | metadata.exr_attributes).items():
        with suppress(
            TypeError, RuntimeError
        ):  # An attribute of a damaged file, with a type that is no type.
            spec.attribute(name, kind, value)
    if metadata.gamma is None:
        spec["oiio:ColorSpace"] = "srgb_rec709_scene"
    # The low bits of full floats are noise, which takes long to compress and hardly shrinks.
    spec["compression"] = "zip:1" if picture.pixels.dtype == np.float16 else "none"
    return spec


def _has_last_row(name: str) -> bool:
    reader = oiio.ImageInput.open(name)
    if reader is None:
        oiio.geterror()
        return False
    row = reader.read_scanline(reader.spec().y + reader.spec().height - 1, 0)
    complaint = reader.geterror()
    reader.close()
    return row is not None and not complaint
