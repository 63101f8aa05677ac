"""Pass the user's `key=value` arguments to Hydra so that they mean what they say."""

import re
import shlex

from hydra.core.override_parser.types import Quote, QuotedString

_GROUPS = {"experiment", "data"}
_PATHS = {
    "data.root",
    "data.photos",
    "init",
    "network_from",
    "checkpoint",
    "hydra.run.dir",
    "hydra.sweep.dir",
}


def for_hydra(override: str, sweep: bool = False) -> str:
    """Take paths as plain text, and leave it to the schema, not the YAML files, to know the keys.

    >>> for_hydra("data.root=photos (old)")
    "++data.root='photos (old)'"
    """
    key, equals, value = override.partition("=")
    is_hydras = key.startswith(("hydra.", "hydra/"))
    if equals and not (key in _GROUPS or is_hydras or key.startswith(("+", "~"))):
        key = f"++{key}"
    is_hydra_syntax = value.startswith(("'", '"')) or value == "null" or (sweep and "," in value)
    if key.lstrip("+") not in _PATHS or is_hydra_syntax:
        return key + equals + value
    return f"{key}={quoted(value, interpolate=is_hydras)}"


def quoted(path: str, interpolate: bool = False) -> str:
    text = path if interpolate else re.sub(r"(\\*)\$\{", r"\1\1\\${", path)
    return QuotedString(text, Quote.single).with_quotes()


def command_line(program: str, overrides: list[str], without: str | None = None) -> str:
    """A shell command. The last override stays as it is; of the rest, Hydra's own and `without` go."""
    *earlier, last = overrides
    keys = (override.partition("=")[0].lstrip("+") for override in earlier)
    kept = [
        each
        for each, key in zip(earlier, keys, strict=True)
        if key != without and not key.startswith("hydra")
    ]
    return f"{program} {shlex.join([*kept, last])}"
