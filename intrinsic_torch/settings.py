"""Dataclass fields that state which values they take, and the check that holds settings to them."""

import copy
import dataclasses
import math
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from intrinsic_torch.errors import InputError

Value = TypeVar("Value")


def limited(default: Value, wanted: str, accepts: Callable[[Any], bool]) -> Value:
    """A field that takes None, or what it `accepts`, or a list of such values."""
    metadata = {"wanted": wanted, "accepts": accepts}
    return dataclasses.field(default_factory=lambda: copy.copy(default), metadata=metadata)


def bounded(default: Value, low: float, high: float = math.inf) -> Value:
    wanted = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
    return limited(default, wanted, lambda value: low <= value <= high)


def positive(default: Value) -> Value:
    return limited(default, "above 0", lambda value: value > 0)


def one_of(default: Value, choices: Collection[Any]) -> Value:
    """In place of `Literal`, which OmegaConf cannot read."""
    return limited(default, "one of " + ", ".join(map(str, choices)), lambda value: value in choices)


def check(settings: Any, prefix: str = "") -> None:
    """Raise, with its full key, at the first bad value in nested dataclasses."""
    for field in dataclasses.fields(settings):
        key, held = prefix + field.name, getattr(settings, field.name)
        for value in held if isinstance(held, list) else [held]:
            if isinstance(value, dict):
                for name, each in value.items():
                    if dataclasses.is_dataclass(each):
                        check(each, f"{key}.{name}.")
            elif dataclasses.is_dataclass(value):
                check(value, f"{key}.")
            elif isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{key}: must be a finite number, not {value}")
            elif value is not None and field.metadata and not field.metadata["accepts"](value):
                raise InputError(f"{key}: must be {field.metadata['wanted']}, not {value}")
