"""Training's checks on itself: which weights to keep, and whether they make a usable controller."""

import warnings

import numpy as np

from dualwire._agent import Agent
from dualwire._errors import TrainingError, TrainingWarning
from dualwire._q import Learned
from dualwire._results import standard_error
from dualwire._simulator import Simulator
from dualwire._training import Training
from dualwire._trial import LONGEST, trial
from dualwire._verdict import ADVICE, judge

_SIGNIFICANT = 3.0
"""The standard errors by which one controller must beat another to count as better."""
_LEANING = 0.03


class Checker:
    """Tries weights on the true plant, always on the same draws, and remembers the best."""

    def __init__(self, agent: Agent, simulator: Simulator, rng: np.random.Generator, resumed: bool) -> None:
        self._resumed = resumed
        self.agent, self.simulator, self.plant = agent, simulator, simulator.model.plant
        self._seed, self._fresh_seed = map(int, rng.integers(2**63, size=2))
        self._decisions = min(self.plant.horizon, LONGEST)
        self._least = self._decisions * simulator.survey.least_cost
        self._tried: list[tuple[Learned, np.ndarray, np.ndarray]] = []
        self._curve: list[list[float]] = []

    @np.errstate(all="ignore")
    def consider(self, learned: Learned, steps: int) -> float:
        """Try what was `learned` from `steps` decisions, and return its cost."""
        run = trial(self.agent, self.simulator, learned, self._seed, self._decisions)
        totals = run.costs.sum(axis=0)
        self._tried.append((learned, totals, run.violations(self._decisions)))
        self._curve.append([steps, float(totals.mean()), standard_error(totals)])
        return self._curve[-1][1]

    @np.errstate(all="ignore")
    def best(self) -> Learned:
        """The weights to keep."""
        # Rough weights can gain a little by leaning towards the next setpoint, which is a steady offset.
        slack = _LEANING * abs(self._tried[-1][1].mean() - self._least) if self.plant.setpoints else 0.0
        return self._tried[choose([stage[1:] for stage in self._tried], self.plant.risk, slack)][0]

    @np.errstate(all="ignore")
    def close(self, method: str, steps: int, effort: float) -> tuple[Learned, Training]:
        """The best weights, if they hold up on fresh draws, and past the horizon if the task goes on."""
        horizon, learned = self.plant.horizon, self.best()
        (untrained, first, _), last = self._tried[0], self._tried[-1][1]
        regressed = learned is untrained and len(self._tried) > 1 and not self._resumed
        if regressed and (self._beats(first, last) or not np.isfinite(last).all()):
            problem = "Training diverged: it ended worse than the simple law that it started from."
            raise TrainingError(f"{problem} Try a larger effort or another seed.")
        decisions = horizon if self.plant.finite else max(horizon, min(20 * horizon, LONGEST // 2))
        run = trial(self.agent, self.simulator, learned, self._fresh_seed, decisions)
        totals, names = run.costs[:horizon].sum(axis=0), self.plant.equations.constraint_names
        faults = judge(self.plant, self.simulator.survey.least_cost, run)
        if self.plant.constraints is None and self._beats(idle := self._idle(len(totals)), totals):
            faults.append(
                f"it costs {totals.mean():.4g}, and never moving the actions costs {idle.mean():.4g}"
            )
        for fault in faults:
            warnings.warn(f"On fresh draws, {fault}. {ADVICE}", TrainingWarning, stacklevel=4)
        training = Training(
            cost=float(totals.mean()),
            stderr=standard_error(totals),
            failure_rate=float(np.mean(run.survived < horizon)),
            violations=dict(zip(names, run.violations(horizon).tolist(), strict=True)),
            method=method,
            steps=steps,
            effort=effort,
            curve=self._curve,
            faults=faults,
        )
        return learned, training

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
