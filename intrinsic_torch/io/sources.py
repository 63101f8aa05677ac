"""The `SOURCE` arguments of `watch`. A URL may hold secrets anywhere, so only its host is ever shown."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from intrinsic_torch.errors import InputError

STDIN = "-"
SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp")
_NAMED = re.compile(r"([^=:$]*)=(.*)", re.DOTALL)
_NAME = re.compile(r"\w[\w. -]{0,99}")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)")
_MAY_BE_SECRET = re.compile(r"://|:.*@|^(?:.*=)?(?:rtsp|http|rtmp)s?:", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """A URL, a path, or with neither, stdin."""

    name: str
    path: Path | None = None
    url: str = field(default="", repr=False)

    @property
    def label(self) -> str:
        """What messages call it."""
        return str(self.path or self.name)

    @property
    def is_live(self) -> bool:
        """Whether it goes on until it is stopped."""
        return bool(self.url) or bool(self.path and self.path.is_dir())


def may_be_secret(text: str) -> bool:
    """Whether it is a URL, even a mistyped one."""
    return bool(_MAY_BE_SECRET.search(text)) and not os.path.lexists(text)


def parse_sources(texts: list[str]) -> list[Source]:
    sources = [_parse(text, f"source {number}") for number, text in enumerate(texts, 1)]
    names = [source.name.casefold() for source in sources]
    for source in sources:
        if names.count(source.name.casefold()) > 1:
            raise InputError(f"{source.name}: two sources have this name; name each, as in yard=SOURCE")
    if sum(not (source.path or source.url) for source in sources) > 1:
        raise InputError("stdin can be only one of the sources")
    return sources


def _parse(text: str, label: str) -> Source:
    name = None
    if not os.path.lexists(text) and (named := _NAMED.fullmatch(text)):
        name, text = named.groups()
        if not _NAME.fullmatch(name):
            raise InputError(f"{label}: no such file, or the name before = is not letters, digits and . _ -")
        label = name
    if text == STDIN:
        return Source(name or "stdin")
    if os.path.exists(text):  # noqa: PTH110 (It takes a URL of any length for no file.)
        path = Path(text)
        return Source(name or (path.resolve().name if path.is_dir() else path.stem), path)
    if not may_be_secret(text) and not text.startswith("$"):
        raise InputError(f"{text or label}: no such file or folder")
    url = _expanded(text, label)
    host = _host(url, label)
    return Source(name or host, url=url)


def _expanded(url: str, label: str) -> str:
    def value(found: re.Match[str]) -> str:
        name, before, after = found[1] or found[2], url[: found.start()], url[found.end() :]
        if name not in os.environ:
            # Otherwise it may be the end of a password with a $ in it.
            is_variable = found[1] or (name.isupper() and before[-1:] in ":/=@")
            shown = f"${name}" if is_variable else "a $NAME in the URL"
            raise InputError(f"{label}: {shown} is not set in the environment; write a plain $ as %24")
        in_login = re.fullmatch(r"\w+://[^/]*", before) and re.match(r"[^/]*@", after)
        if in_login:  # Standing alone there, it may hold both the user and the password.
            alone = before.endswith("://") and after.startswith("@")
            return quote(os.fsencode(os.environ[name]), safe=":" if alone else "")
        in_query = "?" in before and before.endswith("=")
        return quote(os.fsencode(os.environ[name]), safe="") if in_query else os.environ[name]

    return _VARIABLE.sub(value, url)


def _host(url: str, label: str) -> str:
    try:
        parts = urlsplit(url)
        # With a bare / or # in a password, the part before it would pass for the host.
        sound = parts.port != 0 and not ("@" in parts.netloc and url.count("@") > parts.netloc.count("@"))
    except ValueError:
        sound = False
    if not sound:
        raise InputError(f"{label}: not a valid URL; in a password, write / ? # @ as %2F %3F %23 %40")
    if parts.scheme not in SCHEMES or not parts.hostname:
        raise InputError(
            f"{label}: a URL starts with {', '.join(f'{each}://' for each in SCHEMES)} and a host"
        )
    return re.sub(r"[^\w.]", "-", parts.hostname)
