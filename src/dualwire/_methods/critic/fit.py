"""Updates without a model: the critics are regressed on their backups, and the wires climb them."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import stop_gradient

from dualwire._agent.q import Learned, Offer
from dualwire._base import soap
from dualwire._base.numerics import Array
from dualwire._learner.fit import pull
from dualwire._learner.network import WIRES, Weights
from dualwire._methods.critic.q import (
    CRITICS,
    RANK_UNIT,
    SOFTNESS,
    CriticQ,
    bounded,
    criticise,
    habit,
    placed,
)
from dualwire._methods.critic.stretches import Stretch
from dualwire._methods.scales import Scales

UPDATES = 32
"""In a round."""
_RIVAL, _RANK = 0.3, 0.3
"""How hard the rival wire climbs and the ranks are fitted, beside the best wire's climb."""
_BLUR, _CALMEST, _OVERSHOOT = 0.8, 0.03, 1.2
"""The noise on the actions that the critics judge, as a share of the wires' own spread; the least spread; and
how far past its reach a wire may go to escape the noise.

A smooth critic dips beside each cliff of the true value, and the wires would otherwise settle there."""
_FINEST = 0.03
_RESCALING = 0.2


class State(NamedTuple):
    """What a round changes."""

    weights: Weights
    lagging: Weights
    optimiser: soap.Soap


class Pace(NamedTuple):
    """What changes from one round to the next."""

    step: Array
    following: Array
    """The share of the way that the lagging critics move in an update."""
    climbing: Array
    """The wires hold still while this is 0."""
    tether: Array
    """How hard they are pulled back to their anchor."""
    least: Array
    """The least value that is possible, in the critics' unit."""


def descend[B](
    loss: Callable[[Weights, Weights, B], tuple[Array, Array]], state: State, batches: B, pace: Pace
) -> tuple[State, Array]:
    """An update for each batch, and what the loss gave beside itself."""

    def update(state: State, batch: B) -> tuple[State, Array]:
        gradients, extra = jax.grad(loss, has_aux=True)(state.weights, state.lagging, batch)
        directions, optimiser = soap.direction(state.optimiser, gradients)
        weights = {name: matrix - pace.step * directions[name] for name, matrix in state.weights.items()}
        lagging = optax.incremental_update(
            {n: weights[n] for n in state.lagging}, state.lagging, pace.following
        )
        return State(weights, lagging, optimiser), extra

    return jax.lax.scan(update, state, batches)


def imitate(q: CriticQ, state: State, scales: Scales, seen: Stretch, pace: Pace) -> State:
    """A round of fitting the mean and the spread of a log's actions."""

    def loss(weights: Weights, _: Weights, batch: tuple[Array, Array]) -> tuple[Array, Array]:
        (mean, log_sd), action = habit(weights, batch[0]), batch[1]
        sd = stop_gradient(jnp.exp(log_sd))
        surprise = jnp.minimum(stop_gradient((mean - action) / sd) ** 2, 25.0)
        return ((mean - action) ** 2 / (2 * sd + 0.02) + 0.1 * log_sd * (1 - surprise)).mean(), sd.mean()

    batches = _batches(scales.inputs(seen.observation), q.view.squeeze(seen.action))
    return descend(loss, state, batches, pace)[0]


