"""The random parts of a plant: starts, noise, drifts, switches and lost readings.

Each is a pure function of standard normals, so that callers choose the draws and can differentiate.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from scipy import special

from dualwire._base.compiling import Compiled, held, holding
from dualwire._base.numerics import Array, column, stacked, wrap
from dualwire._distributions import Choice, Continuous, LogNormal, Uniform
from dualwire._model.model import Model

_RETARGETS = 3.0
"""How often in an episode a setpoint changes, unless it says how."""


class Chance:
    """Draws for one model."""

    def __init__(self, model: Model) -> None:
        self.model, plant = model, model.plant
        self._unknowns = dict(enumerate(model.unknowns.values()))
        self._setpoints = dict(enumerate(plant.setpoints.values(), model.count))
        self.retarget = np.array(
            [
                min(_RETARGETS / plant.horizon, 0.5)
                if d.switch is None and d.drift is None
                else d.switch or 0.0
                for d in plant.setpoints.values()
            ]
        )
        """For each setpoint, the chance per decision of a new draw."""
        self._jumping = {row: d.switch for row, d in self._unknowns.items() if d.switch}
        self._repicked = {row: d for row, d in enumerate(model.choices.values()) if d.switch}
        self.jumps = 2 * len(self._jumping)
        self.switches = self.jumps + 2 * len(self._repicked) + 2 * len(self._setpoints)
        """How many normals `jump` and `switch` take."""

        self._every = np.array([sensor.every for sensor in plant.devices])
        self._dropout = np.array([sensor.dropout for sensor in plant.devices])
        self.gaps = bool((self._every > 1).any() or self._dropout.any())
        """Whether a reading can be missing."""
        self.sensing = len(plant.readings) * (2 if self._dropout.any() else 1)
        """How many normals `measure` takes."""
        self._start = Compiled(self.start, hasty=True)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`z` and the picks at the start of `count` episodes, by Latin hypercube sampling."""
        strata = np.tile(np.arange(count), (self.model.size + 1, 1))
        quantiles = (rng.permuted(strata, axis=1) + rng.uniform(1e-9, 1 - 1e-9, strata.shape)) / count
        start: tuple[np.ndarray, np.ndarray] = self._start(quantiles)
        return start

    def start(self, quantiles: Array) -> tuple[Array, Array]:
        """`z` and the picks at these quantiles of the hypothesis and of each row."""
        model = self.model
        hypothesis = _index(model.prior, quantiles[0])
        normals, rows = ndtri(quantiles[1:]), list(jnp.take(model.start_mean, hypothesis, axis=1))
        mixed = model.mixing @ normals[: model.count] if model.plant.correlations else normals
        rows[: len(model.unknowns)] = mixed[: len(model.unknowns)]
        for row, start in enumerate(model.plant.states.values(), len(model.unknowns)):
            if isinstance(start, Continuous):
                rows[row] = _value(start, normals[row])
        for row, setpoint in self._setpoints.items():
            rows[row] = _value(setpoint, normals[row])
        return wrap(jnp.stack(rows), model.angles), jnp.asarray(model.picks)[:, hypothesis]

    def disturb(self, z: Array, normals: Array) -> Array:
        """`z` after process noise and drift."""
        return holding(self._disturb)(z, normals)

    def _disturb(self, z: Array, normals: Array) -> Array:
        z = wrap(z + column(self.model.process_sd, z) * normals, self.model.angles)
        for row, d in {**self._unknowns, **self._setpoints}.items():
            if isinstance(d, Choice) or not d.drift:
                continue
            latent, step = row in self._unknowns, d.drift * normals[row]
            if isinstance(d, Uniform):
                # A setpoint may be a little outside its range, and is then folded in like any other value.
                share = ndtr(z[row]) if latent else (z[row] - d.low) / (d.high - d.low)
                share = 1 - abs(1 - (share + step / (d.high - d.low)) % 2)
                moved = ndtri(jnp.clip(share, 1e-9, 1 - 1e-9)) if latent else d.low + (d.high - d.low) * share
            elif latent:
                moved = z[row] + d.latent_drift() * normals[row]
            else:
                moved = z[row] * jnp.exp(step) if isinstance(d, LogNormal) else z[row] + step
            z = z.at[row].set(moved)
        return z

    def jump(self, z: Array, normals: Array) -> Array:
        """`z` after the continuous unknowns' switches."""
        for at, (row, chance) in enumerate(self._jumping.items()):
            z = z.at[row].set(jnp.where(_happens(chance, normals[2 * at]), normals[2 * at + 1], z[row]))
        return z

    def switch(self, z: Array, picks: Array, normals: Array) -> tuple[Array, Array]:
        """`z` and the picks after all switches."""
        z, rest = self.jump(z, normals), iter(normals[self.jumps :])
        for row, choice in self._repicked.items():
            happens, new = _happens(choice.switch, next(rest)), _value(choice, next(rest))
            picks = picks.at[row].set(jnp.where(happens, new, picks[row]))
        for (row, setpoint), chance in zip(self._setpoints.items(), self.retarget, strict=True):
            happens, new = _happens(chance, next(rest)), _value(setpoint, next(rest))
            z = z.at[row].set(jnp.where(happens, new, z[row]))
        return z, picks

    def measure(self, z: Array, picks: Array, normals: Array) -> Array:
        """What the controller is told: the readings, with noise and NaN for gaps, and then the setpoints."""
        model, count = self.model, len(self._every)
        noisy = model.read(z, picks) + model.reading_sd(z, picks) * normals[:count]
        readings = wrap(noisy, model.reading_angles)
        if (self._every > 1).any():
            readings = jnp.where(jnp.round(z[-1]) % column(self._every, z) == 0, readings, jnp.nan)
        if self._dropout.any():
            readings = jnp.where(_happens(column(self._dropout, z), normals[count:]), jnp.nan, readings)
        return stacked(readings, z[model.count : model.count + len(self._setpoints)])


def _happens(chance: Array, normal: Array) -> Array:
    return normal < (special.ndtri(chance) if np.ndim(chance) else held(special.ndtri(chance)))


def _index(probs: Array, quantile: Array) -> Array:
    return jnp.searchsorted(np.cumsum(probs)[:-1], quantile, method="compare_all")


def _value(distribution: Choice | Continuous, normal: Array) -> Array:
    if isinstance(distribution, Choice):
        return jnp.asarray(np.array(distribution.values))[_index(distribution.probs, ndtr(normal))]
    return holding(distribution.from_normal)(normal)
