"""The costs of a log's rows, from the user's function of readings and actions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.errors import InvalidType, InvalidValue, brief, listing
from dualwire._base.process import own_settings
from dualwire._logs.log import Log
from dualwire._logs.sheet import Place, first_true
from dualwire._plant.diagnosis import diagnosing
from dualwire._plant.signals import Signals

type CostFunction = Callable[[Any, Any], Any]

_BLOCK = 65_536
_FAR = 1e9


def fill_costs(log: Log, cost: CostFunction, closing: np.ndarray, place: Place) -> None:
    """Write `cost(x, u)` into `log.costs`, for all but the `closing` rows."""
    readings = _held(log)
    decisions = np.flatnonzero(~closing)
    for start in range(0, len(decisions), _BLOCK):
        rows = decisions[start : start + _BLOCK]
        x, u = readings[rows], log.actions[rows]
        unread = np.isnan(x)
        costs = _evaluate(log, cost, np.where(unread, _FAR, x), u)
        if unread.any():
            # NaN would not do as a probe, since comparisons and `max` swallow it.
            others = _evaluate(log, cost, np.where(unread, -2 * _FAR, x), u)
            if (i := first_true(unread.any(axis=1) & (costs != others))) is not None:
                names = listing(np.compress(unread[i], log.reading_names).tolist())
                raise InvalidValue(
                    f"The cost of {place(int(rows[i]))} needs a reading that its episode never has: {names}."
                )
        if (i := first_true(~np.isfinite(costs))) is not None:
            raise InvalidValue(f"cost must be finite, but gave {costs[i]} for {place(int(rows[i]))}.")
        log.costs[rows] = costs


def _held(log: Log) -> np.ndarray:
    """The readings, with the episode's last known value in each gap, and its first before that."""
    if not np.isnan(log.readings).any():
        return log.readings
    import pandas

    episode = np.cumsum(np.roll(log.last, 1))
    held = log.readings.copy()
    for values in held.T:
        values[:] = pandas.Series(values).groupby(episode).ffill().groupby(episode).bfill()
    return held


def _evaluate(log: Log, cost: CostFunction, x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The costs of some rows: all at once if JAX can trace the function, and otherwise one by one."""

    def call(x: Any, u: Any) -> Any:
        return cost(
            Signals("reading", log.reading_names, tuple(x)), Signals("action", log.action_names, tuple(u))
        )

    with own_settings():
        try:
            costs = np.asarray(jax.vmap(lambda x, u: jnp.asarray(call(x, u)))(tuple(x.T), tuple(u.T)))
        except Exception:
            # A mistake in the function shows again here.
            with diagnosing("cost"), np.errstate(all="ignore"):
                costs = np.array([call(*row) for row in zip(x, u, strict=True)])
    if costs.dtype.kind not in "biuf" or costs.size != len(x):
        raise InvalidType(f"cost must return one number, but gave {brief(costs[:1].tolist()[0])}.")
    return costs.reshape(len(x)).astype(float)
