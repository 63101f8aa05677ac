"""Compose a config with Hydra, and hand it to the recipe that its `kind` names."""

import argparse
import importlib
import os
import shlex
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import hydra
import torch
import torch.distributed as dist
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from intrinsic_torch.data.sets import DATA_SETS
from intrinsic_torch.devices import resolve_device, shared_device
from intrinsic_torch.errors import InputError, IntrinsicError
from intrinsic_torch.experiments.dashboard import Dashboard
from intrinsic_torch.experiments.locations import CONFIGS, experiments, program
from intrinsic_torch.experiments.overrides import command_line, for_hydra, quoted
from intrinsic_torch.experiments.run import Run, as_yaml
from intrinsic_torch.experiments.schema import ExperimentConfig, validate
from intrinsic_torch.experiments.user_files import search_path
from intrinsic_torch.training.workers import process_group, worker_count, worker_device, worker_rank


def launch(command: str, arguments: argparse.Namespace) -> None:
    """Run once, sweep, or only print the settings."""
    overrides = [for_hydra(override, arguments.multirun) for override in arguments.overrides]
    options = []
    if arguments.config_dir:
        options = ["--config-dir", str(arguments.config_dir)]
        overrides.append(f"hydra.searchpath=[{quoted(search_path(arguments.config_dir))}]")
    programs = {each: " ".join([program(each), *map(shlex.quote, options)]) for each in ("train", "evaluate")}
    for name in DATA_SETS:
        ConfigStore.instance().store(name, {"name": name}, group="data")
    # Not `@hydra.main`: it takes over the process's arguments and errors, and fails on Python 3.14.
    with hydra.initialize_config_dir(str(CONFIGS), job_name=command, version_base="1.3"):
        app = GlobalHydra.instance().hydra
        assert app is not None
        try:
            if arguments.multirun:
                app.multirun(command, Job(command, programs), overrides)
                return
            # Checked before Hydra makes a folder for the run.
            composed = app.compose_config(command, overrides, RunMode.RUN)
            HydraConfig.instance().set_config(composed)
            _, config = experiment_of(command, composed)
            if arguments.cfg:
                print(as_yaml(config), end="")
                return
            with process_group(_device(config.device)):
                job = Job(command, programs, arguments.overrides)
                overrides += _one_folder(composed.hydra.run.dir)
                if failure := app.run(command, job.attempt, overrides).return_value:
                    raise failure
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_one_line(error)) from error
        except OSError as error:
            raise InputError(f"{error.filename or 'the run folder'}: {error.strerror or error}") from error


def experiment_of(command: str, composed: DictConfig) -> tuple[ModuleType, ExperimentConfig]:
    """The module that runs a composed config, and the config as that module's checked dataclass."""
    kind = composed.get("kind")
    if kind is None:
        raise InputError(f"choose an experiment with experiment=NAME: {', '.join(experiments())}")
    module = _recipe(str(kind))
    config = validate(
        module.Config, OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    )
    unused, meant = ("checkpoint", "init") if command == "train" else ("init", "checkpoint")
    if getattr(config, unused) is not None:
        raise InputError(f"{unused}: {command} takes its model from {meant}=MODEL")
    return module, config


def _recipe(kind: str) -> ModuleType:
    """One of ours, or a user's own module beside this one."""
    for name in (f"{__package__}.recipes.{kind}", f"{__package__}.{kind}"):
        if kind.isidentifier() and find_spec(name):
            module = importlib.import_module(name)
            if all(hasattr(module, each) for each in ("Config", "train", "evaluate")):
                return module
    raise InputError(f"kind: there is no kind of experiment called {kind}")


@dataclass
class Job:
    """What Hydra calls for each run. Launchers send it to other processes, so it holds only text."""

    command: str
    programs: dict[str, str]  # how the user starts each command
    typed: list[str] | None = None  # the overrides as the user gave them; a sweep's jobs each have their own

    def __call__(self, composed: DictConfig) -> None:
        module, config = experiment_of(self.command, composed)
        folder, is_main = Path(HydraConfig.get().runtime.output_dir), worker_rank() == 0
        run = Run(folder, _device(config.device), Dashboard(folder, is_main), is_main)
        torch.manual_seed(config.seed)
        try:
            run.record_config(self.command, config)
            run.say(f"Running {config.name} on {run.device}, in {folder}")
            run.report(getattr(module, self.command)(config, run))
        except KeyboardInterrupt:
            if self.command == "train" and is_main:
                resume = self._command_line("train", f"hydra.run.dir={folder}")
                print(f"\nInterrupted. To resume:\n  {resume}", file=sys.stderr)
            raise
        finally:
            run.dashboard.close()
        if self.command == "train":
            score = self._command_line("evaluate", f"checkpoint={run.model_path}", without="init")
            run.say(f"Saved {run.model_path}. To score it:\n  {score}")

    def attempt(self, composed: DictConfig) -> Exception | None:
        """Return an expected error: raised, it would get a second line from Hydra."""
        try:
            self(composed)
        except IntrinsicError as error:
            return error
        except OSError as error:
            return InputError(
                f"{error.filename or HydraConfig.get().runtime.output_dir}: {error.strerror or error}"
            )
        return None

    def _command_line(self, command: str, extra: str, without: str | None = None) -> str:
        overrides = self.typed or [each.removeprefix("++") for each in HydraConfig.get().overrides.task]
        return command_line(self.programs[command], [*overrides, extra], without)


def _device(name: str) -> torch.device:
    if worker_count() == 1:
        return resolve_device(name)
    return worker_device(shared_device(name, int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))


def _one_folder(folder: str) -> list[str]:
    """Overrides that put all `torchrun` workers in the first one's folder, whose name may hold the time."""
    if worker_count() == 1:
        return []
    shared: list[Any] = [folder]
    dist.broadcast_object_list(shared)
    return [
        f"hydra.run.dir={quoted(shared[0])}",
        *(["hydra.output_subdir=null"] if worker_rank() else []),
    ]


def _one_line(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"{group}: there is no {name}; choose from {', '.join(error.options)}"
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, OverrideParseException):
        return f"{error.override.removeprefix('++')}: not a KEY=VALUE setting ({first_line})"
    return first_line
