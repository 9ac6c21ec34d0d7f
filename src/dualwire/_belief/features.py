"""A belief as a vector of coordinates, and small moves of a belief along each of them."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array, column, wrap
from dualwire._belief.belief import Belief
from dualwire._belief.filter import Filter


class Parts(NamedTuple):
    """The kinds of coordinate."""

    mean: Array
    """(row, block): the mixture's mean."""
    root: Array
    """(row, block, column): the hypotheses' roots, averaged."""
    amplitude: Array
    """(hypothesis,): square roots of probabilities, in which the value has a finite slope at 0."""
    lean: Array
    """(row, block, choice): the covariance of each variable with each `Choice`."""
    known: Array
    """(row,): the setpoints and past actions, and the clock."""


class Features:
    """The coordinates of one filter's beliefs. Their number does not grow with hypotheses times states."""

    def __init__(self, bank: Filter) -> None:
        self.filter = bank
        model, table = bank.model, bank.layout.shape
        self._shapes = Parts(
            table,
            (*table, table[0]),
            model.prior.shape,
            (*table, len(model.choices)),
            model.known.start_mean.shape,
        )
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        self.count = int(self._ends[-1])
        self.places = [*bank.layout.places, *range(int(self._ends[-2]), self.count)]
        """The coordinate of each row of the model's `z`."""
        centred = model.picks - model.picks.mean(axis=1, keepdims=True)
        self._picks = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-300)

    def split(self, coordinates: Array) -> Parts:
        """The parts of (coordinate, *batch). For a NumPy array they are views."""
        spans = zip([0, *self._ends[:-1]], self._ends, self._shapes, strict=True)
        return Parts(*(coordinates[a:b].reshape(*shape, *coordinates.shape[1:]) for a, b, shape in spans))

    def encode(self, belief: Belief) -> Array:
        """The coordinates, as (coordinate, *batch)."""
        weight, picks = self._weights(belief)
        apart = wrap(belief.mean - belief.mean[:, :, :1], self.filter.angles)
        parts = Parts(
            mean=belief.mean[:, :, 0] + (weight * apart).sum(axis=2),
            root=(weight * belief.root).sum(axis=3),
            amplitude=jnp.sqrt(weight),
            lean=(weight * picks * apart[:, :, None]).sum(axis=3),
            known=belief.known,
        )
        batch = parts.mean.shape[2:]
        flat = [
            jnp.broadcast_to(part, (*shape, *batch)).reshape(math.prod(shape), *batch)
            for part, shape in zip(parts, self._shapes, strict=True)
        ]
        return jnp.concatenate(flat)

    def nudge(self, belief: Belief, change: Array) -> Belief:
        """The belief with its coordinates moved by about `change`, which is small."""
        weight, picks = self._weights(belief)
        parts = self.split(change)
        spread = (weight * picks**2).sum(axis=1, keepdims=True)
        leaning = (parts.lean[:, :, :, None] * (picks / (spread + 0.05))).sum(axis=2)
        return Belief(
            belief.mean + parts.mean[:, :, None] + leaning,
            belief.root + parts.root[:, :, :, None],
            belief.log_weight + 2 * parts.amplitude / jnp.sqrt(weight),
            belief.known + parts.known,
        )

    def _weights(self, belief: Belief) -> tuple[Array, Array]:
        """The hypotheses' probabilities, and their standardised picks less the expected ones."""
        single = len(belief.log_weight) == 1
        weight = jnp.ones_like(belief.log_weight) if single else jax.nn.softmax(belief.log_weight, axis=0)
        picks = column(self._picks, weight[None])
        return weight, picks - (weight * picks).sum(axis=1, keepdims=True)
