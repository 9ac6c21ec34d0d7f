"""Primitives, written in terms of simpler ones. Each takes the primitive's operands and params."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from dualwire._base.numerics import Array

type Expansion = Callable[..., Any]


def plain(function: Expansion) -> Expansion:
    """The expansion of a primitive whose params make no difference."""
    return lambda *operands, **_: function(*operands)


def polynomial(x: Array, *coefficients: Array) -> Array:
    """Horner's rule, with the constant term first."""
    return functools.reduce(lambda total, term: total * x + term, coefficients[::-1]) + jnp.zeros_like(x)


def _power(x: Array, *, y: int) -> Array:
    if y < 2:
        return 1 / _power(x, y=-y) if y < 0 else x if y else jnp.ones_like(x)
    half = _power(x, y=y // 2)
    return half * half * x if y % 2 else half * half


def _round(x: Array, *, rounding_method: lax.RoundingMethod) -> Array:
    size = jnp.floor(abs(x))
    odd = lax.rem(size, jnp.asarray(2, x.dtype)) == 1
    tie_up = odd if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN else True
    return jnp.sign(x) * (size + ((abs(x) - size > 0.5) | ((abs(x) - size == 0.5) & tie_up)))


def _place_of(extreme: Expansion, x: Array, *, axes: tuple[int], index_dtype: Any) -> Array:
    """The first place of the extreme, or of a NaN."""
    (axis,), x = axes, 1 * x
    found = (x == extreme(x, axis, keepdims=True)) | jnp.isnan(x)
    return jnp.where(found, lax.broadcasted_iota(index_dtype, x.shape, axis), x.shape[axis]).min(axis)


def _running(combine: Expansion, x: Array, *, axis: int, reverse: bool) -> Array:
    order = -1 if reverse else 1
    return jnp.stack(list(itertools.accumulate(jnp.unstack(x, axis=axis)[::order], combine))[::order], axis)


def _sort(*arrays: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    """Each element goes to the place that counts those before it."""
    rows = [jnp.moveaxis(array, dimension, -1)[..., None] for array in arrays]
    places = np.arange(rows[0].shape[-2])
    before: Array = places < places[:, None]
    for key in rows[:num_keys][::-1]:
        less = (key.mT < key) | (jnp.isnan(key) & ~jnp.isnan(key.mT))
        before = less | (~less.mT & before)
    goes = before.sum(axis=-1, keepdims=True) == places
    return [jnp.moveaxis(jnp.where(goes, row, 0).sum(-2).astype(row.dtype), -1, dimension) for row in rows]


def _update_slice(x: Array, update: Array, *starts: Array) -> Array:
    inside = jnp.ones(x.shape, bool)
    for axis, (start, length) in enumerate(zip(starts, update.shape, strict=True)):
        places = np.arange(x.shape[axis]) - jnp.clip(start, 0, x.shape[axis] - length)
        update = jnp.take(update, places, axis, mode="clip")
        inside &= lax.broadcast_in_dim((places >= 0) & (places < length), x.shape, (axis,))
    return jnp.where(inside, update, x)


def _cholesky(matrix: Array) -> Array:
    rest, columns = jnp.moveaxis(matrix, (-1, -2), (0, 1)), []
    for done in range(len(rest)):
        pivot = jnp.sqrt(rest[0, :1])
        below = rest[0, 1:] / pivot
        columns.append(jnp.concatenate([jnp.zeros((done, *pivot.shape[1:]), matrix.dtype), pivot, below]))
        rest = rest[1:, 1:] - below[:, None] * below
    return jnp.moveaxis(jnp.stack(columns), (0, 1), (-1, -2))


def _triangular_solve(
    a: Array, b: Array, *, left_side: bool, lower: bool, transpose_a: bool, unit_diagonal: bool, **_: Any
) -> Array:
    if transpose_a == left_side:
        a, lower = a.mT, not lower
    rows = list(jnp.unstack(b, axis=-2 if left_side else -1))
    order = range(len(rows))[:: 1 if lower else -1]
    for done, row in enumerate(order):
        for other in order[:done]:
            rows[row] -= a[..., row, other, None] * rows[other]
        rows[row] /= 1 if unit_diagonal else a[..., row, row, None]
    return jnp.stack(rows, axis=-2 if left_side else -1)


def _lu(a: Array) -> tuple[Array, Array, Array]:
    """Elimination with partial pivoting: both triangles in one matrix, the swaps, and the rows' order."""
    (height, width), swaps = a.shape[-2:], []
    rows, columns = np.arange(height)[:, None], np.arange(width + 1)
    a = jnp.concatenate([a, jnp.broadcast_to(rows.astype(a.dtype), (*a.shape[:-1], 1))], axis=-1)
    for k in range(min(height, width)):
        swaps.append(k + abs(a[..., k:, k]).argmax(axis=-1))
        chosen = rows == swaps[-1][..., None, None]
        top = jnp.where(chosen, a, 0).sum(axis=-2, keepdims=True)
        a = jnp.where(rows == k, top, jnp.where(chosen, a[..., k, None, :], a))
        gain = a[..., k, None] / jnp.where(top[..., k, None] == 0, 1, top[..., k, None])
        changed = (rows > k) & (columns >= k) & (columns < width)
        a = jnp.where(changed, jnp.where(columns == k, gain, a - gain * top), a)
    return a[..., :-1], jnp.stack(swaps, axis=-1).astype(np.int32), a[..., -1].astype(np.int32)


EXPANSIONS: dict[str, Expansion] = {
    "add_any": plain(lax.add),
    "argmax": functools.partial(_place_of, jnp.max),
    "argmin": functools.partial(_place_of, jnp.min),
    "cholesky": plain(_cholesky),
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "cummax": functools.partial(_running, lax.max),
    "cummin": functools.partial(_running, lax.min),
    "cumprod": functools.partial(_running, lax.mul),
    "cumsum": functools.partial(_running, lax.add),
    "dynamic_update_slice": _update_slice,
    "exp2": plain(lambda x: jnp.exp(x * float(np.log(2)))),
    **dict.fromkeys(("fma", "fmuladd"), plain(lambda a, b, c: a * b + c)),
    "integer_pow": _power,
    "is_finite": lambda x: abs(x) < np.inf,
    "le_to": lambda a, b: (a <= b) | jnp.isnan(b),
    "log2": plain(lambda x: jnp.log(x) / float(np.log(2))),
    "logistic": plain(lambda x: 1 / (1 + jnp.exp(-x))),
    "lt_to": lambda a, b: (a < b) | (jnp.isnan(b) & ~jnp.isnan(a)),
    "lu": plain(_lu),
    "one_minus_square": plain(lambda x: (1 - x) * (1 + x)),
    "polynomial": plain(polynomial),
    "round": _round,
    "rsqrt": plain(lambda x: 1 / jnp.sqrt(x)),
    "sign": lambda x: jnp.where(x > 0, 1, jnp.where(x < 0, -1, x)),
    "sort": _sort,
    "square": lambda x: x * x,
    "triangular_solve": _triangular_solve,
}

FUNCTIONS: dict[str, Expansion] = {
    "ndtr": lambda x: lax.erfc(x * -(0.5**0.5)) * 0.5,
    "signbit": lambda x: (x < 0) | (1 / x < 0),
}
"""Functions of JAX's own that work on the bits of their numbers, and so are replaced whole."""
