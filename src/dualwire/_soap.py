"""SOAP (Vyas and others, 2024): Adam in the eigenbasis of each matrix's gradient covariances.

On these small regressions it needs several times fewer updates than Adam does in the weights' own basis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dualwire._network import Weights
from dualwire._numerics import Array, compiled

_ADAM = optax.scale_by_adam(b1=0.9, b2=0.99, eps=1e-12)
_MEMORY = 0.99


class Soap(NamedTuple):
    """The optimiser's state. Each weight has a (left, right) pair of covariances, and one of bases."""

    adam: Any
    covariances: dict[str, tuple[Array, Array]]
    bases: dict[str, tuple[Array, Array]]


def start(weights: Weights) -> Soap:
    """The state before any update. Each weight is a matrix."""
    bases = {name: tuple(np.eye(n, dtype=w.dtype) for n in w.shape) for name, w in weights.items()}
    blank = jax.eval_shape(_ADAM.init, weights), bases
    adam, covariances = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), blank)
    return jax.device_put(Soap(adam, covariances, bases))  # type: ignore[no-any-return]


def direction(state: Soap, gradients: Weights) -> tuple[Weights, Soap]:
    """The direction to step against, and the next state."""
    rotated = {name: left.mT @ gradients[name] @ right for name, (left, right) in state.bases.items()}
    steps, adam = _ADAM.update(rotated, state.adam)
    outer = {name: (g @ g.mT, g.mT @ g) for name, g in gradients.items()}
    covariances = optax.incremental_update(outer, state.covariances, 1 - _MEMORY)
    steps = {name: left @ steps[name] @ right.mT for name, (left, right) in state.bases.items()}
    return steps, Soap(adam, covariances, state.bases)


def _refresh(state: Soap) -> Soap:
    """Move to the present eigenbases, taking Adam's moments along."""
    bases = jax.tree.map(lambda matrix: jnp.linalg.eigh(matrix)[1], state.covariances)
    first, second = {}, {}
    for name, (left, right) in bases.items():
        left, right = left.mT @ state.bases[name][0], state.bases[name][1].mT @ right
        first[name] = left @ state.adam.mu[name] @ right
        second[name] = left**2 @ state.adam.nu[name] @ right**2
    return Soap(state.adam._replace(mu=first, nu=second), state.covariances, bases)


refreshed = compiled(_refresh, fetch=False)
