"""Santamaría and Ram, "A New Heuristic Approach for Dual Control": a car whose mass is unknown."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import dualwire as dw
from dualwire._agent.agent import Agent
from dualwire._base.compiling import Compiled
from dualwire._methods.cases import configure
from dualwire._methods.cases_loop import Agents, Loop
from dualwire._model.simulator import Decision, Policy, Simulator
from dualwire._trials.results import standard_error
from dualwire._trials.world import World, study
from dualwire.reproduce import _dual_control_figures as draw
from dualwire.reproduce._dual_control_figures import CARS, Drives
from dualwire.reproduce._output import Cell, Table, announce, write_table
from dualwire.reproduce.car import MASSES, optimal_gain, optimal_plan

_MEMORY = 512
"""The car needs fewer cases than this, and half the default memory takes half the time."""
_PAPER_TRIALS = 50
_WINDOW = 10
_PARKED = 0.15
"""How near to the origin a parked car stays, over the last quarter of a trial."""


def run(folder: Path, seed: int, *, replications: int = 36, trials: int = 200, effort: float = 1.0) -> Table:
    """Draw figures 4 to 7 and the learning curves. `effort` is the default learner's."""
    plant = dw.gallery.car()
    cars = [study(plant.replace(params={"mass": mass})).simulator for mass in MASSES]

    announce("Driving each car's optimal policy on both cars")
    known = drive(cars, [_feedback(optimal_gain(mass)) for mass in MASSES])
    for chosen, number in enumerate((4, 5)):
        draw.known_mass(folder / f"dual-control-figure-{number}.png", number, known, chosen)
    best = drive(cars, [_replay(forces) for forces in optimal_plan().forces], paired=True)

    announce(f"Learning with cases: {replications} replications of {trials} trials")
    world = study(plant)
    loop = configure(world, memory=_MEMORY)
    agents, steps, costs = learn(loop, np.random.default_rng(seed), replications, trials)
    agent = world.agent(loop.q)
    learned = drive(cars, [functools.partial(agent.act, agents.learned(i)) for i in range(replications)])
    draw.learned(folder / "dual-control-figure-6.png", learned, best, trials)
    draw.beliefs(folder / "dual-control-figure-7.png", _belief_in_light(world, agent, learned), trials)

    announce("Training the default learner")
    wires = drive(cars, [dw.train(plant, seed=seed, effort=effort, progress=False).predict])
    references = {"optimum": best.cost.mean(), "default learner": wires.cost.mean()}
    draw.trials(folder / "dual-control-trials.png", steps, costs, references)

    write_table(_by_trial(steps, costs), folder / "trials")
    write_table(_by_replication(agents, learned, costs), folder / "replications")
    ends = sorted({min(_PAPER_TRIALS, trials), trials})
    return [
        _row("optimum", best),
        _row("default learner", wires),
        _row(f"cases, after {trials} trials", learned),
        *(_window(steps, costs, end) for end in reversed(ends)),
        *(
            _row(f"{car} car's policy", Drives(*(part[:, [k]] for part in known)))
            for k, car in enumerate(CARS)
        ),
    ]


def learn(
    loop: Loop, rng: np.random.Generator, replications: int, trials: int
) -> tuple[Agents, np.ndarray, np.ndarray]:
    """The agents after `trials` trials, and the steps and the cost of each, as (replication, trial)."""
    records = []
    for latest in loop.run(rng, replications, trials * loop.world.view.ports.horizon, trials):
        agents, record = latest
        records.append((record.cost, record.ended))
    cost, ended = (np.concatenate(part).T for part in zip(*records, strict=True))
    number = ended.cumsum(axis=1) - ended
    steps = np.array([np.bincount(row)[:trials] for row in number])
    return agents, steps, np.array([np.bincount(*rows)[:trials] for rows in zip(number, cost, strict=True)])


