"""The best fits of a log: from several starts, for each hypothesis, and with the noise that it calls for."""

import functools

import numpy as np
from scipy import optimize, stats

from dualwire._base.errors import InvalidValue
from dualwire._base.numerics import wrap
from dualwire._identify.scoring import Fit, Problem, climb
from dualwire._identify.unknowns import Prior

_DRAWS, _PAIRS, _TWIN_STEPS = 6, 3, 10
_LEAST = 1e-30
_FEW = 4
"""With more hypotheses than this, each has only one start."""
_HOPELESS = 50.0
"""A fit that is so far behind the best, in log posterior, is dropped."""
_FIRST_PROCESS, _FIRST_SENSOR = 0.3**2, 0.03**2
"""The variances that the search starts with, in `Units`. With much process noise, false minima are few."""
_STRAYS = 0.7
"""The share of a reading's spread beyond which its errors show that the log is not being followed."""
_LAGS = 4


def search(problem: Problem, prior: Prior) -> list[Fit]:
    """The distinct maxima, the best first.

    They keep to the declared process noise, unless the log calls for more or less and that matters. A stable
    plant that is declared with none and logged in open loop needs none for its fit to be unbiased, and is
    best simulated without. Under feedback, a fit with the wrong noise would learn the controller.
    """
    unknowns, rng = problem.unknowns, np.random.default_rng(0)
    noises = unknowns.size - unknowns.count
    free = np.full(noises, _LEAST), np.full(noises, np.inf)
    found: list[Fit] = []
    for outcome in unknowns.outcomes:
        for start in _starts(problem, prior, outcome, rng):
            fit = climb(problem, start, prior, free, functools.partial(_among, problem, found))
            found = _distinct(problem, [*found, fit._replace(noisy=True)])
    if not found:
        raise InvalidValue(
            "The plant gives NaN or overflows on this log, for every value of its unknowns that was tried. "
            "Check the columns and their units, and guard roots, logarithms and divisions in its functions."
        )

    declared = 1.0 * (unknowns.declared > 0)
    low = np.concatenate([np.where(problem.predictor.exact, _LEAST, 1.0), declared])
    high = np.concatenate([np.full(len(problem.spread), np.inf), declared])
    plain = []
    for fit in found:
        vector = np.concatenate(
            [fit.vector[: unknowns.count], np.clip(fit.vector[unknowns.count :], low, high)]
        )
        plain.append(climb(problem, _resized(problem, prior, vector, fit.outcome), prior, (low, high)))
    if (plain := _distinct(problem, plain)) and (
        plain[0].cost - found[0].cost < 4 + noises / 2
        or not (declared.any() or strays(problem, plain[0]).any() or _fed_back(problem, found[0]))
    ):
        return _with_twins(problem, prior, plain, (low, high), rng)
    return _with_twins(problem, prior, found, free, rng)


def strays(problem: Problem, fit: Fit) -> np.ndarray:
    """For each reading, whether its predictions miss most of it, by more than a sensor's noise would."""
    run = problem.run(fit.vector, fit.outcome)[0]
    missed = np.zeros(len(problem.spread), bool)
    for at, seen in enumerate(problem.seen.T):
        if len(errors := run.errors[seen, at]) > 2 and problem.spread[at]:
            lasting = np.mean(errors[1:] * errors[:-1])
            missed[at] = lasting > (_STRAYS * problem.spread[at]) ** 2
    return missed


def _starts(problem: Problem, prior: Prior, outcome: tuple[int, ...], rng: np.random.Generator) -> list[Fit]:
    """Near the prior's centre, at the best of some draws, and opposite that, where a twin would lie."""
    unknowns = problem.unknowns
    count = len(unknowns.priors)

    def start(coordinates: np.ndarray) -> Fit:
        vector = np.zeros(unknowns.size)
        vector[:count] = _inside(prior, coordinates)
        vector[unknowns.start] = _first_states(problem, vector, outcome)
        vector[unknowns.sensor] = np.where(problem.predictor.exact, _FIRST_SENSOR, 1.0)
        vector[unknowns.process] = np.where(unknowns.declared > 0, 1.0, _FIRST_PROCESS)
        return problem.at(vector, outcome, prior)

    centre = start(0.1 * rng.standard_normal(count))
    if not count or (len(unknowns.outcomes) > _FEW and np.isfinite(centre.cost)):
        return [centre]
    mixing = np.linalg.inv(prior.root[:count, :count])
    drawn = min((start(mixing @ rng.standard_normal(count)) for _ in range(_DRAWS)), key=lambda fit: fit.cost)
    return [centre, drawn, start(-drawn.vector[:count])]


