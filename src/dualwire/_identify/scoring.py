"""The likelihood of one log, and the way to its nearest maximum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from dualwire._base.errors import InvalidValue
from dualwire._identify.predictor import Predictor, Run, Units
from dualwire._identify.record import Record
from dualwire._identify.schedule import Schedule
from dualwire._identify.unknowns import Prior

MOST_WORK = 10_000_000
"""Integration steps, times the numbers to fit, the states and readings, and a quarter of the hypotheses."""
_FINEST = 8
"""The most substeps, as a multiple of the plant's own."""
_MOST_STEPS = 80
_TOLERANCE = 0.005
"""A gain in the log posterior that is too small to go on for."""
_STRIDE, _FALL = 3.0, 30.0
"""In one step, a param moves by so many standard deviations at most, and a variance falls by this factor."""


class Fit(NamedTuple):
    """A point, with the linear problem whose solution is the step of Fisher scoring from there."""

    vector: np.ndarray
    outcome: tuple[int, ...]
    cost: float
    """Minus the log posterior, but for a constant. It is infinite if the filter broke down."""
    root: np.ndarray
    """The triangular factor of the likelihood's slopes, with its errors as a last column."""
    noisy: bool = False
    """Whether the process noise was free to be fitted."""
    settled: bool = True


class Problem:
    """One plant and one log."""

    def __init__(self, predictor: Predictor, record: Record, schedule: Schedule) -> None:
        self.predictor, self.record, self.schedule, self.ticks = predictor, record, schedule, schedule.ticks
        self.dynamics, self.unknowns = dynamics, unknowns = predictor.dynamics, predictor.unknowns
        self.seen = ~np.isnan(self.ticks.readings)
        steps = self.ticks.substeps.sum()
        work = (
            steps
            * unknowns.size
            * (len(dynamics.start) + self.seen.shape[1])
            * max(len(unknowns.outcomes) / 4, 1)
        )
        if (share := MOST_WORK / work) < 1:
            raise InvalidValue(
                f"For a plant of this size, identify takes about {int(len(record.times) * share):,} "
                f"such rows, and the log has {len(record.times):,}. Fit a part of it."
            )
        self.spread, scale = (
            record.spread(dynamics.model.reading_angles),
            np.array(dynamics.survey.reading_scale),
        )
        # A prior of the start may be far wider than anything in the log.
        shrink = min(1.0, (self.spread / scale).max()) or 1.0
        self.units = Units(shrink * dynamics.scale, np.where(self.spread > 0, self.spread, shrink * scale))

    def run(
        self, vector: np.ndarray, outcome: tuple[int, ...], path: np.ndarray | None = None
    ) -> tuple[Run, Run]:
        """The filter's run and its slopes. Given a `path` for the params that vary, it is a free run."""
        given = np.zeros((len(self.seen), len(self.unknowns.varying))) if path is None else path
        picks = self.unknowns.hypothesis(outcome)[0]
        return self.predictor.sloped(vector, picks, self.ticks, self.units, given, path is None)

    def refine(self, fit: Fit) -> bool:
        """Double the substeps if that matters to `fit`: the plant's own were chosen for its priors."""
        plant, coarse = self.dynamics.plant, self.ticks
        if (
            plant.ode is None
            or plant.substeps
            or coarse.substeps.max() >= _FINEST * self.dynamics.survey.substeps
        ):
            return False
        before = self.run(fit.vector, fit.outcome)[0]
        self.ticks = coarse._replace(substeps=2 * coarse.substeps)
        change = (self.run(fit.vector, fit.outcome)[0].errors - before.errors) * np.exp(-before.log_sd)
        if not (matters := bool((change**2).sum() > 0.25)):
            self.ticks = coarse
        return matters

    def rows(self, run: Run, slopes: Run) -> np.ndarray:
        """(kind, reading seen, vector and error): the rows for the predictions, and for their spreads."""
        weight = np.exp(-run.log_sd[self.seen])
        errors = weight * run.errors[self.seen]
        return np.array(
            [
                np.column_stack([weight[:, None] * slopes.errors[self.seen], errors]),
                np.sqrt(2) * np.column_stack([slopes.log_sd[self.seen], (1 - errors**2) / 2]),
            ]
        )

    def at(self, vector: np.ndarray, outcome: tuple[int, ...], prior: Prior) -> Fit:
        """The fit at this point."""
        run, slopes = self.run(vector, outcome)
        rows = self.rows(run, slopes)
        cost = (rows[0, :, -1] ** 2).sum() / 2 + run.log_sd.sum() + prior.rows(vector[: len(prior.root)])[2]
        if not np.isfinite(cost + (rows**2).sum()):
            return Fit(vector, outcome, np.inf, np.zeros((0, len(vector) + 1)))
        root = np.linalg.qr(rows.reshape(-1, len(vector) + 1), mode="r")[: len(vector)]
        return Fit(vector, outcome, cost - np.log(self.unknowns.hypothesis(outcome)[1]), root)


