"""What is known about a start state, a param or a setpoint before the first reading."""

import functools
import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, fields

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jax.typing import ArrayLike
from scipy import optimize, special

from dualwire._errors import InvalidType, InvalidValue, brief, number, positive_number, share
from dualwire._numerics import Array

# A little beyond this, the standard deviation of a LogNormal overflows a float.
_LARGEST_SIGMA = 20.0
_PROBS_TOLERANCE = 1e-6
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(frozen=True, kw_only=True, repr=False)
class _Varying:
    """How a param or a setpoint changes during an episode."""

    switch: float | None = None
    """The chance per decision of a new draw."""
    drift: float | None = None
    """The standard deviation per decision of a random walk."""

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if self.switch is not None:
            object.__setattr__(self, "switch", share(f"{kind}'s switch", self.switch))
        if self.drift is not None:
            object.__setattr__(self, "drift", number(f"{kind}'s drift", self.drift))
            if self.drift < 0:
                raise InvalidValue(f"{kind}'s drift cannot be negative, but got {self.drift:g}.")

    def arguments(self) -> dict[str, object]:
        """The arguments that were given, by name."""
        ordered = sorted(fields(self), key=lambda field: bool(field.kw_only))
        return {f.name: getattr(self, f.name) for f in ordered if getattr(self, f.name) is not None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.arguments().items())})"


@dataclass(frozen=True, repr=False)
class Normal(_Varying):
    """A Gaussian with this mean and standard deviation."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "mean", number("Normal's mean", self.mean))
        object.__setattr__(self, "sd", positive_number("Normal's sd", self.sd))

    def from_normal(self, z: ArrayLike) -> jax.Array:
        """Map standard normal values to this distribution, element by element."""
        return self.mean + self.sd * jnp.asarray(z)

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        return self.mean, self.sd

    def latent_drift(self) -> float:
        """The drift of the standard normal that `from_normal` maps."""
        return (self.drift or 0.0) / self.sd

    def mapped_moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and the variance of `from_normal` of a Gaussian with these moments."""
        return self.mean + self.sd * mean, self.sd**2 * variance


@dataclass(frozen=True, repr=False)
class Uniform(_Varying):
    """Every value from `low` to `high` is equally likely."""

    low: float
    high: float

    def __post_init__(self) -> None:
        super().__post_init__()
        kind = type(self).__name__
        object.__setattr__(self, "low", number(f"{kind}'s low", self.low))
        object.__setattr__(self, "high", number(f"{kind}'s high", self.high))
        if self.low >= self.high:
            raise InvalidValue(f"{kind} needs low < high, but got low={self.low} and high={self.high}.")

    def from_normal(self, z: ArrayLike) -> jax.Array:
        """Map standard normal values to this distribution, element by element."""
        value = self.low + (self.high - self.low) * ndtr(1.0 * jnp.asarray(z))
        # Rounding can carry the far tail just past the bound.
        return jnp.where(value > self.high, self.high, value)

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        return (self.low + self.high) / 2, (self.high - self.low) / math.sqrt(12)

    def latent_drift(self) -> float:
        """The drift of a standard normal that forgets as fast as the walk between the bounds does."""
        return math.pi * (self.drift or 0.0) / (self.high - self.low)

    def mapped_moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and the variance of `from_normal` of a Gaussian with these moments."""
        xp, cdf = (jnp, ndtr) if isinstance(mean, jax.Array) else (np, special.ndtr)
        point, width = mean / xp.sqrt(1 + variance), self.high - self.low
        # The variance is a difference of two of Owen's T functions, which is one short integral.
        length = 1 - 1 / xp.sqrt(1 + 2 * variance)
        squares = 1 + (1 - length[..., None] * (1 + _NODES) / 2) ** 2
        integrand = xp.exp(-(point[..., None] ** 2) * squares / 2) / squares
        return self.low + width * cdf(point), width**2 * length * (integrand @ _WEIGHTS) / (2 * np.pi)


@dataclass(frozen=True, repr=False)
class Bounded(Uniform):
    """A value from `low` to `high` with this mean and standard deviation: a `Uniform` that has been narrowed.

    It is what a `Uniform` maps a Gaussian to, when that is not the standard one.
    """

    mean: float
    sd: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", number("Bounded's mean", self.mean))
        object.__setattr__(self, "sd", positive_number("Bounded's sd", self.sd))
        super().__post_init__()
        if self.drift:
            raise InvalidValue("A Bounded cannot drift. Use a Uniform, a Normal or a LogNormal.")
        if not self.low < self.mean < self.high:
            raise InvalidValue(f"Bounded needs low < mean < high, but got {self}.")
        least = 1e-6 * (self.high - self.low)
        most = 0.99 * math.sqrt((self.mean - self.low) * (self.high - self.mean))
        if not least <= self.sd <= most:
            raise InvalidValue(f"The sd of {self} must be from {least:.3g} to {most:.3g}.")

    @functools.cached_property
    def _gaussian(self) -> tuple[float, float]:
        """The mean and the standard deviation of that Gaussian."""
        point = special.ndtri((self.mean - self.low) / (self.high - self.low))

        def excess(log_sd: float) -> float:
            variance = np.exp(2 * log_sd)
            return float(
                Uniform.mapped_moments(self, point * np.sqrt(1 + variance), variance)[1] - self.sd**2
            )

        sd = math.exp(optimize.brentq(excess, -20.0, 20.0))
        return float(point) * math.hypot(1, sd), sd

    def from_normal(self, z: ArrayLike) -> jax.Array:
        """Map standard normal values to this distribution, element by element."""
        centre, sd = self._gaussian
        return super().from_normal(centre + sd * jnp.asarray(z))

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        return self.mean, self.sd

    def mapped_moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and the variance of `from_normal` of a Gaussian with these moments."""
        centre, sd = self._gaussian
        return super().mapped_moments(centre + sd * mean, sd**2 * variance)


