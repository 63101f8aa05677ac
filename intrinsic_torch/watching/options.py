"""What counts as an event."""

import math
from dataclasses import dataclass
from typing import Any

from intrinsic_torch.errors import InputError

PATIENCE = 10.0


@dataclass(frozen=True)
class Options:
    """See `watch`."""

    ignore: Any = None
    min_area: float | None = None
    sensitivity: float = 1.0
    patience: float = PATIENCE
    ignore_name: str = "the mask"

    def __post_init__(self) -> None:
        for name in ("min_area", "sensitivity", "patience"):
            if not 0 <= (value := getattr(self, name) or 0) < math.inf:
                raise InputError(f"{name} is a number, zero or more, not {value}")
        if self.ignore is not None and self.ignore.ndim != 2:
            raise InputError(f"ignore is an (H, W) mask, not {self.ignore.shape}")
