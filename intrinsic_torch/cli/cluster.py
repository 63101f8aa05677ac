"""Run jobs on a Ray cluster."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from intrinsic_torch.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

RETRIES = 3
JOBS_IN_FLIGHT = 2048


def map_on_ray(
    address: str, function: Callable[[Job], Result], jobs: Sequence[Job], device: str
) -> Iterator[tuple[Job, Result | Exception]]:
    """Yield each job with its result or its error, as they finish.

    The job of a worker that dies is run again, so `function` must be safe to repeat. Workers have their
    own working folder, so paths must be absolute.
    """
    ray = _connect(address)
    try:
        has_gpus = ray.cluster_resources().get("GPU", 0) > 0
        if device.startswith("cuda") and not has_gpus:
            raise InputError(f"--device {device}: the Ray cluster at {address} has no GPU")
        on_gpu = has_gpus and device != "cpu"
        remote = ray.remote(num_cpus=1, num_gpus=int(on_gpu), max_retries=RETRIES, max_calls=0)(_call)
        waiting = iter(jobs)
        running: dict[Any, Job] = {}
        while True:
            for job in islice(waiting, JOBS_IN_FLIGHT - len(running)):
                running[remote.remote(function, job)] = job
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            try:
                result = ray.get(finished)
            except ray.exceptions.RayError as error:
                result = error
            yield running.pop(finished), result
    finally:
        ray.shutdown()


def _call(function: Callable[[Job], Result], job: Job) -> Result | Exception:
    try:
        return function(job)
    except Exception as error:  # Returned, because Ray would wrap a raised error in its traceback.
        return error


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install ray") from None
    try:
        ray.init(address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"--ray {address}: cannot reach a Ray cluster there") from error
    return ray
