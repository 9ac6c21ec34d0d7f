"""The checks that every log passes, whatever its source."""

from collections.abc import Callable

import numpy as np

from dualwire._base.errors import InvalidValue
from dualwire._logs.log import Log
from dualwire._logs.sheet import first_true

type Where = Callable[[int, str | None], str]
"""From a row of the log, and the name of an action or None for the cost, to a phrase for messages."""


def beyond(actions: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which are out of bounds by more than the rounding of a float32, in the action or in its range."""
    slack = float(np.finfo(np.float32).eps) * np.maximum(np.abs([low, high]), high - low)
    return (actions < low - slack[0]) | (actions > high + slack[1])


def check_actions(log: Log, closing: np.ndarray, where: Where) -> None:
    """Refuse an action that is out of bounds, or missing outside the `closing` rows.

    One that is out only by rounding is moved onto its bound.
    """
    for name, values, low, high in zip(log.action_names, log.actions.T, log.low, log.high, strict=True):
        if (row := first_true(np.isnan(values) & ~closing)) is not None:
            advice = "Only an episode's last row may leave it out."
            if log.failed[row]:
                advice = "A row that is marked as failed holds the action that caused the failure."
            raise InvalidValue(f"The action in {where(row, name)} is missing. {advice}")
        outside = beyond(values, low, high)
        if (row := first_true(outside)) is not None:
            others = f" The column has {outside.sum() - 1:,} more." if outside.sum() > 1 else ""
            raise InvalidValue(
                f"The action {values[row]:.9g} in {where(row, name)} is outside its bounds "
                f"({low:.9g}, {high:.9g}).{others}"
            )
        np.clip(values, low, high, out=values)


def check_costs(log: Log, closing: np.ndarray, where: Where) -> None:
    """Refuse a cost that is not finite, outside the `closing` rows."""
    if (row := first_true(~np.isfinite(log.costs) & ~closing)) is not None:
        state = "missing" if np.isnan(log.costs[row]) else "infinite"
        raise InvalidValue(f"The cost in {where(row, None)} is {state}. Every decision needs a finite one.")


def check_useful(log: Log) -> None:
    """Refuse a log from which nothing can be learned, or that never shows one of its readings."""
    for name, values in zip(log.reading_names, log.readings.T, strict=True):
        if np.isnan(values).all():
            raise InvalidValue(f"The reading {name!r} is missing in every row. Leave it out.")
    if log.last.all() and not log.failed.any():
        raise InvalidValue(
            "Every episode of the log has a single row, so it never shows what follows an action. "
            "An episode needs at least two."
        )
