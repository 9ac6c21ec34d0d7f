"""A Gymnasium environment, single or vector, as lanes of readings, actions and costs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dualwire._encoder import Ports
from dualwire._errors import InvalidType, InvalidValue, brief
from dualwire._extras import require
from dualwire._plant import Plant

_UNSTATED_HORIZON = 1000


def is_environment(source: object) -> bool:
    """Whether `source` is an environment or the id of one."""
    gymnasium = sys.modules.get("gymnasium")
    return isinstance(source, (str, gymnasium.Env, gymnasium.vector.VectorEnv) if gymnasium else str)


class Move(NamedTuple):
    """What one action led to. The first axis is the lane."""

    reading: np.ndarray
    """Of the same episode, even if that has ended."""
    cost: np.ndarray
    """It is NaN where the lane spent this step on its reset."""
    terminal: np.ndarray
    ended: np.ndarray
    following: np.ndarray
    """The reading to act on next."""
    fresh: np.ndarray
    """Whether that reading begins an episode."""
    info: dict[str, Any]


class Lanes:
    """Hides the three ways in which an environment may be reset after an episode."""

    def __init__(self, env: Any) -> None:
        import gymnasium

        self.env, self._vector = env, isinstance(env, gymnasium.vector.VectorEnv)
        self.count = env.num_envs if self._vector else 1
        self._space = env.single_observation_space if self._vector else env.observation_space
        self._actions = actions = env.single_action_space if self._vector else env.action_space
        modes = gymnasium.vector.AutoresetMode
        self._mode = modes(env.metadata.get("autoreset_mode", modes.NEXT_STEP)).name if self._vector else ""
        if not isinstance(actions, gymnasium.spaces.Box) or actions.dtype.kind != "f":
            raise InvalidType(f"The actions must be continuous, a Box of floats, but they are {actions}.")
        if not actions.is_bounded() or (actions.low >= actions.high).any():
            raise InvalidValue(
                f"Each action needs finite bounds with low below high, but the space is {actions}. "
                "Bound it with gymnasium.wrappers.TransformAction."
            )
        if not isinstance(self._space, gymnasium.spaces.Box):
            raise InvalidType(
                f"The observations must be a Box, but they are {self._space}. "
                "Wrap the environment in gymnasium.wrappers.FlattenObservation."
            )
        self._low, self._high = (end.ravel().astype(float) for end in (actions.low, actions.high))
        self._over = np.zeros(self.count, bool)
        self.limit: int | None = getattr(env.spec, "max_episode_steps", None)
        """The longest episode, if the environment states it."""
        readings = tuple(f"reading{index}" for index in range(int(np.prod(self._space.shape))))
        names = tuple(f"action{index}" for index in range(len(self._low)))
        inner = getattr(env.unwrapped, "envs", [env])[0].unwrapped
        if isinstance(plant := getattr(inner, "plant", None), Plant):
            self.limit = self.limit or plant.horizon
            if (len(inner.observation_names), len(plant.actions)) == (len(readings), len(names)):
                readings, names = tuple(inner.observation_names), tuple(plant.actions)
        self.limit = (
            self.limit or getattr(inner.spec, "max_episode_steps", None) if self._vector else self.limit
        )
        low, high = tuple(self._low.tolist()), tuple(self._high.tolist())
        self.ports = Ports(readings, (), names, low, high, self.limit or _UNSTATED_HORIZON, False)

    def require_fit(self, ports: Ports) -> None:
        """Refuse a controller with another number of readings or actions."""
        own, theirs = ((len(each.inputs), len(each.actions)) for each in (self.ports, ports))
        if own != theirs:
            raise InvalidValue(
                f"The controller has {theirs[0]} readings (sensors, then setpoints) and {theirs[1]} actions, "
                f"but the environment has {own[0]} and {own[1]}."
            )

    def reset(self, seed: int) -> np.ndarray:
        """The first readings (lane, reading). Gymnasium seeds lane i with `seed` + i."""
        self._over = np.zeros(self.count, bool)
        return self._rows(self.env.reset(seed=seed)[0])

    def step(self, actions: np.ndarray, *, restart: bool = True) -> Move:
        """Apply `actions` (lane, action). Unless `restart`, a single environment is left at its end."""
        shape = (self.count,) * self._vector + self._actions.shape
        given = np.minimum(np.maximum(actions, self._low), self._high).astype(self._actions.dtype)
        seen, reward, terminated, truncated, info = self.env.step(given.reshape(shape))
        reading = following = self._rows(seen)
        cost, terminal = -np.array(reward, float).reshape(self.count), np.array(terminated, bool, ndmin=1)
        fresh = ended = terminal | truncated
        if not np.isfinite(cost).all():
            raise InvalidValue(f"The environment gave the reward {brief(reward)}, which is not finite.")
        if self._mode == "NEXT_STEP":
            fresh, self._over = self._over, ended
            cost[fresh], ended = np.nan, ended | fresh
        elif not ended.any():
            pass
        elif self._mode == "SAME_STEP":
            reading = reading.copy()
            reading[ended] = [np.ravel(each) for each in info["final_obs"][ended]]
        elif self._vector or restart:
            following = self._rows(self.env.reset(options={"reset_mask": ended} if self._vector else None)[0])
        return Move(reading, cost, terminal, ended, following, fresh, info)

    def _rows(self, observation: Any) -> np.ndarray:
        return np.array(observation, float).reshape(self.count, -1)


@contextmanager
def lanes_of(source: Any) -> Iterator[Lanes]:
    """The lanes of an environment. One that is made here from its id is closed afterwards."""
    if not isinstance(source, str):
        yield Lanes(source)
        return
    require("gymnasium")
    import gymnasium

    try:
        env = gymnasium.make(source)
    except (gymnasium.error.Error, ImportError) as error:
        raise InvalidValue(
            f"A string stands for a Gymnasium environment, and {source!r} cannot be made: {error}"
        ) from error
    with env:
        yield Lanes(env)