def drive(cars: Sequence[Simulator], policies: Sequence[Policy], paired: bool = False) -> Drives:
    """One trial of every policy on every car, or if `paired`, of each on its own car. There is no noise."""

    def trial(car: Simulator, policy: Policy) -> Drives:
        states, memories = [], []

        def act(readings: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
            actions, memory = policy(readings, memory)
            memories.append(memory)
            return actions, memory

        def watch(_: int, now: Decision) -> None:
            states.append(np.where(now.running, now.reading[:, 0], np.nan))

        cost = car.run(act, 1, 0, car.model.plant.horizon, watch)
        position, velocity = np.transpose(states)
        return Drives(position, velocity, cost[0], np.concatenate(memories))

    def stack(parts: list[Drives]) -> Drives:
        return Drives(*map(np.array, zip(*parts, strict=True)))

    chosen = [[policy] for policy in policies] if paired else [list(policies)] * len(cars)
    return stack([stack([trial(car, each) for each in some]) for car, some in zip(cars, chosen, strict=True)])


def _feedback(gain: np.ndarray) -> Policy:
    return lambda readings, _: (-readings @ gain.T, np.zeros((1, 0)))


def _replay(forces: np.ndarray) -> Policy:
    def policy(_: np.ndarray, before: Any) -> tuple[np.ndarray, Any]:
        t = np.zeros((1, 1), int) if before is None else before + 1
        return forces[t], t

    return policy


def _belief_in_light(world: World, agent: Agent, drives: Drives) -> np.ndarray:
    """As (car, replication, decision)."""
    memory = agent.encoder.unpack(drives.memory.reshape(-1, drives.memory.shape[-1]))
    seen = Compiled(lambda memory: world.view(agent.encoder.belief(memory), memory.steps))(memory)
    heavy = seen[:, world.view.names.index("hypothesis 1")]
    return np.reshape(1 - heavy, drives.position.shape)


def _parked(drives: Drives) -> np.ndarray:
    """Whether each trial (car, policy) ends at the origin."""
    last_quarter = np.array_split(drives.position, 4, axis=-1)[-1]
    return np.asarray((abs(last_quarter) <= _PARKED).all(axis=-1))


def _row(name: str, drives: Drives) -> dict[str, Cell]:
    each, parked = drives.cost.mean(axis=0), _parked(drives)
    return {
        "controller": name,
        "cost": each.mean(),
        "standard error": standard_error(each),
        **{f"{car} car": cost for car, cost in zip(CARS, drives.cost.mean(axis=1), strict=True)},
        "steps": np.isfinite(drives.position).sum(axis=-1).mean(),
        "parked": f"{parked.sum()} of {parked.size}",
    }


def _window(steps: np.ndarray, costs: np.ndarray, end: int) -> dict[str, Cell]:
    first = max(end - _WINDOW, 0)
    each = costs[:, first:end].mean(axis=1)
    return {
        "controller": f"cases, in trials {first + 1} to {end}",
        "cost": each.mean(),
        "standard error": standard_error(each),
        "steps": steps[:, first:end].mean(),
    }


def _by_trial(steps: np.ndarray, costs: np.ndarray) -> Table:
    return [
        {"trial": number, "steps": taken.mean(), "cost": paid.mean(), "standard error": standard_error(paid)}
        for number, (taken, paid) in enumerate(zip(steps.T, costs.T, strict=True), 1)
    ]


def _by_replication(agents: Agents, drives: Drives, costs: np.ndarray) -> Table:
    return [
        {
            "replication": i + 1,
            "cases": (agents.cases.used[i] >= 0).sum(),
            "cost in the last trials": costs[i, -_WINDOW:].mean(),
            **{f"{car} car's cost": drives.cost[k, i] for k, car in enumerate(CARS)},
            **{f"{car} car's last position": drives.position[k, i, -1] for k, car in enumerate(CARS)},
        }
        for i in range(len(costs))
    ]
