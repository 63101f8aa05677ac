"""Bringing an XMP packet up to date for a processed picture."""

import re
from collections.abc import Iterator
from xml.dom import expatbuilder
from xml.dom.minidom import Attr, Element, Text
from xml.parsers.expat import ExpatError

# Each describes a part of the file that is not carried over: a clip, a gain or depth map, or a preview.
DROPPED_NAMESPACES = re.compile(
    r"ns\.google\.com/photos/(dd/|1\.0/(container|image|depthmap|audio|focus))"
    r"|ns\.adobe\.com/(hdr-gain-map|xmp/note|xap/1\.0/g/img)"
    r"|ns\.apple\.com/(HDRGainMap|pixeldatainfo|depthData)"
)
DROPPED_NAMES = re.compile(r"MotionPhoto.*|MicroVideo.*|Thumbnails")
PLACES = {"Regions", "RegionInfo", "ImageRegion", "SubjectArea", "SubjectLocation"}
RESOLUTIONS = (
    ("tiff:XResolution", "tiff:YResolution"),
    ("exif:FocalPlaneXResolution", "exif:FocalPlaneYResolution"),
)

Property = Attr | Element


def xmp_orientation(xmp: bytes) -> int:
    found = re.search(rb"""tiff:Orientation(?:=["']|>)([1-8])""", xmp)
    return int(found[1]) if found else 1


def update_xmp(xmp: bytes, size: tuple[int, int], orientation: int) -> bytes:
    """The packet for a processed picture of `size`, to which `orientation` has been applied.

    One that needs no change comes back as it is. One that is not XML cannot be checked, and is dropped.
    """
    try:
        # Without namespaces, because some programs leave the usual prefixes undeclared.
        document = expatbuilder.parseString(xmp.rstrip(b"\0"), namespaces=False)
        root = document.documentElement
        assert root is not None
        before = root.toxml()
    except (ExpatError, LookupError, ValueError, RecursionError):
        return b""
    _drop(root, turned=orientation > 1)
    _update(root, size, orientation)
    if root.toxml() == before:
        return xmp
    used = {node.nodeName.partition(":")[0] for node in _properties(root)}
    for node in list(_properties(root)):
        if node.nodeName.startswith("xmlns:") and node.nodeName.removeprefix("xmlns:") not in used:
            _remove(node)
    return "".join(node.toxml() for node in document.childNodes).encode()


def _drop(root: Element, turned: bool) -> None:
    prefixes = {
        node.name.removeprefix("xmlns:")
        for node in _properties(root)
        if isinstance(node, Attr) and node.name.startswith("xmlns:") and DROPPED_NAMESPACES.search(node.value)
    }
    for node in list(_properties(root))[1:]:
        prefix, _, name = node.nodeName.partition(":")
        if prefix in prefixes or DROPPED_NAMES.fullmatch(name) or (turned and name in PLACES):
            _remove(node)


def _update(root: Element, size: tuple[int, int], orientation: int) -> None:
    height, width = map(str, size)
    values = {
        "tiff:ImageLength": height,
        "tiff:ImageWidth": width,
        "exif:PixelYDimension": height,
        "exif:PixelXDimension": width,
    }
    texts = [
        (node.nodeName, text)
        for node in _properties(root)
        if isinstance(text := node if isinstance(node, Attr) else node.firstChild, Attr | Text)
    ]
    found = {name: text.nodeValue for name, text in texts}
    if orientation > 1:
        values["tiff:Orientation"] = "1"
    for x, y in RESOLUTIONS if orientation >= 5 else ():
        if x in found and y in found:
            values[x], values[y] = found[y], found[x]
    for name, text in texts:
        if name in values:
            text.nodeValue = values[name]


def _properties(root: Element) -> Iterator[Property]:
    """XMP lets any simple property be an attribute or an element."""
    for element in (root, *root.getElementsByTagName("*")):
        yield element
        yield from element.attributes.values()


def _remove(node: Property) -> None:
    if isinstance(node, Attr) and node.ownerElement:
        node.ownerElement.removeAttributeNode(node)
    elif isinstance(node, Element) and node.parentNode:
        node.parentNode.removeChild(node)