def _with_twins(
    problem: Problem,
    prior: Prior,
    fits: list[Fit],
    noises: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> list[Fit]:
    """`fits` and any maxima that other params lead to with the same noise, as when two lags trade places."""
    best, count = fits[0], len(problem.unknowns.priors)
    draws = rng.standard_normal((_PAIRS, count))
    for coordinates in [-best.vector[:count], *draws, *-draws] if count else []:
        vector = best.vector.copy()
        vector[:count] = _inside(prior, coordinates)
        start = _resized(problem, prior, vector, best.outcome)
        fit = climb(problem, start, prior, noises, functools.partial(_among, problem, fits), _TWIN_STEPS)
        if not fit.settled and fit.cost < fits[0].cost + _HOPELESS:
            fit = climb(problem, fit, prior, noises, functools.partial(_among, problem, fits))
        fits = _distinct(problem, [*fits, fit._replace(noisy=best.noisy)])
    return fits


def _inside(prior: Prior, coordinates: np.ndarray) -> np.ndarray:
    count = len(coordinates)
    return np.asarray(np.clip(coordinates, 0.95 * prior.low[:count], 0.95 * prior.high[:count]))


def _first_states(problem: Problem, vector: np.ndarray, outcome: tuple[int, ...]) -> np.ndarray:
    """The start nearest the declared one that gives the first value of each reading."""
    unknowns, ticks = problem.unknowns, problem.ticks
    first = ticks.readings[problem.seen.argmax(axis=0), np.arange(len(problem.spread))]
    picks, point = unknowns.hypothesis(outcome)[0], vector.copy()

    def errors(start: np.ndarray) -> np.ndarray:
        point[unknowns.start] = start
        readings = problem.predictor.first_readings(point, picks, ticks.known[0])
        missed = wrap(first - readings, problem.dynamics.model.reading_angles) / problem.units.readings
        return np.concatenate([np.nan_to_num(missed, posinf=0.0, neginf=0.0), 0.01 * np.arcsinh(start)])

    start: np.ndarray = optimize.least_squares(errors, vector[unknowns.start], method="lm", max_nfev=200).x
    return start


def _resized(problem: Problem, prior: Prior, vector: np.ndarray, outcome: tuple[int, ...]) -> Fit:
    """The fit at `vector`, with the sensors' noise raised to the size of its errors."""
    run, sensor = problem.run(vector, outcome)[0], problem.unknowns.sensor
    misfit = ((run.errors * np.exp(-run.log_sd)) ** 2).sum(axis=0) / np.maximum(problem.seen.sum(axis=0), 1)
    vector[sensor] *= np.maximum(misfit, 1)
    return problem.at(vector, outcome, prior)


def _among(problem: Problem, others: list[Fit], fit: Fit) -> bool:
    """Whether `fit` is no better than one of `others`, and has its params where that one allows them."""
    count = len(problem.unknowns.priors)
    for other in others:
        if other.outcome == fit.outcome and other.cost <= fit.cost:
            apart = (fit.vector - other.vector)[:count]
            change, rest = other.root[:, :count] @ apart, other.root[:, count : problem.unknowns.count]
            change = change - rest @ np.linalg.lstsq(rest, change)[0]
            if change @ change < 4 + count:
                return True
    return False


def _distinct(problem: Problem, fits: list[Fit]) -> list[Fit]:
    kept: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: fit.cost):
        if fit.cost < (kept[0].cost + _HOPELESS if kept else np.inf) and not _among(problem, kept, fit):
            kept.append(fit)
    return kept


def _fed_back(problem: Problem, fit: Fit) -> bool:
    """Whether the changes of an action follow the readings' surprises, beyond what its past explains."""
    run = problem.run(fit.vector, fit.outcome)[0]
    surprises = (run.errors * np.exp(-run.log_sd))[problem.schedule.rows]
    for action in problem.record.actions.T:
        changes = stats.rankdata(np.nan_to_num(np.diff(action, prepend=action[0])))
        own = [np.ones(len(changes)), *(np.roll(changes, lag) for lag in range(1, _LAGS + 1))]
        news = [np.roll(stats.rankdata(each), lag) for each in surprises.T for lag in (0, 1)]
        without, given = (
            ((changes - np.transpose(terms) @ np.linalg.lstsq(np.transpose(terms), changes)[0]) ** 2).sum()
            + 1e-6
            for terms in (own, own + news)
        )
        if (len(changes) - len(own + news)) * np.log(without / given) > stats.chi2.isf(1e-4, len(news)):
            return True
    return False
