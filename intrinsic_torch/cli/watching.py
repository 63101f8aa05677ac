"""Running `watch`. Each source has a thread that decodes and one that writes; workers do the rest."""

import itertools
import json
import os
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import torch

from intrinsic_torch.cli.guard import OutputGuard
from intrinsic_torch.cli.outputs import check_is_path, names_a_folder, output_folder
from intrinsic_torch.cli.report import describe, say
from intrinsic_torch.cli.streaming import sharing_cores
from intrinsic_torch.devices import resolve_device
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.captures import Capture, Outage
from intrinsic_torch.io.folders import list_images
from intrinsic_torch.io.masks import read_mask
from intrinsic_torch.io.sources import Source, parse_sources
from intrinsic_torch.io.stills import Stills
from intrinsic_torch.io.streams import live_frames, recorded_frames
from intrinsic_torch.scene.sampling import FEWEST_FRAMES
from intrinsic_torch.watching.events import Event, EventWriter
from intrinsic_torch.watching.inbox import Inbox
from intrinsic_torch.watching.live_scene import LiveScene
from intrinsic_torch.watching.options import Options
from intrinsic_torch.watching.pictures import save_picture
from intrinsic_torch.watching.session import Session

MOST_WORKERS = 4  # More would only queue for the interpreter's lock.
LEARNERS = 2  # Learning a scene takes seconds and much memory, so it has a few threads of its own.
REPORT_SECONDS = 60.0


def watch_sources(texts: list[str], options: Namespace) -> int:
    """The exit code. Being stopped is the normal end of live sources, and an interruption of others."""
    sources, ids = parse_sources(texts), itertools.count(1)
    output = _Output(_picture_folder(options.output, sources))
    watchers = [_Watcher(each, _session(each, len(sources), options, ids), output) for each in sources]

    def stop(*_: object) -> None:
        for watcher in watchers:
            watcher.stop()

    handlers = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        with (
            # A frame's operations are too small to share out, so the cores take different cameras in turn.
            sharing_cores(torch.get_num_threads()) as cores,
            ThreadPoolExecutor(min(cores, MOST_WORKERS)) as workers,
            ThreadPoolExecutor(LEARNERS) as learners,
            ThreadPoolExecutor(len(sources)) as each,
        ):
            runs = [each.submit(watcher.run, workers, learners) for watcher in watchers]
            while wait(runs, 0.2).not_done:
                if output.is_closed:
                    stop()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if output.is_closed:
        raise InputError("stdout: nothing reads the events any more")
    if not all(run.result() for run in runs):
        return 1
    if any(watcher.was_interrupted for watcher in watchers):
        raise KeyboardInterrupt
    return 0


