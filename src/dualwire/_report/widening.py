"""The controller on a plant whose unknowns reach beyond the prior that it was trained on."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dualwire._base.errors import DualwireError
from dualwire._controller import Controller
from dualwire._distributions import Bounded, Choice, Distribution, LogNormal, Normal, Uniform
from dualwire._evaluate import contender
from dualwire._judging.bench import Bench
from dualwire._plant.consistency import WIDEST_ANGLE
from dualwire._plant.plant import Plant
from dualwire._trials.results import Evaluation

_REACH = float(ndtri(0.995))
"""An unbounded prior counts as its middle 99%."""


class Stress(NamedTuple):
    """The episodes on the widened plant."""

    priors: dict[str, Distribution]
    """As they were in training."""
    plant: Plant
    result: Evaluation


def drawn(plant: Plant) -> dict[str, Distribution]:
    """What sets one episode apart from another: the unknowns or, if there are none, the random starts."""
    params, starts = (
        {name: d for name, d in group.items() if isinstance(d, Distribution) and d.moments()[1] > 0}
        for group in (plant.params, plant.states)
    )
    return params or starts


def draws(result: Evaluation, name: str) -> np.ndarray:
    """The values of a param or a state at the start of the recorded episodes."""
    found = result.trajectories
    return found.states[name][:, 0] if name in found.states else result.params[name][: len(found.costs)]


def span(prior: Distribution) -> tuple[float, float]:
    """The least and the greatest value that training prepares for."""
    match prior:
        case Bounded():
            return max(prior.low, prior.mean - _REACH * prior.sd), min(
                prior.high, prior.mean + _REACH * prior.sd
            )
        case Uniform():
            return prior.low, prior.high
        case Choice():
            return min(prior.values), max(prior.values)
        case Normal():
            return prior.mean - _REACH * prior.sd, prior.mean + _REACH * prior.sd
        case LogNormal():
            factor = math.exp(_REACH * prior.sigma)
            return prior.median / factor, prior.median * factor


def widened(prior: Distribution, limits: tuple[float, float] = (-math.inf, math.inf)) -> Distribution:
    """A prior twice as wide, within `limits`. One that has a sign keeps it, and goes halfway to 0 at most."""
    if isinstance(prior, LogNormal):
        return LogNormal(prior.median, 2 * prior.sigma, switch=prior.switch, drift=prior.drift)
    low, high = span(prior)
    margin = (high - low) / 2
    return Uniform(
        max(low - margin, low / 2 if low >= 0 else -math.inf, limits[0]),
        min(high + margin, high / 2 if high <= 0 else math.inf, limits[1]),
        switch=prior.switch,
        drift=prior.drift,
    )


def stress(controller: Controller, plant: Plant, episodes: int, seed: int) -> Stress | str:
    """One run on `plant` with the controller's priors widened all at once, or why there is none."""
    priors = {n: d for n, d in drawn(controller.plant).items() if n in plant.params or n in plant.states}
    if not priors:
        return "Nothing in this plant is unknown and no start is random, so there is no prior to widen."
    try:
        wide = {n: widened(d, _room(plant, n)) for n, d in priors.items()}
        changed = plant.replace(
            params={name: wide.get(name, value) for name, value in plant.params.items()},
            correlations=plant.correlations,
            states={name: wide.get(name, value) for name, value in plant.states.items()},
        )
        return Stress(priors, changed, Bench(changed).run(contender(controller), episodes, seed))
    except DualwireError as error:
        return f"The plant cannot be simulated with its priors twice as wide: {error}"


def _room(plant: Plant, name: str) -> tuple[float, float]:
    """The range in which a plant accepts the start of `name`."""
    low, high = plant.limits.get(name, (-math.inf, math.inf))
    most = WIDEST_ANGLE if name in plant.angles and name in plant.states else math.inf
    return max(low, -most), min(high, most)
