"""The distributions that a standard normal is mapped to."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from scipy import special

from dualwire._base.errors import InvalidValue, number, positive_number
from dualwire._base.numerics import Array, normal_cdf
from dualwire._distributions.varying import Varying

# A little beyond this, the standard deviation of a LogNormal overflows a float.
_LARGEST_SIGMA = 20.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(frozen=True, repr=False)
class Normal(Varying):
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
class Uniform(Varying):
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
        value = self.low + (self.high - self.low) * normal_cdf(1.0 * jnp.asarray(z))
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
        xp, cdf = (jnp, normal_cdf) if isinstance(mean, jax.Array) else (np, special.ndtr)
        point, width = mean / xp.sqrt(1 + variance), self.high - self.low
        # The variance is a difference of two of Owen's T functions, which is one short integral.
        length = 1 - 1 / xp.sqrt(1 + 2 * variance)
        squares = 1 + (1 - length[..., None] * (1 + _NODES) / 2) ** 2
        integrand = xp.exp(-(point[..., None] ** 2) * squares / 2) / squares
        return self.low + width * cdf(point), width**2 * length * (integrand @ _WEIGHTS) / (2 * np.pi)


@dataclass(frozen=True, repr=False)
class LogNormal(Varying):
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
