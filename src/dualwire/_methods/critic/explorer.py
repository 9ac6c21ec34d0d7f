"""Experience of an environment under the best wire and some noise."""

import numpy as np
import scipy

from dualwire._agent.q import Learned, Transition
from dualwire._base.numerics import Array
from dualwire._methods.critic.q import CriticQ
from dualwire._sources.source import Source

_MEMORIES = np.array([0.0, 0.8, 0.97])
"""The noise is the sum of three parts, which each keep this share of themselves from step to step.

Fresh noise shows what each action does, and slow noise takes the plant to other states."""

_LIVELY, _LEAST_SHARE, _SPAN = 0.4, 0.1, 500
"""Actions with this spread get the whole noise. It is measured over about so many decisions."""


class Explorer:
    """Steps the lanes of a source."""

    def __init__(self, source: Source, q: CriticQ, base: Learned, rng: np.random.Generator) -> None:
        self._rng, self._view, self._share = rng, source.view, np.ones(len(source.view.low))

        def act(learned: Learned, observation: Array, noise: Array) -> Array:
            return q.offer_at(learned, observation, noise[:, None]).best()

        self._gather = source.gatherer(lambda belief, t: q.observe(base, belief, t), act)
        # Many actions that are all held in one direction throw a plant over, and it then learns to work so.
        blend = np.where(_MEMORIES > 0, 1 / len(source.view.low) ** 2, 1.0)
        self._blend = blend / np.linalg.norm(blend)
        self._parts = rng.standard_normal((len(_MEMORIES), 1, source.lanes, len(source.view.low)))
        self.decisions = 0
        """Of each lane, so far."""

    def __call__(self, learned: Learned, decisions: int, noise: float, slow: bool) -> Transition:
        """The next transitions. `noise` is a standard deviation, where the actions run from -1 to 1.

        Unless it is `slow`, it is fresh at every step, and smaller if the latest actions have varied little.
        """
        white = self._rng.standard_normal((len(_MEMORIES), decisions, *self._parts.shape[2:]))
        parts = np.array(
            [
                scipy.signal.lfilter([np.sqrt(1 - kept**2)], [1, -kept], fresh, axis=0, zi=kept * last)[0]
                for kept, fresh, last in zip(_MEMORIES, white, self._parts, strict=True)
            ]
        )
        self._parts, self.decisions = parts[:, -1:], self.decisions + decisions
        seen = self._gather(
            learned, noise * (np.tensordot(self._blend, parts, 1) if slow else parts[0] * self._share)
        )
        spread = self._view.squeeze(seen.action).std(axis=(0, 1))
        self._share += min(decisions / _SPAN, 1) * (np.clip(spread / _LIVELY, _LEAST_SHARE, 1) - self._share)
        return seen
