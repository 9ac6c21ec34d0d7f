"""Gaussians in square-root form, and what a function does to them.

A Gaussian here is a stack of independent blocks: its mean has the axes (row, block, *batch), and a root
(row, block, column, *batch). The covariance of a block is its root times the transpose.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import hermite_e

from dualwire._base.numerics import Array, column, wrap

_LARGE, _MANY = 20, 16
"""A library's routines win from this many rows, and on a batch of fewer than this many."""
FEW = 4
"""Up to this many columns, `transform` tries four points along each and one for each pair."""
_PATTERNS = 3
_RAISE = 1e-13
"""The share that is added to a variance. It is more than rounding can take away."""


class _Rule(NamedTuple):
    """Where to try a function, and how its changes there make up its terms."""

    points: np.ndarray
    """(column, point): multiples of the root's columns."""
    terms: np.ndarray
    """(point, term): the mean's shift, the slopes, and then what the slopes miss."""
    near: np.ndarray
    """(point, point): a guess at each change from those at nearer points, for unwrapping angles."""


@functools.cache
def _rule(size: int) -> _Rule:
    """Gauss-Hermite nodes along each column, and points off the axes for the products of two columns.

    With many columns, three nodes serve for five, and a few patterns of signs for all the pairs: the square
    of what a pattern adds beyond its columns' own changes is, on average, the sum over the pairs.
    """
    order, eye = 5 if size <= FEW else 3, np.eye(size)
    nodes, weights = (np.delete(values, order // 2) for values in hermite_e.hermegauss(order))
    norms = np.sqrt([2 * math.pi * math.factorial(degree) for degree in range(order)])
    hermite = hermite_e.hermevander(nodes, order - 1) * weights[:, None] / norms
    along = np.hstack([np.kron(hermite[:, :1], np.ones((size, 1))), np.kron(hermite[:, 1:], eye)])

    if size <= FEW:
        mixes, share = (
            np.reshape([eye[i] + eye[j] for i, j in itertools.combinations(range(size), 2)], (-1, size)).T,
            1.0,
        )
    else:
        mixes, share = 1 - 2 * (np.arange(size)[:, None] >> np.arange(_PATTERNS) & 1), _PATTERNS**-0.5
    inner, pick = len(nodes) // 2, np.eye(len(nodes))
    parts = np.kron(pick[:, [inner]], mixes > 0) + np.kron(pick[:, [inner - 1]], mixes < 0)
    across = share / nodes[inner] ** 2 * np.vstack([-parts, np.eye(mixes.shape[1])])

    nearest = np.where(nodes > 0, inner, inner - 1)
    lines = np.kron(pick[:, nearest] * nodes / nodes[nearest], eye)
    blank = (0, mixes.shape[1]), (0, 0)
    points = np.hstack([np.kron(nodes, eye), nodes[inner] * mixes])
    return _Rule(points, np.hstack([np.pad(along, blank), across]), np.pad(np.hstack([lines, parts]), blank))


def transform(
    function: Callable[[Array], Array], mean: Array, root: Array, *, curved: bool, angles: np.ndarray
) -> tuple[Array, Array]:
    """The mean and a root of `function` of a Gaussian. The function maps points on the column axis.

    The root's first columns are the slopes along the columns of `root`. If the function is `curved`, more
    columns hold what the slopes miss: the higher terms along each column, and the products of two columns,
    which is where an uncertain gain times an uncertain state has its variance.
    """
    rule = _rule(root.shape[2])
    offsets = _combine(root, rule.points) if curved else root
    values = function(mean[:, :, None] + jnp.concatenate([jnp.zeros_like(root[:, :, :1]), offsets], axis=2))
    centre, others = jnp.split(values, [1], axis=2)
    centre, changes = centre[:, :, 0], wrap(others - centre, angles)
    if not curved:
        return centre, changes

    # A point may lie where the plant is undefined, such as below an empty tank.
    changes = jnp.where(jnp.isfinite(changes), changes, 0.0)
    if angles.any():
        # An angle may be more than half a turn away at an outer point, so it is unwrapped from inner ones.
        guess = _combine(changes, rule.near)
        changes = guess + wrap(changes - guess, angles)
    shift, root = jnp.split(_combine(changes, rule.terms), [1], axis=2)
    return centre + shift[:, :, 0], root


def _combine(columns: Array, weights: np.ndarray) -> Array:
    """Linear combinations of the columns."""
    if not _vectorised(columns):
        return jnp.einsum("kj,ibk...->ibj...", weights, columns)
    # As a batch of products, it needs no transposes.
    flat = columns.reshape(-1, columns.shape[2], math.prod(columns.shape[3:]))
    found = jnp.broadcast_to(weights.T, (len(flat), *weights.T.shape)) @ flat
    return found.reshape(*columns.shape[:2], -1, *columns.shape[3:])


@jax.custom_vjp
def covariance(root: Array) -> Array:
    """The root times its transpose."""
    return _product(root, jnp.swapaxes(root, 0, 2))


covariance.defvjp(
    lambda root: (covariance(root), root),
    lambda root, slope: (_product(slope + jnp.swapaxes(slope, 0, 2), root),),
)


def _product(left: Array, right: Array) -> Array:
    """Each block's matrix product."""
    if len(left) <= FEW or _vectorised(left):
        return (left[:, :, :, None] * jnp.swapaxes(right, 0, 1)[None]).sum(axis=2)
    return jnp.einsum("ibk...,kbj...->ibj...", left, right)


def _vectorised(matrix: Array) -> bool:
    """Whether to work on the whole batch at once, where a library would take one matrix at a time."""
    return len(matrix) < _LARGE and matrix.shape[-1] >= _MANY and jax.default_backend() == "cpu"


def diagonal(values: Array) -> Array:
    """Diagonal matrices from values with the axes (row, block, *batch)."""
    return values[:, :, None] * column(np.eye(len(values))[:, None], values[:, :, None])


def eliminate(matrix: Array, pivot: Array) -> tuple[Array, Array]:
    """Condition on the first row, whose variance is `pivot`: the others' gains, and their covariance."""
    gain = matrix[1:, :, 0] / pivot
    return gain, matrix[1:, :, 1:] - gain[:, :, None] * jnp.swapaxes(matrix[1:, :, 0], 0, 1)[None]


def cholesky(matrix: Array, least: np.ndarray, *, small: bool) -> Array:
    """The lower-triangular root, with `least` (row, block) as a floor under its diagonal."""
    if not small:
        eye = column(np.eye(len(matrix))[:, None], matrix)
        matrix = matrix * (1 + _RAISE * eye) + column(diagonal(least**2), matrix)
    if len(matrix) > 2 + small and _vectorised(matrix):
        return _by_columns(matrix, jnp.asarray(least**2))
    if not small:
        # Unrolled, this takes seconds to compile.
        return jnp.moveaxis(jnp.linalg.cholesky(jnp.moveaxis(matrix, (0, 2), (-2, -1))), (-2, -1), (0, 2))
    columns = []
    for row, floor in enumerate(least):
        pivot = jnp.maximum(matrix[0, :, 0], column(floor**2, matrix[0, :, 0]))
        gain, matrix = eliminate(matrix, pivot)
        above = jnp.zeros((row, *pivot.shape))
        columns.append(jnp.concatenate([above, jnp.ones_like(pivot)[None], gain]) * jnp.sqrt(pivot))
    return jnp.stack(columns, axis=2)


@jax.custom_vjp
def _by_columns(matrix: Array, floor: Array) -> Array:
    """Crout's algorithm, with a `floor` under the pivots."""
    rows = column(np.arange(len(matrix)), matrix[:, :, 0])

    def step(j: Array, columns: Array) -> Array:
        own, least = _at(matrix, j).swapaxes(0, 1), column(_at(floor, j), matrix[0, :, 0])
        rest = own - (columns * _at(columns, j, 1)[:, None]).sum(axis=0)
        sd = jnp.sqrt(jnp.maximum(_at(rest, j), least))
        found = jnp.where(rows > j, rest * (1 / sd), jnp.where(rows == j, sd, 0.0))
        return jax.lax.dynamic_update_index_in_dim(columns, found, j, 0)

    blank = jnp.zeros_like(jnp.moveaxis(matrix, 2, 0))
    return jnp.moveaxis(jax.lax.fori_loop(0, len(matrix), step, blank), 0, 2)


def _back_by_columns(root: Array, slope: Array) -> tuple[Array, None]:
    """The symmetric slope of the matrix, from the last column to the first (Murray, 2016)."""
    rows = column(np.arange(len(root)), root[:, :, 0])

    def step(done: Array, total: Array) -> Array:
        j = len(root) - 1 - done
        own, given = _at(root, j, 2), _at(slope, j, 2)
        half = 0.5 / _at(own, j)
        below = jnp.where(rows > j, (given - 2 * (total * own[:, None]).sum(axis=0)) * half, 0.0)
        found = jnp.where(rows == j, (_at(given, j) - 2 * (below * own).sum(axis=0)) * half, below)
        total = jax.lax.dynamic_update_index_in_dim(total, found, j, 0)
        return jax.lax.dynamic_update_index_in_dim(total, found, j, 1)

    blank = jnp.zeros_like(jnp.moveaxis(root, 2, 0))
    return jnp.moveaxis(jax.lax.fori_loop(0, len(root), step, blank), 0, 2), None


def _at(array: Array, index: Array, axis: int = 0) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, axis, keepdims=False, allow_negative_indices=False)


_by_columns.defvjp(lambda matrix, floor: (_by_columns(matrix, floor),) * 2, _back_by_columns)
