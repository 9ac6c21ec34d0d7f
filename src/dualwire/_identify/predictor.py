"""An extended Kalman filter over a whole log, for given params: the errors of its predictions, and slopes.

With no process noise it is a free run from an uncertain start. Unlike a free run, it stays with an unstable
plant.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array, wrap
from dualwire._identify.dynamics import Dynamics
from dualwire._identify.schedule import Ticks
from dualwire._identify.unknowns import Unknowns

_START_SHARE = 0.1
"""The filter's doubt of the start that it is given, in units. Without any, a fit would have to be exact."""
_SENSOR_FLOOR, _PROCESS_FLOOR = 1e-6, 1e-8

type _Belief = tuple[Array, Array]
"""A mean and a covariance."""


class Units(NamedTuple):
    """Typical sizes in this log. They stand in for the noise of a signal that is declared with none."""

    states: np.ndarray
    readings: np.ndarray


class Run(NamedTuple):
    """Arrays (tick, reading), unless they say otherwise."""

    errors: Array
    """Of the predictions, each given the readings before it. A gap has 0."""
    log_sd: Array
    """Of those errors. A gap has 0."""
    predicted: Array
    """The readings, as predicted from the ticks before."""
    path: Array
    """(tick, param): the coordinates of the params that vary."""
    variance: Array
    """(param,): of those at the end."""


@jax.custom_jvp
def _tamed(value: Array) -> Array:
    """`value`, with 0 for a slope that is not finite, such as that of a root at 0."""
    return value


@_tamed.defjvp
def _tamed_slope(values: tuple[Array], slopes: tuple[Array]) -> tuple[Array, Array]:
    return _tamed(values[0]), _tamed(jnp.where(jnp.isfinite(slopes[0]), slopes[0], 0.0))


class Predictor:
    """The filter for one plant, compiled."""

    def __init__(self, dynamics: Dynamics, unknowns: Unknowns) -> None:
        self.dynamics, self.unknowns = dynamics, unknowns
        self.exact = np.array(dynamics.survey.exact)
        self.sloped = Compiled(self._sloped)
        self.first_readings = Compiled(self._first_readings)

    def start(self, vector: Array) -> Array:
        """The states at the first row."""
        return self.dynamics.start + self.dynamics.scale * vector[self.unknowns.start]

    def _first_readings(self, vector: Array, picks: Array, known: Array) -> Array:
        return self.dynamics.read(self.start(vector), self.unknowns.values(vector, picks), known)[0]

    def _sloped(
        self, vector: Array, picks: Array, ticks: Ticks, units: Units, path: Array, listen: Array
    ) -> tuple[Run, Run]:
        """The run, and its slopes along the vector on a last axis."""

        def run(point: Array) -> Run:
            return _Pass(self, point, picks, units, listen).run(ticks, path)

        value, slopes = jax.vmap(lambda along: jax.jvp(run, (vector,), (along,)), out_axes=(None, -1))(
            jnp.eye(len(vector))
        )
        return value, slopes._replace(predicted=None)


