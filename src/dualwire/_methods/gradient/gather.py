"""Experience under the best wire and some exploration."""

import copy
import functools
import math

import jax
import numpy as np

from dualwire._agent.q import Learned, Transition
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._base.sizes import LONGEST_HORIZON
from dualwire._methods.exploration import Exploration
from dualwire._methods.gradient.q import GradientQ
from dualwire._sources.source import Source
from dualwire._trials.world import Situation, World

DECISIONS = 16
"""Of each episode in one outing."""
_LONGEST_LIFE = 20
"""In horizons."""


class Gatherer:
    """Episodes that run side by side, an outing at a time.

    If the task goes on, half of them outlive the horizon: a slow drift meets a limit only after that.
    """

    def __init__(self, world: World, q: GradientQ, episodes: int, rng: np.random.Generator) -> None:
        self._world, self._q, self._rng, plant = copy.copy(world), q, rng, world.plant
        self._lifetime = np.full(episodes, np.inf)
        if not plant.finite:
            self._world.plant = plant.replace(horizon=min(_LONGEST_LIFE * plant.horizon, LONGEST_HORIZON))
            self._lifetime = plant.horizon * np.geomspace(1 / _LONGEST_LIFE, _LONGEST_LIFE, episodes).clip(1)
        self._start = Compiled(lambda seed: world.start(jax.random.key(seed), episodes))
        self._outing = Compiled(self._decisions)
        self._now, self._age = self._start(rng.integers(2**31)), np.zeros(episodes)
        self._seed = rng.integers(2**31)
        self.outings = 0

    def __call__(self, learned: Learned, straying: Exploration) -> Transition:
        """The transitions (decision, episode) of one more outing."""
        clock = self.outings * DECISIONS + np.arange(DECISIONS)
        self._now, transitions = self._outing(learned, self._now, straying, self._seed, clock)
        self.outings += 1
        self._age = np.where(transitions.ended.any(axis=0), 0, self._age + DECISIONS)
        over = self._age >= self._lifetime
        if over.any():
            fresh, self._age[over] = self._start(self._rng.integers(2**31)), 0
            self._now = jax.tree.map(lambda new, old: np.where(over, new, old), fresh, self._now)
        ended = transitions.ended.copy()
        ended[-1] |= over
        return transitions._replace(ended=ended)

    def _decisions(
        self, learned: Learned, now: Situation, straying: Exploration, seed: Array, clock: Array
    ) -> tuple[Situation, Transition]:
        def decide(now: Situation, t: Array) -> tuple[Situation, Transition]:
            action = _act(self._q, (learned, straying, seed), self._world.observe(now), t)
            return self._world.step(now, action, jax.random.fold_in(_keys(seed)[2], t))

        return jax.lax.scan(decide, now, clock)


class Streamer:
    """The outings of an environment or a log."""

    def __init__(self, source: Source, q: GradientQ, rng: np.random.Generator) -> None:
        self._gather = source.gatherer(source.view, functools.partial(_act, q))
        self._seed, self.outings = rng.integers(2**31), 0

    def __call__(self, learned: Learned, straying: Exploration) -> Transition:
        """The transitions (decision, episode) of one more outing."""
        self.outings += 1
        return self._gather((learned, straying, self._seed), self.outings * DECISIONS + np.arange(DECISIONS))


def _keys(seed: Array) -> Array:
    return jax.random.split(jax.random.key(seed), 3)


def _act(q: GradientQ, parameters: tuple[Learned, Exploration, Array], observation: Array, t: Array) -> Array:
    learned, straying, seed = parameters
    # Fresh noise shows what each action does, but averages out over many short steps. So half of the
    # variance is held for half a horizon, and takes the plant to other states.
    jitter, hold, keys = straying.jitter / math.sqrt(2), math.ceil(q.horizon / 2), _keys(seed)
    action = q.offer_at(learned, observation).best()
    action = Exploration(0.0, jitter)(q.view, action, jax.random.fold_in(keys[0], t // hold))
    return Exploration(straying.explore, jitter)(q.view, action, jax.random.fold_in(keys[1], t))
