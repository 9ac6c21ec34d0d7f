"""Targets for the networks: walkers run on under the wires, and their backups are differentiated."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from dualwire._base.numerics import Array, gather, positions
from dualwire._learner.expectation import TANGENT, Expectation, Knobs
from dualwire._learner.network import WIRES, Network, Scales, Weights
from dualwire._learner.walkers import Draws, Walkers
from dualwire._model.chance import Chance

_KEEP_TANGENTS = jax.checkpoint_policies.save_only_these_names(TANGENT)
"""The backward pass recomputes the filter, which is cheaper than storing it, but not the value."""
_STRAY = 20.0
"""A walker starts afresh once it is this many spreads from the centre."""


class Targets(NamedTuple):
    """What the networks should give, in standardised units, with the axes (decision, walker, ...)."""

    x: Array
    """The belief's coordinates."""
    t: Array
    value: Array
    slope: Array
    """Of the value, along each coordinate."""
    pair: Array
    """The best wire and its rival. They are the same where the rival was a scout."""
    action: Array
    action_slope: Array
    """Of the backup, for each of the pair."""
    gap: Array
    """The rival's backup less the best wire's."""
    residual: Array
    """The best wire's backup less the value."""
    risk: Array
    """The chance of failing at this decision."""
    cost: Array
    """The least in any branch."""


def backup(
    network: Network,
    chance: Chance,
    weights: Weights,
    scales: Scales,
    knobs: Knobs,
    walkers: Walkers,
    draws: Draws,
) -> tuple[Walkers, Targets]:
    """One round: the walkers after it, and the targets along their way."""
    decisions, count = draws.rival.shape
    coordinates = jnp.zeros((decisions, count, len(network.used)), jnp.float32)
    actions = jnp.zeros((decisions, 2, count, len(network.model.low)), jnp.float32)
    decide = functools.partial(_decide, Expectation(network, chance, weights, scales, knobs))

    # Slopes are gradients with respect to zeros that are added to the belief and the actions.
    # A residual's slope reaches earlier decisions through the belief, scaled by the trace.
    def run(*zeros: Array) -> tuple[Array, tuple[Walkers, tuple[Targets, Array]]]:
        step = jax.checkpoint(decide, prevent_cse=False, policy=_KEEP_TANGENTS)
        after, (targets, trace) = jax.lax.scan(step, walkers, (draws, *zeros))
        return (targets.residual + targets.gap).sum(), (after, (targets, trace))

    slopes, (after, (targets, trace)) = jax.grad(run, (0, 1), has_aux=True)(coordinates, actions)

    def accumulate(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        total = now[0] + jnp.where(now[1] > 0, now[1] * later, 0.0)
        return total, total

    _, correction = jax.lax.scan(accumulate, jnp.zeros(count), (targets.residual, trace), reverse=True)
    return after, targets._replace(
        value=(targets.value + correction).astype(jnp.float32),
        slope=targets.slope + slopes[0],
        action_slope=jnp.swapaxes(slopes[1], 1, 2),
        gap=targets.gap.astype(jnp.float32),
        residual=targets.residual.astype(jnp.float32),
    )


def _decide(
    expect: Expectation, walkers: Walkers, inputs: tuple[Draws, Array, Array]
) -> tuple[Walkers, tuple[Targets, Array]]:
    """One decision of every walker."""
    network, scales, knobs, t = expect.network, expect.scales, expect.knobs, walkers.t
    features, (draw, belief_zero, action_zero) = network.features, inputs
    change = gather(
        (belief_zero * scales.spread).T, tuple(positions(network.used, features.count)), len(network.used)
    )
    belief = features.nudge(walkers.belief, change)
    x = network.standardise(scales, features.encode(belief))
    value, slope = expect.tangent(x, t)

    actions, advantages = network.wires(expect.weights, scales, x, t)
    best = advantages.argmin(axis=-1)
    pair = jnp.stack([best, (best + draw.rival) % WIRES])
    own, rival = (jax.nn.one_hot(pair, WIRES, dtype=jnp.float32)[..., None] * actions).sum(axis=-2)
    bounds = network.bounds(scales, x)
    rival = jnp.clip(rival + (draw.rival == 0)[:, None] * draw.scout.T, *bounds)
    bounded = jnp.stack([jnp.clip(own, *bounds), stop_gradient(rival)])
    action = network.action(scales, bounded + action_zero)

    twice = jax.tree.map(lambda part: jnp.stack([part, stop_gradient(part)], axis=-2), belief)
    backups, (successors, survival, chance, cost) = expect(twice, t, action, draw.noise, value)

    # Follow the first of one hypothesis's pair of draws.
    branch = (jnp.cumsum(chance, axis=0)[:-1] < draw.branch * chance.sum(axis=0)).sum(axis=0)

    def follow(part: Array) -> Array:
        part = jnp.broadcast_to(part, (*part.shape[:-4], len(chance), *part.shape[-3:]))
        options = jnp.where(draw.explore, part[..., 0, 1, :], part[..., 0, 0, :])
        return jnp.where(branch == np.arange(len(chance))[:, None], options, 0.0).sum(axis=-2)

    successor, survived = jax.tree.map(follow, successors), follow(survival)
    lost = ~(abs(network.standardise(scales, features.encode(successor))) < _STRAY).all(axis=-1)
    over = lost | ~(survived > 0.1) | (t + 1 >= walkers.lifetime)
    # No backup foresees a new setpoint. Wires that did would lean towards the middle of its range.
    successor = successor._replace(known=jnp.where(draw.retarget, draw.start.known, successor.known))
    cut = over | draw.explore | draw.retarget.any(axis=0)
    trace = stop_gradient(jnp.where(cut, 0.0, knobs.trace * network.discount * knobs.foresight * survived))

    def carry(part: Array, start: Array) -> Array:
        return jnp.where(over, start, stop_gradient(part) + trace * (part - stop_gradient(part)))

    after = Walkers(jax.tree.map(carry, successor, draw.start), jnp.where(over, 0, t + 1), walkers.lifetime)
    gap, tried = backups[1] - stop_gradient(backups[0]), jnp.swapaxes(bounded, 0, 1)
    least = stop_gradient(cost).min(axis=(0, 1, 2))
    targets = Targets(x, t, value, slope, pair.T, tried, None, gap, backups[0] - value, 1 - survived, least)
    return after, (targets, trace)
