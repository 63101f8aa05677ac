"""Run a task over many images, reading and writing in threads while the model computes."""

import argparse
import gc
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from intrinsic_torch.cli.cluster import map_on_ray
from intrinsic_torch.cli.guard import OutputGuard
from intrinsic_torch.cli.jobs import Job
from intrinsic_torch.cli.report import Report, describe, printable, tell_passed_over
from intrinsic_torch.cli.tasks import Task
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import remove_leftovers
from intrinsic_torch.io.picture import Picture

Loaded = tuple[Job, list[Picture]]

WRITERS = 2
MANY_FILES = 100
"""Batching saves milliseconds a file and can change the rounding, so shorter runs do without it."""
GLANCE_SECONDS = 0.02
LARGE_PIXELS = 4_000_000
"""Past this, earlier results must be on disk before the next is computed, to bound memory."""
HUGE_BYTES = 100_000_000
"""Past this, the parts of one result are written in turn, for the same reason."""


def run_batch(task: Task, options: argparse.Namespace) -> int:
    """Plan, guard and run a command's jobs, and return its exit code."""
    plan = task.plan(options.inputs, options.output)
    guard = OutputGuard(
        [*plan.protected, *task.other_inputs],
        overwrite=options.overwrite,
        skip_existing=options.skip_existing,
    )
    with Report(len(plan.jobs) + len(plan.problems)) as report:
        for problem in plan.problems:
            report.fail(problem)
        jobs = list(_allowed(plan.jobs, guard, report))
        remove_leftovers(output for job in jobs for output in job.outputs.values())
        if jobs and options.ray:
            _run_on_ray(task, jobs, report, options.ray)
        elif jobs:
            _run_here(task, jobs, report)
    if report.total == report.done == 1:
        print("wrote", " and ".join(map(printable, jobs[0].outputs.values())))
    tell_passed_over(plan.passed_over)
    return report.exit_code


def _allowed(jobs: Sequence[Job], guard: OutputGuard, report: Report) -> Iterator[Job]:
    for job in jobs:
        try:
            outputs = {part: path for part, path in job.outputs.items() if guard.claim(path, job.source)}
        except InputError as error:
            report.fail(describe(error, job.source))
            continue
        if outputs:
            yield replace(job, outputs=outputs)
        else:
            report.skip()


def _run_here(task: Task, jobs: Sequence[Job], report: Report) -> None:
    writing: deque[tuple[Job, list[Future[None]], str | None]] = deque()

    def finish_writing(keep: int) -> None:
        while len(writing) > keep:
            job, parts, finding = writing.popleft()
            _record(report, job, next((error for part in parts if (error := part.exception())), finding))

    def process(group: Sequence[Loaded]) -> None:
        try:
            results = iter(task.compute([page for _, pages in group for page in pages]))
        except Exception as error:
            if len(group) == 1:
                _record(report, group[0][0], error)
            else:
                for loaded in group:  # Find out whose fault it is.
                    process([loaded])
            return
        for job, pages in group:
            own = [next(results) for _ in pages]
            parts: list[Future[None]] = []
            for part, path in job.outputs.items():
                if sum(page.pixels.nbytes for page in pages) > HUGE_BYTES:
                    wait(parts)
                parts.append(writers.submit(task.write, part, path, pages, own))
            writing.append((job, parts, task.finding(own)))

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(WRITERS) as writers:
        files = _read_ahead(task, jobs, reader, report)
        for group in _alike(files, task) if len(jobs) >= MANY_FILES else ([loaded] for loaded in files):
            finish_writing(keep=0 if _pixel_count(group) > LARGE_PIXELS else len(group) + WRITERS)
            process(group)
        finish_writing(keep=0)


def _alike(files: Iterator[Loaded], task: Task) -> Iterator[list[Loaded]]:
    """Runs of files of one shape and type, as many as the task gains from taking together."""
    for _, run in groupby(
        files, lambda loaded: [(page.pixels.shape, page.pixels.dtype) for page in loaded[1]]
    ):
        for first in run:
            yield [first, *islice(run, max(task.batch_pixels // _pixel_count([first]) - 1, 0))]  # noqa: B031


def _pixel_count(group: Sequence[Loaded]) -> int:
    return sum(page.colour[..., 0].size for _, pages in group for page in pages)


def _record(report: Report, job: Job, outcome: BaseException | str | None) -> None:
    if isinstance(outcome, BaseException):
        report.fail(describe(outcome, job.source))
    else:
        report.succeed(outcome and f"{job.source}: {outcome}")


def _read_ahead(
    task: Task, jobs: Sequence[Job], reader: ThreadPoolExecutor, report: Report
) -> Iterator[Loaded]:
    """Yield the jobs that can be read, with the next one always under way."""
    upcoming, prepared = reader.submit(task.read, jobs[0]), False
    for number, job in enumerate(jobs, 1):
        current = upcoming
        if number < len(jobs):
            upcoming = reader.submit(task.read, jobs[number])
        # Torch loads while the first file is read, unless that file is refused at a glance.
        if not prepared and not (wait([current], GLANCE_SECONDS).done and current.exception()):
            _prepare(task)
            prepared = True
        if error := current.exception():
            report.fail(describe(error, job.source))
        else:
            yield job, current.result()


def _prepare(task: Task) -> None:
    """Import torch and load the model, with two settings that only a process of our own may choose."""
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Far fewer page faults in large tensors.
    gc.disable()  # The import makes many lasting objects, which it would search again and again.
    try:
        task.prepare()
        gc.freeze()
        gc.unfreeze()  # Together, these move them to the oldest generation.
    finally:
        gc.enable()


def _run_on_ray(task: Task, jobs: Sequence[Job], report: Report, address: str) -> None:
    replace(task, device="cpu").prepare()  # A bad model or mask is told once, not once a file.
    portable = [
        Job(job.source.absolute(), {part: path.absolute() for part, path in job.outputs.items()})
        for job in jobs
    ]
    for job, outcome in map_on_ray(address, partial(_run_one, task.portable()), portable, task.device):
        _record(report, job, outcome)
    remove_leftovers(output for job in jobs for output in job.outputs.values())


def _run_one(task: Task, job: Job) -> str | None:
    pages = task.read(job)
    results = task.compute(pages)
    for part, path in job.outputs.items():
        task.write(part, path, pages, results)
    return task.finding(results)
