"""`read_log`: from a table's columns, or a Minari data set, to a `Log`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from dualwire._base.errors import InvalidType, InvalidValue, brief, listing, number
from dualwire._logs.checks import check_actions, check_costs, check_useful
from dualwire._logs.costs import CostFunction, fill_costs
from dualwire._logs.datasets import is_dataset, read_dataset
from dualwire._logs.log import Log
from dualwire._logs.sheet import Column, as_column
from dualwire._logs.table import Table, column_names, episodes, read_table
from dualwire._plant.arguments import bounds, check_function


def read_log(
    source: object,
    readings: Iterable[Column] | Column | None = None,
    actions: Mapping[Any, tuple[float, float]] | None = None,
    cost: Column | CostFunction | None = None,
    episode: Column | None = None,
    failed: Column | None = None,
    time: Column | None = None,
    failure_cost: float | None = None,
) -> Log:
    """Read logged decisions, one a row, from a CSV or Parquet file or a pandas data frame.

    A column is a name or a number from 0. `actions` maps columns to their (low, high). `cost` is a column,
    or a function `cost(x, u)` of a row's readings and actions, in which a missing reading has its last
    known value. `episode` labels each row's episode, and `failed` marks the rows whose action ended one for
    good, at a further `failure_cost`. Left out, that is set so that failing never pays. `time`, or else a
    column named like one, is checked for running backwards.

    A Minari data set, its local id or its folder needs only `source`.
    """
    needed = {"readings": readings, "actions": actions, "cost": cost}
    if is_dataset(source):
        optional = {"episode": episode, "failed": failed, "time": time, "failure_cost": failure_cost}
        if given := [name for name, value in (needed | optional).items() if value is not None]:
            raise InvalidType(
                f"{brief(source)} is taken for a Minari data set, which needs no {listing(given)}."
            )
        return read_dataset(source)
    if readings is None or actions is None or cost is None:
        header = column_names(source)
        raise InvalidType(
            f"read_log needs {listing(name for name, value in needed.items() if value is None)} for a table, "
            "as in read_log(source, readings=[column, ...], actions={column: (low, high)}, cost=column)."
            + (f" The columns are {listing(header)}." if header else "")
        )
    sensed, limits = _readings(readings), _actions(actions)
    numbers = [*sensed, *limits]
    for column in numbers:
        if numbers.count(column) > 1:
            raise InvalidValue(f"The column {column!r} is given twice among the readings and actions.")
    if callable(cost):
        check_function("cost", cost, "xu")
    else:
        numbers.append(cost := as_column("cost", cost))
    labels = [] if episode is None else [as_column("episode", episode)]
    flags = [] if failed is None else [as_column("failed", failed)]
    failure_cost = None if failure_cost is None else number("failure_cost", failure_cost)
    table = read_table(source, numbers, labels=labels, flags=flags, time=time, guess_time=True)
    next(table.clocks(), None)  # The first must not run backwards.
    return dataclasses.replace(
        _assemble(table, sensed, limits, cost, labels, flags), failure_cost=failure_cost
    )


def _readings(readings: object) -> list[Column]:
    if isinstance(readings, set | frozenset):
        readings = sorted(readings, key=str)
    given = readings if isinstance(readings, Iterable) and not isinstance(readings, str) else [readings]
    columns = [as_column("readings", column) for column in given]
    if not columns:
        raise InvalidValue("readings must name at least one column.")
    return columns


def _actions(actions: object) -> dict[Column, tuple[float, float]]:
    if not isinstance(actions, Mapping):
        raise InvalidType(f"actions must be a dict of column: (low, high), but got {brief(actions)}.")
    if not actions:
        raise InvalidValue("actions must name at least one column.")
    return {as_column("actions", key): bounds(f"actions[{key!r}]", pair) for key, pair in actions.items()}


def _name(column: Column) -> str:
    return column if isinstance(column, str) else f"column{column}"


def _assemble(
    table: Table,
    readings: Sequence[Column],
    actions: Mapping[Column, tuple[float, float]],
    cost: Column | CostFunction,
    labels: Sequence[Column],
    flags: Sequence[Column],
) -> Log:
    order, last = episodes(len(table), [table[c] for c in labels], [table[c] for c in flags])

    def gathered(columns: Sequence[Column]) -> np.ndarray:
        values = np.empty((len(table), len(columns)))
        for i, column in enumerate(columns):
            values[:, i] = table.pop(column)[order]
        return values

    def where(row: int, name: str | None) -> str:
        if name is None:
            return table.place(order[row], None if callable(cost) else cost)
        return table.place(order[row], next(column for column in actions if _name(column) == name))

    # The cost comes first, as its column may also be a reading.
    costs = np.zeros(len(table)) if callable(cost) else table[cost][order]
    low, high = np.array(list(actions.values())).T.copy()
    log = Log(
        reading_names=tuple(map(_name, readings)),
        action_names=tuple(map(_name, actions)),
        low=low,
        high=high,
        readings=gathered(readings),
        actions=gathered(list(actions)),
        costs=costs,
        failed=table[flags[0]][order] if flags else np.zeros(len(table), bool),
        last=last,
    )
    # A row without actions after a failure holds the reading that the failure led to.
    last[1:] |= log.failed[:-1] & np.isnan(log.actions[1:]).all(axis=1)
    closing = last & ~log.failed & (np.isnan(log.actions).any(axis=1) | np.isnan(log.costs))
    check_actions(log, closing, where)
    check_useful(log)
    if callable(cost):
        fill_costs(log, cost, closing, lambda row: where(row, None))
    check_costs(log, closing, where)
    log.actions[closing], log.costs[closing] = np.nan, np.nan
    return log
