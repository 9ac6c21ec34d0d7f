"""A plant as a Gymnasium environment."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.errors import InvalidValue, brief, listing
from dualwire._base.numerics import Array
from dualwire._plant.arguments import flag
from dualwire._plant.plant import Plant
from dualwire._sources.lanes import Labels
from dualwire._trials.world import Situation, study

_FARTHEST = 1e30
"""Stands for an observation's infinite bound, which Gymnasium's checker objects to."""


class PlantEnv(gymnasium.Env[np.ndarray, np.ndarray]):  # type: ignore[misc]
    """Failure terminates an episode. The horizon terminates a finite task, and truncates any other."""

    def __init__(self, plant: Plant, belief: bool) -> None:
        self._world, self._believing = study(plant), flag("belief", belief)
        self.plant, model = plant, self._world.simulator.model
        self.observation_names = self._world.view.names if belief else (*plant.readings, *plant.setpoints)
        self.dualwire_labels = Labels(
            self.observation_names, tuple(plant.actions), plant.equations.constraint_names, plant.horizon
        )
        self.observation_space = gymnasium.spaces.Box(
            -_FARTHEST, _FARTHEST, (len(self.observation_names),), np.float64
        )
        self.action_space = gymnasium.spaces.Box(model.low, model.high, dtype=np.float64)
        self._start, self._step = Compiled(self._first), Compiled(self._next)
        self._now: Situation | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        chance = self._world.simulator.chance
        noise = self.np_random.standard_normal((chance.sensing, 1))
        self._now, told, self._observation = self._start(*chance.draw(self.np_random, 1), noise)
        return self._observation[0].copy(), {"readings": told[:, 0].copy()}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        simulator, plant, values = self._world.simulator, self.plant, np.asarray(action)
        if self._now is None:
            raise InvalidValue("No episode is in progress. Call reset() to begin one.")
        if values.dtype.kind not in "iuf" or values.size != len(plant.actions) or np.isnan(values).any():
            raise InvalidValue(
                f"The action needs a number for each of {listing(plant.actions)}, but got {brief(action)}."
            )
        noise = self.np_random.standard_normal((simulator.noises + simulator.chance.sensing, 1))
        now, told, self._observation, cost, constraints, failed = self._step(
            self._now, values.astype(float).reshape(-1, 1), noise, self._observation
        )
        over = bool(now.t[0] >= plant.horizon)
        terminated = bool(failed[0]) or (over and plant.finite)
        self._now = None if terminated else now
        info = {
            "readings": told[:, 0].copy(),
            "constraints": dict(zip(plant.equations.constraint_names, constraints[:, 0], strict=True)),
            "failed": bool(failed[0]),
        }
        return self._observation[0].copy(), -float(cost[0]), terminated, over and not terminated, info

    def _first(self, z: Array, picks: Array, noise: Array) -> tuple[Situation, Array, Array]:
        model, bank = self._world.simulator.model, self._world.features.filter
        prior = jax.tree.map(lambda part: jnp.asarray(part)[..., None], bank.prior)
        expected = jnp.vstack([model.read(model.start_mean, model.picks), model.start_mean[model.count :]])
        held = (expected @ model.prior)[None, : len(self.observation_names)]
        return self._observe(Situation(z, picks, prior, jnp.zeros(1, int)), noise, held)

    def _next(self, now: Situation, action: Array, noise: Array, held: Array) -> tuple[Any, ...]:
        simulator, bank = self._world.simulator, self._world.features.filter
        after = simulator.advance(now.z, now.picks, action, noise[: simulator.noises], now.t)
        belief = bank.predict(now.belief, after.action) if self._believing else now.belief
        seen = self._observe(Situation(*after[:2], belief, now.t + 1), noise[simulator.noises :], held)
        return *seen, after.cost, after.constraints, after.failing

    def _observe(self, now: Situation, noise: Array, held: Array) -> tuple[Situation, Array, Array]:
        """The situation after a reading, that reading, and the observation, where a gap stays at `held`."""
        told = self._world.simulator.chance.measure(now.z, now.picks, noise)
        if not self._believing:
            return now, told, jnp.where(jnp.isnan(told.T), held, told.T)
        now = now._replace(belief=self._world.features.filter.correct(now.belief, told))
        return now, told, self._world.observe(now)
