"""Wires computed from stored points, as a `Q`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dualwire._agent.encoder import View
from dualwire._agent.q import Learned, Offer, between_wires
from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief
from dualwire._methods.memory_equations import Frame, height, regress, uphill, weights

_RIDGE = 1e-3
"""Added to the variance in equation 8, where the actions of all stored points have a variance of 1."""


class Table(NamedTuple):
    """The report's triplets, in a frame of their own. Only the first `count` rows hold one."""

    frame: Frame
    states: Array
    actions: Array
    estimates: Array
    """Rewards to go, which are costs to go with the sign turned."""
    count: Array

    def pack(self) -> Learned:
        """The arrays by name."""
        named = self._asdict()
        return {**named.pop("frame")._asdict(), **named}

    @classmethod
    def unpack(cls, learned: Learned) -> Table:
        """The inverse of `pack`."""
        frame = Frame(*(jnp.asarray(learned[name]) for name in Frame._fields))
        return cls(frame, *(jnp.asarray(learned[name]) for name in cls._fields[1:]))


class Constants(NamedTuple):
    """What the report leaves to choose in equations 4 to 10."""

    wires: int
    neighbours: int
    alpha: float
    beta: float


class MemoryQ:
    """Equations 4 to 10 over the points nearest to a belief, with equation 2 between the wires."""

    check_episodes = 64

    def __init__(self, view: View, constants: Constants) -> None:
        self.view, self.constants = view, constants
        self.settings: dict[str, Any] = constants._asdict()

    def nearest(self, table: Table, observation: Array) -> Array:
        """The rows of the stored states nearest to one observation, nearest first."""
        # XLA sorts everything, which is 25 times slower, unless this is float32 and its result is not sliced.
        states, state = (x.astype(jnp.float32) for x in (table.states, table.frame.state(observation)))
        apart = sum((column - value) ** 2 for column, value in zip(states.T, state, strict=True))
        apart = jnp.where(jnp.arange(len(states)) < table.count, apart, jnp.inf)
        return jax.lax.top_k(-apart, self.constants.neighbours)[1]

    def wires(self, table: Table, observation: Array, rows: Array) -> tuple[Array, Array]:
        """The wires at one observation: actions (wire, action) in the plant's units, and heights (wire,)."""
        frame, (wires, _, alpha, beta) = table.frame, self.constants
        stored, state = rows < table.count, frame.state(observation)
        rows = jnp.where(stored, rows, 0)
        states, actions, estimates = table.states[rows], table.actions[rows], table.estimates[rows]
        d = stored * weights(state, actions[:wires], states, actions, beta)
        line = regress(d, actions, estimates, _RIDGE)
        # A slope is in the cost's units, so alpha is taken per spread of the estimates.
        spread = estimates.std()
        step = uphill(line, jnp.where(spread > 0, alpha / spread, 0.0))
        allowed = jnp.clip(frame.plant_action(state, step), self.view.low, self.view.high)
        return allowed, height(line, frame.action(state, allowed))

    def best(self, table: Table, observation: Array) -> Array:
        """The best wire's action at one observation."""
        actions, heights = self.wires(table, observation, self.nearest(table, observation))
        return actions[heights.argmax()]

    def value(self, table: Table, observation: Array, rows: Array) -> Array:
        """Equation 3, kept to the best estimate nearby so that repeated backups cannot run away."""
        ceiling = jnp.where(rows < table.count, table.estimates[rows], -jnp.inf).max()
        return jnp.minimum(self.wires(table, observation, rows)[1].max(), ceiling)

    def offer(self, learned: Learned, belief: Belief, t: Array) -> Offer:
        table = Table.unpack(learned)
        actions, heights = jax.vmap(lambda x: self.wires(table, x, self.nearest(table, x)))(
            self.view(belief, t)
        )
        return Offer(actions, -heights, jnp.zeros(len(heights)))

    def at(self, learned: Learned, belief: Belief, t: Array, action: Array) -> Array:
        return between_wires(self.offer(learned, belief, t), action, self.view.high - self.view.low)
