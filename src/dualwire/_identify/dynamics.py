"""The plant's step for any values of its params and any length of time, and what that step depends on."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._model.model import Model
from dualwire._model.prober import BATCH, Prober
from dualwire._model.survey import survey
from dualwire._plant.plant import Plant


class _Told(Model):
    """A model whose picks are all the params in their own units, so that they can leave their priors."""

    def params(self, z: Array, picks: Array) -> list[Array]:
        return list(picks)


class Dynamics:
    """Functions of one sample, in which `x` is the states, `p` every param, and `known` the `Known` rows."""

    def __init__(self, plant: Plant) -> None:
        self.plant, self.model, self._told = plant, Model(plant), _Told(plant)
        model, probe = self.model, Prober(self.model)
        self.survey = survey(probe)
        states = slice(len(model.unknowns), model.count)
        self.start, self.scale = model.start_mean[states] @ model.prior, np.array(self.survey.scale)[states]
        self.angles, self.process_sd = model.angles[states], model.process_sd[states]

        rng = np.random.default_rng(0)
        z, picks = probe.chance.draw(rng, BATCH)
        u = rng.uniform(model.low[:, None], model.high[:, None], (len(model.low), BATCH))
        x = z[states] + np.outer(self.scale, np.geomspace(0.01, 100, BATCH)) * rng.normal(
            size=z[states].shape
        )
        self._tried = x, np.reshape(Compiled(model.params)(z, picks), (-1, BATCH)), z[model.count :], u
        self._outputs: Callable[..., Array] = Compiled(
            jax.vmap(self._everything, in_axes=(1, 1, 1, 1, None), out_axes=1)
        )

    def feels(self, rows: list[int]) -> bool:
        """Whether the dynamics or the sensors use one of these `Known` rows."""
        _, p, known, _ = self._tried
        chosen = np.isin(np.arange(len(known)), rows)[:, None]
        # A NaN shows through `max`, and another value through `where`.
        others = np.nan, np.roll(known, 1, axis=1), known + np.arange(BATCH)
        return bool(rows) and any(self._differ(p, np.where(chosen, other, known)) for other in others)

    def slopes_in(self, param: str) -> bool:
        """Whether a small change of this param changes anything, as it does not for the number of a mode."""
        _, p, known, _ = self._tried
        row = list(self.plant.params).index(param)
        step = 1e-6 * np.ptp(p[row]) * (np.arange(len(p)) == row)[:, None]
        return self._differ(p + step, known) and self._differ(p - step, known)

    def divisible(self) -> bool:
        """Whether a part of a decision has a meaning: there is an `ode`, and any `step` is a mere clamp."""
        if self.plant.ode is None or self.plant.step is None:
            return self.plant.ode is not None
        x, *rest = self._tried
        once = self._outputs(x, *rest, 0.0)[: len(x)]
        twice = self._outputs(once, *rest, 0.0)[: len(x)]
        return not np.any(abs(twice - once) > 1e-9 * (abs(once) + self.scale[:, None]))

    def move(self, x: Array, p: Array, known: Array, acting: Array, span: Array, substeps: Array) -> Array:
        """The states after the time `span`."""
        return self._told.flow(self._z(x, known), p, acting, substeps, span)[-len(x) :]

    def read(self, x: Array, p: Array, known: Array) -> tuple[Array, Array]:
        """The readings, and the standard deviations that are declared for them."""
        z = self._z(x, known)
        return self._told.read(z, p), self._told.reading_sd(z, p)

    def _z(self, x: Array, known: Array) -> Array:
        return jnp.concatenate([jnp.zeros(len(self.model.unknowns)), x, known])

    def _everything(self, x: Array, p: Array, known: Array, u: Array, span: Array) -> Array:
        return jnp.concatenate(
            [self.move(x, p, known, u, span, self.survey.substeps), *self.read(x, p, known)]
        )

    def _differ(self, p: Array, known: Array) -> bool:
        """Whether other params and `Known` rows change an output at the points that are tried."""
        x, _, _, u = self._tried
        before, after = (self._outputs(*points, self.plant.dt) for points in (self._tried, (x, p, known, u)))
        return bool(((before != after) & np.isfinite(before)).any())
