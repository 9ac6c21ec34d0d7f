"""The trained controller, as users hold it."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from dualwire import _store
from dualwire._agent import Agent
from dualwire._check import Training
from dualwire._errors import InvalidType, InvalidValue, brief, listing, unknown_name
from dualwire._estimates import Estimates
from dualwire._features import Features
from dualwire._files import StrPath
from dualwire._filter import Belief, Filter
from dualwire._methods import METHODS
from dualwire._model import Model
from dualwire._numerics import compiled
from dualwire._options import check_options
from dualwire._plant import Plant
from dualwire._q import Learned
from dualwire._survey import Survey


class Controller:
    """A filter and a Q over its beliefs. `dw.train` and `dw.load` make one."""

    def __init__(self, agent: Agent, learned: Learned, training: Training) -> None:
        self.plant = agent.model.plant
        """The plant that it was trained on."""
        self.training = training
        """How training ended."""
        self._agent, self._learned = agent, learned
        self._inputs = (*self.plant.readings, *self.plant.setpoints)
        # As constants, the weights are not handed over again at every decision.
        self._step = compiled(functools.partial(agent.decide, learned))
        self.reset()

    def reset(self) -> None:
        """Go back to the prior, and to the first decision."""
        self._memory = self._agent.blank[None]

    def step(self, reading: Any, applied: Any = None) -> np.ndarray:
        """Take in a reading, and return the actions in declared order.

        `reading` holds the sensors and then the setpoints, by name or in order. NaN is a missing reading or
        an unchanged setpoint, which a mapping may also leave out. `applied` is the last action as it was
        really applied, if something overrode it. On the first step, it gives a bumpless start.
        """
        values, memory = _vector("reading", reading, self._inputs, self.plant.setpoints)[None], self._memory
        self._require_ready(memory, values, "Call reset() to begin another episode.")
        if applied is not None:
            actions = _vector("applied action", applied, tuple(self.plant.actions), self.plant.actions)
            if np.isinf(actions).any():
                raise InvalidValue(
                    f"applied must be finite, or NaN where nothing changed it, but got {actions}."
                )
            memory = self._agent.overridden(memory, actions)
        self._memory = self._step(memory, values)
        return self._agent.actions(self._memory).ravel()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions for one reading or a batch (episode, reading), and the `state` to pass in next time.

        This is the Stable-Baselines3 protocol. Episodes begin at the prior if `state` is None, or where
        `episode_start` is true. The actions are always deterministic, and `step`'s belief is left alone.
        """
        names, blank = self._inputs, self._agent.blank
        named = hasattr(observation, "keys")
        values = (
            _vector("reading", observation, names, self.plant.setpoints)
            if named
            else _numbers("observation", observation)
        )
        readings = np.atleast_2d(values)
        if readings.shape[1:] != (len(names),):
            raise InvalidValue(
                f"observation must have shape ({len(names)},) or (episodes, {len(names)}), for the readings "
                f"{listing(names)}, but its shape is {values.shape}."
            )
        shape = (len(readings), len(blank))
        memory = np.broadcast_to(blank, shape) if state is None else _numbers("state", state)
        if memory.shape != shape:
            raise InvalidValue(
                f"state must be None, or what predict last returned for these {len(readings)} episodes, of "
                f"shape {shape}, but its shape is {memory.shape}."
            )
        if episode_start is not None:
            starts = _numbers("episode_start", episode_start).reshape(-1, 1)
            if len(starts) not in (1, len(readings)):
                raise InvalidValue(f"episode_start has {len(starts)} flags for {len(readings)} episodes.")
            memory = np.where(starts != 0, blank, memory)
        self._require_ready(memory, readings, "Pass state=None or episode_start to begin another episode.")
        actions, memory = self._agent.act(self._learned, readings, memory)
        return (actions if values.ndim == 2 else actions[0]), memory

    @property
    def belief(self) -> Estimates:
        """The estimates of the states and unknowns as of the latest reading, by name."""
        batch = self._agent.reported(self._memory)
        return Estimates(self._agent.filter, Belief(*(part[..., 0] for part in batch)))

    @property
    def surprised(self) -> bool:
        """Whether the latest readings don't fit the plant as declared."""
        return bool(self._agent.unpack(self._memory).watch.surprised[0])

    @property
    def out_of_range(self) -> tuple[str, ...]:
        """The setpoints that are outside their declared range. They are followed a little way beyond it."""
        known, (low, high) = (
            self._agent.unpack(self._memory).belief.known[:, 0],
            self._agent.model.known.usual,
        )
        return tuple(name for i, name in enumerate(self.plant.setpoints) if not low[i] <= known[i] <= high[i])

    @property
    def wires(self) -> tuple[np.ndarray, np.ndarray]:
        """The wires at the present belief: their actions (wire, action), and their costs to go (wire,)."""
        actions, rank, level = self._agent.offer(self._learned, self._memory)
        return actions[0].copy(), level[0] + rank[0]

    def q(self, action: Any) -> float:
        """The learned cost to go of `action` at the present belief. Between wires it is an interpolation."""
        values = _vector("action", action, tuple(self.plant.actions))
        if not np.isfinite(values).all():
            raise InvalidValue(f"The action must be finite, but got {values}.")
        return float(self._agent.at(self._learned, self._memory, values[None])[0])

    def save(self, path: StrPath) -> None:
        """Write the controller to one file, without its belief. A failure leaves an old file whole."""
        settings = {
            "q": self._agent.q.settings,
            "survey": dataclasses.asdict(self._agent.filter.survey),
            "training": dataclasses.asdict(self.training),
        }
        _store.write(path, self.plant, self._learned, settings)

    def __repr__(self) -> str:
        return f"Controller({listing(self._inputs)} -> {listing(self.plant.actions)}; {self.training})"

    def _require_ready(self, memory: np.ndarray, readings: np.ndarray, advice: str) -> None:
        steps = self._agent.steps(memory)
        if self.plant.setpoints and not steps.all():
            absent = np.isnan(readings[steps == 0, len(self.plant.readings) :]).any(axis=0)
            if absent.any():
                names = listing(itertools.compress(self.plant.setpoints, absent))
                raise InvalidValue(
                    f"The setpoint {names} was never given. The first reading needs every setpoint."
                )
        if self.plant.finite and (steps >= self.plant.horizon).any():
            raise InvalidValue(
                f"The task is finite, and ended at its horizon of {self.plant.horizon}. {advice}"
            )


