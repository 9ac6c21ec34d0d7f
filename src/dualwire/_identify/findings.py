"""What a user should know about a fit, beside its numbers."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.sparse.csgraph import connected_components

from dualwire._base.errors import listing
from dualwire._belief.estimates import Estimate
from dualwire._identify.posterior import Posterior
from dualwire._identify.replay import Replay
from dualwire._identify.scoring import Problem
from dualwire._identify.search import strays

_BLIND = 0.25
"""The log says little about a combination that keeps this share of its prior's variance."""
_RIVAL = 0.05
"""The probability from which another fit is worth a mention."""
_NOISIER = 2.0


def unresolved(problem: Problem, posterior: Posterior) -> tuple[list[tuple[str, ...]], list[str]]:
    """The groups of params that the log cannot tell apart, and the params that it says little about."""
    names, (mean, covariance) = list(problem.unknowns.priors), posterior.modes[0].unbounded
    variances, axes = np.linalg.eigh(covariance)
    blind = (axes * np.where(variances > _BLIND, variances, 0.0)) @ axes.T
    for mode, weight in zip(posterior.modes[1:], posterior.weights[1:], strict=True):
        if weight > _RIVAL:
            apart = np.outer(mode.unbounded.mean - mean, mode.unbounded.mean - mean) / 4
            blind, covariance = blind + apart, covariance + apart
    sd = np.sqrt(np.diag(covariance))
    doubtful = np.diag(blind) > sd**2 / 2
    # Knowing the others would at least halve the standard deviation of one that is tied to them.
    tied = doubtful & (np.diag(np.linalg.inv(covariance)) * sd**2 > 4)
    labels = connected_components(
        (abs(blind) > 0.25 * np.outer(sd, sd)) & tied & tied[:, None], directed=False
    )[1]
    groups = [tuple(names[at] for at in np.flatnonzero(labels == label)) for label in np.unique(labels)]
    alone = doubtful & (np.bincount(labels)[labels] == 1) & (sd**2 > _BLIND)
    alone[problem.unknowns.varying] = False
    return [group for group in groups if len(group) > 1], [names[at] for at in np.flatnonzero(alone)]


def contradicted(problem: Problem, posterior: Posterior) -> list[str]:
    """The params that the log has taken out of their priors."""
    unknowns, best = problem.unknowns, posterior.modes[0].fit.vector
    prior = unknowns.prior()
    outside = (best[: unknowns.count] <= prior.low) | (best[: unknowns.count] >= prior.high)
    outside |= abs(best[: unknowns.count]) > 3
    return [name for at, name in enumerate(unknowns.priors) if at in posterior.released and outside[at]]


def notes(
    problem: Problem, posterior: Posterior, run: Replay, estimates: Mapping[str, Estimate]
) -> Iterator[str]:
    """A sentence or two for each finding, the gravest first."""
    unknowns, plant, best = problem.unknowns, problem.unknowns.plant, posterior.modes[0]
    names, readings = list(unknowns.priors), np.array(plant.readings, object)
    if not best.fit.settled:
        yield "The search did not settle, so the estimates may be far off. Check the plant against the plot."
    if len(astray := readings[strays(problem, best.fit) | _missed(problem, run)]):
        yield f"The plant explains little of {listing(astray)}. Check it, the columns and the units."

    beyond, (low, high) = contradicted(problem, posterior), unknowns.prior(posterior.released)[-2:]
    for at, name in enumerate(names):
        value = best.fit.vector[at]
        held = at not in unknowns.varying and min(value - low[at], high[at] - value) < 1e-6
        if name in beyond:
            yield (
                f"The log contradicts the prior of {name!r}, {unknowns.priors[name]}. The estimate follows "
                f"the log{', but keeps its sign' * int(held)}. If that cannot be right, check the plant, the "
                "columns and their units."
            )
        elif held:
            edge = unknowns.centre[at] + unknowns.sd[at] * value
            yield f"The best fit of {name!r} is at the edge of its prior, {edge:.4g}. That may be too narrow."

    groups, alone = unresolved(problem, posterior)
    for group in groups:
        yield f"The log cannot tell {listing(group)} apart: it fixes only a combination of them."
    if alone:
        yield f"The log says little about {listing(alone)}."
    if open_ := [n for n, e in estimates.items() if e.probs is not None and e.probs.max() < 1 - _RIVAL]:
        yield f"The log does not settle {listing(open_)}. The new plant has each as independent of the rest."
    rivals = zip(posterior.modes[1:], posterior.weights[1:], strict=True)
    if any(weight > _RIVAL and mode.fit.outcome == best.fit.outcome for mode, weight in rivals):
        yield "Distinct values fit the log about equally well, and the estimates span them."

    if best.correlated.any() and (widening := best.widening.max(initial=1.0)) > 1.1:
        yield (
            f"The errors of {listing(readings[best.correlated])} are correlated in time, so the spreads are "
            f"widened, by up to {widening:.1f} times."
        )
    if best.fit.noisy:
        yield "The declared noise does not suit the log, so process and sensor noise were fitted too."
    elif len(noisier := readings[_noisier(problem, posterior, run)]):
        yield f"The errors of {listing(noisier)} exceed the declared sensor noise, and set the spreads."
    if run.diverged:
        yield "The free run leaves the log, as an unstable plant's does. Judge by the errors one row ahead."
    if varying := [names[at] for at in unknowns.varying]:
        yield f"As {listing(varying)} can vary, its estimate is for the log's end, and its prior is kept."
    if problem.schedule.guessed:
        yield (
            f"An action is missing for {problem.schedule.guessed:.1%} of the log's time. The fit allows "
            "for that, and the free run holds the last value."
        )


def _missed(problem: Problem, run: Replay) -> np.ndarray:
    """The readings of which a free run misses most, though no process noise is declared."""
    missed: np.ndarray = run.rms > np.maximum(0.7 * problem.units.readings, 2 * run.rms_ahead)
    return missed & (not run.diverged and not problem.unknowns.declared.any())


def _noisier(problem: Problem, posterior: Posterior, run: Replay) -> np.ndarray:
    variance, units = posterior.modes[0].fit.vector[problem.unknowns.sensor], problem.units.readings
    least = np.where(problem.predictor.exact, np.maximum(1e-6, (run.rms_ahead / units) ** 2 / 2), _NOISIER**2)
    noisier: np.ndarray = (variance > least) & problem.seen.any(axis=0)
    return noisier
