"""The units in which the networks see a plant, measured on its transitions."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array

_FARTHEST = 1e4
"""Observations are cut off at this many spreads."""
_VALUE_SHARE = 0.02
"""The unit of value is the typical cost of this share of a horizon."""


class Scales(NamedTuple):
    """How the networks' numbers relate to the plant's."""

    centre: Array
    spread: Array
    """Of each observation."""
    floor: Array
    """The least cost of a decision so far. The networks learn only what is paid on top of it."""
    unit: Array
    """Of costs and values."""

    def inputs(self, observation: Array) -> Array:
        """Observations (*batch, feature) as the networks see them."""
        spreads = jnp.clip((observation - self.centre) / self.spread, -_FARTHEST, _FARTHEST)
        return jnp.arcsinh(spreads.astype(jnp.float32))


def measure(old: Scales | None, batch: Any, horizon: int, rate: float) -> Scales:
    """`old` moved by the share `rate` towards the scales of `batch`. The floor only ever falls, and at once.

    Quantiles take the place of moments, because a few episodes of an unstable plant would swamp those.
    """
    # The cost of a terminal decision holds a failure cost or a final cost.
    ordinary = batch.cost if batch.terminal.all() else batch.cost[~batch.terminal]
    floor = ordinary.min() if old is None else np.minimum(ordinary.min(), old.floor)
    if old is not None and rate == 0:
        return old._replace(floor=floor)
    centre = np.median(batch.observation, axis=0)
    spread = _size(batch.observation - centre, 0.9, centre) / 1.64
    unit = _size(batch.cost - floor, 0.5, floor) * _VALUE_SHARE * horizon
    if old is None:
        return Scales(centre, _or(spread, 1.0), floor, _or(unit, 1.0))
    return Scales(
        old.centre + rate * (centre - old.centre),
        old.spread * (_or(spread, old.spread) / old.spread) ** rate,
        floor,
        old.unit * (_or(unit, old.unit) / old.unit) ** rate,
    )


def _size(deviations: Array, quantile: float, level: Array) -> Array:
    """A quantile of the deviations from `level`, or their mean if most are mere rounding, or else 0."""
    sizes, rounding = abs(deviations), 1e-12 * abs(level)
    usual, mean = np.quantile(sizes, quantile, axis=0), sizes.mean(axis=0)
    return np.where(usual > rounding, usual, np.where(mean > rounding, mean, 0.0))


def _or(size: Array, otherwise: Array) -> Array:
    return np.where(size > 0, size, otherwise)