def load(path: StrPath, plant: Plant, **options: Any) -> Controller:
    """The controller saved at `path`. `plant` must be the one that it was trained on.

    A file holds no code, so an option of `train` that was a function must be given again.
    """
    arrays, settings = _store.read(path, plant)
    bank = Filter(Model(plant), Survey(**settings["survey"]))
    training = Training(**settings["training"])
    restore = METHODS[training.method].restore
    check_options(load, restore, training.method, options)
    q = restore(Features(bank), settings["q"], **options)
    return Controller(Agent(bank.model, bank.survey, q), arrays, training)


def _numbers(what: str, given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise InvalidType(
            f"{what} must hold only numbers (NaN for a missing reading), but got {brief(given)}."
        )
    return array.astype(float, copy=False)


def _vector(kind: str, given: Any, names: tuple[str, ...], optional: Iterable[str] = ()) -> np.ndarray:
    """Values of one `kind` in the order of `names`, from anything with keys or from a sequence.

    A mapping may leave out the `optional` ones, which are then NaN.
    """
    if hasattr(given, "keys"):
        given = dict.fromkeys(optional, np.nan) | dict(given)
        for name in given:
            if name not in names:
                raise unknown_name(kind, name, names)
        if len(given) < len(names):
            absent = listing(name for name in names if name not in given)
            advice = " Give NaN for one that is missing." if kind == "reading" else ""
            raise InvalidValue(f"The {kind} lacks {absent}.{advice}")
        values = [_numbers(f"The {kind} {name!r}", given[name]) for name in names]
        for name, value in zip(names, values, strict=True):
            if value.size != 1:
                raise InvalidValue(f"The {kind} {name!r} must be one number, but its shape is {value.shape}.")
        return np.array([value.item() for value in values])
    vector = np.atleast_1d(_numbers(f"The {kind}", given))
    if vector.shape != (len(names),):
        got = f"length {len(vector)}" if vector.ndim == 1 else f"shape {vector.shape}"
        raise InvalidValue(
            f"The {kind} must have length {len(names)}, for {listing(names)}, but it has {got}."
        )
    return vector
