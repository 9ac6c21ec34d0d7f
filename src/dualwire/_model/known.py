"""The part of a plant's state that the controller knows exactly: setpoints, past actions and the clock."""

import math

import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array, column, take
from dualwire._distributions import Choice, Distribution, LogNormal, Uniform
from dualwire._plant.devices import Action
from dualwire._plant.plant import Plant

_USUAL = 4.0
"""The standard deviations that make up the declared range of a setpoint without bounds."""
_BEYOND = 0.1
"""How far past its range a setpoint is trained on and followed, as a share of that range."""


class Known:
    """The layout of that part: the setpoints, then each action's history, newest first, then the clock.

    Only what the plant needs is kept. Arrays have their rows on the first axis.
    """

    def __init__(self, plant: Plant) -> None:
        actions = [a if isinstance(a, Action) else Action(*a) for a in plant.actions.values()]
        self.low, self.high = np.array([list(a) for a in actions]).T
        self.first = np.array([a.start for a in actions])
        self.slew = np.array([a.max_change or np.inf for a in actions])
        self.setpoints = len(plant.setpoints)
        self.names, self.source = list(plant.setpoints), [-1] * self.setpoints
        """For each row, its name, and the action that it remembers or -1."""
        self.last, self._due = [], []
        """For each action, the row of its previous value and of the one that now acts, or -1."""
        for index, (name, action) in enumerate(zip(plant.actions, actions, strict=True)):
            depth = max(action.delay, int(bool(action.max_change) or "last" in plant.equations.asked))
            self.last.append(len(self.names) if depth else -1)
            self._due.append(len(self.names) + action.delay - 1 if action.delay else -1)
            self.names += [f"{name}, {age + 1} ago" for age in range(depth)]
            self.source += [index] * depth
        self.visible = len(self.names)
        """The rows before the clock."""
        self.clocked = "t" in plant.equations.asked or any(s.every > 1 for s in plant.devices)
        self.names += ["t"] * self.clocked
        self.source += [-1] * self.clocked

        moments = [d.moments() for d in plant.setpoints.values()]
        moments += [(self.first[i] if i >= 0 else 0.0, 0.0) for i in self.source[self.setpoints :]]
        self.start_mean, self.start_sd = np.reshape(moments, (-1, 2)).T
        ranges = [_range(d, plant.horizon) for d in plant.setpoints.values()]
        self.usual, self.safe = np.reshape(ranges, (-1, 2, 2)).transpose(1, 2, 0)
        """(low or high, setpoint): the declared range, and the range that is followed."""

    def context(self, known: Array) -> Array:
        """What `p` holds after the params: the setpoints, the last actions and the decision's number."""
        return take(known, [*range(self.setpoints), *self.last, self.visible if self.clocked else -1])

    def acting(self, known: Array, action: Array) -> Array:
        """The action that the dynamics see now."""
        delayed = np.array(self._due) >= 0
        return jnp.where(column(delayed, known), take(known, self._due), action) if delayed.any() else action

    def advance(self, known: Array, action: Array) -> Array:
        """The rows one decision later."""
        rows = list(known[: self.setpoints])
        for row in range(self.setpoints, self.visible):
            rows.append(action[self.source[row]] if row in self.last else known[row - 1])
        rows += list(known[self.visible :] + 1)
        batch = np.broadcast_shapes(known.shape[1:], action.shape[1:])
        return jnp.concatenate([jnp.zeros((0, *batch)), *(jnp.broadcast_to(r, (1, *batch)) for r in rows)])

    def reachable(self, last: Array) -> tuple[Array, Array]:
        """The lowest and highest actions after `last`. The bounds win over the slew limits."""
        low, high, slew = (column(part, last) for part in (self.low, self.high, self.slew))
        if np.isinf(self.slew).all():
            return jnp.broadcast_to(low, last.shape), jnp.broadcast_to(high, last.shape)
        return jnp.clip(last - slew, low, high), jnp.clip(last + slew, low, high)

    def allowed(self, known: Array, action: Array) -> Array:
        """The nearest action within the bounds and the slew limits."""
        return jnp.clip(action, *self.reachable(take(known, self.last)))

    def history(self, action: Array) -> Array:
        """`action` in each row that remembers it, and 0 in the others."""
        return take(action, self.source)

    def told(self, known: Array, setpoints: Array) -> Array:
        """The rows with new setpoints, held to the safe range. NaN leaves one as it was."""
        if not len(setpoints):
            return known
        followed = jnp.clip(setpoints, *(column(end, setpoints) for end in self.safe))
        new = jnp.where(jnp.isnan(setpoints), known[: self.setpoints], followed)
        rest = known[self.setpoints :]
        return jnp.concatenate([new, jnp.broadcast_to(rest, (len(rest), *new.shape[1:]))])


def _range(setpoint: Distribution, horizon: int) -> list[tuple[float, float]]:
    if isinstance(setpoint, Choice | Uniform):
        values = setpoint.values if isinstance(setpoint, Choice) else (setpoint.low, setpoint.high)
        low, high = min(values), max(values)
        return [(low, high), (low - _BEYOND * (high - low), high + _BEYOND * (high - low))]
    spread = math.hypot(1, setpoint.latent_drift() * math.sqrt(horizon))
    ends = np.outer([_USUAL, _USUAL * (1 + 2 * _BEYOND)], [-spread, spread])
    if isinstance(setpoint, LogNormal):
        ends = setpoint.median * np.exp(setpoint.sigma * ends)
    else:
        ends = setpoint.mean + setpoint.sd * ends
    return [(low, high) for low, high in ends]
