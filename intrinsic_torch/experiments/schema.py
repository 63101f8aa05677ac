"""The settings that every experiment has, and the check of a composed config against its dataclass."""

import dataclasses
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from intrinsic_torch.data.splits import SPLITS
from intrinsic_torch.errors import InputError

Value = TypeVar("Value")


def bounded(default: Value, low: float, high: float = math.inf) -> Value:
    """A dataclass field for a number (or None) from `low` to `high`."""
    wanted = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
    return field(default=default, metadata={"wanted": wanted, "accepts": lambda value: low <= value <= high})


def positive(default: Value) -> Value:
    """A dataclass field for a number (or None) above zero."""
    return field(default=default, metadata={"wanted": "above 0", "accepts": lambda value: value > 0})


def one_of(default: Value, choices: Collection[Any]) -> Value:
    """A dataclass field with a fixed set of values, since OmegaConf has no `Literal`."""
    wanted = "one of " + ", ".join(map(str, choices))
    return field(default=default, metadata={"wanted": wanted, "accepts": lambda value: value in choices})


@dataclass
class DataConfig:
    name: str = MISSING
    root: str | None = None  # a public set is downloaded when this is not given
    split: str = one_of("test", SPLITS)  # the one that is scored
    limit: int | None = positive(None)  # use only this many examples of each split
    linear: bool = False  # your own shading images are in linear light, whatever their profiles say
    fold: int = one_of(1, (1, 2))  # MIT: the fold to train on; the other is the test set
    all_lights: bool = False  # MIT: also train on each object's ten other lights


@dataclass
class ExperimentConfig:
    kind: str = MISSING  # the module of `intrinsic_torch.experiments` that runs it
    name: str = MISSING
    seed: int = bounded(0, 0, 2**31)
    device: str = "auto"
    init: str | None = None  # train: the model to start from
    checkpoint: str | None = None  # evaluate: the model to score, instead of the shipped one
    data: DataConfig = field(default_factory=DataConfig)


Config = TypeVar("Config", bound=ExperimentConfig)


def validate(schema: type[Config], composed: DictConfig) -> Config:
    """Build `schema` from a composed config. An unknown key or a bad value raises with the key's name."""
    try:
        config = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), composed))
    except ConfigKeyError as error:
        known = ", ".join(item.name for item in dataclasses.fields(cast(Any, error.object_type or schema)))
        raise InputError(f"{error.full_key}: no such setting; beside it are {known}") from error
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key or 'the settings'}: {str(error).splitlines()[0]}") from error
    _check_values(config, prefix="")
    return cast(Config, config)


def _check_values(config: Any, prefix: str) -> None:
    for item in dataclasses.fields(config):
        key, value = prefix + item.name, getattr(config, item.name)
        if dataclasses.is_dataclass(value):
            _check_values(value, f"{key}.")
        elif isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{key}: must be a finite number, not {value}")
        elif value is not None and "accepts" in item.metadata and not item.metadata["accepts"](value):
            raise InputError(f"{key}: must be {item.metadata['wanted']}, not {value}")
