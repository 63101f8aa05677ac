"""The settings that every experiment has, and the check of a composed config against its dataclass."""

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from intrinsic_torch.data.sets import DataConfig
from intrinsic_torch.errors import InputError
from intrinsic_torch.settings import bounded, check


@dataclass
class ExperimentConfig:
    kind: str = MISSING  # the module of `recipes` that runs it
    name: str = MISSING
    seed: int = bounded(0, 0, 2**31)
    device: str = "auto"
    init: str | None = None  # train: the model to start from
    checkpoint: str | None = None  # evaluate: the model to score, instead of the shipped one
    data: DataConfig = MISSING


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
    check(config)
    return cast(Config, config)
