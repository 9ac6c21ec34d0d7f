"""Settings of the whole process, which the library's work must neither depend on nor leave changed."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import jax
from threadpoolctl import threadpool_limits


@contextmanager
def calling_settings() -> Iterator[None]:
    """JAX as a compiled program needs it, in this thread alone. NaN is a missing reading, and no error."""
    with (
        jax.enable_x64(True),
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard_host_to_device("allow"),
    ):
        yield


@contextmanager
def own_settings() -> Iterator[None]:
    """JAX as tracing needs it, in this thread alone."""
    with (
        calling_settings(),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),  # A GPU would otherwise round to 10 bits.
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
    ):
        yield


class _OneBlasThread:
    """Limits BLAS while any thread is inside. Limits that overlap would restore each other's setting."""

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(threadpool_limits(1, user_api="blas"))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


one_blas_thread = _OneBlasThread()
"""The matrices are small, and idle BLAS threads would spin on the cores that the work needs."""
