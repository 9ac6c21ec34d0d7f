"""The encoder of a controller that has no plant: the latest readings and actions."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from dualwire._agent.encoder import Encoder, Ports, View
from dualwire._base.errors import InvalidValue
from dualwire._base.numerics import Array
from dualwire._base.sizes import MOST_SIGNALS, require_at_most
from dualwire._base.typed import as_kind, typed

_MOST_FEATURES = 1024
_MARGIN = 0.1
"""A reading surprises once it is outside the range met in training by this share of that range."""


class Memory(NamedTuple):
    """The last axis is the episode."""

    readings: Array
    """(age, reading), newest first. A missing one repeats the one before it."""
    earlier: Array
    """(age, action): the actions that came between those readings."""
    action: Array
    steps: Array


class Window(Encoder):
    """The reading, and for each of `depth` earlier decisions its action and how the reading then changed.

    `met` is the range (least or most, reading) that training met. Before that is known, nothing surprises.
    """

    def __init__(self, ports: Ports, depth: int, met: Any = None) -> None:
        inputs, actions = len(ports.inputs), len(ports.actions)
        if (count := inputs + depth * (inputs + actions)) > _MOST_FEATURES:
            raise InvalidValue(
                f"{inputs:,} readings with window={depth} make {count:,} inputs, and the most is "
                f"{_MOST_FEATURES:,}. Images are not supported."
            )
        require_at_most("The number of actions", actions, MOST_SIGNALS)
        past = [*(f"change of {name}" for name in ports.inputs), *ports.actions]
        names = (*ports.inputs, *(f"{name}, {age + 1} ago" for age in range(depth) for name in past))
        self.depth, self._met = depth, None if met is None else np.array(met)
        middle = np.zeros(inputs) if self._met is None else self._met.mean(axis=0)
        start = np.clip(0.0, ports.low, ports.high)
        blank = Memory(np.tile(middle, (depth + 1, 1)), np.zeros((depth, actions)), start, np.zeros(()))
        super().__init__(View(ports, names), blank)
        self.settings = {"ports": ports._asdict(), "depth": depth, "met": self._met}

    @classmethod
    def restore(cls, settings: dict[str, Any]) -> Window:
        """The window of a saved controller."""
        ports, depth = typed(Ports, settings["ports"]), as_kind("depth", int, settings["depth"])
        met, bounds = np.array(settings["met"], float), np.array([ports.low, ports.high])
        if met.shape != (2, len(ports.inputs)) or bounds.shape != (2, len(ports.actions)):
            raise ValueError("the ranges are not one for each reading and action")
        if not (met.size and bounds.size and np.isfinite(bounds).all() and (bounds[0] < bounds[1]).all()):
            raise ValueError("a controller needs a reading, and an action with bounds")
        if not 0 <= depth <= _MOST_FEATURES:
            raise ValueError(f"depth is {depth}")
        return cls(ports, depth, met)

    def absorb(self, memory: Memory, readings: Array) -> Memory:
        latest, begun = jnp.where(jnp.isfinite(readings.T), readings.T, memory.readings[0]), memory.steps > 0

        def shifted(history: Array, new: Array) -> Array:
            return jnp.where(begun, jnp.concatenate([new[None], history])[: len(history)], new)

        earlier = shifted(memory.earlier, memory.action)
        return Memory(shifted(memory.readings, latest), earlier, memory.action, memory.steps + 1)

    def belief(self, memory: Memory) -> Array:
        past = jnp.concatenate([memory.readings[:-1] - memory.readings[1:], memory.earlier], axis=1)
        return jnp.concatenate([memory.readings[0], past.reshape(-1, len(memory.steps))]).T

    def surprised(self, memory: Memory) -> Array:
        if self._met is None:
            return 0 * memory.steps
        (least, most), latest = self._met, memory.readings[0].T
        return 1.0 * (abs(latest - (least + most) / 2) > (0.5 + _MARGIN) * (most - least)).any(axis=1)
