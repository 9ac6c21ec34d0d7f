"""A bounded store of transitions, to draw batches from."""

from typing import Any

import numpy as np

from dualwire._base.errors import TrainingError

_TERMINAL_EVERY = 16
"""One in this many of a sample is drawn from the terminal transitions alone."""


class Replay:
    """The latest `capacity` transitions or stretches, and apart from them the latest terminal ones.

    A good policy fails so seldom that, in a uniform sample, the value would hardly notice the limits.
    """

    def __init__(self, capacity: int) -> None:
        self._all, self._terminal = _Ring(capacity), _Ring(capacity // _TERMINAL_EVERY + 1)

    def add(self, transitions: Any) -> None:
        """Take in a batch of any shape, less the transitions that hold a NaN or an infinity."""
        self._kind: Any = type(transitions)
        usable = np.isfinite(transitions.cost)
        for part in (transitions.observation, transitions.action, transitions.successor):
            usable &= np.isfinite(part).all(axis=-1)
        self._all.add([part[usable] for part in transitions])
        self._terminal.add([part[usable & transitions.terminal] for part in transitions])

    def sample(self, rng: np.random.Generator, count: int) -> Any:
        """`count` transitions, drawn with replacement."""
        if not self._all.added:
            raise TrainingError(
                "Training cannot start: under random actions, every transition has a cost or an observation "
                "that is NaN or infinite. Check the plant's functions over the whole range of its actions."
            )
        parts = self._all.sample(rng, count)
        if self._terminal.added:
            for part, terminal in zip(
                parts, self._terminal.sample(rng, count // _TERMINAL_EVERY), strict=True
            ):
                part[_TERMINAL_EVERY - 1 :: _TERMINAL_EVERY] = terminal
        return self._kind(*parts)


class _Ring:
    """Columns in which new rows overwrite the oldest."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self.added = capacity, 0
        self._columns: list[np.ndarray] = []

    def add(self, parts: list[np.ndarray]) -> None:
        self._columns = self._columns or [np.empty((self._capacity, *p.shape[1:]), p.dtype) for p in parts]
        rows = (self.added + np.arange(min(len(parts[0]), self._capacity))) % self._capacity
        for column, part in zip(self._columns, parts, strict=True):
            column[rows] = part[-self._capacity :]
        self.added += len(rows)

    def sample(self, rng: np.random.Generator, count: int) -> list[np.ndarray]:
        rows = rng.integers(min(self.added, self._capacity), size=count)
        return [column.take(rows, axis=0) for column in self._columns]
