"""The standard streams, made safe for any file name."""

import io
import sys


def escape_what_cannot_print() -> None:
    """Where the output's encoding lacks a character, as on Windows it often does, print its escape."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
