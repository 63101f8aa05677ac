"""Bringing an EXIF block up to date, in place: writing it anew would break the offsets in makers' notes."""

import re
import struct

import numpy as np
from PIL import ExifTags, Image

from intrinsic_torch.io.exif import ignoring_damage

Tag = ExifTags.Base
ENTRY = 12
INTEGERS = {3: "H", 4: "I"}
EMBEDDED_JPEG = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0\xe1\xfe].*?\xff\xd9", re.DOTALL)
THUMBNAIL_TAGS = ((Tag.JpegIFOffset, Tag.JpegIFByteCount), (Tag.StripOffsets, Tag.StripByteCounts))
SIZE_TAGS = ((Tag.ImageLength, Tag.ImageWidth), (Tag.ExifImageHeight, Tag.ExifImageWidth))
RESOLUTION_TAGS = ((Tag.XResolution, Tag.YResolution), (Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution))
PLACE_TAGS = (0x9214, 0xA214)  # The subject's area and location.


class _Directory:
    def __init__(self, block: bytearray, start: int | None = None) -> None:
        self.block, self.order = block, "<" if block.startswith(b"II") else ">"
        self.start: int = struct.unpack_from(self.order + "I", block, 4)[0] if start is None else start

    @property
    def end(self) -> int:
        """Where the link to the next directory lies."""
        return self.start + 2 + ENTRY * self._read("H", self.start)

    def get(self, tag: int) -> int | None:
        entry = self._find(tag)
        kind = entry and INTEGERS.get(self._read("H", entry + 2))
        return self._read(kind, entry + 8) if entry and kind else None

    def update(self, tag: int, value: int) -> None:
        if (entry := self._find(tag)) and self.get(tag) != value:
            kind = 3 if value < 2**16 else 4
            struct.pack_into(f"{self.order}HI4x", self.block, entry + 2, kind, 1)
            struct.pack_into(self.order + INTEGERS[kind], self.block, entry + 8, value)

    def swap(self, first: int, second: int) -> None:
        if (one := self._find(first)) and (other := self._find(second)):
            a, b = slice(one + 2, one + ENTRY), slice(other + 2, other + ENTRY)
            self.block[a], self.block[b] = self.block[b], self.block[a]

    def remove(self, tag: int) -> None:
        if entry := self._find(tag):
            self.block[entry : self.end + 4] = self.block[entry + ENTRY : self.end + 4] + bytes(ENTRY)
            struct.pack_into(self.order + "H", self.block, self.start, self._read("H", self.start) - 1)

    def _find(self, tag: int) -> int | None:
        entries = range(self.start + 2, min(self.end, len(self.block) - ENTRY + 1), ENTRY)
        return next((entry for entry in entries if self._read("H", entry) == tag), None)

    def _read(self, kind: str, place: int) -> int:
        return struct.unpack_from(self.order + kind, self.block, place)[0]


def exif_orientation(exif: bytes) -> int:
    with ignoring_damage():
        orientation = _Directory(bytearray(exif)).get(Tag.Orientation)
        if orientation and orientation <= 8:
            return orientation
    return 1


def update_exif(exif: bytes, size: tuple[int, int], orientation: int) -> bytes:
    """The block for a processed picture of `size`, to which `orientation` has been applied."""
    block = bytearray(EMBEDDED_JPEG.sub(lambda preview: bytes(len(preview[0])), exif))
    with ignoring_damage():
        main = _Directory(block)
        main.update(Tag.Orientation, 1)
        _update_geometry(main, size, orientation)
        struct.pack_into("4x", block, main.end)  # Unlinks the thumbnail.
        if camera := main.get(ExifTags.IFD.Exif):
            _update_geometry(_Directory(block, camera), size, orientation)
    with ignoring_damage():
        _erase_thumbnail(block, exif)
    return bytes(block)


def _update_geometry(directory: _Directory, size: tuple[int, int], orientation: int) -> None:
    for tags in SIZE_TAGS:
        for tag, side in zip(tags, size, strict=True):
            directory.update(tag, side)
    for pair in RESOLUTION_TAGS if orientation >= 5 else ():
        directory.swap(*pair)
    for place in PLACE_TAGS if orientation > 1 else ():
        directory.remove(place)


def _erase_thumbnail(block: bytearray, original: bytes) -> None:
    tags = Image.Exif()
    tags.load(original)
    thumbnail = tags.get_ifd(ExifTags.IFD.IFD1)
    for offsets, lengths in THUMBNAIL_TAGS:
        starts, counts = (np.atleast_1d(thumbnail.get(tag, ())).tolist() for tag in (offsets, lengths))
        for start, count in zip(starts, counts, strict=True):
            if start > _Directory(block).end:
                block[start : start + count] = bytes(count) if start + count < len(block) else b""