class _Output:
    def __init__(self, folder: Path | None) -> None:
        self.folder, self.is_closed, self._lock = folder, False, threading.Lock()

    def write(self, events: list[Event]) -> None:
        for fields, capture in events:
            if self.folder and capture:
                try:
                    fields["picture"] = str(save_picture(self.folder, fields, capture.read(1)))
                except InputError as error:
                    say(error)
            self._print(fields)

    def _print(self, fields: dict[str, Any]) -> None:
        with self._lock:
            try:
                print(json.dumps(fields), flush=True)
            except OSError:
                self.is_closed = True
                # Python flushes again at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Watcher:
    def __init__(self, source: Source, session: Session, output: _Output) -> None:
        self._source, self._session, self._output = source, session, output
        self._inbox, self._stopped = Inbox(lossy=bool(source.url)), threading.Event()
        self._frames = self._dropped = self._reported = 0
        self._latency, self._reported_at, self._cause = 0.0, time.monotonic(), ""
        self.was_interrupted = False

    def stop(self) -> None:
        self._stopped.set()
        self._inbox.end(discard=True)

    def run(self, workers: Executor, learners: Executor) -> bool:
        """Whether all went well. One source's failure leaves the others running."""
        # It may be stuck in a read when the run ends, so nothing waits for it.
        threading.Thread(target=self._read, daemon=True).start()
        sound = True
        for stage in (lambda: self._follow(workers, learners), self._finish):
            try:
                stage()
            except Exception as error:
                sound = False
                self._say(describe(error))
        if sound and not (self._source.is_live or self.was_interrupted or self._session.has_learned):
            self._say(f"learning a scene takes at least {FEWEST_FRAMES} frames of one view")
            return False
        return sound

    def _read(self) -> None:
        source = self._source
        try:
            if source.url:
                items = live_frames(source, self._stopped)
            elif source.path and source.is_live:
                items = Stills(source.path, self._output.folder, say).frames(self._stopped)
            else:
                items = recorded_frames(source)
            all(map(self._inbox.put, items))
            self._inbox.end()
        except Exception as error:
            # Another library's message may quote the URL.
            self._inbox.end(InputError(f"cannot read it: {type(error).__name__}") if source.url else error)

    def _follow(self, workers: Executor, learners: Executor) -> None:
        for arrived, item in self._inbox:
            pool = learners if self._session.is_learning else workers
            self._output.write(pool.submit(self._session.step, item).result())
            if pool is workers and isinstance(item, Capture):
                self._latency = max(self._latency, time.monotonic() - arrived)
            self._count(item)
            self._session.save_if_due()  # Here, so that a slow disk holds up no other camera.
        self.was_interrupted = self._stopped.is_set() and not self._source.is_live

    def _count(self, item: Capture | Outage) -> None:
        if isinstance(item, Outage):
            if item.cause != self._cause:
                self._say(f"{item.cause}; trying again")
            self._cause = item.cause
            return
        self._dropped += item.number - self._frames
        self._frames, self._cause = item.number + 1, ""
        if self._dropped > self._reported and time.monotonic() > self._reported_at + REPORT_SECONDS:
            self._report()

    def _finish(self) -> None:
        self.stop()
        self._output.write(self._session.finish())
        if self._source.is_live:
            self._report()
        self._session.save()

    def _report(self) -> None:
        self._reported, self._reported_at = self._dropped, time.monotonic()
        self._say(f"{self._frames} frames, {self._dropped} dropped; longest delay {self._latency:.2f} s")

    def _say(self, message: str) -> None:
        say(f"{self._source.label}: {message.removeprefix(f'{self._source.label}: ')}")


def _session(source: Source, count: int, options: Namespace, ids: Iterator[int]) -> Session:
    scene = mask = None
    if options.scene:
        check_is_path(options.scene)
        scene = Path(options.scene)
        if count > 1 or names_a_folder(options.scene):
            folder = output_folder(options.scene, "there are several sources")
            scene = folder / f"{source.name}.safetensors"
        OutputGuard([], overwrite=True, skip_existing=False).claim(scene)
    if options.ignore:
        mask = _mask_file(Path(options.ignore), source, count)
    ignore = read_mask(mask) if mask else None
    return Session(
        LiveScene(scene, resolve_device(options.device)),
        Options(ignore, options.min_area, options.sensitivity, options.patience, f"the mask {mask}"),
        EventWriter(source.name, ids),
        replay=not source.url,
        warn=say,
    )


def _mask_file(given: Path, source: Source, count: int) -> Path | None:
    if not given.is_dir():
        if count > 1:
            raise InputError(f"{given}: with several sources, --ignore is a folder of masks with their names")
        return given
    mask = next((each for each in list_images(given) if each.stem == source.name), None)
    if not mask:
        say(f"{source.label}: {given} has no mask of this name, so all of the view is watched")
    return mask


def _picture_folder(given: str | None, sources: list[Source]) -> Path | None:
    if given is None:
        return None
    folder = output_folder(given, "each event gets a picture")
    if any(source.path and source.path.resolve() == folder.resolve() for source in sources):
        raise InputError(f"{folder}: it is being watched, so the pictures of events need another folder")
    folder.mkdir(parents=True, exist_ok=True)
    OutputGuard([], overwrite=True, skip_existing=False).claim(folder / "event.jpg")
    return folder
