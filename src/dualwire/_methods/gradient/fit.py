"""Learning from batches of transitions, wherever they come from."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dualwire._agent.q import Learned, Transition
from dualwire._base import soap
from dualwire._base.compiling import Compiled
from dualwire._base.errors import TrainingError
from dualwire._base.numerics import Array
from dualwire._learner.network import Weights
from dualwire._methods.gradient.q import MOST, Batch, GradientQ
from dualwire._methods.scales import Scales, measure

UPDATES = 16
"""In a round."""
BATCH = 192
_STEP = 3e-3
_WARM_UP = 5
"""The rounds over which the step grows to its full size."""
_REFRESH = 6
_RESCALING = 0.05
_SETTLED = 0.5
"""The share of training after which the scales are fixed."""
_PACE = 0.1
"""The share of the way that the lagging weights move in each update."""


class State(NamedTuple):
    """What an update changes."""

    weights: Weights
    lagging: Weights
    optimiser: soap.Soap


class Fitter:
    """The weights and scales of one Q, over the course of a training."""

    def __init__(self, q: GradientQ, rng: np.random.Generator, start: Learned | None = None) -> None:
        self.q, weights = q, q.initial(rng)
        weights = {name: start[name] for name in weights} if start else weights
        self._state = State(weights, weights, soap.start(weights))
        self._descend = Compiled(self._updates, fetch=False)
        self._scales = Scales(*(start[name] for name in Scales._fields)) if start else None
        self._least, self._rounds = 0.0, 0

    @property
    def learned(self) -> Learned:
        """The weights and the scales. Before the first round the scales are placeholders."""
        ones = np.ones(len(self.q.view.names))
        scales = self._scales or Scales(0 * ones, ones, 0.0, 1.0)
        return {name: np.asarray(array) for name, array in (self._state.weights | scales._asdict()).items()}

    def fit(self, transitions: Transition, done: float) -> None:
        """One round of updates, each on an equal part of `transitions`, at the share `done` of training."""
        q, self._rounds = self.q, self._rounds + 1
        self._scales = scales = measure(self._scales, transitions, q.horizon, _RESCALING * (done < _SETTLED))
        # A terminal decision also saves the floor of all the decisions that would have followed.
        saved = np.where(transitions.terminal, q.remaining(transitions.observation), 1)
        excess = transitions.cost - scales.floor * saved
        self._least = np.minimum(self._least, excess.min())
        step = np.float32(_STEP * min(self._rounds / _WARM_UP, 1 - done))
        self._state = self._descend(self._state, scales, transitions._replace(cost=excess), self._least, step)
        if not all(np.isfinite(np.asarray(matrix)).all() for matrix in self._state.weights.values()):
            hint = " Check that the approximator's apply has finite outputs and slopes." * q.approximator.own
            raise TrainingError(f"Training diverged: the weights are NaN or infinite.{hint}")
        if self._rounds < _WARM_UP or self._rounds % _REFRESH == 0:
            self._state = self._state._replace(optimiser=soap.refreshed(self._state.optimiser))

    def _updates(self, state: State, scales: Scales, seen: Transition, least: Array, step: Array) -> State:
        def update(state: State, batch: Batch) -> tuple[State, None]:
            gradients = jax.grad(loss, argnums=1)(self.q, state.weights, state.lagging, batch)
            directions, optimiser = soap.direction(state.optimiser, gradients)
            weights = {name: matrix - step * directions[name] for name, matrix in state.weights.items()}
            return State(weights, optax.incremental_update(weights, state.lagging, _PACE), optimiser), None

        batch = Batch(
            x=scales.inputs(seen.observation),
            action=self.q.view.squeeze(seen.action),
            cost=jnp.clip(seen.cost / scales.unit, -MOST, MOST),
            successor=scales.inputs(seen.successor),
            discount=jnp.where(seen.terminal, 0.0, self.q.discount),
            least=jnp.full(len(seen.cost), least / scales.unit),
        )
        batches = Batch(*(part.astype(jnp.float32).reshape(UPDATES, -1, *part.shape[1:]) for part in batch))
        return jax.lax.scan(update, state, batches)[0]


def loss(q: GradientQ, weights: Weights, lagging: Weights, batch: Batch) -> Array:
    """The mean Huber loss of the method's errors, each in its own unit."""
    errors = q.errors(weights, lagging, batch)
    return sum(optax.huber_loss(error / jax.lax.stop_gradient(unit)).mean() for error, unit in errors)
