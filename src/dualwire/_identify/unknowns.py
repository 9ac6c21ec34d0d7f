"""All that a fit chooses, as one vector: the params, the start state and the sizes of the noises.

A param's *coordinate* is its value, or its logarithm for a `LogNormal`, in standard deviations from the mean
of its prior.
"""

import itertools
import math
from collections.abc import Collection
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from dualwire._base.errors import InvalidValue
from dualwire._base.numerics import Array
from dualwire._distributions import Bounded, Choice, Distribution, LogNormal, Uniform
from dualwire._identify.dynamics import Dynamics
from dualwire._plant.arguments import correlation_matrix

MOST_VARIABLES = 40
_START_WIDTH = 3.0
"""Of the prior of the start, in scales. Its tails are heavy, since a log may begin anywhere."""


class Prior(NamedTuple):
    """What is assumed of the params' coordinates and the start."""

    root: np.ndarray
    """Of the precision of a Gaussian about 0."""
    heavy: np.ndarray
    """Which have a Cauchy distribution of that width instead."""
    flat: np.ndarray
    """Which are uniform. Their Gaussian only steadies the search."""
    low: np.ndarray
    high: np.ndarray

    def rows(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Slopes and errors for least squares about `vector`, and minus the log density there."""
        errors = self.root @ vector
        weight = np.where(self.heavy, np.sqrt(2 / (1 + errors**2)), 1.0)
        cost = np.where(self.heavy, np.log1p(errors**2), errors**2 / 2).sum()
        return weight[:, None] * self.root, weight * errors, float(cost)


class Unknowns:
    """The layout of the vector. A `Choice` that never switches is not in it, but makes the hypotheses."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.plant = plant = dynamics.plant
        priors = {name: d for name, d in plant.params.items() if isinstance(d, Distribution)}
        self.choices = {
            name: d
            for name, d in priors.items()
            if isinstance(d, Choice) and not (d.switch and d.moments()[1])
        }
        self.priors = {name: d for name, d in priors.items() if name not in self.choices}
        if not priors:
            raise InvalidValue(
                "Every param of this plant is a number, so there is nothing to identify. Give those that are "
                "unknown a distribution, such as LogNormal(median, sigma)."
            )
        if (variables := len(self.priors) + len(plant.states)) > MOST_VARIABLES:
            raise InvalidValue(
                f"The plant has {variables} states and unknowns, and identify takes at most {MOST_VARIABLES}."
            )
        for name, d in self.priors.items():
            if isinstance(d, Choice) and not dynamics.slopes_in(name):
                raise InvalidValue(
                    f"The param {name!r} switches, and the dynamics and the sensors have no slope in it, so "
                    "identify cannot follow it. Declare it without switch, and fit a run in which it holds."
                )

        self.logarithmic = np.array([isinstance(d, LogNormal) for d in self.priors.values()], bool)
        moments = [
            (math.log(d.median), d.sigma) if isinstance(d, LogNormal) else d.moments()
            for d in self.priors.values()
        ]
        self.centre, self.sd = np.reshape(moments, (-1, 2)).T
        ranges = np.reshape([_range(d) for d in self.priors.values()], (-1, 2)).T
        self.low, self.high = ranges
        """In the params' own units."""

        # A param that varies is followed as a random walk with the same variance per decision.
        walk = [
            2 * (d.switch or 0.0) + ((d.drift or 0.0) / sd) ** 2
            for d, sd in zip(self.priors.values(), self.sd, strict=True)
        ]
        self.varying = np.flatnonzero(walk)
        self.declared = np.concatenate([dynamics.process_sd, np.sqrt(walk)[self.varying]])
        """The standard deviation per decision of each state's noise, and then of each walk."""

        sizes = len(self.priors), len(plant.states), len(plant.readings), len(self.declared)
        ends = list(itertools.accumulate(sizes, initial=0))
        self.params, self.start, self.sensor, self.process = map(slice, ends[:-1], ends[1:], strict=True)
        """The last two hold variances, as multiples of what is declared, or else of `Units`."""
        self.size, self.count = ends[-1], self.start.stop
        """The length of the vector, and of its part before the noises."""

        possible = ([at for at, prob in enumerate(d.probs) if prob] for d in self.choices.values())
        self.outcomes = list(itertools.product(*possible))
        """For each hypothesis, the index of the value of each of `choices`."""

    def hypothesis(self, outcome: tuple[int, ...]) -> tuple[np.ndarray, float]:
        """The values of `choices`, and their probability before the log."""
        pairs = list(zip(self.choices.values(), outcome, strict=True))
        return np.array([d.values[at] for d, at in pairs]), math.prod(d.probs[at] for d, at in pairs)

    def values(self, coordinates: Array, picks: Array) -> Array:
        """Every param of the plant, in its own units."""
        values: dict[str, Array] = {**self.plant.params, **dict(zip(self.choices, picks, strict=True))}
        for at, name in enumerate(self.priors):
            value = self.centre[at] + self.sd[at] * coordinates[at]
            values[name] = jnp.exp(value) if self.logarithmic[at] else value
        return jnp.array(list(values.values()))

    def bounds(self, released: Collection[int] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The params' ranges in their own units. One that is released from its prior keeps only its sign."""
        loose = np.isin(np.arange(len(self.priors)), list(released))
        return (
            np.where(loose, np.where(self.low >= 0, 1e-3 * np.maximum(self.low, 0), -np.inf), self.low),
            np.where(loose, np.where(self.high <= 0, 1e-3 * np.minimum(self.high, 0), np.inf), self.high),
        )

    def prior(self, released: Collection[int] = ()) -> Prior:
        """The plant's own, with heavy tails for the params at the `released` places."""
        loose = np.isin(np.arange(self.count), list(released))
        names = [*self.priors, *self.plant.states]
        matrix = np.where(
            loose | loose[:, None], np.eye(self.count), correlation_matrix(self.plant.correlations, names)
        )
        is_state = np.arange(self.count) >= self.start.start
        root = np.linalg.inv(np.linalg.cholesky(matrix)) / np.where(is_state, _START_WIDTH, 1.0)
        flat = np.zeros(self.count, bool)
        flat[self.params] = [
            isinstance(d, Uniform) and not isinstance(d, Bounded) for d in self.priors.values()
        ]
        low, high = np.full(self.count, -np.inf), np.full(self.count, np.inf)
        low[self.params], high[self.params] = (self.bounds(released) - self.centre) / self.sd
        return Prior(root, loose | is_state, flat & ~loose & ((matrix != 0).sum(axis=0) == 1), low, high)


def _range(prior: Distribution) -> tuple[float, float]:
    if isinstance(prior, Choice):
        return min(prior.values), max(prior.values)
    return (prior.low, prior.high) if isinstance(prior, Uniform) else (-math.inf, math.inf)
