"""A logged run, checked against the plant and put under its names."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from dualwire._base.errors import InvalidType, InvalidValue, UnknownName, brief, listing
from dualwire._base.numerics import wrap
from dualwire._identify.dynamics import Dynamics
from dualwire._logs.checks import beyond
from dualwire._logs.sheet import Column, first_true
from dualwire._logs.table import Table, read_table
from dualwire._plant.arguments import check_known
from dualwire._plant.plant import Plant

_FEWEST_ROWS = 3
_LARGEST = 1e100


class Record(NamedTuple):
    """Arrays (row, signal) in declared order, with NaN for what was not logged."""

    times: np.ndarray
    readings: np.ndarray
    actions: np.ndarray
    setpoints: np.ndarray
    place: Callable[[int], str]
    """A phrase for a row."""

    def spread(self, angles: np.ndarray) -> np.ndarray:
        """The standard deviation of each reading, which is 0 for one that was not logged."""
        spread = np.zeros(len(angles))
        for at, values in enumerate(self.readings.T):
            if len(seen := values[~np.isnan(values)]):
                centre = np.angle(np.exp(1j * seen).mean()) if angles[at] else seen[0]
                spread[at] = wrap(seen - centre, angles[at]).std()
        return spread


def read_record(dynamics: Dynamics, source: object, columns: object, time: Column | None) -> Record:
    """The columns that the plant needs. Setpoints that only the cost uses are not read."""
    plant = dynamics.plant
    needed = [name for row, name in enumerate(plant.setpoints) if dynamics.feels([row])]
    where = _columns(plant, needed, columns)
    try:
        table = read_table(source, where.values(), time=time, guess_time=True)
    except UnknownName as error:
        raise UnknownName(
            f"{error} Say which column holds each of {listing(where)}, unless it has that name. For a "
            "reading that was not logged, give None (in the command, nothing after the = sign)."
        ) from None
    if len(table) < _FEWEST_ROWS:
        raise InvalidValue(f"The log has {len(table)} rows, and a fit needs at least {_FEWEST_ROWS}.")
    _refuse_unused_time(plant, table)

    for name, column in where.items():
        values = table[column]
        _refuse(table, column, abs(values) > _LARGEST, "is too large to be a measurement")
        if name in plant.actions:
            low, high = plant.actions[name]
            outside = beyond(values, low, high)
            _refuse(table, column, outside, f"is outside the bounds ({low:g}, {high:g}) of {name!r}")
        if np.isnan(values).all():
            advice = " Give None as its column to do without it." if name in plant.readings else ""
            raise InvalidValue(f"The column {column!r}, for {name!r}, is empty.{advice}")
        if name in needed and np.isnan(values[0]):
            raise InvalidValue(f"The setpoint {name!r} has no first value, in {table.place(0, column)}.")

    def stack(names: Mapping[str, object] | tuple[str, ...]) -> np.ndarray:
        found = [table[where[name]] if name in where else np.full(len(table), np.nan) for name in names]
        return np.reshape(found, (-1, len(table))).T

    times = plant.dt * np.arange(len(table)) if table.time is None else table.time
    return Record(times, stack(plant.readings), stack(plant.actions), stack(plant.setpoints), table.place)


def _columns(plant: Plant, setpoints: list[str], given: object) -> dict[str, Column]:
    if not isinstance(given, Mapping | None):
        raise InvalidType(
            f"columns must be a dict from the plant's names to columns, but got {brief(given)}."
        )
    if shared := [name for name in plant.actions if name in (*plant.readings, *setpoints)]:
        raise InvalidValue(f"{listing(shared)} names both an action and what is read. Rename one of them.")
    given = given or {}
    check_known(
        "columns", given, "reading, action or setpoint", [*plant.readings, *plant.actions, *plant.setpoints]
    )
    where = {name: given.get(name, name) for name in (*plant.readings, *plant.actions, *setpoints)}
    owners: dict[object, str] = {}
    for name, column in where.items():
        if column is None and name not in plant.readings:
            raise InvalidValue(f"The plant depends on {name!r}, so the log must have a column for it.")
        if not isinstance(column, str | int | np.integer | None):
            raise InvalidType(f"The column for {name!r} must be a name or a number, but got {brief(column)}.")
        if (
            column is not None
            and (other := owners.setdefault(column, name)) != name
            and other in plant.readings
        ):
            raise InvalidValue(f"{other!r} and {name!r} are both given the column {column!r}.")
    if all(where[name] is None for name in plant.readings):
        raise InvalidValue("The log must have a column for at least one reading.")
    return {name: column for name, column in where.items() if column is not None}


def _refuse(table: Table, column: Column, wrong: np.ndarray, fault: str) -> None:
    if (row := first_true(wrong)) is not None:
        raise InvalidValue(f"{table[column][row]:g}, in {table.place(row, column)}, {fault}.")


def _refuse_unused_time(plant: Plant, table: Table) -> None:
    """Rows are taken to be one decision apart, which a column of times must not contradict."""
    for name, times in table.clocks():
        steps = np.diff(times)
        if (plant.ode or plant.dt != 1) and not np.allclose(steps, plant.dt, rtol=0.01, atol=0):
            raise InvalidValue(
                f"With no time given, rows are taken to be dt={plant.dt:g} apart, but the steps of the "
                f"column {name!r} are from {steps.min():g} to {steps.max():g}. Give {name!r} as the "
                "time, in the units of dt. If it is not the time, rename it."
            )
