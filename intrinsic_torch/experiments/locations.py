"""Where the configs lie and how the commands are called, which differ between a clone and a wheel."""

import shlex
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package; a clone keeps them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def experiments() -> list[str]:
    return sorted(path.stem for path in (CONFIGS / "experiment").glob("*.yaml"))


def program(command: str) -> str:
    """How the user runs `command`: by the scripts of a clone, or as installed."""
    script = Path(sys.argv[0])
    if script.name not in ("train.py", "evaluate.py"):
        return f"intrinsic-torch {command}"
    return shlex.join(["python", str(script.with_name(f"{command}.py"))])
