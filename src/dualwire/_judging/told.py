"""Copies of a plant with less to find out, on which the baselines are designed."""

import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from dualwire._base.errors import DualwireError
from dualwire._base.numerics import Array, column
from dualwire._distributions import Choice, Distribution, LogNormal, Normal, Uniform
from dualwire._plant.plant import Plant
from dualwire._plant.signals import Params, regrouped

_FUNCTIONS = ("ode", "step", "sensors", "sensor_noise", "cost", "constraints", "final_cost")
_BETWEEN, _BETWEEN_SHARE = 7, 0.3
"""An estimate of a `Choice` can lie between its values, so these many points there get this share."""
_NUDGE = 0.01


class Unknowns:
    """A plant's unknown params as numbers that a controller can be told, one row for each.

    The continuous ones come first, each as the standard normal that its prior maps from, so that no number
    leads outside the prior. Then come the values of the `Choice`s.
    """

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        priors = [(name, d) for name, d in plant.params.items() if isinstance(d, Distribution)]
        self.priors = dict(sorted(priors, key=lambda pair: isinstance(pair[1], Choice)))
        self.means = np.array([self._told_mean(name, d) for name, d in self.priors.items()])
        """The numbers that stand for the priors' means."""
        self._choices = sum(isinstance(d, Choice) for d in self.priors.values())

    def rows(self, variables: Array, picks: Array) -> Array:
        """The numbers, from a model's variables and picks."""
        return jnp.concatenate([variables[: len(self.priors) - self._choices], picks[: self._choices]])

    def nudged(self, rows: Array) -> Array:
        """The numbers, with those that stand for 0 moved by a hundredth of their prior's spread."""
        if not self.priors:
            return rows
        sd = np.array([d.moments()[1] for d in self.priors.values()])
        unit = np.where([isinstance(d, Choice) for d in self.priors.values()], sd, 1.0)
        zero = abs(jnp.stack(list(self._values(rows).values()))) < 1e-9 * column(sd, rows)
        return rows + zero * _NUDGE * column(unit, rows)

    def nominal(self) -> Plant:
        """The plant with each unknown at its prior's mean."""
        means = {name: self._mean(name, d) for name, d in self.priors.items()}
        return self.plant.replace(params={**self.plant.params, **means})

    def told(self, *, certain: bool) -> Plant:
        """The plant with these numbers as further setpoints. If `certain`, every state is read exactly."""
        plant = self.plant
        setpoints = [*plant.setpoints.values(), *itertools.starmap(self._told_prior, self.priors.items())]
        changes: dict[str, Any] = {
            name: self._adapted(function) for name in _FUNCTIONS if callable(function := getattr(plant, name))
        }
        changes |= {"params": None, "setpoints": {f"told {row}": d for row, d in enumerate(setpoints)}}
        if certain:
            states = {name: _spread(d) if isinstance(d, Choice) else d for name, d in plant.states.items()}
            angles = [name for name in plant.angles if name in states]
            changes |= {"states": states, "sensors": None, "sensor_noise": None, "angles": angles}
        return plant.replace(**changes)

    def _values(self, rows: Array) -> dict[str, Array]:
        return {
            name: jnp.clip(row, min(d.values), max(d.values)) if isinstance(d, Choice) else d.from_normal(row)
            for (name, d), row in zip(self.priors.items(), rows, strict=True)
        }

    def _adapted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, given the `p` that it was written for."""
        own = len(self.plant.setpoints)

        def adapted(*signals: Any) -> Any:
            p: Params = signals[-1]
            rows = [p[f"told {row}"] for row in range(own + len(self.priors))]
            values = {**self.plant.params, **self._values(rows[own:])}
            setpoints = dict(zip(self.plant.setpoints, rows, strict=False))
            return function(*signals[:-1], regrouped(p, values, setpoints))

        return adapted

    def _valid(self, name: str, value: float) -> bool:
        """Whether the plant is defined at a value between those of a `Choice`. It may divide by it."""
        try:
            self.plant.replace(params={**self.plant.params, name: float(value)})
        except DualwireError:
            return False
        return True

    def _mean(self, name: str, prior: Distribution) -> float:
        if isinstance(prior, Choice) and not self._valid(name, prior.moments()[0]):
            return prior.values[int(np.argmax(prior.probs))]
        return prior.moments()[0]

    def _told_mean(self, name: str, prior: Distribution) -> float:
        if isinstance(prior, Choice):
            return self._mean(name, prior)
        return prior.sigma / 2 if isinstance(prior, LogNormal) else 0.0

    def _told_prior(self, name: str, prior: Distribution) -> Distribution:
        # Without a switch of 0, a setpoint would change a few times in each episode.
        switch = prior.switch or 0.0
        if not isinstance(prior, Choice):
            return Normal(0.0, 1.0, switch=switch, drift=prior.latent_drift() or None)
        if not self._valid(name, prior.moments()[0]):
            return Choice(prior.values, prior.probs, switch=switch)
        between = [*np.linspace(min(prior.values), max(prior.values), _BETWEEN + 1)[1:-1], prior.moments()[0]]
        probs = [*(1 - _BETWEEN_SHARE) * np.array(prior.probs), *[_BETWEEN_SHARE / _BETWEEN] * _BETWEEN]
        return Choice([*prior.values, *between], probs, switch=switch)


def _spread(start: Choice) -> float | Uniform:
    low, high = min(start.values), max(start.values)
    return Uniform(low, high) if low < high else low
