"""Array helpers for code whose batch axes come last, where small matrices vectorise well."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

Array = Any
"""A NumPy or a JAX array."""

# XLA's library fusions other than the matrix product crash jaxlib 0.10 on broadcast-and-sum products.
_COMPILER_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"}


def compiled[**P, R](function: Callable[P, R], *, fetch: bool = True) -> Callable[P, R]:
    """`function` under `jit` with float64 on, whatever the caller's settings.

    It returns NumPy arrays, unless `fetch` is false: those results are only for other compiled functions.
    """
    jitted = jax.jit(function, compiler_options=_COMPILER_OPTIONS)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            result: R = jitted(*args, **kwargs)
        return cast(R, jax.tree.map(np.asarray, result)) if fetch else result

    return call


def prepared(function: Callable[..., Array], *examples: np.ndarray) -> Callable[..., np.ndarray]:
    """`function`, compiled now for the CPU and for arguments like `examples`."""
    cpu = jax.sharding.make_single_device_sharding(jax.devices("cpu")[0])
    # The usual schedule spreads the work over threads, which takes longer than such a small job itself.
    options = _COMPILER_OPTIONS | {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    with jax.enable_x64(True):
        jitted = jax.jit(function, in_shardings=cpu, out_shardings=cpu, compiler_options=options)
        executable = jitted.lower(*examples).compile()

    def call(*arguments: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(executable(*arguments))

    return call


def column(values: Array, like: Array) -> Array:
    """`values` with axes added at the end, so that it lines up with the leading axes of `like`."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


def stacked(*parts: Array) -> Array:
    """The parts one above the other, with their batch axes broadcast."""
    batch = np.broadcast_shapes(*(part.shape[1:] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(part, (len(part), *batch)) for part in parts])


def take(array: Array, rows: Sequence[int]) -> Array:
    """The given rows, with zeros for a row of -1. Slices, unlike a gather, cost nothing once fused."""
    pieces = [array[:0]]
    for step, group in itertools.groupby(enumerate(rows), lambda at: None if at[1] < 0 else at[1] - at[0]):
        run = [row for _, row in group]
        blank = step is None
        pieces.append(
            jnp.zeros((len(run), *array.shape[1:]), array.dtype) if blank else array[run[0] : run[-1] + 1]
        )
    return jnp.concatenate(pieces)


def positions(rows: Sequence[int], count: int) -> list[int]:
    """The argument to `take` that undoes `take(array, rows)`, for an array of `count` rows."""
    found = {row: place for place, row in enumerate(rows)}
    return [found.get(row, -1) for row in range(count)]


def wrap(array: Array, angles: np.ndarray) -> Array:
    """`array` with the entries that `angles` marks on its leading axes brought into [-pi, pi)."""
    if not angles.any():
        return array
    return array - column(2 * np.pi * angles, array) * ((array + np.pi) // (2 * np.pi))
