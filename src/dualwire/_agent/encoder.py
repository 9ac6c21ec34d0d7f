"""What turns a run of readings and actions into the input of a Q: a filter, or a window."""

import abc
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array
from dualwire._plant.plant import Plant


def matched(wanted: tuple[str, ...], given: tuple[str, ...]) -> list[int]:
    """Where each of the `wanted` is among the `given`: by name if the names are the same, else in order."""
    return [given.index(name) for name in wanted] if set(wanted) == set(given) else list(range(len(given)))


class Ports(NamedTuple):
    """What a controller reads and drives, and for how long."""

    readings: tuple[str, ...]
    setpoints: tuple[str, ...]
    actions: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    horizon: int
    finite: bool

    @classmethod
    def of(cls, plant: Plant) -> Ports:
        """Those of a controller that is trained on `plant`."""
        low, high = zip(*plant.actions.values(), strict=True)
        names = plant.readings, tuple(plant.setpoints), tuple(plant.actions)
        return cls(*names, low, high, plant.horizon, plant.finite)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The entries of one reading."""
        return (*self.readings, *self.setpoints)

    def exceeded(self, actions: np.ndarray) -> np.ndarray:
        """For each action, whether any of `actions` (row, action) is out of bounds by more than rounding."""
        low, high = np.array(self.low), np.array(self.high)
        slack = 1e-6 * (high - low)
        return ((actions < low - slack) | (actions > high + slack)).any(axis=0)


class View:
    """A belief as a short vector, unscaled. A window's belief is such a vector already."""

    def __init__(self, ports: Ports, names: tuple[str, ...]) -> None:
        self.ports, self.names = ports, names
        self.low, self.high = np.array(ports.low), np.array(ports.high)
        """The actions' bounds."""

    def __call__(self, belief: Any, t: Array) -> Array:
        """The observations (episode, feature)."""
        return belief

    def squeeze(self, action: Array) -> Array:
        """From the actions' own units to the range from -1 to 1."""
        return ((2 * action - self.low - self.high) / (self.high - self.low)).astype(np.float32)

    def expand(self, squeezed: Array) -> Array:
        """The inverse of `squeeze`, held to the bounds."""
        low, high = self.low, self.high
        return jnp.clip((low + high) / 2 + (high - low) / 2 * squeezed, low, high)


class Encoder(abc.ABC):
    """Pure functions of a memory: a named tuple of arrays whose last axis is the episode.

    Its last two fields are `action`, the latest as it was applied, and `steps`, the readings taken in.
    Outside, a memory is packed into one row of numbers for each episode.
    """

    settings: dict[str, Any]
    """Plain values, from which a saved controller builds this object again."""

    def __init__(self, view: View, blank: Any) -> None:
        self.view, self.ports = view, view.ports
        parts, self._structure = jax.tree.flatten(blank)
        self._shapes = [part.shape for part in parts]
        self.blank = np.concatenate([part.ravel() for part in parts])
        """The packed memory before the first reading."""

    @abc.abstractmethod
    def absorb(self, memory: Any, readings: Array) -> Any:
        """The memory after `readings` (episode, reading)."""

    @abc.abstractmethod
    def belief(self, memory: Any) -> Any:
        """What a Q is given."""

    @abc.abstractmethod
    def surprised(self, memory: Any) -> Array:
        """1 where the latest readings are not what training led it to expect, and otherwise 0."""

    def constraints(self, memory: Any) -> dict[str, Array]:
        """By name, how high each constraint may well be under the latest action. It should be at most 0."""
        return {}

    def penalty(self, memory: Any) -> Array:
        """What those add to the decision's cost."""
        return 0 * memory.steps

    def offset(self, memory: Any) -> Array:
        """What is added to a Q's actions before they are applied, as (episode, action)."""
        return jnp.zeros_like(memory.action.T)

    def allowed(self, memory: Any, actions: Array) -> Array:
        """The nearest to candidates (episode, candidate, action) that may be applied."""
        return jnp.clip(actions, self.view.low, self.view.high)

    def seen(self, memory: Any) -> tuple[Any, Array]:
        """The belief, and the number of the decision that it is for."""
        return self.belief(memory), jnp.maximum(memory.steps - 1, 0)

    def pack(self, memory: Any) -> Array:
        """The rows (episode, number)."""
        return jnp.concatenate([part.reshape(-1, len(memory.steps)) for part in jax.tree.leaves(memory)]).T

    def unpack(self, packed: Array) -> Any:
        """The memory in rows (episode, number)."""
        parts, start = [], 0
        for shape in self._shapes:
            parts.append(packed.T[start : start + math.prod(shape)].reshape(*shape, len(packed)))
            start += math.prod(shape)
        return jax.tree.unflatten(self._structure, parts)

    def actions(self, packed: Array) -> Array:
        """The latest actions, as (episode, action)."""
        return packed[:, -1 - len(self.ports.actions) : -1].copy()

    def overridden(self, packed: Array, applied: Array) -> Array:
        """The rows with `applied` as their latest actions, in NumPy or traced. NaN leaves one as it was."""
        xp = packed.__array_namespace__()
        actions = xp.where(xp.isnan(applied), self.actions(packed), applied)
        return xp.hstack([packed[:, : -1 - len(self.ports.actions)], actions, packed[:, -1:]])

    def steps(self, packed: Array) -> Array:
        """The number of decisions made in each episode."""
        return packed[:, -1]
