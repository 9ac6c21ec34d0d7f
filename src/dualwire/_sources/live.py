"""Experience of an environment, as it happens."""

import math
import warnings
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from dualwire._agent.agent import Agent
from dualwire._agent.observer import Observer
from dualwire._agent.q import Learned, Stage, Start, Transition
from dualwire._base.compiling import Compiled
from dualwire._base.errors import LIBRARY, InvalidValue, TrainingWarning
from dualwire._base.numerics import Array
from dualwire._base.sizes import require_at_most
from dualwire._sources import episodes
from dualwire._sources.lanes import Lanes
from dualwire._sources.runaway import Leash
from dualwire._sources.source import Act, Gather, Observe, Source
from dualwire._trials.results import standard_error
from dualwire._trials.training import Training

_STEPS, _FEWEST = 100_000, 200
"""The default budget, and the least for each lane."""
_MOST_STEPS = 100_000_000
_CHECK, _CONTEST = 0.04, 0.2
"""The share of the budget that the closing check takes: alone, and when it has a start to beat."""
_POINTS = 10
_LOST = 10.0
"""How many times their ordinary range the readings of a closing episode may reach."""


class _Check(NamedTuple):
    """What the closing episodes gave. Constraints are judged by the controller's own belief."""

    costs: np.ndarray
    failure_rate: float
    violations: dict[str, float]
    whole: bool
    runaway: float
    """The share of them that end far from anything ordinary."""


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
        lanes.serve(self.encoder.ports)
        self._lanes, self.lanes, steps = lanes, lanes.count, steps or _STEPS
        require_at_most("steps", steps, _MOST_STEPS)
        if steps < _FEWEST * self.lanes:
            raise InvalidValue(
                f"steps must be at least {_FEWEST} for each of {self.lanes} environments, but got {steps}."
            )
        self._seed, self._check_seed = map(int, rng.integers(2**30, size=2))
        each, horizon = steps // self.lanes // (2 if start else 1), lanes.ports.horizon
        self._length = min(horizon, each // 4)
        self._batches = max(int((_CONTEST if start else _CHECK) * each / horizon), 1)
        reserve = self._batches * self._length * self.lanes * (2 if start else 1)
        self.allowance, self._used = steps - reserve, 0
        self._leash = Leash(lanes, steps)
        self._finished: list[tuple[Any, float]] = []
        """For each episode of training, the steps so far and its cost."""

    def gatherer(self, observe: Observe, act: Act) -> Gather:
        encoder, lanes, blank = self.encoder, self._lanes, self.encoder.blank
        # A start holds the plant, which may be a rig that should not be reset unasked.
        actions, step = len(encoder.ports.actions), lanes.step if self.start else self._leash.step

        @Compiled
        def turn(parameters: Any, packed: Array, readings: Array, noise: Array) -> Array:
            """Rows of the packed memory, the observation, the action asked for, and its penalty."""
            memory = encoder.absorb(encoder.unpack(packed), readings)
            observation = observe(*encoder.seen(memory))
            asked = act(parameters, observation, noise)
            applied = encoder.allowed(memory, (asked + encoder.offset(memory))[:, None])[:, 0]
            memory = memory._replace(action=applied.T)
            return jnp.hstack([encoder.pack(memory), observation, asked, encoder.penalty(memory)[:, None]])

        now, paid = np.empty(0), np.zeros(self.lanes)

        def gather(parameters: Any, noise: np.ndarray) -> Transition:
            nonlocal now
            if not now.size:
                now = turn(parameters, np.tile(blank, (self.lanes, 1)), lanes.reset(self._seed), noise[0])
            rows = []
            for each in noise:
                before, memory = now, now[:, : len(blank)]
                move = step(encoder.actions(memory))
                now = after = turn(parameters, memory, move.reading, each)
                if move.fresh.any():
                    now = turn(parameters, np.where(move.fresh[:, None], blank, memory), move.following, each)
                rows.append((before, after, move.cost, move.terminal, move.ended, move.reading))
            before, after, cost, terminal, ended, readings = map(np.array, zip(*rows, strict=True))
            self._meet(np.concatenate(readings))
            self._count(paid, cost, ended)
            seen = np.s_[..., len(blank) : -1 - actions]
            asked, penalty = before[..., -1 - actions : -1], before[..., -1]
            return Transition(before[seen], asked, cost + penalty, after[seen], terminal, ended)

        return gather

    def close(self, last: Stage, method: str, effort: float) -> tuple[Agent, Learned, Training]:
        agent, learned = self._agent(last), last.learned
        found = self._check(agent, learned)
        if self.start:
            before = self._check(self.start.agent, self.start.learned)
            if shortcoming := self._shortcoming(found, before):
                message = (
                    f"On the closing episodes, the new controller {shortcoming}. So start is kept as it was."
                )
                warnings.warn(message, TrainingWarning, skip_file_prefixes=LIBRARY)
                agent, learned, found = self.start.agent, self.start.learned, before
        faults = [f"the cost runs away in {found.runaway:.0%} of episodes"] * bool(found.runaway)
        faults += [f"{found.failure_rate:.0%} of episodes fail"] * (found.failure_rate > 0.5)
        for fault in faults:
            message = f"In the closing check, {fault}. The actions may be too weak, or the steps too few."
            warnings.warn(message, TrainingWarning, skip_file_prefixes=LIBRARY)
        parts = np.array_split(np.array(self._finished), _POINTS)
        training = Training(
            cost=float(found.costs.mean()) if found.whole else math.nan,
            stderr=standard_error(found.costs) if found.whole else math.nan,
            failure_rate=found.failure_rate,
            violations=found.violations,
            method=method,
            steps=self._lanes.steps,
            effort=effort,
            curve=[[p[-1, 0], p[:, 1].mean(), standard_error(p[:, 1])] for p in parts if len(p)],
            faults=faults,
        )
        return agent, learned, training

    def _check(self, agent: Agent, learned: Learned) -> _Check:
        seeds = self._check_seed + self.lanes * np.arange(self._batches)
        runs = [episodes.batch(self._lanes, agent, learned, int(seed), self._length) for seed in seeds]
        memories = np.concatenate([run.memories[np.isfinite(run.costs)] for run in runs])
        values = Compiled(lambda packed: agent.encoder.constraints(agent.encoder.unpack(packed)))(memories)
        return _Check(
            costs=np.concatenate([np.nansum(run.costs, axis=0) for run in runs]),
            failure_rate=float(np.mean([run.failed for run in runs])),
            violations={name: float(np.mean(each > 0)) for name, each in values.items()},
            whole=self._length == self._lanes.horizon or all(run.finished.all() for run in runs),
            runaway=float(np.mean([self._ran_away(run) for run in runs])),
        )

    def _ran_away(self, run: episodes.Batch) -> np.ndarray:
        last = np.isfinite(run.costs).sum(axis=0) - 1, np.arange(self.lanes)
        return self._leash.beyond(run.costs[last], run.readings[last], _LOST) & ~run.failed

    def _shortcoming(self, new: _Check, old: _Check) -> str:
        """Why `new` should not take the place of `old`, if there is a reason."""
        for name, share in new.violations.items():
            assert isinstance(self.encoder, Observer)
            if share > max(self.encoder.model.plant.risk, old.violations[name]):
                return f"may break the constraint {name!r} on {share:.1%} of decisions"
        gain = old.costs - new.costs
        if gain.mean() > np.nan_to_num(standard_error(gain)):
            return ""
        return f"cost {new.costs.mean():.5g}, and was not clearly below start's {old.costs.mean():.5g}"

    def _count(self, paid: np.ndarray, cost: np.ndarray, ended: np.ndarray) -> None:
        """Add `cost` (decision, lane) to what each lane has `paid`, and note the episodes that ended."""
        totals, banked = paid + np.nancumsum(cost, axis=0), np.zeros(self.lanes)
        for t, lane in np.argwhere(ended):
            if np.isfinite(cost[t, lane]):
                self._finished.append((self._used + (t + 1) * self.lanes, totals[t, lane] - banked[lane]))
            banked[lane] = totals[t, lane]
        paid[:], self._used = totals[-1] - banked, self._used + cost.size
