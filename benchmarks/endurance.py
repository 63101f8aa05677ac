"""The memory of `watch` over 100,000 small frames from a pipe. It takes a quarter of an hour."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.events import CAMERA_FPS, PROGRAM, write_video
from benchmarks.harness import Comparison, Contender, Settings, resident_megabytes
from intrinsic_torch.data.street import Street

HEIGHT, WIDTH = 80, 112


def comparisons(settings: Settings) -> Iterator[Comparison]:
    """One generated day, with its traffic, is played again and again."""
    day, days = (20, 10) if settings.quick else (2000, 50)
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_video(folder / "day.ts", Street(day, HEIGHT, WIDTH, traffic=1).images(), CAMERA_FPS)
        ours = Contender(
            "intrinsic-torch watch", partial(_play, folder, days, settings), str, items=day * days
        )
        yield Comparison("watch", f"a {WIDTH}×{HEIGHT} frame of {day * days:,}", [ours])


def _play(folder: Path, days: int, settings: Settings) -> str:
    options = ["-o", "events", "--scene", "scene.safetensors", "--device", str(settings.device)]
    line, day, readings = [*PROGRAM, "watch", "-", *options], (folder / "day.ts").read_bytes(), []
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd=folder) as process:
        assert process.stdin
        for _ in range(days):
            process.stdin.write(day)
            readings.append(resident_megabytes(Path("/proc", str(process.pid))))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    tenths = " ".join(f"{each:.0f}" for each in readings[days // 10 - 1 :: days // 10])
    return f"MB after each tenth: {tenths}; {len(list(folder.glob('events/*')))} events"
