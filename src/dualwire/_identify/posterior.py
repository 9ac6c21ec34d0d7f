"""The posterior: a Gaussian about each distinct fit, cut to the priors' bounds, and their mixture."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dualwire._identify.colour import widen
from dualwire._identify.profile import heavier
from dualwire._identify.scoring import Fit, Problem
from dualwire._identify.search import search
from dualwire._identify.truncation import Gaussian, solve, truncated
from dualwire._identify.unknowns import Prior

_BEYOND_EDGE, _BEYOND_CENTRE = 3.0, 4.0
"""The standard deviations past a bound, or from a Gaussian's mean, at which the log contradicts a prior."""
_USUAL = 2.0
_ROUNDS = 5
_WORSE = 0.05
"""The share by which the squared errors at the mean may exceed those of the best fit."""


class Mode(NamedTuple):
    """The posterior about one fit. Its Gaussians are over the params' coordinates."""

    fit: Fit
    gaussian: Gaussian
    """For a param that varies, at the end of the log."""
    unbounded: Gaussian
    """With Gaussians of the same moments in place of uniform priors."""
    tension: np.ndarray
    """How far the log puts each param outside its declared prior, where 1 is a contradiction."""
    strain: np.ndarray
    """The same, if the errors were white."""
    widening: np.ndarray
    """The factor by which the errors' correlation widens each param's standard deviation."""
    correlated: np.ndarray
    volume: float
    """The logarithm of the Gaussian's."""
    power: float


class Posterior(NamedTuple):
    """The modes, the likeliest first."""

    modes: list[Mode]
    weights: np.ndarray
    released: set[int]
    """The params that the log took out of their priors."""

    def moments(self) -> Gaussian:
        """Of the mixture."""
        means = np.array([mode.gaussian.mean for mode in self.modes])
        mean = self.weights @ means
        within = np.tensordot(self.weights, [mode.gaussian.covariance for mode in self.modes], 1)
        return Gaussian(mean, within + (self.weights * (means - mean).T) @ (means - mean))


def infer(problem: Problem) -> Posterior:
    """The posterior. A prior that the log contradicts is given heavy tails, and the fit is made again."""
    released: set[int] = set()
    modes = _modes(problem, released)
    for _ in range(_ROUNDS):
        # A prior that holds a fit back makes its errors large and slow, which would hide the conflict.
        if suspects := set(np.flatnonzero(modes[0].strain > (0.0 if released else 0.5)).tolist()) - released:
            trial = _modes(problem, released | suspects)
            if trial[0].tension.max() > 1:
                modes, released = trial, released | suspects
                continue
        if not problem.refine(modes[0].fit):
            break
        modes = _modes(problem, released)

    # Correlated errors weaken the evidence between fits as they do that within one.
    chances = np.log([problem.unknowns.hypothesis(mode.fit.outcome)[1] for mode in modes])
    evidence = -(np.array([mode.fit.cost for mode in modes]) + chances) / modes[0].power
    weights = special.softmax(evidence + chances + [mode.volume for mode in modes])
    order = np.argsort(-weights, kind="stable")
    best, *rest = (modes[at] for at in order)
    prior = problem.unknowns.prior(released)
    best = best._replace(gaussian=heavier(problem, best.fit, prior, best.gaussian, best.widening))
    return Posterior([best, *rest], weights[order], released)


def _modes(problem: Problem, released: set[int]) -> list[Mode]:
    prior = problem.unknowns.prior(released)
    return [_mode(problem, fit, prior) for fit in search(problem, prior)]


def _mode(problem: Problem, fit: Fit, prior: Prior) -> Mode:
    unknowns = problem.unknowns
    params, count = len(unknowns.priors), unknowns.count
    run, slopes = problem.run(fit.vector, fit.outcome)
    # Noises that were fitted are unknowns too, each known beforehand to about its own size.
    size = unknowns.size if fit.noisy else count
    scale = np.concatenate([np.ones(count), fit.vector[count:size]])
    rows = problem.rows(run, slopes)[..., [*range(size), -1]] * np.append(scale, 1)
    assumed = np.eye(size, size + 1)
    assumed[:count, :count], assumed[:count, -1], _ = prior.rows(fit.vector[:count])
    widened = widen(rows, np.nonzero(problem.seen)[1], problem.seen.shape[1], assumed[:, :-1])

    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    low[:count], high[:count] = prior.low - fit.vector[:count], prior.high - fit.vector[:count]
    flat = np.pad(prior.flat, (0, size - count))
    found = truncated(np.vstack([widened.root, assumed[~flat]]), low, high)
    unbounded = solve(np.vstack([widened.root, assumed]))
    white = fit.root[:, [*range(size), -1]] * np.append(scale, 1)
    plain = solve(np.vstack([white, assumed]))
    if widened.correlated.any() and not fit.noisy:
        found = _faithful(found, np.vstack([widened.root, assumed[~flat]]), white, (low, high), rows.shape[1])

    centre, along = fit.vector[:params].copy(), np.eye(params, size)
    centre[unknowns.varying], along[unknowns.varying] = run.path[-1], slopes.path[-1, :, :size] * scale
    covariance = along @ found.covariance @ along.T
    covariance[unknowns.varying, unknowns.varying] += run.variance
    return Mode(
        fit,
        Gaussian(centre + along @ found.mean, covariance),
        Gaussian((fit.vector[:size] + unbounded.mean)[:params], unbounded.covariance[:params, :params]),
        _tension(problem, fit, widened.root, assumed),
        _tension(problem, fit, white, assumed),
        (unbounded.sd / plain.sd)[:params],
        widened.correlated,
        float(np.linalg.slogdet(unbounded.covariance)[1] / 2),
        widened.power,
    )


def _faithful(
    found: Gaussian, rows: np.ndarray, white: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], readings: int
) -> Gaussian:
    """`found`, about a mean that still reproduces the log. The covariance grows by the move.

    A widened likelihood lets the priors draw the mean away from the best fit, so the plain one is mixed in.
    """
    mean = found.mean
    for share in np.geomspace(0.02, 1, 10):
        change = white[:, :-1] @ mean
        if change @ (change + 2 * white[:, -1]) < _WORSE * readings:
            break
        mean = truncated(np.vstack([rows, share * white]), *bounds).mean
    return Gaussian(mean, found.covariance + np.outer(mean - found.mean, mean - found.mean))


def _tension(problem: Problem, fit: Fit, likelihood: np.ndarray, assumed: np.ndarray) -> np.ndarray:
    """`Mode.tension`, from where each param would lie with no prior of its own."""
    declared, found = problem.unknowns.prior(), np.zeros(len(problem.unknowns.priors))
    for at in np.setdiff1d(np.arange(len(found)), problem.unknowns.varying):
        others = assumed.copy()
        others[:, at] = 0.0
        alone = solve(np.vstack([likelihood, others, 1e-4 * np.eye(*assumed.shape)[at]]))
        mean, sd = fit.vector[at] + alone.mean[at], alone.sd[at]
        outside = max(declared.low[at] - mean, mean - declared.high[at]) / sd
        unusual = abs(mean) / np.hypot(1, sd) - _USUAL
        found[at] = max(outside / _BEYOND_EDGE, unusual / (_BEYOND_CENTRE - _USUAL))
    return found
