"""Workers on a Ray cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import jax

from dualwire._base.errors import DualwireError, InvalidType, InvalidValue, TrainingError, brief
from dualwire._base.extras import require
from dualwire._cache import keep_compiled
from dualwire._sweep.job import CORES, Job, Outcome, Pool, perform

_RETRIES = 3
"""Ray runs a job again if its process or its node dies, but not if it raises an error."""
_PATIENCE = 10
"""Seconds to wait for the head node to answer."""


@contextmanager
def cluster(address: str) -> Iterator[Pool]:
    """A pool on the cluster at `address`, or on the one that this process is connected to already."""
    if not isinstance(address, str):
        raise InvalidType(f"ray must be an address, as HOST:PORT or 'auto', but got {brief(address)}.")
    require("ray")
    import ray

    pending: dict[Any, Job] = {}

    def run(jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        # Ray would wait for ever for more cores than any node has. With none, the cluster may yet grow.
        most = max((node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]), default=0)
        task = ray.remote(num_cpus=min(CORES, most or CORES), max_retries=_RETRIES)(_perform)
        pending.update({task.remote(job, bool(jax.config.jax_compilation_cache_dir)): job for job in jobs})
        while pending:
            (ready,), _ = ray.wait(list(pending))
            yield pending.pop(ready), _fetch(ready)

    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if threading.current_thread() is threading.main_thread():  # There, Ray takes this signal over.
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            # Ray would obey the variable unchecked, and might start a cluster of its own.
            _connect(os.environ.get("RAY_ADDRESS") or address if address == "auto" else address)
        try:
            yield run
        finally:
            for unfinished in pending:
                ray.cancel(unfinished, force=True)


def _connect(address: str) -> None:
    import ray

    try:
        if address != "auto":
            # Ray itself would try a wrong address for minutes.
            socket.create_connection(_host_and_port(address), _PATIENCE).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise InvalidValue(f"Cannot join a Ray cluster at {address}: {error}") from error


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise InvalidValue(f"A Ray address is HOST:PORT or 'auto', but got {address!r}.")


def _fetch(reference: Any) -> Outcome:
    import ray

    try:
        outcome: Outcome = ray.get(reference)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, DualwireError):
            raise cause from None
        raise TrainingError(f"The Ray cluster could not finish a run: {error}") from error
    return outcome


def _perform(job: Job, cached: bool) -> Outcome:
    """A node keeps compiled code, in its own cache folder, if the sweep's process does."""
    if cached:
        with suppress(OSError):
            keep_compiled()
    return perform(job)
