"""A plant as a batched Stable-Baselines3 environment, so that simulating costs the peers next to nothing."""

from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief
from dualwire._model.simulator import Policy
from dualwire._trials.world import Situation, World

Actor = Callable[[np.ndarray, Any], tuple[np.ndarray, Any]]
"""From observations and a memory to actions in [-1, 1] and a memory."""


class Sight:
    """What a peer observes: our belief, or the readings, the last action and the time in a finite task."""

    def __init__(self, world: World, believing: bool) -> None:
        self.world, self.believing, self.model = world, believing, world.simulator.model
        self._take = Compiled(self.take)
        self.start, self.step = Compiled(self._start, fetch=False), Compiled(self._step, fetch=False)

    def prior(self, count: int) -> Belief:
        return jax.tree.map(lambda p: np.repeat(p[..., None], count, -1), self.world.features.filter.prior)

    def take(self, belief: Belief, last: Array, told: Array, t: Array) -> tuple[Belief, Array]:
        """The belief after a reading, and the observation."""
        bank, plant = self.world.features.filter, self.world.plant
        if not self.believing:
            return belief, jnp.vstack([told, last, t * plant.finite]).T
        predicted = bank.predict(belief, self.model.known.allowed(belief.known, last))
        belief = bank.correct(
            jax.tree.map(lambda old, new: jnp.where(t == 0, old, new), belief, predicted), told
        )
        return belief, self.world.view(belief, t)

    def action(self, scaled: Array) -> Array:
        return (self.model.low + (scaled + 1) / 2 * (self.model.high - self.model.low)).T

    def policy(self, actor: Actor) -> Policy:
        """`actor`, as our simulator runs a controller."""

        def policy(readings: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
            count = len(readings)
            belief, last, t, own = memory or (
                self.prior(count),
                self._idle(count),
                np.zeros(count, int),
                None,
            )
            belief, seen = self._take(belief, last, readings.T, t)
            scaled, own = actor(seen, own)
            return self.action(scaled).T, (belief, self.action(scaled), t + 1, own)

        return policy

    def _idle(self, count: int) -> np.ndarray:
        return np.tile(self.model.known.first[:, None], count)

    def _read(self, now: Situation, last: Array, noise: Array) -> tuple[Situation, Array]:
        told = self.world.simulator.chance.measure(now.z, now.picks, noise)
        belief, seen = self.take(now.belief, last, told, now.t)
        return now._replace(belief=belief), seen

    def _start(self, z: Array, picks: Array, noise: Array) -> tuple[Situation, Array]:
        count = z.shape[-1]
        return self._read(
            Situation(z, picks, self.prior(count), jnp.zeros(count, int)), self._idle(count), noise
        )

    def _step(self, now: Situation, scaled: Array, noise: Array) -> tuple[Situation, Array, Array, Array]:
        simulator = self.world.simulator
        after = simulator.advance(now.z, now.picks, self.action(scaled), noise[: simulator.noises], now.t)
        now = Situation(after.z, after.picks, now.belief, now.t + 1)
        return *self._read(now, after.action, noise[simulator.noises :]), after.cost, after.failing


class Batch(DummyVecEnv):
    """`count` episodes at once. Only the base class's bookkeeping is used."""

    def __init__(self, sight: Sight, count: int, seed: int) -> None:
        self.sight, self.rng, self.num_envs = sight, np.random.default_rng(seed), count
        seen = gymnasium.spaces.Box(-np.inf, np.inf, self.reset().shape[1:], np.float32)
        VecEnv.__init__(self, count, seen, gymnasium.spaces.Box(-1, 1, sight.model.low.shape, np.float32))
        self.step(np.zeros((count, *self.action_space.shape), np.float32))  # Compile off the peer's clock.

    def get_attr(self, attr_name: str, indices: Any = None) -> list[None]:
        return [None] * self.num_envs

    def _fresh(self) -> tuple[Situation, np.ndarray]:
        chance = self.sight.world.simulator.chance
        noise = self.rng.standard_normal((chance.sensing, self.num_envs))
        return jax.tree.map(np.asarray, self.sight.start(*chance.draw(self.rng, self.num_envs), noise))

    def reset(self) -> np.ndarray:
        self.now, seen = self._fresh()
        return seen.astype(np.float32)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        simulator, plant = self.sight.world.simulator, self.sight.world.plant
        noise = self.rng.standard_normal((simulator.noises + simulator.chance.sensing, self.num_envs))
        self.now, *rest = self.sight.step(self.now, self.actions, noise)
        seen, cost, failed = map(np.asarray, rest)
        ended, infos = failed | (np.asarray(self.now.t) == plant.horizon), [{} for _ in cost]
        if ended.any():
            for i in np.flatnonzero(ended):
                infos[i] = {
                    "terminal_observation": seen[i],
                    "TimeLimit.truncated": not (failed[i] or plant.finite),
                }
            fresh, first = self._fresh()
            self.now = jax.tree.map(lambda new, old: np.where(ended, new, old), fresh, self.now)
            seen = np.where(ended[:, None], first, seen)
        return seen.astype(np.float32), -cost.astype(np.float32), ended, infos
