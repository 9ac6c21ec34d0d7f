"""A posterior as estimates in the plant's own units, and as the priors of a new plant."""

import itertools
import math
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from dualwire._belief.estimates import Estimate
from dualwire._distributions import Bounded, Choice, Distribution, LogNormal, Normal
from dualwire._identify.posterior import Posterior
from dualwire._identify.unknowns import Unknowns

_FINEST = 3e-4
"""The least standard deviation, as a share of the prior's or of the value: integration is not exact."""
_CLEAR = 8.0
"""A bound that is so many standard deviations away plays no part."""
_FAINT = 0.05
"""Groups of params with no larger correlation between them stay independent, which keeps the filter small."""
_DIGITS = 6


def narrow(unknowns: Unknowns, posterior: Posterior) -> tuple[dict[str, Estimate], dict[str, Any]]:
    """The estimates, and the plant's changed arguments, which are rounded to be the same on any machine."""
    plant, (mean, covariance) = unknowns.plant, posterior.moments()
    mean = unknowns.centre + unknowns.sd * mean
    floor = _FINEST * np.minimum(unknowns.sd, np.where(unknowns.logarithmic, 1.0, abs(mean)))
    covariance = np.outer(unknowns.sd, unknowns.sd) * covariance + np.diag(floor**2)
    sd, (low, high) = np.sqrt(np.diag(covariance)), unknowns.bounds(posterior.released)

    found: dict[str, Distribution] = {}
    for at, name in enumerate(unknowns.priors):
        logarithmic = unknowns.logarithmic[at]
        found[name] = (
            _log_normal(mean[at], sd[at]) if logarithmic else _within(mean[at], sd[at], low[at], high[at])
        )
    for at, (name, choice) in enumerate(unknowns.choices.items()):
        outcomes = [mode.fit.outcome[at] for mode in posterior.modes]
        probs = np.bincount(outcomes, posterior.weights, len(choice.values)).round(_DIGITS)
        probs[probs.argmax()] = round(probs.max() + 1 - probs.sum(), _DIGITS)
        found[name] = Choice(choice.values, probs, switch=choice.switch)
    estimates = {
        name: Estimate(*d.moments(), np.array(d.probs) if isinstance(d, Choice) else None)
        for name in plant.params
        if (d := found.get(name))
    }

    # Where a param that varies was during the log says little of where it will be.
    names = list(unknowns.priors)
    for at in unknowns.varying.tolist():
        del found[names[at]]
    steady = [at for at, name in enumerate(names) if name in found]
    matrix = (covariance / np.outer(sd, sd))[np.ix_(steady, steady)]
    correlations = _correlations([names[at] for at in steady], matrix)
    return estimates, {"params": {**plant.params, **found}, "correlations": correlations}


def _rounded(value: float, sd: float) -> float:
    """`value`, to the third digit of `sd`."""
    return round(float(value), 2 - math.floor(math.log10(sd)))


def _log_normal(mean: float, sd: float) -> LogNormal:
    return LogNormal(_rounded(math.exp(mean), math.exp(mean) * min(sd, 1.0)), _rounded(sd, sd))


def _within(mean: float, sd: float, low: float, high: float) -> Normal | Bounded:
    """A distribution with these moments that keeps to the bounds."""
    if min(mean - low, high - mean) > _CLEAR * sd:
        return Normal(_rounded(mean, sd), _rounded(sd, sd))
    sd = min(sd, 0.45 * (high - low))
    mean = float(np.clip(mean, low + sd / 2, high - sd / 2))
    low, high = (
        max(low, _rounded(mean - 2 * _CLEAR * sd, sd)),
        min(high, _rounded(mean + 2 * _CLEAR * sd, sd)),
    )
    sd = min(sd, 0.95 * math.sqrt((mean - low) * (high - mean)))
    return Bounded(low, high, _rounded(mean, sd), _rounded(sd, sd))


def _correlations(names: list[str], matrix: np.ndarray) -> dict[tuple[str, str], float]:
    groups = connected_components(abs(matrix) > _FAINT, directed=False)[1]
    # Drawn in by more than rounding can add, the matrix stays positive definite.
    matrix = (matrix * (1 - len(names) * 10.0**-_DIGITS)).round(_DIGITS)
    pairs = itertools.combinations(range(len(names)), 2)
    return {(names[a], names[b]): float(matrix[a, b]) for a, b in pairs if groups[a] == groups[b]}
