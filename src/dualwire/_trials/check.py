"""Training's checks on itself: which weights to keep, and whether they make a usable controller."""

import dataclasses
import warnings
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from dualwire._agent.q import Learned, Stage
from dualwire._base.errors import LIBRARY, TrainingError, TrainingWarning
from dualwire._base.process import one_blas_thread
from dualwire._base.progress import Show
from dualwire._trials.results import standard_error
from dualwire._trials.training import Training
from dualwire._trials.trial import LONGEST
from dualwire._trials.verdict import ADVICE, judge
from dualwire._trials.world import World

_SIGNIFICANT = 3.0
"""The standard errors by which one controller must beat another to count as better."""
_LEANING = 0.1
"""The share of the cost by which an earlier controller must win, if the plant has setpoints."""
_LOOK = 20_000_000
"""The filter's work in one episode of the closing check, if that goes past the horizon."""


class _Tried(NamedTuple):
    stage: Stage
    totals: np.ndarray
    violations: np.ndarray
    failure_rate: float


class Checker:
    """Tries weights on the true plant, always on the same draws, and remembers the best.

    The trials run in a thread of their own, while the learner goes on.
    """

    def __init__(self, world: World, rng: np.random.Generator, resumed: bool = False) -> None:
        self._world, self._rng, self._resumed = world, rng, resumed
        self.simulator, self.plant = world.simulator, world.plant
        self._decisions = min(self.plant.horizon, LONGEST)
        self._least = self._decisions * self.simulator.survey.least_cost
        self._trials: list[Future[_Tried]] = []
        self.last: Stage | None = None
        """The latest stage."""

    def follow(self, stages: Iterable[Stage], show: Show, title: str) -> Stage:
        """Run a learner to its last stage, and try its contenders on the way."""
        with one_blas_thread, ThreadPoolExecutor(1) as worker:
            self._world.prepare(worker)
            for stage in stages:
                if self.last is None:
                    self._run = self._world.trials(stage.q)
                    self.agent = self._run.agent
                    self._seed, self._fresh_seed = map(int, self._rng.integers(2**63, size=2))
                self.last = stage
                if stage.contender:
                    self._trials.append(worker.submit(self._try, stage))
                costs = [f": cost {each.result().totals.mean():.4g}" for each in self._trials if each.done()]
                show(title + "".join(costs[-1:]), stage.done)
        return stage

    @np.errstate(all="ignore")
    def _try(self, stage: Stage) -> _Tried:
        run = self._run(stage.learned, self._seed, self._decisions)
        failures = float(np.mean(run.survived < self._decisions))
        return _Tried(stage, run.costs.sum(axis=0), run.violations(self._decisions), failures)

    @np.errstate(all="ignore")
    def best(self, method: str = "wires", effort: float = 1.0) -> tuple[Learned, Training]:
        """The best weights so far, and how they did on the trials' draws."""
        assert self.last is not None
        tried = [each.result() for each in self._trials]
        if not tried or tried[-1].stage is not self.last:
            tried.append(self._try(self.last))
        # Rough weights can gain by leaning towards the next setpoint, which is a steady offset.
        slack = _LEANING * abs(tried[-1].totals.mean() - self._least) if self.plant.setpoints else 0.0
        best = tried[choose([(each.totals, each.violations) for each in tried], self.plant.risk, slack)]
        return best.stage.learned, Training(
            cost=float(best.totals.mean()),
            stderr=standard_error(best.totals),
            failure_rate=best.failure_rate,
            violations=self._named(best.violations),
            method=method,
            steps=self.last.steps,
            effort=effort * self.last.share * self.last.done,
            curve=[[t.stage.steps, float(t.totals.mean()), standard_error(t.totals)] for t in tried],
        )

    @np.errstate(all="ignore")
    def close(self, learned: Learned, training: Training) -> Training:
        """How the best weights do on fresh draws, and past the horizon if the task goes on."""
        (untrained, first, *_), last = self._trials[0].result(), self._trials[-1].result().totals
        horizon = self.plant.horizon
        regressed = learned is untrained.learned and len(self._trials) > 1 and not self._resumed
        if regressed and (self._beats(first, last) or not np.isfinite(last).all()):
            problem = "Training diverged: it ended worse than the simple law that it started from."
            raise TrainingError(f"{problem} Try a larger effort or another seed.")
        # With a dear filter, a full look past the horizon would take longer than training did.
        affordable = np.clip(_LOOK // self._world.features.filter.work, LONGEST // 10, LONGEST // 2)
        decisions = horizon if self.plant.finite else max(horizon, min(20 * horizon, int(affordable)))
        run = self._run(learned, self._fresh_seed, decisions)
        totals = run.costs[:horizon].sum(axis=0)
        faults = judge(self.plant, self.simulator.survey.least_cost, run)
        if self.plant.constraints is None and self._beats(idle := self._idle(len(totals)), totals):
            faults.append(
                f"it costs {totals.mean():.4g}, and never moving the actions costs {idle.mean():.4g}"
            )
        for fault in faults:
            warnings.warn(
                f"On fresh draws, {fault}. {ADVICE}",
                TrainingWarning,
                skip_file_prefixes=(*LIBRARY, *np.__path__),
            )
        return dataclasses.replace(
            training,
            cost=float(totals.mean()),
            stderr=standard_error(totals),
            failure_rate=float(np.mean(run.survived < horizon)),
            violations=self._named(run.violations(horizon)),
            faults=faults,
        )

    def _named(self, violations: np.ndarray) -> dict[str, float]:
        return dict(zip(self.plant.equations.constraint_names, violations.tolist(), strict=True))

    def _idle(self, episodes: int) -> np.ndarray:
        """The costs on the fresh draws, with every action left at its start."""
        held = np.tile(self.simulator.model.known.first, (episodes, 1))
        decisions = self.plant.horizon
        return self.simulator.run(
            lambda *_: (held, None), episodes, self._fresh_seed, decisions, lambda *_: None
        )

    def _beats(self, rival: np.ndarray, totals: np.ndarray) -> bool:
        """Whether `rival` is cheaper beyond doubt, and by a tenth of what could be saved."""
        gain, savable = totals - rival, abs(rival.mean() - self._least)
        return bool(gain.mean() > max(_SIGNIFICANT * standard_error(gain), 0.1 * savable))


def choose(tried: list[tuple[np.ndarray, np.ndarray]], risk: float, slack: float = 0.0) -> int:
    """Of stages' costs and violations, the latest that no earlier one beats by `slack`, beyond doubt.

    Keeping within `risk` comes before cost, but an untrained first stage cannot win by that alone.
    """
    best = len(tried) - 1
    for index in reversed(range(best)):
        (totals, broken), (rival, breaches) = tried[best], tried[index]
        gain = totals - rival
        cheaper = (breaches <= 0.8 * risk).all() and gain.mean() > slack + _SIGNIFICANT * standard_error(gain)
        safer = index > 0 and (broken > risk).any() and (breaches <= risk).all()
        if cheaper or safer or not np.isfinite(totals).all():
            best = index
    return best