def climb(
    problem: Problem,
    fit: Fit,
    prior: Prior,
    noises: tuple[np.ndarray, np.ndarray],
    stop: Callable[[Fit], bool] = lambda _: False,
    steps: int = _MOST_STEPS,
) -> Fit:
    """Fisher scoring with Marquardt's damping, within the prior's bounds and these bounds on the noises.

    It ends early at a point that `stop` accepts.
    """
    low, high = np.concatenate([prior.low, noises[0]]), np.concatenate([prior.high, noises[1]])
    free, unknowns = low < high, problem.unknowns
    fit, damping, idle = fit._replace(settled=True), 1e-4, 0
    for _ in range(steps):
        if not np.isfinite(fit.cost) or stop(fit):
            return fit
        slopes, errors, _ = prior.rows(fit.vector[: unknowns.count])
        slopes = np.vstack([fit.root[:, :-1], np.pad(slopes, [(0, 0), (0, len(noises[0]))])])[:, free]
        errors = np.concatenate([fit.root[:, -1], errors])
        reach = np.full(unknowns.size, np.inf)
        reach[unknowns.params] = _STRIDE * np.maximum(abs(fit.vector[unknowns.params]) / _STRIDE, 1)
        fall = np.concatenate([reach[: unknowns.count], (1 - 1 / _FALL) * fit.vector[unknowns.count :]])
        bounds = np.maximum(low - fit.vector, -fall)[free], np.minimum(high - fit.vector, reach)[free]
        if _step(slopes, errors, bounds, 0.0)[1] < _TOLERANCE:
            return fit
        vector = fit.vector.copy()
        step, promised = _step(slopes, errors, bounds, damping)
        vector[free] += step
        tried = problem.at(np.clip(vector, low, high), fit.outcome, prior)
        gain = fit.cost - tried.cost
        if gain > 0:
            fit, idle = tried, (idle + 1) * (gain < 2 * _TOLERANCE)
        if gain > 0.5 * promised:
            damping /= 10
        elif gain < 0.1 * promised:
            damping = max(damping, 1e-12) * (8 if gain > -promised else 32)
        if idle >= 3 or (gain <= 0 and promised < _TOLERANCE):
            return fit
    return fit._replace(settled=False)


def _step(
    slopes: np.ndarray, errors: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], damping: float
) -> tuple[np.ndarray, float]:
    """The damped step within `bounds`, and the gain that it promises."""
    size = np.linalg.norm(slopes, axis=0)
    size = np.where(size > 0, size, 1.0)
    matrix = np.vstack([slopes / size, np.sqrt(damping) * np.eye(len(size))])
    step = (
        lsq_linear(
            matrix, np.pad(-errors, (0, len(size))), (bounds[0] * size, bounds[1] * size), method="bvls"
        ).x
        / size
    )
    change = slopes @ step
    return step, float(-change @ (errors + change / 2))
