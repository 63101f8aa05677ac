"""The user's own YAML files, as editors save them. A fault in one gets a line that names the file."""

import re
from pathlib import Path

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from intrinsic_torch.errors import InputError

PACKAGE = re.compile(r"^[ \t]*#[ \t]*@package[ \t]+(\S+)", re.MULTILINE)


def search_path(folder: Path) -> str:
    """The entry for Hydra's search path that reads `folder`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; --config-dir takes the one that holds experiment/")
    Plugins.instance().register(UserFiles)
    return f"{UserFiles.scheme()}://{folder.resolve()}"


class UserFiles(FileConfigSource):
    """Hydra's own reader overlooks an `@package` line that follows a comment or a byte-order mark."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        is_experiment = config_path.startswith("experiment/")
        try:
            text = path.read_text(encoding="utf-8-sig")
            config = _settings(text, may_be_empty=not is_experiment)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from error
        except yaml.MarkedYAMLError as error:
            place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            cause = "a tab, where YAML takes only spaces" if _is_at_tab(error, text) else error.problem
            raise InputError(f"{path}{place}: {cause}") from error
        except (yaml.YAMLError, OmegaConfBaseException, InputError) as error:
            raise InputError(f"{path}: {str(error).splitlines()[0]}") from error
        stated = PACKAGE.search(text)
        # An experiment's settings have no meaning anywhere but at the top.
        package = stated[1] if stated else "_global_" if is_experiment else None
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", config, {"package": package})


def _settings(text: str, may_be_empty: bool) -> DictConfig:
    top = yaml.compose(text, yaml.SafeLoader)
    if not (isinstance(top, yaml.MappingNode) or (top is None and may_be_empty)):
        raise InputError("expected settings, as lines of `key: value`")
    config = OmegaConf.create(text)
    assert isinstance(config, DictConfig)
    if "defaults" in config and not OmegaConf.is_list(config.defaults):
        raise InputError("defaults: expected a list, such as [denoise, _self_]")
    return config


def _is_at_tab(error: yaml.MarkedYAMLError, text: str) -> bool:
    return error.problem_mark is not None and text.startswith("\t", error.problem_mark.index)
