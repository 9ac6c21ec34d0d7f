"""A Gymnasium environment, single or vector, as lanes of readings, actions and costs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dualwire._agent.encoder import Ports, matched
from dualwire._base.errors import InvalidType, InvalidValue, brief
from dualwire._base.extras import require
from dualwire._base.spaces import action_bounds

_UNSTATED_HORIZON = 1000


def is_environment(source: object) -> bool:
    """Whether `source` is an environment or the id of one."""
    gymnasium = sys.modules.get("gymnasium")
    return isinstance(source, (str, gymnasium.Env, gymnasium.vector.VectorEnv) if gymnasium else str)


class Labels(NamedTuple):
    """What an environment from `to_gym` tells of itself, even from another process."""

    readings: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    horizon: int = _UNSTATED_HORIZON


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
        self._low, self._high = action_bounds(actions, "the environment")
        if not isinstance(self._space, gymnasium.spaces.Box):
            raise InvalidType(
                f"The observations must be a Box, but they are {self._space}. "
                "Wrap the environment in gymnasium.wrappers.FlattenObservation."
            )
        self._over, self.steps = np.zeros(self.count, bool), 0
        readings = tuple(f"reading{index}" for index in range(int(np.prod(self._space.shape))))
        names = tuple(f"action{index}" for index in range(len(self._low)))
        labels = _attribute(env, "dualwire_labels") or Labels()
        self.constraints = labels.constraints
        if (len(labels.readings), len(labels.actions)) == (len(readings), len(names)):
            readings, names = labels.readings, labels.actions
        low, high = tuple(self._low.tolist()), tuple(self._high.tolist())
        self.horizon = _stated_limit(env) or labels.horizon
        self.ports = Ports(readings, (), names, low, high, self.horizon, False)
        self._reading_order, self._action_order = np.arange(len(readings)), np.arange(len(names))

    def serve(self, ports: Ports) -> None:
        """Give readings and take actions as a controller with these `ports` has them, if it fits."""
        own, theirs = ((len(each.inputs), len(each.actions)) for each in (self.ports, ports))
        if own != theirs:
            raise InvalidValue(
                f"The controller has {theirs[0]} readings (sensors, then setpoints) and {theirs[1]} actions, "
                f"but the environment has {own[0]} and {own[1]}."
            )
        self._reading_order = np.array(matched(ports.inputs, self.ports.inputs))
        self._action_order = order = np.array(matched(self.ports.actions, ports.actions))
        low, high = np.take(ports.low, order), np.take(ports.high, order)
        if self.ports.exceeded(np.array([low, high])).any():
            raise InvalidValue(
                f"The controller's actions run from {low} to {high}, which is beyond the environment's "
                f"{self._low} to {self._high}. Match them with gymnasium.wrappers.RescaleAction."
            )

    def reset(self, seed: int | None) -> np.ndarray:
        """The first readings (lane, reading). Gymnasium seeds lane i with `seed` + i."""
        self._over = np.zeros(self.count, bool)
        return self._rows(self.env.reset(seed=seed)[0])

    def step(self, actions: np.ndarray, *, restart: bool = True) -> Move:
        """Apply `actions` (lane, action). Unless `restart`, a single environment is left at its end."""
        shape = (self.count,) * self._vector + self._actions.shape
        given = np.minimum(np.maximum(actions[:, self._action_order], self._low), self._high).astype(
            self._actions.dtype
        )
        seen, reward, terminated, truncated, info = self.env.step(given.reshape(shape))
        self.steps += self.count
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
            reading[ended] = [np.ravel(each)[self._reading_order] for each in info["final_obs"][ended]]
            info = self._merged(info, ended)
        elif self._vector or restart:
            following = self._rows(self.env.reset(options={"reset_mask": ended} if self._vector else None)[0])
        return Move(reading, cost, terminal, ended, following, fresh, info)

    def _merged(self, info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
        """What is read from `info`, where the lanes that have `ended` have theirs set aside."""
        final, going = info["final_info"], info.get("constraints", dict.fromkeys(self.constraints, 0))
        values = {name: np.where(ended, final["constraints"][name], going[name]) for name in self.constraints}
        return {"constraints": values} | ({"failed": final["failed"]} if "failed" in final else {})

    def _rows(self, observation: Any) -> np.ndarray:
        return np.array(observation, float).reshape(self.count, -1)[:, self._reading_order]


def _attribute(env: Any, name: str) -> Any:
    """That of any wrapper of a single environment, or of the first in a vector of them. Otherwise None."""
    if hasattr(env, "has_wrapper_attr"):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    # Asking a worker process for an attribute that it lacks would end it.
    call = getattr(env.unwrapped, "call", None)
    return call(name)[0] if call and all(call("has_wrapper_attr", name)) else None


def _stated_limit(env: Any) -> int | None:
    """The longest episode. A vector environment's spec keeps one that was asked for, with -1 for none."""
    limit = _attribute(env, "_max_episode_steps")
    if limit is None and env.spec:
        limit = env.spec.kwargs.get("max_episode_steps", env.spec.max_episode_steps)
    return int(limit) if limit and limit > 0 else None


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
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise InvalidValue(
            f"A string stands for a Gymnasium environment, and {source!r} cannot be made: {error}"
        ) from error
    with env:
        yield Lanes(env)
