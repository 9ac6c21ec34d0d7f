"""A fit beside its log: running free, and predicting one row ahead."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from dualwire._base.numerics import wrap
from dualwire._identify.scoring import Fit, Problem

_MOST_RUNS = 8
_LOST = 3.0
"""A free run has left the log if its errors are this many times the readings' spread."""


class Replay(NamedTuple):
    """Arrays (row, reading), or (reading,)."""

    free: np.ndarray
    ahead: np.ndarray
    rms: np.ndarray
    rms_ahead: np.ndarray
    diverged: bool


def replay(problem: Problem, fit: Fit) -> Replay:
    """The free run has the params of `fit`, and starts from the state that suits it best."""
    filtered, start = problem.run(fit.vector, fit.outcome)[0], problem.unknowns.start
    rows, angles = problem.schedule.rows, problem.dynamics.model.reading_angles

    def rms(predicted: np.ndarray) -> np.ndarray:
        errors = np.where(problem.seen, wrap((problem.ticks.readings - predicted).T, angles).T, 0.0)
        found = np.sqrt((errors**2).sum(axis=0) / np.maximum(problem.seen.sum(axis=0), 1))
        return np.asarray(np.where(np.isnan(found), np.inf, found))

    ahead = rms(filtered.predicted)
    weight = 1 / np.maximum(ahead, 1e-6 * problem.units.readings)
    runs: dict[bytes, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def free(shift: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if shift.tobytes() not in runs:
            vector = fit.vector.copy()
            vector[start] += shift
            run, slopes = problem.run(vector, fit.outcome, filtered.path)
            slope = np.nan_to_num(weight[:, None] * slopes.errors[..., start], posinf=0.0, neginf=0.0)
            runs[shift.tobytes()] = (weight * run.errors)[problem.seen], slope[problem.seen], run.predicted
        return runs[shift.tobytes()]

    shift = np.zeros(len(problem.dynamics.start))
    if all(abs(part).max() < 1e12 for part in free(shift)[:2]):
        shift = least_squares(
            lambda at: free(at)[0], shift, lambda at: free(at)[1], ftol=1e-4, max_nfev=_MOST_RUNS
        ).x
    missed = rms(predicted := free(shift)[2])
    # An angle cannot be more than half a turn off.
    lost = np.where(angles, 1.0, _LOST) * problem.units.readings
    diverged = (missed > np.maximum(lost, _LOST * ahead)).any()
    return Replay(predicted[rows], filtered.predicted[rows], missed, ahead, bool(diverged))
