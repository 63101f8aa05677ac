"""One run of an experiment: its folder, its device, and what it leaves behind."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import yaml

from intrinsic_torch.errors import InputError
from intrinsic_torch.experiments.dashboard import Dashboard
from intrinsic_torch.experiments.schema import ExperimentConfig
from intrinsic_torch.io.atomic import write_bytes

Metrics = dict[str, dict[str, float]]  # {method: {metric: number}}


@dataclass
class Run:
    folder: Path
    device: torch.device
    dashboard: Dashboard
    is_main: bool = True  # under torchrun, only the first worker writes and prints

    @property
    def model_path(self) -> Path:
        """Where training leaves its result."""
        return self.folder / "model.safetensors"

    @property
    def state_folder(self) -> Path:
        """Where training keeps what it needs to resume."""
        return self.folder / "state"

    def say(self, message: str) -> None:
        if self.is_main:
            print(message, flush=True)

    def model_to_score(self, config: ExperimentConfig, shipped: str) -> str:
        """The checkpoint, or else the `shipped` model, and a word to the user that it is that one."""
        if config.checkpoint is None:
            self.say(f"No checkpoint given: scoring the shipped model, {shipped}.")
        return config.checkpoint or shipped

    def record_config(self, command: str, config: ExperimentConfig) -> None:
        """Write the resolved config, unless that would mix this run with another one's training."""
        path = self.folder / "config.yaml"
        holds_training = self.model_path.exists() or any(self.state_folder.glob("[!.]*"))
        if holds_training and command == "evaluate":
            path = self.folder / "evaluate_config.yaml"
        elif holds_training:
            self._require_same_settings(path, config)
        if self.is_main:
            write_bytes(path, as_yaml(config).encode())
        self.dashboard.begin(dict(_flatten(dataclasses.asdict(config))))

    def report(self, metrics: Metrics) -> None:
        """Write `metrics.json` and print it as a table."""
        if not self.is_main:
            return
        write_bytes(self.folder / "metrics.json", (json.dumps(metrics, indent=2) + "\n").encode())
        for method, scores in metrics.items():
            self.dashboard.scalars({f"scores/{method}/{name}": value for name, value in scores.items()})
        self.say(format_table(metrics))

    def _require_same_settings(self, path: Path, config: ExperimentConfig) -> None:
        advice = "give hydra.run.dir a new folder"
        if not path.is_file():
            raise InputError(f"{self.folder}: it already holds a model or training state: {advice}")
        before = dict(_flatten(yaml.safe_load(path.read_bytes())))
        for key, value in _flatten(yaml.safe_load(as_yaml(config))):
            if key not in ("device", "data.root", "data.photos") and before.get(key, value) != value:
                raise InputError(
                    f"{self.folder}: it holds a run with {key}={before[key]}, not {value}: "
                    f"resume with the same settings, or {advice}"
                )


def format_table(metrics: Metrics) -> str:
    """One row for each method.

    >>> print(format_table({"noisy": {"psnr": 28.131}, "model": {"psnr": 32.0, "ssim": 0.9}}))
    method   psnr  ssim
    noisy   28.13
    model      32   0.9
    """
    names = list(dict.fromkeys(name for scores in metrics.values() for name in scores))
    rows = [["method", *names]]
    rows += [[method, *(_number(scores.get(name)) for name in names)] for method, scores in metrics.items()]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in rows)
    return "\n".join(line.rstrip() for line in lines)


def as_yaml(config: ExperimentConfig) -> str:
    return yaml.safe_dump(dataclasses.asdict(config), sort_keys=False, allow_unicode=True)


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}"


def _flatten(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
