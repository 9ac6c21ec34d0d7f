"""A short run of the Python controller, for the exported one to repeat on its target."""

from typing import Any, NamedTuple

import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._export.step import Step
from dualwire._model.chance import Chance
from dualwire._model.simulator import Simulator

TOLERANCE = 1e-3
"""The share of its range by which an exported action may differ from Python's."""
_DECISIONS = 32
_GAP, _OVERRIDE = 5, 9
"""The decisions at which a reading is missing, and before which the action is overridden."""
_TIE = 1e-4
"""Rounding may swap two wires whose ranks differ by this share of their size."""


class Record(NamedTuple):
    """One decision."""

    reading: np.ndarray
    applied: np.ndarray
    action: np.ndarray
    flags: int
    tied: bool


def record(step: Step) -> tuple[list[Record], dict[str, np.ndarray]]:
    """The decisions, in closed loop if there is a plant, and the belief after the last."""
    ports, rng, records = step.ports, np.random.default_rng(0), list[Record]()
    low, high = np.array(ports.low), np.array(ports.high)
    decisions = min(_DECISIONS, ports.horizon) if ports.finite else _DECISIONS
    now: dict[str, Any] = {"memory": step.encoder.blank, "action": np.full(len(low), np.nan, step.real)}

    @Compiled
    def decide(memory: Array, reading: Array, applied: Array) -> dict[str, Any]:
        after = step.decide(memory, reading, applied)
        actions, rank, _ = step.agent._offer(step.learned, after["memory"][None])
        close = rank[0] - rank.min() < _TIE * abs(rank).max()
        apart = (abs(actions[0] - after["action"]) > TOLERANCE / 2 * (high - low)).any(axis=1)
        belief = step.belief(after["memory"]) if step.observer else {}
        return after | {"tied": (close & apart).any(), "belief": belief}

    def policy(readings: np.ndarray, _: object) -> tuple[np.ndarray, None]:
        reading, applied = readings[0].astype(step.real), now["action"]
        if len(records) == _GAP:
            reading[0] = np.nan
        # Mostly the target is told Python's action, so that rounding cannot build up in open loop.
        if len(records) % 4 == 3 and not now["tied"]:
            applied = np.full_like(applied, np.nan)
        now.update(decide(now["memory"], reading, applied))
        records.append(Record(reading, applied, now["action"], int(now["flags"]), bool(now["tied"])))
        if len(records) == _OVERRIDE:
            now["action"] = (0.9 * now["action"] + 0.1 * rng.uniform(low, high)).astype(step.real)
        return now["action"][None].astype(float), None

    if step.observer:
        simulator = Simulator(Chance(step.observer.model), step.observer.filter.survey)
        simulator.run(policy, 1, 0, decisions, lambda *_: None)
    else:
        least, most = step.encoder.settings["met"]
        for _ in range(decisions):
            policy(rng.uniform(least, most, (1, len(ports.inputs))), None)
    return records, now["belief"]
