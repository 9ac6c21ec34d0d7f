"""The controller's step as one pure function: a reading and a memory in, an action and a memory out."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from dualwire._agent.encoder import Encoder
from dualwire._agent.q import Learned, Offer, Q
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array

_CHUNK = 1024
"""Large batches go through in pieces of this size, which stay in the cache."""


class Agent:
    """An encoder and a Q."""

    def __init__(self, encoder: Encoder, q: Q) -> None:
        self.encoder, self.q = encoder, q
        self._decide, self.offer, self.at = Compiled(self.decide), Compiled(self._offer), Compiled(self._at)

    def act(
        self, learned: Learned, readings: np.ndarray, packed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`decide` for any number of episodes. Batches are padded to a few sizes, so few are compiled."""
        count, blank = len(readings), self.encoder.blank
        if packed is None:
            packed = np.broadcast_to(blank, (count, len(blank)))
        size = min(_CHUNK, 4 ** math.ceil(math.log2(max(count, 1)) / 2))
        after = np.empty(packed.shape)
        for start in range(0, count, size):
            rows = np.minimum(np.arange(start, start + size), count - 1)
            after[start : start + size] = self._decide(learned, packed[rows], readings[rows])[: count - start]
        return self.encoder.actions(after), after

    def decide(self, learned: Learned, packed: Array, readings: Array) -> Array:
        """The next packed memory, which holds the action to take."""
        encoder = self.encoder
        memory = encoder.absorb(encoder.unpack(packed), readings)
        action = self._candidates(learned, memory).best()
        held = encoder.allowed(memory, memory.action.T[:, None])[:, 0]
        return encoder.pack(memory._replace(action=jnp.where(jnp.isfinite(action), action, held).T))

    def _candidates(self, learned: Learned, memory: Any) -> Offer:
        offer = self.q.offer(learned, *self.encoder.seen(memory))
        actions = offer.actions + self.encoder.offset(memory)[:, None]
        return offer._replace(actions=self.encoder.allowed(memory, actions))

    def _offer(self, learned: Learned, packed: Array) -> Offer:
        """The candidates of the latest decision."""
        return self._candidates(learned, self.encoder.unpack(packed))

    def _at(self, learned: Learned, packed: Array, action: Array) -> Array:
        """The cost to go of `action` at the latest decision."""
        memory = self.encoder.unpack(packed)
        declared = action - self.encoder.offset(memory)
        # An offset moves the bounds, so the Q's own surface may miss a candidate that is held at one.
        actions, rank, level = self._candidates(learned, memory)
        own = jnp.where((actions == action[:, None]).all(axis=2), rank, jnp.inf).min(axis=1)
        return jnp.minimum(level + own, self.q.at(learned, *self.encoder.seen(memory), declared))
