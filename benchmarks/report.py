"""Measurements as a Markdown table, and as a plot of quality against time."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import Measurement

Results = Sequence[Sequence[Measurement]]
"""One list for each comparison, ours first."""

_START, _END = "<!-- table start -->", "<!-- table end -->"
_HEADING = ["| Job | Method | Time | Time ÷ ours | Added memory | Quality |", "|---|---|--:|--:|--:|---|"]


def table(results: Results, heading: bool = True) -> str:
    lines = list(_HEADING) if heading else []
    for ours, *others in results:
        for each in (ours, *others):
            cells = [
                f"**{each.feature}**: {each.case}" if each is ours else "",
                each.name,
                _duration(each.seconds),
                f"{each.seconds / ours.seconds:.1f}×" if each.peer else "",
                f"{each.peak_megabytes:.0f} MB" if (each.peak_megabytes or 0) >= 1 else "",
                each.quality,
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def replace_table(page: Path, text: str) -> None:
    before, _, rest = page.read_text(encoding="utf-8").partition(_START)
    page.write_text(f"{before}{_START}\n{text}\n{_END}{rest.partition(_END)[2]}", encoding="utf-8")


def plot(results: Results, path: Path) -> None:
    """One panel for each feature's first comparison in which a peer has a score."""
    from matplotlib.figure import Figure

    panels: dict[str, list[Measurement]] = {}
    for measurements in results:
        peers_measures = {_measure(each) for each in measurements if each.peer and _score(each)}
        scored = [each for each in measurements if _measure(each) in peers_measures]
        if scored and not scored[0].peer:
            panels.setdefault(scored[0].feature, scored)
    columns = 3
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(4.4 * columns, 3.3 * rows), layout="constrained")
    for index, scored in enumerate(panels.values()):
        axes = figure.add_subplot(rows, columns, index + 1, xscale="log", xlabel="seconds")
        axes.set_title(f"{scored[0].feature}\n{scored[0].case}", fontsize=9)
        for each, marker in zip(scored, "osD^v<>p*", strict=False):
            match = _score(each)
            assert match is not None
            colour = "0.45" if each.peer else "tab:blue"
            axes.scatter(each.seconds, float(match[2]), color=colour, marker=marker, label=each.name)
            axes.set_ylabel(_measure(each) or "")
        axes.margins(0.25)
        axes.tick_params("x", which="minor", labelsize=5, labelrotation=90)
        axes.legend(fontsize=7)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=80)


def _measure(measurement: Measurement) -> str | None:
    """What the score is of, such as "dB"."""
    match = _score(measurement)
    return " ".join(f"{match[1]} {match[3]}".split()) if match else None


def _score(measurement: Measurement) -> re.Match[str] | None:
    """The words before the first number of the quality, the number, and the words after it."""
    quality = re.sub(r"(?<=\d),(?=\d{3})", "", measurement.quality)
    return re.match(r"(\D*?)(\d+(?:\.\d+)?(?:e[-+]?\d+)?)([^,;(]*)", quality)