@dataclass(frozen=True, repr=False)
class LogNormal(_Varying):
    """A positive value whose logarithm is Gaussian, with mean log(`median`) and deviation `sigma`."""

    median: float
    sigma: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "median", positive_number("LogNormal's median", self.median))
        object.__setattr__(self, "sigma", positive_number("LogNormal's sigma", self.sigma))
        if self.sigma > _LARGEST_SIGMA:
            raise InvalidValue(
                f"LogNormal's sigma must be at most {_LARGEST_SIGMA:g}, but got {self.sigma:g}. It is the "
                "standard deviation of the logarithm: 0.1 means about 10% either way."
            )

    def from_normal(self, z: ArrayLike) -> jax.Array:
        """Map standard normal values to this distribution, element by element."""
        return self.median * jnp.exp(self.sigma * jnp.asarray(z))

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        mean = self.median * math.exp(self.sigma**2 / 2)
        return mean, mean * math.sqrt(math.expm1(self.sigma**2))

    def latent_drift(self) -> float:
        """The drift of the standard normal that `from_normal` maps."""
        return (self.drift or 0.0) / self.sigma

    def mapped_moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and the variance of `from_normal` of a Gaussian with these moments."""
        xp = jnp if isinstance(mean, jax.Array) else np
        mapped = self.median * xp.exp(self.sigma * mean + self.sigma**2 * variance / 2)
        return mapped, mapped**2 * xp.expm1(self.sigma**2 * variance)


@dataclass(frozen=True, init=False, repr=False)
class Choice(_Varying):
    """One of a few `values`, with these probabilities. Left out, they are equal."""

    values: tuple[float, ...]
    probs: tuple[float, ...]

    def __init__(
        self, values: Iterable[float], probs: Iterable[float] | None = None, *, switch: float | None = None
    ) -> None:
        super().__init__(switch=switch)
        options = _numbers("Choice's values", values)
        if not options:
            raise InvalidValue("Choice needs at least one value.")
        count = len(options)
        object.__setattr__(self, "values", options)
        object.__setattr__(self, "probs", (1 / count,) * count if probs is None else _probs(probs, count))

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        pairs = list(zip(self.values, self.probs, strict=True))
        mean = math.fsum(prob * value for value, prob in pairs)
        return mean, math.hypot(*(math.sqrt(prob) * (value - mean) for value, prob in pairs))


Continuous = Normal | Uniform | LogNormal
Distribution = Normal | Uniform | LogNormal | Choice


def support(value: float | Distribution) -> list[tuple[float, float]]:
    """The intervals in which a value can lie. A single point is an interval with equal ends."""
    match value:
        case Normal():
            return [(-math.inf, math.inf)]
        case Uniform():
            return [(value.low, value.high)]
        case LogNormal():
            return [(0.0, math.inf)]
        case Choice():
            return [(v, v) for v, prob in zip(value.values, value.probs, strict=True) if prob > 0]
        case _:
            return [(value, value)]


def _numbers(name: str, given: object) -> tuple[float, ...]:
    unsuitable = isinstance(given, str | bytes | Mapping | Set) or getattr(given, "shape", None) == ()
    if unsuitable or not isinstance(given, Iterable):
        raise InvalidType(f"{name} must be a list of numbers, such as [0.2, 0.8], but got {brief(given)}.")
    return tuple(number(f"Each of {name}", item) for item in given)


def _probs(given: object, count: int) -> tuple[float, ...]:
    probs = _numbers("Choice's probs", given)
    if len(probs) != count:
        raise InvalidValue(f"Choice has {count} values but {len(probs)} probs.")
    if min(probs) < 0:
        raise InvalidValue(f"Choice's probs cannot be negative, but got {min(probs):g}.")
    total = math.fsum(probs)
    if abs(total - 1) > _PROBS_TOLERANCE:
        raise InvalidValue(f"Choice's probs must sum to 1, but they sum to {total:.9g}.")
    # Rescaling an error of mere rounding would make Choice(c.values, c.probs) differ from c.
    return probs if abs(total - 1) < 1e-12 else tuple(prob / total for prob in probs)
