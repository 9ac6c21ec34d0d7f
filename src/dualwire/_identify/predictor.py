"""An extended Kalman filter over a whole log, for given params: the errors of its predictions, and slopes.

With no process noise it is a free run from an uncertain start. Unlike a free run, it stays with an unstable
plant.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._identify.dynamics import Dynamics
from dualwire._identify.schedule import Ticks
from dualwire._identify.unknowns import Unknowns
from dualwire._numerics import Array, compiled, wrap

_START_SHARE = 0.1
"""The filter's doubt of the start that it is given, in units. Without any, a fit would have to be exact."""
_SENSOR_FLOOR, _PROCESS_FLOOR = 1e-6, 1e-8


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
    """The filter for one plant. Its variables are the states, and then the params that vary."""

    def __init__(self, dynamics: Dynamics, unknowns: Unknowns) -> None:
        self.dynamics, self.unknowns = dynamics, unknowns
        self.exact = np.array(dynamics.survey.exact)
        self.sloped = compiled(self._sloped)
        """The run, and its slopes along the vector on a last axis."""
        self.first_readings = compiled(self._first_readings)

    def _first_readings(self, vector: Array, picks: Array, known: Array) -> tuple[Array, Array]:
        """The readings at the start, and their declared standard deviations."""
        dynamics, unknowns = self.dynamics, self.unknowns
        x = dynamics.start + dynamics.scale * vector[unknowns.start]
        return dynamics.read(x, unknowns.values(vector, picks), known)

    def _sloped(
        self, vector: Array, picks: Array, ticks: Ticks, units: Units, given: Array, listen: Array
    ) -> tuple[Run, Run]:
        run = functools.partial(self._run, picks=picks, ticks=ticks, units=units, given=given, listen=listen)
        value, slopes = jax.vmap(lambda along: jax.jvp(run, (vector,), (along,)), out_axes=(None, -1))(
            jnp.eye(len(vector))
        )
        return value, slopes._replace(predicted=None)

    def _run(
        self, vector: Array, picks: Array, ticks: Ticks, units: Units, given: Array, listen: Array
    ) -> Run:
        """Unless it is to `listen`, it runs free, with the params that vary on the `given` path."""
        dynamics, unknowns = self.dynamics, self.unknowns
        count, varying = len(dynamics.start), unknowns.varying
        low, high = (
            np.concatenate([np.full(count, sign * np.inf), end[varying]])
            for sign, end in zip((-1, 1), unknowns.prior()[-2:], strict=True)
        )
        unit = jnp.concatenate([units.states, np.ones(len(varying))])
        process = vector[unknowns.process] * jnp.where(unknowns.declared > 0, unknowns.declared, unit) ** 2
        process = process + (_PROCESS_FLOOR * unit) ** 2

        def params(variables: Array) -> Array:
            return unknowns.values(vector.at[varying].set(variables[count:]), picks)

        def tick(
            carry: tuple[Array, Array], inputs: tuple[Ticks, Array]
        ) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
            (mean, covariance), (now, forced) = carry, inputs
            mean = jnp.where(listen, mean, mean.at[count:].set(forced))

            def read(variables: Array) -> tuple[Array, tuple[Array, Array]]:
                reading, sd = map(_tamed, dynamics.read(variables[:count], params(variables), now.known))
                return reading, (reading, sd)

            slopes, (predicted, sd) = jax.jacfwd(read, has_aux=True)(mean)
            noise = vector[unknowns.sensor] * jnp.where(self.exact, units.readings, sd) ** 2
            seen = ~jnp.isnan(now.readings)
            errors = wrap(jnp.where(seen, now.readings, predicted) - predicted, dynamics.model.reading_angles)
            noise = noise + (_SENSOR_FLOOR * units.readings) ** 2
            (shift, covariance), (errors, variances) = jax.lax.scan(
                _take_in,
                (jnp.zeros_like(mean), covariance),
                (errors, slopes, noise, seen & listen),
                unroll=len(seen) <= 3,
            )
            mean = mean + shift
            mean = jnp.where(mean < low, low, jnp.where(mean > high, high, mean)) if len(varying) else mean

            def move(point: Array) -> tuple[Array, Array]:
                variables, acting = (
                    point[: len(mean)],
                    jnp.asarray(now.acting).at[: len(now.doubt)].add(now.doubt * point[len(mean) :]),
                )
                x = dynamics.move(
                    variables[:count], params(variables), now.known, acting, now.span, now.substeps
                )
                moved = jnp.concatenate(
                    [jnp.where(now.span > 0, _tamed(x), variables[:count]), variables[count:]]
                )
                return moved, moved

            slopes, moved = jax.jacfwd(move, has_aux=True)(jnp.concatenate([mean, jnp.zeros_like(now.doubt)]))
            own, doubted = slopes[:, : len(mean)], slopes[:, len(mean) :]
            after = (
                own @ covariance @ own.T
                + doubted @ doubted.T
                + jnp.diag(process * now.span / dynamics.plant.dt)
            )
            outputs = jnp.where(seen, errors, 0.0), jnp.log(variances) / 2, predicted, mean[count:]
            return (moved, (after + after.T) / 2), outputs

        start = jnp.concatenate([dynamics.start + dynamics.scale * vector[unknowns.start], vector[varying]])
        doubt = _START_SHARE * unit
        (_, covariance), (errors, log_sd, predicted, path) = jax.lax.scan(
            tick, (start, jnp.diag(doubt**2)), (ticks, given)
        )
        return Run(errors, log_sd, predicted, path, jnp.diag(covariance)[count:])


def _take_in(
    carry: tuple[Array, Array], reading: tuple[Array, ...]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """One reading's update of the mean's shift and of the covariance, in Joseph's form."""
    (shift, covariance), (error, slope, noise, seen) = carry, reading
    joint = (covariance * slope).sum(axis=1)
    variance = jnp.where(seen, jnp.maximum((slope * joint).sum(), 0.0) + noise, 1.0)
    gain, error = jnp.where(seen, joint / variance, 0.0), error - (slope * shift).sum()
    rest = covariance - jnp.outer(gain, joint)
    rest = rest - jnp.outer((rest * slope).sum(axis=1) - noise * gain, gain)
    return (shift + gain * error, rest), (error, variance)
