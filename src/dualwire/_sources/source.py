"""What an environment and a log have in common, for a learner."""

import abc
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualwire._agent.agent import Agent
from dualwire._agent.encoder import Encoder, Ports
from dualwire._agent.q import Learned, Stage, Start, Transition
from dualwire._agent.window import Window
from dualwire._base.errors import InvalidValue, whole_number
from dualwire._base.numerics import Array
from dualwire._trials.training import UNCHECKED, Training

type Observe = Callable[[Any, Array], Array]
"""From a belief and the decision's number to observations (episode, feature). It is traced."""
type Act = Callable[[Any, Array, Array], Array]
"""From parameters, observations and one decision's noise to actions (episode, action). It is traced."""
type Gather = Callable[[Any, np.ndarray], Transition]
"""From parameters and noise (decision, ...) to transitions (decision, lane). A gap has a cost of NaN."""


class Source(abc.ABC):
    """Transitions, as an encoder sees them. It is that of `start`, or else a window."""

    lanes = 1
    """The episodes that run side by side."""
    allowance: int
    """The decisions that a learner may take, over all lanes."""

    def __init__(self, ports: Ports, start: Start | None, window: int | None) -> None:
        if start and window is not None:
            raise InvalidValue("window cannot be given with start, which keeps its own filter or window.")
        self.start = start
        self.encoder: Encoder = (
            start.agent.encoder if start else Window(ports, whole_number("window", window or 0, 0))
        )
        self.view, self._met = self.encoder.view, np.full((2, len(ports.inputs)), np.nan)

    @abc.abstractmethod
    def gatherer(self, observe: Observe, act: Act) -> Gather:
        """The function that gives the next transitions. A log gives its own actions, and ignores `act`."""

    @abc.abstractmethod
    def close(self, last: Stage, method: str, effort: float) -> tuple[Agent, Learned, Training]:
        """The controller to keep, and how training ended."""

    def interrupted(self, last: Stage, method: str, effort: float) -> tuple[Agent, Learned, Training]:
        """`close`, after Ctrl-C. No check follows: the source may be a rig that the user wants to stop."""
        unknown, steps = math.nan, round(last.done * self.allowance)
        training = Training(unknown, unknown, unknown, {}, method, steps, effort * last.done, [], [UNCHECKED])
        return self._agent(last), last.learned, training

    def _meet(self, readings: np.ndarray) -> None:
        """Take note of the range of `readings` (row, reading)."""
        both = np.vstack([self._met, np.where(np.isfinite(readings), readings, np.nan)])
        self._met = np.array([np.fmin.reduce(both), np.fmax.reduce(both)])

    def _agent(self, last: Stage) -> Agent:
        encoder = self.encoder
        if isinstance(encoder, Window):
            self._meet(self._met if encoder.settings["met"] is None else encoder.settings["met"])
            encoder = Window(encoder.ports, encoder.depth, np.nan_to_num(self._met))
        return Agent(encoder, last.q)
