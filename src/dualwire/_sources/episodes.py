"""A finished controller's episodes on an environment."""

import numpy as np

from dualwire._agent import Agent
from dualwire._q import Learned
from dualwire._results import Evaluation, Trajectories, standard_error
from dualwire._sources.lanes import Lanes

_LONGEST = 10_000
"""An episode is cut here, if the environment states no limit."""
_MOST_RECORDED = 1_000_000


def run(
    lanes: Lanes, agent: Agent, learned: Learned, episodes: int, seed: int, longest: int | None = None
) -> Evaluation:
    """Episode i starts from `reset(seed=seed + i)`, and lasts `longest` decisions at most."""
    ports, longest = agent.encoder.ports, longest or lanes.limit or _LONGEST
    costs, failures, records = [], [], []
    for first in range(0, episodes, lanes.count):
        record, failed = _batch(lanes, agent, learned, seed + first, longest)
        costs.append(np.nansum(record[..., 0], axis=0))
        failures.append(failed)
        if first * longest < _MOST_RECORDED:
            records.append(record)
    length = max(map(len, records))
    padded = [np.pad(r, [(0, length - len(r)), (0, 0), (0, 0)], constant_values=np.nan) for r in records]
    columns = iter(np.concatenate(padded, axis=1)[:, :episodes].T)
    paid, surprised = next(columns), next(columns)
    groups = (dict(zip(names, columns, strict=False)) for names in ports[:3])
    totals = np.concatenate(costs)[:episodes]
    return Evaluation(
        cost=float(totals.mean()),
        stderr=standard_error(totals),
        failure_rate=float(np.concatenate(failures)[:episodes].mean()),
        violations={},
        episodes=episodes,
        costs=totals,
        params={},
        trajectories=Trajectories({}, *groups, {}, {}, {}, {}, paid, surprised, np.arange(length)),  # type: ignore
    )


def _batch(lanes: Lanes, agent: Agent, learned: Learned, seed: int, longest: int) -> tuple[np.ndarray, ...]:
    """One episode in each lane, as (decision, lane, cost and surprise and signals), and which failed."""
    readings, memory, rows, memories = lanes.reset(seed), None, [], []
    running, failed, paid = np.ones(lanes.count, bool), np.zeros(lanes.count, bool), np.zeros(lanes.count)
    for t in range(longest):
        actions, memory = agent.act(learned, readings, memory)
        move = lanes.step(actions, restart=False)
        row = np.column_stack([move.cost, 0 * paid, readings, actions])
        rows.append(np.where(running[:, None], row, np.nan))
        memories.append(memory)
        if move.ended.any():
            # Reaching a goal also terminates. That costs no more than a usual step, or than going on.
            usual = paid / max(t, 1)
            worse = move.cost > np.minimum(usual, usual * longest)
            failed |= running & move.terminal & np.asarray(move.info.get("failed", worse), bool)
        paid, readings, running = paid + move.cost, move.following, running & ~move.ended
        if not running.any():
            break
    record = np.array(rows)
    record[..., 1] += agent.encoder.surprised(agent.encoder.unpack(np.vstack(memories))).reshape(
        len(rows), -1
    )
    return record, failed
