"""EXR's attributes, and its writer."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio

from intrinsic_torch.io.exif import attributes_to_exif, exif_to_attributes
from intrinsic_torch.io.names import utf8_name
from intrinsic_torch.io.picture import Metadata, Picture
from intrinsic_torch.io.profiles import is_srgb
from intrinsic_torch.io.spaces import unless_srgb, with_named_space

# These describe how a file was stored, not what it shows.
STORAGE_ATTRIBUTES = ("oiio:", "openexr:", "compression", "Orientation")
LAYOUT = ("channelnames", "x", "y", "full_x", "full_y", "full_width", "full_height")


def exr_metadata(spec: Any) -> Metadata:
    data_channels = _data_channels(spec.channelnames)
    attributes = {
        attribute.name: (str(attribute.type), attribute.value)
        for attribute in spec.extra_attribs
        if not attribute.name.startswith(STORAGE_ATTRIBUTES)
        and isinstance(attribute.value, str | int | float | tuple)  # The rest are opaque bytes.
    }
    metadata = Metadata(
        primaries=unless_srgb(spec.getattribute("chromaticities", "float[8]")),
        exif=attributes_to_exif(attributes),
        premultiplied=not data_channels,
        data_channels=data_channels,
        exr_attributes=attributes,
        exr_layout={name: getattr(spec, name) for name in LAYOUT},
    )
    return with_named_space(metadata, spec.get_string_attribute("colorInteropID"))


def _data_channels(names: Sequence[str]) -> int:
    """Only its name, after that of its layer, tells what a channel holds."""
    kinds = [name.rpartition(".")[2].lower() for name in names]
    colours = 3 if kinds[:3] in (["r", "g", "b"], ["red", "green", "blue"]) else 1
    return 0 if kinds[colours:] in (["a"], ["alpha"]) else len(kinds) - colours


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
    if metadata.data_channels:
        colours = "RGB" if channels - metadata.data_channels == 3 else "Y"
        spec.channelnames = (*colours, *(f"extra{number}" for number in range(metadata.data_channels)))
        spec.alpha_channel = -1
    elif channels == 2:
        spec.channelnames, spec.alpha_channel = ("Y", "A"), 1
    for name, value in metadata.exr_layout.items():
        setattr(spec, name, value)
    for name, (kind, value) in (exif_to_attributes(metadata.exif) | metadata.exr_attributes).items():
        with suppress(
            TypeError, RuntimeError
        ):  # An attribute of a damaged file, with a type that is no type.
            spec.attribute(name, kind, value)
    if is_srgb(metadata):
        spec["colorInteropID"] = "srgb_rec709_scene"
    elif metadata.primaries and "colorInteropID" not in metadata.exr_attributes:
        spec.attribute("chromaticities", "float[8]", metadata.primaries)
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
