"""A plant as batched functions of vectors: the one definition that filter, learner and simulator share.

The *variables* are the continuous unknowns, each as the standard normal that its prior maps from, and then
the states. A vector `z` holds the variables and then the `Known` rows. The *picks* are the values of the
`Choice`s, and a *hypothesis* is one combination of them. Every array has its vector on the first axis and
any batch axes after it.
"""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import held, holding
from dualwire._base.numerics import Array, column, stacked, wrap
from dualwire._distributions import Choice, Continuous
from dualwire._model.known import Known
from dualwire._plant.arguments import correlation_matrix
from dualwire._plant.plant import Plant
from dualwire._plant.signals import Scalars

_STAGES = np.array([[1 / 2, 1 / 6], [1 / 2, 1 / 3], [1, 1 / 3], [0, 1 / 6]])
"""For each stage of RK4, where the next one is taken, and the weight of its rate."""


class Model:
    """The numbers and equations of `plant`, in vector form. Its random parts are in `Chance`."""

    def __init__(self, plant: Plant) -> None:
        self.plant, self.known = plant, Known(plant)
        declared = {**plant.params, **plant.states}
        self.unknowns = {name: d for name, d in plant.params.items() if isinstance(d, Continuous)}
        self.variables = (*self.unknowns, *plant.states)
        self.count, self.size = len(self.variables), len(self.variables) + len(self.known.names)
        """The number of variables, and of rows in `z`."""
        self.mixing = np.linalg.cholesky(correlation_matrix(plant.correlations, self.variables))
        """The lower-triangular root of the variables' correlations at the start."""
        self.choices = {name: d for name, d in declared.items() if isinstance(d, Choice)}

        combinations = list(itertools.product(*(range(len(d.values)) for d in self.choices.values())))
        self.outcomes = np.array(combinations, int).T
        """For each `Choice` and hypothesis, the index of its value."""
        self.picks = np.zeros(self.outcomes.shape)
        self.prior = np.ones(len(combinations))
        for row, choice in enumerate(self.choices.values()):
            self.picks[row] = np.array(choice.values)[self.outcomes[row]]
            self.prior *= np.array(choice.probs)[self.outcomes[row]]

        self.start_mean = np.zeros((self.size, len(self.prior)))
        self.start_mean[self.count :] = self.known.start_mean[:, None]
        self.start_sd = np.concatenate([np.ones(self.count), self.known.start_sd])
        for row, (name, start) in enumerate(plant.states.items(), len(self.unknowns)):
            if isinstance(start, Continuous):
                self.start_mean[row], self.start_sd[row] = start.moments()
            else:
                fixed = not isinstance(start, Choice)
                value: Array = start if fixed else self.picks[list(self.choices).index(name)]
                self.start_mean[row] = value
                self.start_sd[row] = 0.0

        # Only a state can have noise or a limit, or be an angle.
        rows = [*[""] * len(self.unknowns), *plant.states, *[""] * len(self.known.names)]
        self.process_sd = np.array([plant.process_noise.get(name, 0.0) for name in rows])
        self.low, self.high = self.known.low, self.known.high
        self.floor, self.ceiling = np.array([plant.limits.get(name, (-np.inf, np.inf)) for name in rows]).T
        self.angles = np.array([name in plant.angles for name in rows])
        self.reading_angles = np.array([name in plant.angles for name in plant.readings])

    def params(self, z: Array, picks: Array) -> list[Array]:
        """Every param in its own units, known or not."""
        return holding(self._params)(z, picks)

    def _params(self, z: Array, picks: Array) -> list[Array]:
        batch = np.broadcast_shapes(z.shape[1:], picks.shape[1:])
        values: dict[str, Array] = dict(self.plant.params)
        values.update({name: d.from_normal(z[row]) for row, (name, d) in enumerate(self.unknowns.items())})
        values.update({name: picks[row] for row, name in enumerate(self.choices)})
        return [jnp.broadcast_to(values[name], batch).astype(float) for name in self.plant.params]

    def move(self, z: Array, picks: Array, action: Array, substeps: Array) -> Array:
        """`z` one decision later, before noise."""
        known = z[self.count :]
        variables = self.flow(z, picks, self.known.acting(known, action), substeps)
        return stacked(variables, self.known.advance(known, action))

    def flow(self, z: Array, picks: Array, acting: Array, substeps: Array, dt: Array = None) -> Array:
        """The variables one decision or `dt` later, under the action that has come through the dead time."""
        equations, span = self.plant.equations, (held(self.plant.dt) if dt is None else dt) / substeps

        def one(x: Scalars, u: Scalars, p: Scalars) -> Array:
            def ahead(x: Scalars, time: Array, rates: Scalars) -> Scalars:
                return tuple(value + time * rate for value, rate in zip(x, rates, strict=True))

            # As a loop over its stages, RK4 traces the plant once, and XLA computes nothing twice.
            def runge_kutta(_: Array, x: Scalars) -> Scalars:
                def stage(
                    carry: tuple[Scalars, Scalars], shares: Array
                ) -> tuple[tuple[Scalars, Scalars], None]:
                    rates = holding(equations.rates)(carry[0], u, p)
                    return (ahead(x, span * shares[0], rates), ahead(carry[1], span * shares[1], rates)), None

                return jax.lax.scan(stage, (x, x), _STAGES)[0][1]

            if self.plant.ode is not None:
                x = jax.lax.fori_loop(0, substeps, runge_kutta, x)
            return holding(equations.jump)(x, u, p)

        states = self._each(one, z, picks, acting)
        return wrap(stacked(z[: len(self.unknowns)], states), self.angles[: self.count])

    def read(self, z: Array, picks: Array) -> Array:
        """The readings, before noise."""
        return self._each(holding(self.plant.equations.read), z, picks)

    def reading_sd(self, z: Array, picks: Array) -> Array:
        """The standard deviations of the readings' noise."""
        return self._each(holding(self.plant.equations.reading_sd), z, picks)

    def cost(self, z: Array, picks: Array, action: Array) -> Array:
        """The cost of one decision."""
        return self._each(holding(self.plant.equations.cost), z, picks, action)

    def constraints(self, z: Array, picks: Array, action: Array) -> Array:
        """The constraints' values, which should be at most 0."""
        return self._each(holding(self.plant.equations.constraints), z, picks, action)

    def final_cost(self, z: Array, picks: Array) -> Array:
        """The cost of the last state."""
        return self._each(holding(self.plant.equations.final_cost), z, picks)

    def outside(self, z: Array) -> Array:
        """Whether a state is strictly outside its limits."""
        return ((z < column(self.floor, z)) | (z > column(self.ceiling, z))).any(axis=0)

    def _each(self, function: Callable[..., Array], z: Array, picks: Array, *action: Array) -> Array:
        """`function(x, p)` or `function(x, u, p)` of every sample, with the batch axes broadcast."""
        batch = np.broadcast_shapes(*(array.shape[1:] for array in (z, picks, *action)))
        p = [*self.params(z, picks), *self.known.context(z[self.count :])]
        vectors = (z[len(self.unknowns) : self.count], *action, p)
        flat = [tuple(jnp.broadcast_to(row, batch).ravel() for row in vector) for vector in vectors]
        result = jax.vmap(function, out_axes=-1)(*flat)
        return result.reshape(*result.shape[:-1], *batch)
