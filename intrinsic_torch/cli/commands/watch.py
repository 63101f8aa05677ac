"""`watch`: live cameras in, events out."""

import argparse
from typing import Any

from intrinsic_torch.cli.options import add_device, add_parser, non_negative
from intrinsic_torch.io.sources import may_be_secret
from intrinsic_torch.watching.options import PATIENCE

EXAMPLES = """examples:
  intrinsic-torch watch 'yard=rtsp://admin:$PASSWORD@192.168.1.20/stream2' -o events/
  intrinsic-torch watch yard=rtsp://… door=uploads/door/ --scene scenes/ --ignore masks/
  ffmpeg -i /dev/video0 -f matroska - | intrinsic-torch watch -"""


def add_command(commands: Any) -> None:
    parser = add_parser(
        commands,
        "watch",
        run,
        summary="report the objects that fixed cameras see, and not their light",
        description="Print a line of JSON when an object comes into a fixed camera's view, and when it goes.",
        examples=EXAMPLES,
    )
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="an RTSP or HTTP URL, a folder of arriving stills, a video, a pipe, or - for stdin; "
        "NAME=SOURCE names it, and $NAME in a URL comes from the environment",
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="save a picture of each start, with its box")
    parser.add_argument(
        "--scene",
        metavar="FILE",
        help="resume from this scene and keep it up to date; for several sources, a folder",
    )
    parser.add_argument(
        "--ignore", metavar="MASK", help="an image that is white where nothing counts; for several, a folder"
    )
    parser.add_argument(
        "--min-area",
        type=non_negative,
        metavar="N",
        help="the fewest pixels of an object (default: about 0.05%% of the frame)",
    )
    parser.add_argument(
        "--sensitivity",
        type=non_negative,
        default=1.0,
        metavar="X",
        help="2 finds fainter objects, and 0.5 raises fewer false alarms (default: 1)",
    )
    parser.add_argument(
        "--patience",
        type=non_negative,
        default=PATIENCE,
        metavar="SECONDS",
        help="an object that stands this long, and for 100 frames, ends (default: %(default)g)",
    )
    add_device(parser)
    # A usage error quotes the argument, so the parser never sees a URL.
    parse = parser.parse_known_args
    parser.parse_known_args = lambda given, names: parse(list(map(_hidden, given)), names)  # type: ignore


class _Url(str):
    """Reads as a placeholder, and holds the argument."""

    argument: str


def _hidden(argument: str) -> str:
    if not may_be_secret(argument):
        return argument
    url = _Url("url://…")
    url.argument = argument
    return url


def run(options: argparse.Namespace) -> int:
    from intrinsic_torch.cli.watching import watch_sources

    return watch_sources(
        [each.argument if isinstance(each, _Url) else each for each in options.sources], options
    )
