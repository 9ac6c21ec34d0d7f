"""Keeping the networks' numbers near 1 while the controller improves and the beliefs it meets change."""

import math
from typing import NamedTuple

import numpy as np

from dualwire._learner.backup import Targets
from dualwire._learner.network import Network, Scales

_PACE = 0.03
"""The share of a mismatch that one round removes. It is slow enough for the weights to follow."""
_SIZE = 2.0
_DOUBT = 0.25
"""The share of the usual cost to go by which the value's level may be off."""
_WIDEST = 10.0
"""How far a spread may grow beyond the pilot's. Without an end it would follow an unstable plant away."""


def rescale(network: Network, scales: Scales, first: Scales, targets: Targets) -> Scales:
    """Scales a little nearer to those of the states and values in `targets`, with the same linear law."""
    x, values = np.nan_to_num(targets.x).reshape(-1, len(network.used)), np.nan_to_num(targets.value)
    bank = network.features.filter
    states = np.isin(network.used, bank.layout.places[len(network.model.unknowns) :])
    x = np.clip(x, -5, 5)
    shift = (
        _PACE
        * states
        * (scales.spread < 0.99 * _WIDEST * first.spread)
        * np.where(network.angles, np.sin(x * scales.spread) / scales.spread, x).mean(axis=0)
    )
    stretch = np.clip(x.std(axis=0), 0.5, 2) ** (_PACE * states * (x.std(axis=0) > 0.001))
    widest = np.where(network.angles, np.maximum(first.spread, 1), _WIDEST * first.spread)
    stretch = np.minimum(stretch, widest / scales.spread)
    size = np.ptp(np.quantile(values, [0.1, 0.9])) / _SIZE
    return scales._replace(
        centre=scales.centre + shift * scales.spread,
        spread=scales.spread * stretch,
        action_centre=scales.action_centre + scales.action_spread * (shift @ scales.feedback),
        feedback=(scales.feedback * stretch[:, None]).astype(np.float32),
        value=np.minimum(scales.value * np.clip(size, 0.3, 10) ** _PACE, _WIDEST**2 * first.value),
    )


def widen(scales: Scales, targets: Targets) -> Scales:
    """Scales whose trained range takes in `targets`."""
    x = np.nan_to_num(targets.x).reshape(-1, len(scales.centre))
    least, most = scales.trained
    return scales._replace(
        trained=np.stack([np.minimum(least, x.min(axis=0)), np.maximum(most, x.max(axis=0))])
    )


def next_rate(network: Network, scales: Scales, targets: Targets, rate: float, pace: float) -> float:
    """The average cost of a decision, moved so as to hold the relative value's mean at 0.

    Left to the backups, that mean would take thousands of them to settle on a long horizon. The rate also
    enters the worth of failing, once for each remaining decision, so it moves less where failure is common.
    """
    drift = np.clip(np.nan_to_num(targets.residual), -1, 1).mean()
    level = np.clip(np.nan_to_num(targets.value), -10, 10).mean()
    leverage = 1 + np.nan_to_num(targets.risk * network.remaining(targets.t)).mean()
    return rate + pace * float(scales.value * (0.1 * drift + 0.001 * level) / leverage)


class Costs(NamedTuple):
    """What the walkers' decisions cost."""

    least: float
    """So far."""
    usual: float
    """In the latest round."""

    def after(self, targets: Targets) -> Costs:
        met = targets.cost[np.isfinite(targets.cost)]
        return Costs(min(self.least, met.min()), met.mean()) if met.size else self


def least_value(network: Network, scales: Scales, costs: Costs, rate: float) -> float:
    """A bound under the relative value.

    No cost to go is below the least cost for ever. But the value's level is known only roughly, as errors
    in the rate count once for each remaining decision. So a share of the usual cost to go is taken off.
    """
    plant = network.model.plant
    if plant.finite:
        return -math.inf
    remaining = network.remaining(0)
    total = (costs.least - _DOUBT * (costs.usual - costs.least)) * remaining
    if plant.failure_cost is not None:
        total = min(total, plant.failure_cost + min(total, 0))
    return float(min(total - rate * remaining, 0) / scales.value - 1)
