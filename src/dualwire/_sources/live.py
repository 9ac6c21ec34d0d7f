"""Experience of an environment, as it happens."""

import math
import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np

from dualwire._agent import Agent
from dualwire._errors import InvalidValue, TrainingWarning
from dualwire._numerics import Array, compiled
from dualwire._q import Learned, Stage, Start, Transition
from dualwire._results import standard_error
from dualwire._sources import episodes
from dualwire._sources.lanes import Lanes
from dualwire._sources.source import Act, Gather, Observe, Source
from dualwire._training import Training

_STEPS, _FEWEST = 100_000, 200
"""The default budget, and the least for each lane."""
_CHECK, _CONTEST = 0.04, 0.2
"""The share of the budget that the closing check takes: alone, and when it has a start to beat."""
_POINTS = 10


class Live(Source):
    """An environment that is stepped `steps` times at most, the closing check included."""

    def __init__(
        self,
        lanes: Lanes,
        rng: np.random.Generator,
        steps: int | None,
        start: Start | None,
        window: int | None,
    ) -> None:
        super().__init__(lanes.ports, start, window)
        lanes.require_fit(self.encoder.ports)
        self._lanes, self.lanes, steps = lanes, lanes.count, steps or _STEPS
        if steps < _FEWEST * self.lanes:
            raise InvalidValue(
                f"steps must be at least {_FEWEST} for each of {self.lanes} environments, but got {steps}."
            )
        self._seed, self._check_seed = map(int, rng.integers(2**30, size=2))
        each, horizon = steps // self.lanes // (2 if start else 1), lanes.ports.horizon
        self._length = min(horizon, each // 4)
        self._batches = max(int((_CONTEST if start else _CHECK) * each / horizon), 1)
        self._reserve = self._batches * self._length * self.lanes * (2 if start else 1)
        self.allowance, self._used = steps - self._reserve, 0
        self._finished: list[tuple[Any, float]] = []
        """For each episode of training, the steps so far and its cost."""

    def gatherer(self, observe: Observe, act: Act) -> Gather:
        encoder, lanes, blank = self.encoder, self._lanes, self.encoder.blank
        actions = len(encoder.ports.actions)

        @compiled
        def turn(parameters: Any, packed: Array, readings: Array, noise: Array) -> Array:
            """Rows of the packed memory, the observation and the action that was asked for."""
            memory = encoder.absorb(encoder.unpack(packed), readings)
            observation = observe(*encoder.seen(memory))
            asked = act(parameters, observation, noise)
            applied = encoder.allowed(memory, (asked + encoder.offset(memory))[:, None])[:, 0]
            return jnp.hstack([encoder.pack(memory._replace(action=applied.T)), observation, asked])

        now, paid = np.empty(0), np.zeros(self.lanes)

        def gather(parameters: Any, noise: np.ndarray) -> Transition:
            nonlocal now
            if not now.size:
                now = turn(parameters, np.tile(blank, (self.lanes, 1)), lanes.reset(self._seed), noise[0])
            rows = []
            for each in noise:
                before, memory = now, now[:, : len(blank)]
                move = lanes.step(encoder.actions(memory))
                now = after = turn(parameters, memory, move.reading, each)
                if move.fresh.any():
                    now = turn(parameters, np.where(move.fresh[:, None], blank, memory), move.following, each)
                rows.append((before, after, move.cost, move.terminal, move.ended, move.reading))
            before, after, cost, terminal, ended, readings = map(np.array, zip(*rows, strict=True))
            self._meet(np.concatenate(readings))
            self._count(paid, cost, ended)
            seen = np.s_[..., len(blank) : -actions]
            return Transition(before[seen], before[..., -actions:], cost, after[seen], terminal, ended)

        return gather

    def close(self, last: Stage, method: str, effort: float) -> tuple[Agent, Learned, Training]:
        agent, learned = self._agent(last), last.learned
        check = self._batches * self.lanes, self._check_seed, self._length
        found = episodes.run(self._lanes, agent, learned, *check)
        if self.start:
            before = episodes.run(self._lanes, self.start.agent, self.start.learned, *check)
            if not found.cost < before.cost:
                warnings.warn(
                    f"The new controller cost {found.cost:.5g} on the closing episodes, and start cost "
                    f"{before.cost:.5g}, so start is kept as it was. Try more steps.",
                    TrainingWarning,
                    stacklevel=4,
                )
                agent, learned, found = self.start.agent, self.start.learned, before
        whole = self._length == self._lanes.ports.horizon
        parts = np.array_split(np.array(self._finished), _POINTS)
        training = Training(
            cost=found.cost if whole else math.nan,
            stderr=found.stderr if whole else math.nan,
            failure_rate=found.failure_rate,
            violations={},
            method=method,
            steps=self._used + self._reserve,
            effort=effort,
            curve=[[p[-1, 0], p[:, 1].mean(), standard_error(p[:, 1])] for p in parts if len(p)],
        )
        return agent, learned, training

    def _count(self, paid: np.ndarray, cost: np.ndarray, ended: np.ndarray) -> None:
        """Add `cost` (decision, lane) to what each lane has `paid`, and note the episodes that ended."""
        totals, banked = paid + np.nancumsum(cost, axis=0), np.zeros(self.lanes)
        for t, lane in np.argwhere(ended & np.isfinite(cost)):
            self._finished.append((self._used + (t + 1) * self.lanes, totals[t, lane] - banked[lane]))
            banked[lane] = totals[t, lane]
        paid[:], self._used = totals[-1] - banked, self._used + cost.size