def fit(
    q: CriticQ,
    state: State,
    fixed: Learned,
    scales: Scales,
    seen: Stretch,
    blur: Array,
    pace: Pace,
) -> tuple[State, Array, Array]:
    """A round of updates, and then the critics' new level and unit. `fixed` holds a log's habit."""
    x, after = scales.inputs(seen.observation), scales.inputs(seen.successor)
    discount = seen.discount
    cost = (seen.cost + (discount - 1) * scales.floor) / scales.unit
    columns = (x, q.view.squeeze(seen.action), jnp.clip(cost, -1e6, 1e6), discount, after, blur)
    anchors = (*q.anchor(fixed, seen.observation, x), *q.anchor(fixed, seen.successor, after))
    state, targets = descend(functools.partial(_loss, q, pace), state, _batches(*columns, *anchors), pace)

    # The values are kept near a mean of 0 and a spread of 1, and the last layers undo each change of scale.
    shift, stretch = _RESCALING * targets.mean(), jnp.clip(targets.std(), 0.5, 100) ** _RESCALING

    def rescaled(weights: Weights) -> Weights:
        return weights | {f"{net} 2": weights[f"{net} 2"].at[-1].add(-shift) / stretch for net in CRITICS}

    state = state._replace(weights=rescaled(state.weights), lagging=rescaled(state.lagging))
    return state, scales.floor + scales.unit * shift, scales.unit * stretch


def _batches(*columns: Array) -> tuple[Array, ...]:
    return tuple(part.astype(jnp.float32).reshape(UPDATES, -1, *part.shape[1:]) for part in columns)


def _loss(
    q: CriticQ, pace: Pace, weights: Weights, lagging: Weights, batch: tuple[Array, ...]
) -> tuple[Array, Array]:
    """A stand-in whose gradient is the update, and the critics' targets."""
    x, action, cost, discount, after, blur, centre, reach, *ahead = batch
    held = stop_gradient(weights)
    moves, rank = q.wires(held, after, ahead[1])
    moves = Offer(moves, rank, None).best()
    blur *= _BLUR / math.sqrt(action.shape[1]) * jnp.clip(placed(moves, *ahead).std(axis=0), _CALMEST, 1)
    following = placed(moves + jnp.minimum(ahead[1], 1) * blur, *ahead)
    # The more pessimistic critic counts, since the wires seek out errors in their favour.
    worse = jnp.maximum(*(criticise(lagging, net, after, following) for net in CRITICS))
    target, loss = cost + discount * bounded(worse, pace.least), jnp.zeros((), jnp.float32)
    for net in CRITICS:
        raw = criticise(weights, net, x, action)
        # Near the least value, where a regulator spends its time, an error counts in proportion.
        error = (bounded(raw, pace.least) - target) / (
            _FINEST + jax.nn.sigmoid((raw - pace.least) / SOFTNESS)
        )
        loss += (raw * stop_gradient(jnp.clip(error, -3, 3))).mean()

    # On half of the batch, the best wire and one rival climb.
    x, centre, reach = (part[: len(part) // 2] for part in (x, centre, reach))
    moves, rank = q.wires(weights, x, reach)
    best = rank.argmin(axis=1)
    pair = jax.nn.one_hot(
        jnp.stack([best, (best + 1 + np.arange(len(x)) % (WIRES - 1)) % WIRES]), WIRES, dtype=jnp.float32
    )
    moves = (pair[..., None] * moves).sum(axis=2)
    actions = placed(stop_gradient(moves), centre, reach)
    tried = placed(stop_gradient(moves) + jnp.minimum(reach, 1) * blur[: len(x)], centre, reach)
    heights, back = jax.vjp(lambda u: criticise(held, CRITICS[0], jnp.vstack([x, x]), u), jnp.vstack(tried))
    slope = back(jnp.ones_like(heights))[0].reshape(moves.shape) + pace.tether * (actions - centre)
    # A wire may rest a little beyond its reach, so that it saturates exactly, but is pushed no further.
    beyond = stop_gradient(jnp.sign(slope) * (actions - centre - moves)) / (jnp.minimum(reach, 1) + 1e-6)
    slope = pull(slope * jnp.clip(1 - beyond / _OVERSHOOT, 0, 1))
    gap, wanted = ((pair[1] - pair[0]) * rank).sum(axis=1), jnp.diff(heights.reshape(2, -1), axis=0)[0]
    climb = (moves[0] * slope[0]).mean() + _RIVAL * (moves[1] * slope[1]).mean()
    return loss + pace.climbing * (climb + _RANK * (gap * pull(gap - wanted / RANK_UNIT)).mean()), target
