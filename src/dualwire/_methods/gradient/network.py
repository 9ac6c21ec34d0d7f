"""The built-in network. For the wires it is an `init` and an `apply`, like one that a user may bring."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array

_HIDDEN = (48, 48)


def layers(key: Array, inputs: int, outputs: int) -> list[Array]:
    """The matrices of a perceptron whose outputs start near 0. The last row of each is its bias."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    shapes = [(rows + 1, columns) for rows, columns in itertools.pairwise((inputs, *_HIDDEN, outputs))]
    sizes = [1.5] * len(_HIDDEN) + [0.05]
    return [
        (size * rng.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)
        for size, shape in zip(sizes, shapes, strict=True)
    ]


def perceptron(matrices: list[Array], x: Array) -> Array:
    """The outputs at `x`. The activation is smooth, since advantages come from the slope of the value."""
    for matrix in matrices[:-1]:
        x = x @ matrix[:-1] + matrix[-1]
        x = x * (0.5 + 0.5 * x * jax.lax.rsqrt(1 + x * x))
    return x @ matrices[-1][:-1] + matrices[-1][-1]


def init(key: Array, features: int, wires: int, actions: int) -> tuple[list[Array], Array]:
    """A perceptron, and offsets that spread the wires over the range of each action."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    spread = rng.permuted(np.tile(np.linspace(-0.8, 0.8, wires), (actions, 1)), axis=1)
    offsets = np.column_stack([*spread, np.zeros(wires)]).astype(np.float32)
    return layers(key, features, (wires + 1) * (actions + 1)), offsets


def apply(parameters: tuple[list[Array], Array], x: Array) -> tuple[Array, Array]:
    """The wires' actions and heights. One row of outputs is added to all, so that they can move together."""
    matrices, offsets = parameters
    rows = jnp.reshape(perceptron(matrices, x), (len(offsets) + 1, -1))
    wires = rows[0] + rows[1:] + offsets
    return wires[:, :-1], wires[:, -1]
