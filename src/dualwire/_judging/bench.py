"""Contenders run on one plant's draws, with everything recorded."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualwire._agent.agent import Agent
from dualwire._agent.encoder import Ports
from dualwire._agent.observer import Observer
from dualwire._agent.q import Learned
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._belief.estimates import moments
from dualwire._distributions import Distribution
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.simulator import Decision, Simulator
from dualwire._model.survey import survey
from dualwire._plant.plant import Plant
from dualwire._trials.results import Evaluation, Trajectories, recordable, standard_error


class Contender(NamedTuple):
    """A controller or a baseline."""

    agent: Agent
    learned: Learned
    ports: Ports
    """The order of its readings, setpoints and actions."""
    tell: Callable[[Array, Array], Array] | None = None
    """What an oracle is told after the setpoints, from the true `z` and picks."""


class Bench:
    """One plant, surveyed and compiled once for any number of contenders."""

    def __init__(self, plant: Plant) -> None:
        self.plant, self.model = plant, Model(plant)
        self.probe = Prober(self.model)
        self.survey = survey(self.probe)
        self._simulator, self._params = Simulator(self.probe.chance, self.survey), Compiled(self.model.params)

    @np.errstate(all="ignore")
    def run(self, contender: Contender, episodes: int, seed: int, *, beliefs: bool = False) -> Evaluation:
        """The contender's episodes, with its `beliefs` if they are wanted."""
        plant, model, agent, own = self.plant, self.model, contender.agent, contender.ports
        encoder = agent.encoder
        inputs = [*plant.readings, *plant.setpoints]
        reading_order = [inputs.index(name) for name in own.inputs]
        action_order = [own.actions.index(name) for name in plant.actions]
        constraints = plant.equations.constraint_names
        # Every contender keeps the same episodes, so each counts the belief's means and spreads.
        width = 3 * (model.count + len(model.choices)) + len(inputs) + len(plant.actions) + len(constraints)
        kept, memory = min(episodes, recordable(plant.horizon, width)), encoder.blank

        def policy(readings: np.ndarray, before: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            nonlocal memory
            told = np.hstack([readings[:, reading_order], readings[:, len(inputs) :]])
            actions, memory = agent.act(contender.learned, told, before)
            return actions[:, action_order], memory

        broken, made, failed = np.zeros(len(constraints)), np.zeros(episodes), np.zeros(episodes, bool)
        starts: dict[str, np.ndarray] = {}
        records: dict[str, dict[str, np.ndarray]] = {}

        def watch(t: int, now: Decision) -> None:
            params = dict(zip(plant.params, self._params(now.z, now.picks), strict=True))
            believed = {}
            if beliefs and isinstance(encoder, Observer):
                believed = moments(encoder.filter, encoder.reported(memory[:kept]))
            groups = {
                "states": zip(plant.states, now.z[len(model.unknowns) :], strict=False),
                "readings": zip(plant.readings, now.reading, strict=False),
                "setpoints": zip(plant.setpoints, now.reading[len(plant.readings) :], strict=True),
                "actions": zip(plant.actions, now.action, strict=True),
                "params": [(n, params[n]) for n, d in plant.params.items() if isinstance(d, Distribution)],
                "constraints": zip(constraints, now.constraints, strict=True),
                "estimates": [(name, mean) for name, (mean, _) in believed.items()],
                "sds": [(name, sd) for name, (_, sd) in believed.items()],
                "": [("costs", now.cost), ("surprised", encoder.surprised(encoder.unpack(memory)))],
            }
            for group, signals in groups.items():
                record = records.setdefault(group, {})
                for name, signal in signals:
                    if t == 0:
                        record[name] = np.empty((kept, plant.horizon), order="F")
                    record[name][:, t] = np.where(now.running[:kept], signal[:kept], np.nan)
            if t == 0:
                starts.update(params)
            broken[:] += (now.constraints > 0).sum(axis=1)
            made[:] += now.running
            failed[:] = now.failed

        totals = self._simulator.run(policy, episodes, seed, plant.horizon, watch, contender.tell)
        plain = records.pop("")
        return Evaluation(
            cost=float(totals.mean()),
            stderr=standard_error(totals),
            failure_rate=float(failed.mean()),
            violations=dict(zip(constraints, (broken / made.sum()).tolist(), strict=True)),
            episodes=episodes,
            costs=totals,
            params=starts,
            trajectories=Trajectories(
                **records,
                costs=plain["costs"],
                surprised=plain["surprised"],
                times=plant.dt * np.arange(plant.horizon),
            ),
        )
