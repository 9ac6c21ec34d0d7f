"""Array helpers for code whose batch axes come last, where small matrices vectorise well."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any
"""A NumPy or a JAX array."""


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


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def gather(array: Array, rows: tuple[int, ...], count: int) -> Array:
    """`take`, for distinct rows that are scattered among `count`. Its slope is a gather too, and no sum."""
    return jnp.where(column(np.array(rows) >= 0, array), array[np.maximum(rows, 0)], 0)


gather.defvjp(
    lambda array, rows, count: (gather(array, rows, count), None),
    lambda rows, count, _, slope: (gather(slope, tuple(positions(rows, count)), len(rows)),),
)


def positions(rows: Sequence[int], count: int) -> list[int]:
    """The argument to `take` that undoes `take(array, rows)`, for an array of `count` rows."""
    found = {row: place for place, row in enumerate(rows)}
    return [found.get(row, -1) for row in range(count)]


def normal_cdf(x: Array) -> Array:
    """To within rounding beside 1. JAX's own is exact far into the lower tail, and slow to compile."""
    return 0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)


def wrap(array: Array, angles: np.ndarray) -> Array:
    """`array` with the entries that `angles` marks on its leading axes brought into [-pi, pi)."""
    if not angles.any():
        return array
    return array - column(2 * np.pi * angles, array) * ((array + np.pi) // (2 * np.pi))
