"""The trained controller, as users hold it."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dualwire import _store
from dualwire._agent import saved
from dualwire._agent.agent import Agent
from dualwire._agent.observer import Observer
from dualwire._agent.q import Learned
from dualwire._agent.window import Window
from dualwire._base.compiling import prepared
from dualwire._base.errors import InvalidType, InvalidValue, UnknownName, brief, listing, unknown_name
from dualwire._base.files import StrPath
from dualwire._base.options import check_options
from dualwire._base.typed import typed
from dualwire._belief.belief import Belief
from dualwire._belief.estimates import Estimates
from dualwire._methods import METHODS
from dualwire._model.model import Model
from dualwire._plant.plant import Plant
from dualwire._trials.training import Training


class Controller:
    """A filter or a window, and a Q over what it holds. `dw.train` and `dw.load` make one."""

    def __init__(self, agent: Agent, learned: Learned, training: Training) -> None:
        self.training = training
        """How training ended."""
        self._agent, self._learned = agent, learned
        self._encoder, self._ports = agent.encoder, agent.encoder.ports
        self._inputs = self._ports.inputs
        self._plant = agent.encoder.model.plant if isinstance(agent.encoder, Observer) else None
        self.reset()
        # Nothing is left to compile inside a control loop. As constants, the weights need no handing over.
        size, self._end = len(self._encoder.blank), self._ports.horizon if self._ports.finite else np.inf
        both = np.concatenate([self._encoder.blank, np.zeros(len(self._inputs))])
        # Each further argument would add a tenth to the time of a decision.
        self._step = prepared(lambda both: agent.decide(learned, both[None, :size], both[None, size:]), both)
        self._step(both)
        if self._plant is not None:
            _ = self.belief

    def reset(self) -> None:
        """Go back to the prior, and to the first decision."""
        self._memory = self._encoder.blank[None]

    def step(self, reading: Any, applied: Any = None) -> np.ndarray:
        """Take in a reading, and return the actions in declared order.

        `reading` holds the sensors and then the setpoints, by name or in order. NaN is a missing reading or
        an unchanged setpoint, which a mapping may also leave out. `applied` is the last action as it was
        really applied, if something overrode it. On the first step, it gives a bumpless start.
        """
        values, memory = _vector("reading", reading, self._inputs, self._ports.setpoints), self._memory
        made = self._encoder.steps(memory)[0]
        if made >= self._end or (made == 0 and math.isnan(sum(values.tolist()))):
            self._require_ready(memory, values[None], "Call reset() to begin another episode.")
        if applied is not None:
            actions = _vector("applied action", applied, self._ports.actions, self._ports.actions)
            if np.isinf(actions).any():
                raise InvalidValue(
                    f"applied must be finite, or NaN where nothing changed it, but got {actions}."
                )
            memory = self._encoder.overridden(memory, actions)
        self._memory = self._step(np.concatenate((memory[0], values)))
        action: np.ndarray = self._encoder.actions(self._memory)[0]
        return action

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions for one reading or a batch (episode, reading), and the `state` to pass in next time.

        This is the Stable-Baselines3 protocol. Episodes begin at the prior if `state` is None, or where
        `episode_start` is true. The actions are always deterministic, and `step`'s belief is left alone.
        """
        names, blank = self._inputs, self._encoder.blank
        named = hasattr(observation, "keys")
        values = (
            _vector("reading", observation, names, self._ports.setpoints)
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
    def plant(self) -> Plant:
        """The plant that it was trained on."""
        return self._observer("plant").model.plant

    @property
    def belief(self) -> Estimates:
        """The estimates of the states and unknowns as of the latest reading, by name."""
        observer = self._observer("belief")
        return Estimates(observer.filter, Belief(*(part[..., 0] for part in observer.reported(self._memory))))

    @property
    def surprised(self) -> bool:
        """Whether the latest readings don't fit the plant as declared or, without one, those of training."""
        return bool(self._encoder.surprised(self._encoder.unpack(self._memory))[0])

    @property
    def out_of_range(self) -> tuple[str, ...]:
        """The setpoints that are outside their declared range. They are followed a little way beyond it."""
        if not self._ports.setpoints:
            return ()
        known = self._encoder.unpack(self._memory).belief.known[:, 0]
        low, high = self._observer("setpoints").model.known.usual
        return tuple(
            name for i, name in enumerate(self._ports.setpoints) if not low[i] <= known[i] <= high[i]
        )

    @property
    def wires(self) -> tuple[np.ndarray, np.ndarray]:
        """The wires at the present belief: their actions (wire, action), and their costs to go (wire,)."""
        actions, rank, level = self._agent.offer(self._learned, self._memory)
        return actions[0].copy(), level[0] + rank[0]

    def q(self, action: Any) -> float:
        """The learned cost to go of `action` at the present belief, discounted and with penalties.

        Between wires it is only an interpolation.
        """
        values = _vector("action", action, self._ports.actions)
        if not np.isfinite(values).all():
            raise InvalidValue(f"The action must be finite, but got {values}.")
        return float(self._agent.at(self._learned, self._memory, values[None])[0])

    def save(self, path: StrPath) -> None:
        """Write the controller to one file, without its belief. A failure leaves an old file whole."""
        _store.write(path, self._plant, self._learned, self._settings())

    def __repr__(self) -> str:
        return f"Controller({listing(self._inputs)} -> {listing(self._ports.actions)}; {self.training})"

    def _settings(self) -> dict[str, Any]:
        training = dataclasses.asdict(self.training)
        return {"q": self._agent.q.settings, **self._encoder.settings, "training": training}

    def _observer(self, wanted: str) -> Observer:
        if not isinstance(self._encoder, Observer):
            raise UnknownName(f"This controller has no {wanted}: it was trained on an environment or a log.")
        return self._encoder

    def _require_ready(self, memory: np.ndarray, readings: np.ndarray, advice: str) -> None:
        steps = self._encoder.steps(memory)
        if self._ports.setpoints and not steps.all():
            absent = np.isnan(readings[steps == 0, len(self._ports.readings) :]).any(axis=0)
            if absent.any():
                names = listing(itertools.compress(self._ports.setpoints, absent))
                raise InvalidValue(
                    f"The setpoint {names} was never given. The first reading needs every setpoint."
                )
        if self._ports.finite and (steps >= self._ports.horizon).any():
            raise InvalidValue(
                f"The task is finite, and ended at its horizon of {self._ports.horizon}. {advice}"
            )


def load(path: StrPath, plant: Plant | None = None, **options: Any) -> Controller:
    """The controller saved at `path`. `plant` must be the one that it was trained on, if it had one.

    A file holds no code, so an option of `train` that was a function must be given again.
    """
    return _restore(path, _store.read(path, plant), plant, options)


def to_bytes(controller: Controller) -> bytes:
    """What `save` would write."""
    return _store.encode(controller._plant, controller._learned, controller._settings())


def from_bytes(content: bytes, plant: Plant) -> Controller:
    """`load`, for a file that holds `content`."""
    name = "The controller's file"
    return _restore(name, _store.decode(content, plant, name), plant, {})


def _restore(
    path: StrPath, contents: _store.Contents, plant: Plant | None, options: dict[str, Any]
) -> Controller:
    arrays, settings = contents
    with _store.interpreting(path):
        encoder = (
            Window.restore(settings)
            if plant is None
            else Observer(Model(plant), saved.survey_of(settings["survey"]))
        )
        training = typed(Training, settings["training"])
        restore = METHODS[training.method].restore
        check_options(load, restore, training.method, options)
        agent = Agent(encoder, restore(encoder.view, settings["q"], **options))
        saved.check_shapes(agent, arrays)
        return Controller(agent, arrays, training)


def require_controller(name: str, given: object) -> Controller:
    """`given`, if it is a controller."""
    if not isinstance(given, Controller):
        raise InvalidType(f"{name} must be what dw.train or dw.load gives, but got {brief(given)}.")
    return given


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
