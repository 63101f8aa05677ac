"""Colour spaces that files give by a number or a name, as a gamma and primaries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intrinsic_torch.io.picture import Metadata

D65 = (0.3127, 0.329)
ACES_WHITE = (0.32168, 0.33767)
SRGB = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, *D65)
BT2020 = (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *D65)
DISPLAY_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *D65)

# The code points of ITU-T H.273, where 2 is "unspecified".
PRIMARIES = {
    1: SRGB,
    2: SRGB,
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06, *D65),
    6: (0.63, 0.34, 0.31, 0.595, 0.155, 0.07, *D65),
    9: BT2020,
    12: DISPLAY_P3,
}
# Stills with a video camera's curve (1, 6, 14, 15) are shown as sRGB.
GAMMAS: dict[int, float | None] = {**dict.fromkeys((1, 2, 6, 13, 14, 15)), 4: 2.2, 5: 2.8, 8: 1.0}
HDR_CURVES = {16: "PQ", 18: "HLG"}

# The two halves of EXR's colorInteropID, as in lin_ap1_scene.
NAMED_GAMMAS = {"lin": 1.0, "srgb": None, "g18": 1.8, "g22": 2.2, "g24": 2.4}
NAMED_PRIMARIES = {
    "rec709": SRGB,
    "rec2020": BT2020,
    "p3d65": DISPLAY_P3,
    "adobergb": (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *D65),
    "ap0": (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, *ACES_WHITE),
    "ap1": (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, *ACES_WHITE),
}


def unless_srgb(primaries: Sequence[float] | None) -> tuple[float, ...] | None:
    """Chromaticities as `Metadata` holds them. Files round sRGB's in many ways, and some write zeros."""
    if primaries is None or len(primaries) != 8 or not any(primaries):
        return None
    return None if np.allclose(primaries, SRGB, rtol=0, atol=0.002) else tuple(primaries)


def with_code_points(metadata: Metadata, primaries: int, transfer: int, full_range: bool = True) -> Metadata:
    """`metadata` in the space of these code points. One that no profile can state is kept as PNG's chunk."""
    metadata = replace(metadata, gamma=GAMMAS.get(transfer), primaries=unless_srgb(PRIMARIES.get(primaries)))
    if primaries in PRIMARIES and transfer in GAMMAS and full_range:
        return metadata
    name = f"HDR ({HDR_CURVES[transfer]})" if transfer in HDR_CURVES else f"CICP {primaries}/{transfer}"
    chunks = [chunk for chunk in metadata.png_chunks if chunk[0] != b"cICP"]
    chunks.append((b"cICP", bytes([primaries, transfer, 0, full_range])))
    return replace(metadata, foreign_space=name, png_chunks=tuple(chunks))


def with_named_space(metadata: Metadata, name: str) -> Metadata:
    """`metadata` in the space that an EXR file names. One without a name is linear."""
    if name in ("", "data", "unknown"):
        return replace(metadata, gamma=1.0)
    curve, gamut, *_ = *name.split("_"), ""
    if curve not in NAMED_GAMMAS or gamut not in NAMED_PRIMARIES:
        return replace(metadata, foreign_space=name)
    primaries = metadata.primaries or unless_srgb(NAMED_PRIMARIES[gamut])
    return replace(metadata, gamma=NAMED_GAMMAS[curve], primaries=primaries)
