"""SOAP (Vyas and others, 2024): Adam in the eigenbasis of each matrix's gradient covariances.

On these small regressions it needs several times fewer updates than Adam does in the weights' own basis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array

_ADAM = optax.scale_by_adam(b1=0.9, b2=0.99, eps=1e-12)
_MEMORY = 0.99

type Shape = tuple[int, ...]
type Weights = dict[str, Array]


class Soap(NamedTuple):
    """The optimiser's state. Each stack has a (left, right) pair of covariances, and one of bases."""

    adam: Any
    covariances: dict[Shape, tuple[Array, Array]]
    bases: dict[Shape, tuple[Array, Array]]


def start(weights: Weights) -> Soap:
    """The state before any update. Each weight is a matrix."""
    stacks = jax.eval_shape(_stacked, weights)
    bases = {
        shape: tuple(np.broadcast_to(np.eye(n, dtype=w.dtype), (*w.shape[:-2], n, n)) for n in shape[-2:])
        for shape, w in stacks.items()
    }
    blank = jax.eval_shape(_ADAM.init, stacks), bases
    adam, covariances = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), blank)
    return jax.device_put(Soap(adam, covariances, bases))  # type: ignore[no-any-return]


def direction(state: Soap, gradients: Weights) -> tuple[Weights, Soap]:
    """The direction to step against, and the next state."""
    stacks = _stacked(gradients)
    rotated = {shape: left.mT @ stacks[shape] @ right for shape, (left, right) in state.bases.items()}
    steps, adam = _ADAM.update(rotated, state.adam)
    outer = {shape: (g @ g.mT, g.mT @ g) for shape, g in stacks.items()}
    covariances = optax.incremental_update(outer, state.covariances, 1 - _MEMORY)
    steps = {shape: iter(left @ steps[shape] @ right.mT) for shape, (left, right) in state.bases.items()}
    return {name: next(steps[g.shape]) for name, g in gradients.items()}, Soap(adam, covariances, state.bases)


def _stacked(weights: Weights) -> dict[Shape, Array]:
    """Weights of one shape are updated together, which makes the program several times shorter."""
    shapes = dict.fromkeys(w.shape for w in weights.values())
    return {shape: jnp.stack([w for w in weights.values() if w.shape == shape]) for shape in shapes}


def _refresh(state: Soap) -> Soap:
    """Move to the present eigenbases, taking Adam's moments along."""
    bases = jax.tree.map(lambda matrix: jnp.linalg.eigh(matrix)[1], state.covariances)
    first, second = {}, {}
    for shape, (left, right) in bases.items():
        left, right = left.mT @ state.bases[shape][0], state.bases[shape][1].mT @ right
        first[shape] = left @ state.adam.mu[shape] @ right
        second[shape] = left**2 @ state.adam.nu[shape] @ right**2
    return Soap(state.adam._replace(mu=first, nu=second), state.covariances, bases)


refreshed = Compiled(_refresh, fetch=False)
