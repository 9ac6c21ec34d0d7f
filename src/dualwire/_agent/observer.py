"""The encoder of a controller that has a plant: the watchful filter."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.encoder import Encoder, Ports, View
from dualwire._agent.q import allowed
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array, column, take
from dualwire._belief.belief import Belief
from dualwire._belief.constraints import constraint_moments, fixed_penalty
from dualwire._belief.features import Features
from dualwire._belief.filter import Filter
from dualwire._belief.takeover import Takeover
from dualwire._belief.watch import Watch, WatchfulFilter
from dualwire._distributions import Choice
from dualwire._model.model import Model
from dualwire._model.survey import Survey

_ROUNDING = 2e-7
"""By this share, a number may change on its way through a float32, as in C."""


class BeliefView(View):
    """Means, spreads, probabilities, what is known, and the time left.

    An angle gives its sine and its cosine. The first hypothesis's probability follows from the others.
    """

    def __init__(self, features: Features) -> None:
        self.features, bank = features, features.filter
        model = bank.model
        all_seen = model.plant.sensors is None and all(bank.survey.exact)
        self._uncertain = list(range(len(model.unknowns) if all_seen else len(model.variables)))
        self._plain, self._angles = (
            np.flatnonzero(model.angles[: model.count] == kind).tolist() for kind in (False, True)
        )
        names = (
            *(model.variables[row] for row in self._plain),
            *(f"{kind} {model.variables[row]}" for kind in ("sin", "cos") for row in self._angles),
            *(f"sd {model.variables[row]}" for row in self._uncertain),
            *(f"hypothesis {index}" for index in range(1, len(model.prior))),
            *model.known.names[: model.known.visible],
            *(["time left"] if model.plant.finite else []),
        )
        super().__init__(Ports.of(model.plant), names)

    def __call__(self, belief: Belief, t: Array) -> Array:
        bank, parts = self.features.filter, self.features.split(self.features.encode(belief))
        mean, sd = bank.layout.join(parts.mean), bank.layout.join(jnp.linalg.norm(parts.root, axis=2))
        angles = take(mean, self._angles)
        rows = [take(mean, self._plain), jnp.sin(angles), jnp.cos(angles), take(sd, self._uncertain)]
        left = [(bank.model.plant.horizon - t)[None]] if bank.model.plant.finite else []
        return jnp.concatenate(
            [*rows, parts.amplitude[1:] ** 2, parts.known[: bank.model.known.visible], *left]
        ).T


class Memory(NamedTuple):
    """What the controller carries from one decision to the next. The last axis is the episode."""

    belief: Belief
    """As of the latest reading."""
    watch: Watch
    action: Array
    """Before the first decision, it is the start."""
    steps: Array


class Observer(Encoder):
    """The filter's steps, made safe: a belief that is not finite gives way to the one before it."""

    view: BeliefView

    def __init__(self, model: Model, survey: Survey) -> None:
        self.model, self.filter = model, WatchfulFilter(model, survey)
        blank = Memory(self.filter.prior, self.filter.calm, model.known.first, np.zeros(()))
        super().__init__(BeliefView(Features(Filter(model, survey))), blank)
        self._takeover = None if model.plant.finite else Takeover(self.filter)
        self.settings = {"survey": dataclasses.asdict(survey)}
        self.reported = Compiled(lambda packed: self.filter.reported(self.unpack(packed).belief), hasty=True)

    def absorb(self, memory: Memory, readings: Array) -> Memory:
        known, begun = self.model.known, memory.steps > 0
        predicted = self.filter.foresee(memory.belief, memory.watch, memory.action)
        remembering = column(np.array(known.source) >= 0, readings)
        first = jnp.where(remembering, known.history(memory.action), memory.belief.known)
        prior = jax.tree.map(lambda part: part[..., None], self.filter.prior)
        if self._takeover:
            running = (
                abs(memory.action.T - known.first) > _ROUNDING * np.maximum(-known.low, known.high)
            ).any(axis=1)
            prior = _either(running, self._takeover(prior, memory.action), prior)
        prior = self.filter.jumps.copies(prior._replace(known=jnp.where(begun, predicted.known, first)))
        lost = begun & ~_finite(predicted)
        predicted = _either(begun & ~lost, predicted, prior)
        belief, watch = self.filter.attend(predicted, memory.watch, self._snapped(readings.T), begun)
        watch = watch._replace(surprised=jnp.where(lost | ~_finite(belief), 1.0, watch.surprised))
        belief = _either(
            _finite(belief), belief, self.filter.jumps.join(predicted)._replace(known=belief.known)
        )
        return Memory(belief, jax.tree.map(jnp.nan_to_num, watch), memory.action, memory.steps + 1)

    def belief(self, memory: Memory) -> Belief:
        return self.filter.plain(memory.belief)

    def surprised(self, memory: Memory) -> Array:
        return 1.0 * (memory.watch.surprised > 0)

    def constraints(self, memory: Memory) -> dict[str, Array]:
        if not (names := self.model.plant.equations.constraint_names):
            return {}
        belief, action = self.belief(memory), memory.action - self.offset(memory).T
        mean, variance = constraint_moments(self.view.features.filter, belief, action)
        highs = (jax.nn.softmax(belief.log_weight, axis=0) * (mean + 2 * jnp.sqrt(variance))).sum(axis=1)
        return dict(zip(names, highs, strict=True))

    def penalty(self, memory: Memory) -> Array:
        values = [*self.constraints(memory).values()]
        return fixed_penalty(self.filter.survey, jnp.stack(values)) if values else super().penalty(memory)

    def offset(self, memory: Memory) -> Array:
        return self.filter.action_offset(memory.belief).T

    def allowed(self, memory: Memory, actions: Array) -> Array:
        return allowed(self.model, memory.belief, actions)

    def _snapped(self, told: Array) -> Array:
        """The readings, with a setpoint that is one of its `Choice`'s values but for rounding set to that."""
        plant, rows = self.model.plant, list(told)
        for row, setpoint in enumerate(plant.setpoints.values(), len(plant.readings)):
            for value in setpoint.values if isinstance(setpoint, Choice) else ():
                rows[row] = jnp.where(abs(told[row] - value) <= _ROUNDING * abs(value), value, rows[row])
        return jnp.stack(rows)


def _finite(belief: Belief) -> Array:
    return jnp.isfinite(sum(part.reshape(-1, part.shape[-1]).sum(axis=0) for part in belief[:3]))


def _either(condition: Array, this: Belief, that: Belief) -> Belief:
    return Belief(*(jnp.where(condition, a, b) for a, b in zip(this, that, strict=True)))
