"""A finished controller's episodes on an environment."""

from typing import NamedTuple

import numpy as np

from dualwire._agent.agent import Agent
from dualwire._agent.q import Learned
from dualwire._sources.lanes import Lanes
from dualwire._trials.results import Evaluation, Trajectories, recordable, standard_error

_LONGEST = 10_000
"""An episode is cut here, unless the environment states a longer limit."""


class Batch(NamedTuple):
    """One episode in each lane. Signals are (decision, lane, ...), and NaN once the episode is over."""

    costs: np.ndarray
    readings: np.ndarray
    actions: np.ndarray
    memories: np.ndarray
    constraints: dict[str, np.ndarray]
    """Those of a plant that `to_gym` has made an environment."""
    failed: np.ndarray
    finished: np.ndarray
    """Whether the environment itself ended the episode."""


def run(lanes: Lanes, agent: Agent, learned: Learned, episodes: int, seed: int) -> Evaluation:
    """Episode i starts from `reset(seed=seed + i)`."""
    totals, failed, made, broken, records = [], [], 0, dict[str, int](), []
    encoder, longest = agent.encoder, max(lanes.horizon, _LONGEST)
    width = len(encoder.ports.inputs) + len(encoder.ports.actions)
    for first in range(0, episodes, lanes.count):
        found, wanted = batch(lanes, agent, learned, seed + first, longest), slice(episodes - first)
        totals.append(np.nansum(found.costs[:, wanted], axis=0))
        failed.append(found.failed[wanted])
        made += int(np.isfinite(found.costs[:, wanted]).sum())
        broken = {
            name: broken.get(name, 0) + int((v[:, wanted] > 0).sum()) for name, v in found.constraints.items()
        }
        if first < recordable(max(lanes.horizon, len(found.costs)), width):
            surprised = encoder.surprised(encoder.unpack(np.concatenate(found.memories)))
            columns = found.costs, 0 * found.costs + surprised.reshape(found.costs.shape)
            records.append(np.dstack([*columns, found.readings, found.actions])[:, wanted])

    length, costs = max(map(len, records)), np.concatenate(totals)
    padded = [np.pad(r, [(0, length - len(r)), (0, 0), (0, 0)], constant_values=np.nan) for r in records]
    signals = iter(np.concatenate(padded, axis=1).T)
    paid, surprised = next(signals), next(signals)
    readings, setpoints, actions = (dict(zip(names, signals, strict=False)) for names in encoder.ports[:3])
    return Evaluation(
        cost=float(costs.mean()),
        stderr=standard_error(costs),
        failure_rate=float(np.concatenate(failed).mean()),
        violations={name: float(count / made) for name, count in broken.items()},
        episodes=episodes,
        costs=costs,
        params={},
        trajectories=Trajectories(
            {}, readings, setpoints, actions, {}, {}, {}, {}, paid, surprised, np.arange(length)
        ),
    )


def batch(lanes: Lanes, agent: Agent, learned: Learned, seed: int, longest: int) -> Batch:
    """The episodes from `reset(seed=seed)`, for `longest` decisions at most."""
    readings, memory, rows, constraints = lanes.reset(seed), None, [], []
    running, failed, paid = np.ones(lanes.count, bool), np.zeros(lanes.count, bool), np.zeros(lanes.count)
    for t in range(longest):
        actions, memory = agent.act(learned, readings, memory)
        move, blank = lanes.step(actions, restart=False), np.where(running, 0.0, np.nan)
        rows.append((move.cost + blank, *(part + blank[:, None] for part in (readings, actions, memory))))
        constraints.append({name: move.info["constraints"][name] + blank for name in lanes.constraints})
        if move.ended.any():
            # Reaching a goal also terminates. That costs no more than a usual step, or than going on.
            usual = paid / max(t, 1)
            worse = move.cost > np.minimum(usual, usual * lanes.horizon)
            failed |= running & move.terminal & np.asarray(move.info.get("failed", worse), bool)
        paid, readings, running = paid + move.cost, move.following, running & ~move.ended
        if not running.any():
            break
    values = {name: np.array([each[name] for each in constraints]) for name in constraints[0]}
    return Batch._make([*map(np.array, zip(*rows, strict=True)), values, failed, ~running])