class _Pass:
    """The filter for one vector. Its variables are the states, and then the params that vary."""

    def __init__(
        self, predictor: Predictor, vector: Array, picks: Array, units: Units, listen: Array
    ) -> None:
        self.dynamics, self.unknowns = dynamics, unknowns = predictor.dynamics, predictor.unknowns
        self.vector, self.picks, self.units, self.listen = vector, picks, units, listen
        self.exact, self.count, varying = predictor.exact, len(dynamics.start), unknowns.varying
        self.start = jnp.concatenate([predictor.start(vector), vector[varying]])
        self.unit = jnp.concatenate([units.states, np.ones(len(varying))])
        sd = jnp.where(unknowns.declared > 0, unknowns.declared, self.unit)
        self.process = vector[unknowns.process] * sd**2 + (_PROCESS_FLOOR * self.unit) ** 2
        prior = unknowns.prior()
        self.low, self.high = prior.low[varying], prior.high[varying]

    def run(self, ticks: Ticks, path: Array) -> Run:
        """Unless it is to `listen`, it runs free, with the params that vary on `path`."""

        def tick(belief: _Belief, inputs: tuple[Ticks, Array]) -> tuple[_Belief, tuple[Array, ...]]:
            (mean, covariance), (now, forced) = belief, inputs
            mean = jnp.where(self.listen, mean, mean.at[self.count :].set(forced))
            belief, outputs = self._correct(mean, covariance, now)
            return self._predict(*belief, now), (*outputs, belief[0][self.count :])

        first = self.start, jnp.diag((_START_SHARE * self.unit) ** 2)
        (_, covariance), (errors, log_sd, predicted, path) = jax.lax.scan(tick, first, (ticks, path))
        return Run(errors, log_sd, predicted, path, jnp.diag(covariance)[self.count :])

    def _correct(self, mean: Array, covariance: Array, now: Ticks) -> tuple[_Belief, tuple[Array, ...]]:
        def read(variables: Array) -> tuple[Array, tuple[Array, Array]]:
            reading, sd = map(_tamed, self.dynamics.read(*self._split(variables), now.known))
            return reading, (reading, sd)

        slopes, (predicted, sd) = jax.jacfwd(read, has_aux=True)(mean)
        noise = self.vector[self.unknowns.sensor] * jnp.where(self.exact, self.units.readings, sd) ** 2
        noise += (_SENSOR_FLOOR * self.units.readings) ** 2
        seen = ~jnp.isnan(now.readings)
        errors = wrap(
            jnp.where(seen, now.readings, predicted) - predicted, self.dynamics.model.reading_angles
        )
        readings = errors, slopes, noise, seen & self.listen
        (shift, covariance), (errors, variances) = jax.lax.scan(
            _take_in, (jnp.zeros_like(mean), covariance), readings, unroll=len(seen) <= 3
        )
        states, params = jnp.split(mean + shift, [self.count])
        mean = jnp.concatenate([states, jnp.clip(params, self.low, self.high)])
        return (mean, covariance), (jnp.where(seen, errors, 0.0), jnp.log(variances) / 2, predicted)

    def _predict(self, mean: Array, covariance: Array, now: Ticks) -> _Belief:
        def move(point: Array) -> tuple[Array, Array]:
            variables, guesses = jnp.split(point, [len(mean)])
            acting = now.acting + now.doubt * guesses if len(guesses) else now.acting
            x, p = self._split(variables)
            moved = _tamed(self.dynamics.move(x, p, now.known, acting, now.span, now.substeps))
            moved = jnp.concatenate([jnp.where(now.span > 0, moved, x), variables[self.count :]])
            return moved, moved

        slopes, moved = jax.jacfwd(move, has_aux=True)(jnp.concatenate([mean, jnp.zeros_like(now.doubt)]))
        own, doubted = jnp.split(slopes, [len(mean)], axis=1)
        noise = doubted @ doubted.T + jnp.diag(self.process * now.span / self.dynamics.plant.dt)
        after = own @ covariance @ own.T + noise
        return moved, (after + after.T) / 2

    def _split(self, variables: Array) -> tuple[Array, Array]:
        """The states, and every param in its own units."""
        coordinates = self.vector.at[self.unknowns.varying].set(variables[self.count :])
        return variables[: self.count], self.unknowns.values(coordinates, self.picks)


def _take_in(carry: _Belief, reading: tuple[Array, ...]) -> tuple[_Belief, tuple[Array, Array]]:
    """One reading's update of the mean's shift and of the covariance, in Joseph's form."""
    (shift, covariance), (error, slope, noise, seen) = carry, reading
    joint = (covariance * slope).sum(axis=1)
    variance = jnp.where(seen, jnp.maximum((slope * joint).sum(), 0.0) + noise, 1.0)
    gain, error = jnp.where(seen, joint / variance, 0.0), error - (slope * shift).sum()
    rest = covariance - jnp.outer(gain, joint)
    rest = rest - jnp.outer((rest * slope).sum(axis=1) - noise * gain, gain)
    return (shift + gain * error, rest), (error, variance)
