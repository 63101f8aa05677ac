"""What the numbers in a caller's array or tensor stand for."""

from typing import Any

import numpy as np
import torch

from intrinsic_torch.errors import InputError


def integer_limits(dtype: Any) -> tuple[float, float] | None:
    """The range of a NumPy or torch integer type, as floats that lie inside it. None for floats."""
    is_torch = isinstance(dtype, torch.dtype)
    if dtype.is_floating_point if is_torch else dtype.kind == "f":
        return None
    if (dtype == torch.bool or dtype.is_complex) if is_torch else dtype.kind not in "ui":
        raise InputError(f"pixels are integers or floats, not {dtype}")
    info = torch.iinfo(dtype) if is_torch else np.iinfo(dtype)
    # The largest 64-bit values round up.
    top = float(info.max)
    return float(info.min), top if top <= info.max else float(np.nextafter(top, 0))


def white_level(dtype: Any) -> float:
    """The value that stands for white: integers span their type's range, and floats 0 to 1."""
    limits = integer_limits(dtype)
    return 1.0 if limits is None else limits[1]
