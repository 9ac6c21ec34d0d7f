"""Cutting short the episodes of an environment that have run away.

Left to go on, an unbounded plant under random actions reaches costs that are millions of times those near its
goal. They would set the learner's scales, and nothing near the goal could be told apart.
"""

import numpy as np

from dualwire._sources.lanes import Lanes, Move

_OPENING = 10
"""The decisions at the start of each episode, or after a leap in its cost, which show what is ordinary."""
_LEAP = 4.0
_FAR = 1.7
"""How many times their ordinary range the readings may span at first. The cost may span the square of it."""


class Leash:
    """Steps `lanes`, which have `steps` in all.

    The leash grows longer as they are used up, in case the task itself leads far from its starts.
    """

    def __init__(self, lanes: Lanes, steps: int) -> None:
        self._lanes, self._steps = lanes, steps
        self._age, self._lost = np.zeros((2, lanes.count), int)
        """The decisions since each lane's latest opening began, and since it ran away."""
        self._cost = np.full(lanes.count, np.nan)
        self._low = self._high = np.full(1 + len(lanes.ports.inputs), np.nan)
        """The ordinary range of the cost, and then of each reading."""

    def step(self, actions: np.ndarray) -> Move:
        """`Lanes.step`, but a lane that has run away has no cost. Once most have, all are reset."""
        move = self._lanes.step(actions)
        # A plant runs away by degrees. A leap in the cost is a new setpoint or a penalty, and is ordinary.
        ordinary = np.maximum(self._cost, self._high[0]) - self._low[0]
        leaping = (move.cost - self._low[0] > _LEAP * ordinary) & (self._age >= _OPENING) & ~move.terminal
        self._age[leaping & (self._lost == 0)], self._cost = 0, move.cost
        if (opening := self._age < _OPENING).any():
            seen = np.column_stack([move.cost, move.reading])[opening]
            self._low = np.fmin(self._low, np.fmin.reduce(seen))
            self._high = np.fmax(self._high, np.fmax.reduce(seen))

        far = _FAR / (1.01 - self._lanes.steps / self._steps)
        lost = (self._lost > 0) | self.beyond(move.cost, move.reading, far) & ~move.terminal
        # A vector environment may still carry out a reset of its own that is pending.
        if (2 * lost.sum() > len(lost) or self._lost.max() > self._lanes.horizon) and not move.ended.any():
            lost[:] = True
            move = move._replace(ended=lost, fresh=lost, following=self._lanes.reset(None))
        self._lost, self._age = (lost & ~move.ended) * (self._lost + 1), ~move.ended * (self._age + 1)
        if not lost.any():
            return move
        return move._replace(cost=np.where(lost, np.nan, move.cost), ended=move.ended | lost)

    def beyond(self, cost: np.ndarray, readings: np.ndarray, far: float) -> np.ndarray:
        """Whether each lane's cost and one of its readings are both `far` from the ordinary."""
        span = self._high - self._low
        dear: np.ndarray = cost > self._low[0] + far**2 * (span[0] or np.inf)
        if dear.any():
            off = abs(2 * readings - self._low[1:] - self._high[1:]) > far * span[1:]
            dear &= (off & (span[1:] > 0)).any(axis=1)
        return dear
