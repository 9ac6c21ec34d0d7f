"""Updates of the weights: wires step down their slopes, and heights are regressed on their backups."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from dualwire._base import soap
from dualwire._base.numerics import Array
from dualwire._learner.backup import Targets
from dualwire._learner.network import ADVANTAGE_UNIT, WIRES, Network, Scales, Weights

UPDATES = 8
"""In a round. Each takes every eighth decision."""
_VALUE_OUTLIER, _WIRE_OUTLIER = 5.0, 10.0
"""No error pulls harder than this many times the average."""
_RIVAL = 0.3
"""How hard the rival wire climbs, beside the best."""
_ADVANTAGE = 0.1
"""How hard the advantages are fitted, beside the wires' climb."""
_HEIGHT = 0.3
"""How hard the value's height is fitted, beside each of its slopes."""


class Pace(NamedTuple):
    """What changes from one round's updates to the next."""

    step: Array
    climbing: Array
    """The wires hold still while this is 0."""
    repulsion: Array
    """How hard the best wire pushes away a rival within one spread of it. Wires that have merged cannot part
    again, and one wire alone would smear every jump in the best action."""


def fit(
    network: Network,
    weights: Weights,
    optimiser: soap.Soap,
    scales: Scales,
    targets: Targets,
    pace: Pace,
) -> tuple[Weights, soap.Soap]:
    """A round's updates."""
    curvature = _curvature(targets)
    targets = jax.tree.map(lambda part: part.reshape(-1, UPDATES, *part.shape[1:]).swapaxes(0, 1), targets)
    targets = jax.tree.map(lambda part: part.reshape(UPDATES, -1, *part.shape[3:]), targets)

    def update(carry: tuple[Weights, soap.Soap], batch: Targets) -> tuple[tuple[Weights, soap.Soap], None]:
        weights, optimiser = carry
        gradients = jax.grad(_loss)(weights, network, scales, batch, pace, curvature)
        direction, optimiser = soap.direction(optimiser, gradients)
        return (jax.tree.map(lambda w, d: w - pace.step * d, weights, direction), optimiser), None

    return jax.lax.scan(update, (weights, optimiser), targets)[0]


def _curvature(targets: Targets) -> Array:
    """How fast the backup's slope changes along each action: a secant from the best wires to the scouts.

    Slopes are a round old when they are used. With this, a wire that has moved since feels where it now is.
    """
    moved = abs(targets.action[:, :, 1] - targets.action[:, :, 0])
    changed = abs(targets.action_slope[:, :, 1] - targets.action_slope[:, :, 0])
    usable = jnp.isfinite(changed + moved) & (targets.pair[..., :1] == targets.pair[..., 1:])
    moved, changed = (jnp.where(usable, part, 0.0) for part in (moved, changed))
    typical = changed.sum(axis=(0, 1)) / (usable.sum(axis=(0, 1)) + 1)
    return jnp.minimum(changed, 5 * typical).sum(axis=(0, 1)) / (moved.sum(axis=(0, 1)) + 1e-6)


def _loss(
    weights: Weights, network: Network, scales: Scales, batch: Targets, pace: Pace, curvature: Array
) -> Array:
    """A stand-in whose gradient is the update: each output times the pull on it."""
    x = jnp.nan_to_num(batch.x)
    # Errors grow with the distance from the centre. Weighting by the belief alone changes no optimum.
    trust = jax.lax.rsqrt(1 + (x**2).mean(axis=-1, keepdims=True))

    value, slope = network.value_and_slope(weights, scales, x, batch.t)
    fitted, wanted = value[:, None], batch.value[:, None]
    if network.features.filter.survey.smooth:
        fitted = jnp.concatenate([_HEIGHT * fitted, slope], axis=-1)
        wanted = jnp.concatenate([_HEIGHT * wanted, batch.slope], axis=-1)
    # Steep slopes have noisy targets, which would drown the gentle ones where most decisions are made.
    size = abs(stop_gradient(fitted)).at[:, 0].set(0.0)
    weight = trust / (1 + size / (size.mean() + 1e-20))
    loss = (fitted * weight * pull(weight * (fitted - wanted), _VALUE_OUTLIER)).sum()

    actions, advantages = network.wires(weights, scales, x, batch.t)
    pair = jax.nn.one_hot(batch.pair, WIRES, dtype=jnp.float32)
    actions = (pair[..., None] * actions[:, None]).sum(axis=2)
    gap = ((pair[:, 1] - pair[:, 0]) * advantages).sum(axis=1, keepdims=True)
    real = (batch.pair[:, 0] != batch.pair[:, 1])[:, None]

    # A wire may rest a little beyond a bound, so that it saturates exactly, but is pushed no further.
    low, high = (end[:, None] for end in network.bounds(scales, x))
    slope = batch.action_slope + curvature * (jnp.clip(actions, low, high) - batch.action)
    beyond = jnp.where(slope < 0, actions - high, low - actions)
    slope = slope * jnp.clip(1 - 2 * beyond, 0, 1) * trust[:, None]
    apart = stop_gradient(actions[:, 1] - actions[:, 0])
    distance = jnp.sqrt((apart**2).mean(axis=-1, keepdims=True))
    repulsion = pace.repulsion * apart * jnp.maximum(1 / (distance + 1e-6) - 1, 0)
    pulls = (actions[:, 0] * pull(slope[:, 0])).sum()
    pulls += _RIVAL * (actions[:, 1] * (pull(real * slope[:, 1]) - repulsion)).sum()
    pulls += _ADVANTAGE * (gap * pull(real * trust * (gap - batch.gap[:, None] / ADVANTAGE_UNIT))).sum()
    return loss + pace.climbing * pulls


def pull(errors: Array, outlier: float = _WIRE_OUTLIER) -> Array:
    """Errors in units of their average size, with outliers cut down and NaNs dropped."""
    errors = stop_gradient(jnp.where(jnp.isfinite(errors), errors, 0.0))
    typical = abs(errors).mean()
    for _ in range(2):
        typical = jnp.minimum(abs(errors), outlier * typical).mean()
    return errors / (jnp.maximum(typical, abs(errors) / outlier) + 1e-20)
