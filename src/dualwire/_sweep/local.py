"""Workers that are processes on this machine."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager

import jax
import loky

from dualwire._base.errors import TrainingError
from dualwire._cache import COMPILED_SETTINGS
from dualwire._sweep import lifeline
from dualwire._sweep.job import CORES, Job, Outcome, Pool, perform


@contextmanager
def processes(workers: int | None, jobs: int) -> Iterator[Pool]:
    """A pool that is stopped at once when the block ends. It needs no `if __name__ == "__main__"`."""

    def run(jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        try:
            futures = {executor.submit(perform, job): job for job in jobs}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except loky.BrokenProcessPool as error:
            raise TrainingError("A worker died, perhaps for lack of memory. Try fewer workers.") from error

    count = min(jobs, workers or max(1, loky.cpu_count() // CORES))
    with tempfile.TemporaryDirectory(prefix="dualwire-") as scratch:
        executor = loky.ProcessPoolExecutor(
            count, initializer=lifeline.attach, initargs=(os.getpid(),), env=_variables(scratch)
        )
        try:
            yield run
        finally:
            executor.shutdown(kill_workers=True)


def _variables(scratch: str) -> dict[str, str]:
    """The seeds compile the same programs, so workers share the caller's cache, or else one in `scratch`."""
    cache = {"jax_compilation_cache_dir": scratch, **COMPILED_SETTINGS}
    if jax.config.jax_compilation_cache_dir:
        cache = {name: jax.config.values[name] for name in cache}
    # Otherwise the first worker would take most of a GPU's memory.
    sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "false")}
    return {name.upper(): str(value) for name, value in cache.items()} | sharing
