"""The learned Q along each action, at a few decisions of one recorded episode."""

from typing import NamedTuple

import numpy as np

from dualwire._controller import Controller
from dualwire._evaluate import contender
from dualwire._report.parts import extent
from dualwire._trials.results import Evaluation

_POINTS = 120
_MARGIN, _NARROWEST = 0.25, 1e-3
"""A slice goes beyond the wires by this share of their spread, and by at least this share of the bounds."""


class Slice(NamedTuple):
    """Q along one action, with the others as they were chosen. Each array holds actions and then costs."""

    action: str
    decision: int
    curve: np.ndarray
    wires: np.ndarray
    chosen: np.ndarray
    agreed: bool
    """Whether the wires are at practically one value of the action."""


def slices(controller: Controller, result: Evaluation, episode: int) -> list[Slice]:
    """At the first decision, soon after it, and once the belief has had time to settle."""
    (agent, learned, ports, _), found = contender(controller), result.trajectories
    signals = {**found.readings, **found.setpoints}
    readings = np.column_stack([signals[name][episode] for name in ports.inputs])
    length = int(np.isfinite(found.surprised[episode]).sum())
    decisions = {0, min(length // 5, 5), min(length // 2, 50)}

    memory, made = None, []
    for t in range(max(decisions) + 1):
        # The step is compiled already for a batch of this size, and compiling takes longer than the waste.
        actions, memory = agent.act(learned, np.tile(readings[t], (result.episodes, 1)), memory)
        if t in decisions:
            wires, rank, level = (part[0] for part in agent.offer(learned, memory[:1]))
            costs = level + rank
            for column, (name, *bounds) in enumerate(zip(ports.actions, ports.low, ports.high, strict=True)):
                (least, most), (low, high) = extent(wires[:, column]), bounds
                margin = max(_MARGIN * (most - least), _NARROWEST * (high - low))
                sweep = np.linspace(max(least - margin, low), min(most + margin, high), _POINTS)
                values = np.sort([*sweep, *wires[:, column]])
                tried = np.where(np.arange(len(ports.actions)) == column, values[:, None], actions[0])
                curve = np.array([values, agent.at(learned, memory[[0] * len(values)], tried)])
                chosen = np.array([actions[0, column], costs.min()])
                agreed = most - least < _NARROWEST * (high - low)
                made.append(Slice(name, t, curve, np.array([wires[:, column], costs]), chosen, agreed))
    return sorted(made, key=lambda each: ports.actions.index(each.action))
