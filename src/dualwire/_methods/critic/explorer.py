"""Experience of an environment under the best wire and some noise."""

import jax.numpy as jnp
import numpy as np
from scipy.signal import lfilter

from dualwire._methods.critic.q import CriticQ
from dualwire._numerics import Array
from dualwire._q import Learned, Transition
from dualwire._sources.source import Source

_MEMORIES = np.array([0.0, 0.8, 0.97])
"""The noise is the sum of three parts, which each keep this share of themselves from step to step.

Fresh noise shows what each action does, and slow noise takes the plant to other states."""


class Explorer:
    """Steps the lanes of a source."""

    def __init__(self, source: Source, q: CriticQ, base: Learned, rng: np.random.Generator) -> None:
        view, self._rng = source.view, rng

        def act(learned: Learned, observation: Array, noise: Array) -> Array:
            return view.expand(view.squeeze(q.offer_at(learned, observation).best()) + noise)

        self._gather = source.gatherer(lambda belief, t: q.observe(base, belief, t), act)
        self._parts = rng.standard_normal((len(_MEMORIES), 1, source.lanes, len(view.low)))
        self.decisions = 0
        """Of each lane, so far."""

    def __call__(self, learned: Learned, decisions: int, noise: float) -> Transition:
        """The next transitions. `noise` is a standard deviation, where the actions run from -1 to 1."""
        white = self._rng.standard_normal((len(_MEMORIES), decisions, *self._parts.shape[2:]))
        parts = np.array(
            [
                lfilter([np.sqrt(1 - kept**2)], [1, -kept], fresh, axis=0, zi=kept * last)[0]
                for kept, fresh, last in zip(_MEMORIES, white, self._parts, strict=True)
            ]
        )
        self._parts, self.decisions = parts[:, -1:], self.decisions + decisions
        on_device = {name: jnp.asarray(a) if a.dtype == np.float32 else a for name, a in learned.items()}
        return self._gather(on_device, noise / np.sqrt(len(parts)) * parts.sum(axis=0))
