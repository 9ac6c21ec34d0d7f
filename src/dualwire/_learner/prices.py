"""How constraints enter the cost, adjusted until each is broken a little less often than `risk` allows.

A constraint is tightened by `caution` standard deviations of its value under the belief, and by a `margin`
for the networks' own error. What exceeds the tightened bound is paid for by its `weight`. A weight alone
would have to grow as 1 / risk, and would drown the cost.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtri

from dualwire._base.numerics import Array, column, normal_cdf
from dualwire._belief.belief import Belief
from dualwire._belief.constraints import constraint_moments
from dualwire._belief.filter import Filter
from dualwire._trials.trial import Trial

_AIM = 0.6
"""The share of `risk` to aim for, which leaves room for the error of the estimate."""
_STRIDE, _WIDEST = 0.02, 0.2
"""The largest step of a margin, and the largest margin, in the constraint's scales."""
_CLEARANCE = 0.006
_DEAREST = 128.0
"""How far a weight may rise. Beyond that, the constraint cannot be met."""


class Prices(NamedTuple):
    """One value for each constraint."""

    scale: Array
    """The spread of its values: under random actions at first, and then in the trials."""
    weight: Array
    """What an excess of one scale costs in a decision."""
    ceiling: Array
    caution: Array
    margin: Array


def first_prices(scale: np.ndarray, value: float, horizon: int, risk: float) -> Prices:
    """Prices at which an excess of one scale, for a twentieth of an episode, costs one unit of the value."""
    weight = np.full(len(scale), 20 * value / horizon)
    caution = np.full(len(scale), max(-ndtri(min(risk, 0.5)) / 2, 0.0))
    return Prices(scale, weight, _DEAREST * weight, caution, 0 * scale)


def adjust(prices: Prices, widest: np.ndarray, run: Trial, risk: float, pace: float) -> Prices:
    """The prices after a trial. A weight rises only where the excess is too large for a margin."""
    aim, broken = _AIM * risk, run.violations(len(run.costs))
    scale = np.clip(np.nan_to_num(np.nanstd(run.constraints, axis=(0, 2))), widest / 30, widest)
    shortfall = np.minimum(ndtri(np.maximum(broken, aim / 3)) - ndtri(aim), 1.0)
    excess = np.nan_to_num(np.nanquantile(run.constraints, 1 - aim, axis=(0, 2)))
    # Breaches come in runs, so a few episodes can make a trial look bad. Margins and weights are slow to
    # come down, and rise only for what chance cannot explain.
    surely = broken - 2 * (run.constraints > 0).mean(axis=0).std(axis=1) / np.sqrt(len(run.survived))
    push = np.where(excess > 0, 1.5 * (surely > aim), pace / 2)
    # The wires go on moving after a trial, so a margin settles a little beyond what that trial needed.
    clear = np.where(excess > 0, excess + _CLEARANCE * scale, np.minimum(excess + 2 * _CLEARANCE * scale, 0))
    step = np.clip(clear * push, -pace / 2 * prices.margin, _STRIDE * scale)
    stubborn = (surely > risk) & (excess > _STRIDE * scale)
    return prices._replace(
        scale=scale,
        weight=np.minimum(prices.weight * np.where(stubborn, 2.0, 1.0), prices.ceiling),
        caution=np.clip(prices.caution + pace * shortfall, 0.0, max(-ndtri(aim), 0.0)),
        margin=np.minimum(prices.margin + step, _WIDEST * scale),
    )


def penalties(bank: Filter, prices: Prices, blur: Array, belief: Belief, action: Array) -> Array:
    """What each constraint adds to the cost, as (constraint, *batch)."""
    mean, variance = constraint_moments(bank, belief, action)
    scale = column(prices.scale, mean)
    sd = jnp.sqrt(variance + (1e-4 * scale) ** 2)
    width = jnp.hypot(0.3 * sd, 0.1 * blur * scale)
    level = (mean + column(prices.caution, mean) * sd + column(prices.margin, mean)) / width
    density = jnp.exp(-(level**2) / 2) / np.sqrt(2 * np.pi)
    excess = column(prices.weight, mean) * width / scale * (level * normal_cdf(level) + density)
    return (jax.nn.softmax(belief.log_weight, axis=0) * excess).sum(axis=1)
