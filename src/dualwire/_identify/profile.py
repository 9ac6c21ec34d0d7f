"""A check on a Gaussian posterior: whether the log really rules out what lies in its tails."""

import numpy as np

from dualwire._identify.scoring import Fit, Problem, climb
from dualwire._identify.truncation import Gaussian
from dualwire._identify.unknowns import Prior

_FAR, _NEAR = 4.0, 2.5
"""The standard deviations at which a param is tried, and the fewest that are worth it before a bound."""
_NARROW = 0.02
"""Within such a share of its prior, a param's effect is taken to be linear."""
_STEPS = 6


def heavier(problem: Problem, fit: Fit, prior: Prior, found: Gaussian, widening: np.ndarray) -> Gaussian:
    """`found`, widened along each line on which the posterior falls more slowly than it does.

    Each param is held far out on either side, and the rest are fitted again. That follows a bent valley, as
    where two lags are nearly equal.
    """
    count, noises = len(found.mean), fit.vector[problem.unknowns.count :]
    covariance = found.covariance
    for at in np.setdiff1d(np.flatnonzero(found.sd > _NARROW), problem.unknowns.varying):
        for side in (-1, 1):
            value = np.clip(found.mean[at] + side * _FAR * found.sd[at], prior.low[at], prior.high[at])
            if abs(value - found.mean[at]) < _NEAR * np.sqrt(covariance[at, at]):
                continue
            held = prior._replace(low=prior.low.copy(), high=prior.high.copy())
            held.low[at] = held.high[at] = value
            vector = fit.vector.copy()
            vector[:count] += found.covariance[at] / found.sd[at] ** 2 * (value - vector[at])
            vector[:count] = np.clip(vector[:count], held.low[:count], held.high[:count])
            there = climb(
                problem, problem.at(vector, fit.outcome, held), held, (noises, noises), steps=_STEPS
            )
            apart = there.vector[:count] - found.mean
            wanted = apart[at] ** 2 / max(2 * (there.cost - fit.cost) / widening[at] ** 2, _NEAR**2)
            covariance = (
                covariance + max(wanted - covariance[at, at], 0) * np.outer(apart, apart) / apart[at] ** 2
            )
    return Gaussian(found.mean, covariance)
