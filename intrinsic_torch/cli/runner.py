"""Run a task's jobs, here or on Ray."""

import io
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from intrinsic_torch.cli.cluster import map_on_ray
from intrinsic_torch.cli.guard import OutputGuard
from intrinsic_torch.cli.planning import Job, Plan
from intrinsic_torch.cli.report import PREFIX, Report, passed_over_line, printable
from intrinsic_torch.cli.streaming import in_batches, in_threads, pixel_count
from intrinsic_torch.cli.tasks import Task
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import remove_leftovers
from intrinsic_torch.io.images import Picture

Loaded = tuple[Job, list[Picture]]

WRITERS = 2
MANY_FILES = 100
"""Batching saves milliseconds a file and can change the rounding, so shorter runs do without it."""
GLANCE_SECONDS = 0.02
LARGE_PIXELS = 4_000_000
"""Past this, earlier results must be on disk before the next is computed, to bound memory."""


def run(task: Task) -> int:
    """Plan, guard and run a command's jobs, and return its exit code."""
    options, plan = task.options, Plan()
    task.plan(plan)
    guard = OutputGuard(plan.protected, overwrite=options.overwrite, skip_existing=options.skip_existing)
    with Report(len(plan.jobs) + len(plan.problems), task.unit) as report:
        for problem in plan.problems:
            report.record(None, problem)
        jobs = list(_allowed(plan.jobs, guard, report))
        outputs = [output for job in jobs for output in job.outputs.values()]
        # Skipped outputs count too: a run may have been killed just after it finished one.
        remove_leftovers(output for job in plan.jobs for output in job.outputs.values())
        if jobs and options.ray:
            _run_on_ray(task, jobs, report)
            remove_leftovers(outputs)  # Those of workers that died.
        elif jobs:
            _run_here(task, jobs, report)
    if report.total == report.done == 1 and len(outputs) <= 2:
        print("wrote", " and ".join(map(printable, outputs)))
    if plan.passed_over.total():
        print(printable(passed_over_line(plan.passed_over)))
    return int(report.failed > 0)


def _allowed(jobs: Sequence[Job], guard: OutputGuard, report: Report) -> Iterator[Job]:
    for job in jobs:
        try:
            if outputs := guard.claim_all(job.outputs, job.inputs):
                yield replace(job, outputs=outputs)
            else:
                report.skip()
        except InputError as error:
            report.record(job.source, error)


def _run_here(task: Task, jobs: Sequence[Job], report: Report) -> None:
    writing: deque[tuple[Job, Future[str | None]]] = deque()

    def finish_writing(keep: int) -> None:
        while len(writing) > keep or (writing and writing[0][1].done()):
            job, written = writing.popleft()
            report.record(job.source, written.exception() or written.result())

    with ThreadPoolExecutor(WRITERS) as writers:
        for batch in _batches(task, _read(task, jobs, report), len(jobs)):
            finish_writing(keep=0 if pixel_count(batch[0][1]) > LARGE_PIXELS else len(batch) + WRITERS)
            writing.extend(
                (job, writers.submit(task.write, job, pages, result))
                for (job, pages), result in _compute(task, batch, report)
            )
        finish_writing(keep=0)


def _read(task: Task, jobs: Sequence[Job], report: Report) -> Iterator[Loaded]:
    """Yield the jobs that can be read, with the next one always under way."""
    prepared = False
    for job, pages in in_threads(task.read, jobs):
        # Torch loads while the first file is read, unless that file is refused at a glance.
        if not prepared and not (wait([pages], GLANCE_SECONDS).done and pages.exception()):
            task.prepare(task.options.device)
            prepared = True
        if error := pages.exception():
            report.record(job.source, error)
        else:
            yield job, pages.result()


def _batches(task: Task, files: Iterator[Loaded], count: int) -> Iterator[list[Loaded]]:
    if count >= MANY_FILES:
        files = chain(list(islice(files, 1)), files)  # The task knows its batch size once it is prepared.
        if task.batch_pixels:
            return in_batches(files, itemgetter(1), task.batch_pixels)
    return ([loaded] for loaded in files)


def _compute(task: Task, batch: Sequence[Loaded], report: Report) -> list[tuple[Loaded, Any]]:
    """The jobs that succeed, each with its result."""
    job = batch[0][0]
    try:
        result = task.compute(job, [page for _, pages in batch for page in pages])
    except Exception as error:
        if len(batch) > 1:  # Find out whose fault it is.
            return [done for loaded in batch for done in _compute(task, [loaded], report)]
        report.record(job.source, error)
        return []
    if len(batch) == 1:
        return [(batch[0], result)]
    results = iter(result)
    return [(loaded, list(islice(results, len(loaded[1])))) for loaded in batch]


def _run_on_ray(task: Task, jobs: Sequence[Job], report: Report) -> None:
    task.prepare("cpu")  # A bad model or mask is told once, not once a file.
    for job, returned in map_on_ray(task.options.ray, partial(_run_one, task), jobs, task.options.device):
        lines, outcome = ("", returned) if isinstance(returned, Exception) else returned
        sys.stderr.write(lines)
        report.record(job.source, outcome)


def _run_one(task: Task, job: Job) -> tuple[str, Exception | str | None]:
    """What the job said, for the terminal that started it, and its outcome."""
    outcome: Exception | str | None
    with redirect_stderr(io.StringIO()) as stderr:
        try:
            pages = task.read(job)
            outcome = task.write(job, pages, task.compute(job, pages))
        except Exception as error:  # Returned, because Ray would wrap a raised error in its traceback.
            outcome = error
    return "".join(line for line in stderr.getvalue().splitlines(True) if line.startswith(PREFIX)), outcome
