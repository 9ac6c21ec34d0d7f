"""A log as ticks: stretches of time in which nothing that drives the plant changes."""

from typing import NamedTuple

import numpy as np

from dualwire._base.errors import InvalidValue
from dualwire._identify.dynamics import Dynamics
from dualwire._identify.record import Record
from dualwire._plant.devices import Action

MOST_TICKS = 50_000
_JITTER, _SLIP = 0.35, 0.02
"""How far a step, and all steps together, may be from whole decisions: in decisions, and as a share."""
_OUTAGE = 10.0
"""Rows that are this many usual steps apart have lost the rows between them."""


class Ticks(NamedTuple):
    """The first axis is the tick. Each begins with its readings, and then the plant moves."""

    readings: np.ndarray
    known: np.ndarray
    acting: np.ndarray
    doubt: np.ndarray
    """The standard deviation of an action that was not logged. It has no columns if all were."""
    span: np.ndarray
    substeps: np.ndarray


class Schedule(NamedTuple):
    """The ticks, with the one at which each row of the log is read."""

    ticks: Ticks
    rows: np.ndarray
    guessed: float
    """The share of the time for which an action is missing from the log."""


def schedule(dynamics: Dynamics, record: Record) -> Schedule:
    """Each action holds until the next row, and acts after its dead time."""
    plant, known = dynamics.plant, dynamics.model.known
    times = (record.times - record.times[0]) / plant.dt
    if times[-1] == 0:
        raise InvalidValue("The time is the same in every row of the log.")
    _refuse_length(times[-1], plant.dt)
    if not dynamics.divisible():
        times = _whole_decisions(dynamics, record, times)

    delays = [action.delay if isinstance(action, Action) else 0 for action in plant.actions.values()]
    remembers = dynamics.feels([row for row in known.last if row >= 0])
    edges = _edges(times, {*delays, int(remembers)})
    _refuse_length(len(edges), plant.dt)
    span = np.diff(edges, append=edges[-1])
    middle = edges + np.maximum(span / 2, 1e-9)

    def logged(values: np.ndarray, delay: int, first: float) -> tuple[np.ndarray, np.ndarray]:
        """For each tick, the last value that was logged `delay` before, and whether that is a guess."""
        row = np.searchsorted(times, middle - delay, side="right") - 1
        latest = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))[row]
        steps = np.diff(times, append=times[-1])
        lost = steps > _OUTAGE * np.median(steps[steps > 0])
        guess = (row < 0) | (latest != row) | lost[row]
        return np.where((row < 0) | (latest < 0), first, values[latest]), guess & (span > 0)

    rows = np.tile(known.start_mean, (len(edges), 1))
    for row, values in enumerate(record.setpoints.T):
        rows[:, row] = logged(values, 0, known.start_mean[row])[0]
    if known.clocked:
        rows[:, -1] = np.floor(middle)
    acting, doubt = np.zeros((2, len(edges), len(delays)))
    for at, values in enumerate(record.actions.T):
        acting[:, at], guess = logged(values, delays[at], known.first[at])
        if guess[span > 0].all():
            name = list(plant.actions)[at]
            raise InvalidValue(f"The log ends before any of its values of {name!r} has acted on the plant.")
        doubt[:, at] = _doubt(acting[:, at], guess, span)
        if known.last[at] >= 0:
            rows[:, known.last[at]] = logged(values, 1, known.first[at])[0]

    # Rows with the same time each have a tick, of no length but for the last of them.
    read_at = np.searchsorted(edges, times) + np.arange(len(times)) - np.searchsorted(times, times)
    readings = np.full((len(edges), len(plant.readings)), np.nan)
    readings[read_at] = record.readings
    substeps = np.ceil(dynamics.survey.substeps * span * 0.95).astype(int)
    guessed = span[doubt.any(axis=1) & (edges >= max(delays))].sum() / span.sum()
    ticks = Ticks(readings, rows, acting, doubt if doubt.any() else doubt[:, :0], span * plant.dt, substeps)
    return Schedule(_padded(ticks), read_at, float(guessed))


def _refuse_length(ticks: float, dt: float) -> None:
    if ticks > MOST_TICKS:
        raise InvalidValue(
            f"The log takes {ticks:,.0f} steps to simulate, and the limit is {MOST_TICKS:,}. There is one "
            f"for each row, and at least one for each dt={dt:g}. Check that the time is in the units of dt, "
            "or fit a part of the log."
        )


def _whole_decisions(dynamics: Dynamics, record: Record, times: np.ndarray) -> np.ndarray:
    steps = np.diff(times)
    whole = np.maximum(np.round(steps), 1)
    if (off := abs(steps - whole)).max() > _JITTER or abs(whole.sum() - times[-1]) > _JITTER + _SLIP * times[
        -1
    ]:
        row = int(off.argmax())
        raise InvalidValue(
            f"The plant's step moves it by whole decisions of dt={dynamics.plant.dt:g}, but "
            f"{record.place(row + 1)} comes {steps[row] * dynamics.plant.dt:g} after the row before. Log at "
            "multiples of dt, or declare the plant by an ode, with no step other than a clamp."
        )
    return np.concatenate([[0.0], np.cumsum(whole)])


def _edges(times: np.ndarray, delays: set[int]) -> np.ndarray:
    """The times at which ticks begin: at each row, as its action arrives, and about once a decision."""
    edges = times
    for delay in delays - {0}:
        due = np.unique(times[times + delay < times[-1]] + delay)
        after = np.searchsorted(edges, due)
        apart = np.minimum(edges[after] - due, due - edges[after - 1])
        edges = np.sort(np.concatenate([edges, due[apart > 1e-6]]))
    spans = np.diff(edges)
    parts = np.maximum(np.ceil(spans - 0.25), 1).astype(int)
    part = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
    return np.append(np.repeat(edges[:-1], parts) + part * np.repeat(spans / parts, parts), edges[-1])


def _doubt(held: np.ndarray, guess: np.ndarray, span: np.ndarray) -> np.ndarray:
    """For each spell of guesses, how much the action changes elsewhere in such a time.

    The error of a guess lasts for its spell, so it counts as a larger one that is new at each tick.
    """
    doubt, time = np.zeros(len(held)), np.cumsum(span)
    sure = np.flatnonzero(~guess)[:: 1 + len(held) // 1000]
    for first, end in np.flatnonzero(np.diff(guess, prepend=False, append=False)).reshape(-1, 2):
        later = np.minimum(np.searchsorted(time[sure], time[sure] + span[first:end].sum()), len(sure) - 1)
        change = held[sure] - (held[sure[later]] if first else held[0])
        doubt[first:end] = np.sqrt(np.mean(change**2) * (end - first))
    return doubt


def _padded(ticks: Ticks) -> Ticks:
    """With empty ticks at the end, so that logs of about the same length share their compiled code."""
    count = len(ticks.span)
    extra = -count % 2 ** max(count.bit_length() - 3, 0)
    padded = Ticks(*(np.concatenate([part, np.repeat(part[-1:], extra, axis=0)]) for part in ticks))
    padded.readings[count:] = np.nan
    return padded
