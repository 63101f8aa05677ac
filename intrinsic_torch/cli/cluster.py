"""Run jobs on a Ray cluster."""

import logging
import os
import site
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import urlsplit

from intrinsic_torch.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

RETRIES = 3
CONNECT_SECONDS = 10
JOBS_IN_FLIGHT = 2048


def map_on_ray(
    address: str, function: Callable[[Job], Result], jobs: Sequence[Job], device: str
) -> Iterator[tuple[Job, Result | Exception]]:
    """Yield each job with its result or its error, as they finish.

    The job of a worker that dies is run again, so `function` must be safe to repeat.
    """
    with connected(address) as ray:
        has_gpus = ray.cluster_resources().get("GPU", 0) > 0
        if device.startswith("cuda") and not has_gpus:
            raise InputError(f"--device {device}: the Ray cluster at {address} has no GPU")
        on_gpu = has_gpus and device != "cpu"
        remote = ray.remote(num_cpus=1, num_gpus=int(on_gpu), max_retries=RETRIES, max_calls=0)(_call)
        shared, waiting = ray.put(function), iter(jobs)
        running: dict[Any, Job] = {}
        while True:
            for job in islice(waiting, JOBS_IN_FLIGHT - len(running)):
                running[remote.remote(shared, job, Path.cwd())] = job
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            try:
                result = ray.get(finished)
            except ray.exceptions.RayError as error:
                result = error
            yield running.pop(finished), result


def _call(function: Callable[[Job], Result], job: Job, folder: Path) -> Result:
    with suppress(OSError):  # A machine without the caller's working folder still serves absolute paths.
        os.chdir(folder)
    return function(job)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield the `ray` module, connected to the cluster at `address`."""
    with private_environment() if address == "local" else nullcontext():
        try:
            import ray
        except ImportError:
            raise InputError("--ray needs Ray: pip install ray") from None
        try:
            if address not in ("local", "auto"):  # Ray itself would keep trying for minutes.
                parts = urlsplit(address if "://" in address else f"//{address}")
                socket.create_connection((parts.hostname, parts.port or 0), CONNECT_SECONDS).close()
            ray.init(address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--ray {address}: cannot reach a Ray cluster there") from error
        try:
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def private_environment() -> Iterator[None]:
    """Settings under which a new Ray cluster stays on loopback and contacts nobody."""
    before = dict(os.environ)
    with TemporaryDirectory() as home:
        # Without this file Ray queries cloud metadata services, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            HOME=home,
            USERPROFILE=home,
            PYTHONUSERBASE=site.getuserbase(),
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Despite its name, this selects loopback everywhere.
        )
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
