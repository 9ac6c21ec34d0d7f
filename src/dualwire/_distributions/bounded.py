"""What a fit leaves of a `Uniform`."""

import functools
import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.typing import ArrayLike
from scipy import special

from dualwire._base.errors import InvalidValue, number, positive_number
from dualwire._base.numerics import Array
from dualwire._distributions.continuous import Uniform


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

        sd = math.exp(scipy.optimize.brentq(excess, -20.0, 20.0))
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
