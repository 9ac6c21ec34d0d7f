"""Which signal a setpoint or a constraint belongs to. A plant says so only inside its functions."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._plant.plant import Plant
from dualwire._report.parts import extent
from dualwire._trials.results import Evaluation

_SAMPLES = 32
_GRID = np.sinh(np.linspace(-12, 12, 241))
"""Where a bound is sought, in a signal's ranges from its middle: closely nearby, and coarsely far away."""


def targets(plant: Plant, result: Evaluation) -> dict[str, str]:
    """By state, the setpoint at which the cost wants it. A measured disturbance belongs to no state."""
    if not plant.setpoints:
        return {}
    found, count = result.trajectories, min(_SAMPLES, len(result.trajectories.costs))
    x, u, setpoints = (
        np.column_stack([values[:count, 0] for values in group.values()])
        for group in (found.states, found.actions, found.setpoints)
    )
    params = [values[:count] for values in result.params.values()]
    p = np.column_stack([*params, setpoints, u, np.zeros(count)])
    cost, paired = Compiled(jax.vmap(plant.equations.cost)), {}
    for (i, state), (j, name) in itertools.product(enumerate(plant.states), enumerate(plant.setpoints)):
        step = plant.setpoints[name].moments()[1] / 2
        below, at, above = (
            cost(np.where(np.arange(x.shape[1]) == i, setpoints[:, [j]] + shift, x), u, p)
            for shift in (-step, 0.0, step)
        )
        if np.mean((at < below) & (at < above)) > 0.9:
            paired[state] = name
    return paired


@np.errstate(all="ignore")
def bounds(plant: Plant, result: Evaluation) -> dict[tuple[str, str], list[float]]:
    """By "states" or "actions" and a name, where the constraints on that signal alone begin."""
    if not plant.constraints:
        return {}
    found, count = result.trajectories, len(plant.states)
    signals, p = _situations(result)

    def constraints(varied: jax.Array, value: jax.Array, others: jax.Array, p: jax.Array) -> jax.Array:
        xu = jnp.where(varied, value, others)
        return plant.equations.constraints(xu[:count], xu[count:], p)

    swept = Compiled(jax.vmap(jax.vmap(constraints, (None, 0, None, None)), (None, None, 0, 0)))
    keys = [(group, name) for group in ("states", "actions") for name in getattr(plant, group)]
    levels: dict[tuple[str, str], list[float]] = {}
    for column, (group, name) in enumerate(keys):
        varied, (low, high) = np.arange(len(keys)) == column, extent(getattr(found, group)[name])
        grid = (low + high) / 2 + (high - low or abs(high) or 1.0) * _GRID
        if group == "states" and name in plant.angles:
            grid = np.linspace(-np.pi, np.pi, len(_GRID))
        values = swept(varied, grid, signals, p)  # (situation, grid, constraint)
        alone = np.isclose(values, values[0], rtol=1e-9, atol=0, equal_nan=True).all(axis=(0, 1))
        for which in np.flatnonzero(alone):
            for index in _crossings(values[0, :, which]):
                fine = grid[index : index + 2]
                for _ in range(4):
                    fine = np.linspace(fine[0], fine[1], len(grid))
                    broken = swept(varied, fine, signals, p)[0, :, which] > 0
                    fine = fine[max((broken != broken[0]).argmax() - 1, 0) :][:2]
                level = 0.0 if fine[0] <= 0 <= fine[1] else float(fine.mean())
                levels.setdefault((group, name), []).append(level)
    return levels


def _situations(result: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """The states and actions, and `p`, at some of the decisions that were made."""
    found = result.trajectories
    made = np.flatnonzero(~np.isnan(found.surprised))
    at = episode, t = np.divmod(np.random.default_rng(0).choice(made, _SAMPLES), len(found.times))
    signals = [values[at] for group in (found.states, found.actions) for values in group.values()]
    p = [found.params[n][at] if n in found.params else start[episode] for n, start in result.params.items()]
    p += [values[at] for values in found.setpoints.values()]
    p += [values[episode, np.maximum(t - 1, 0)] for values in found.actions.values()]
    return np.column_stack(signals), np.column_stack([*p, t])


def _crossings(values: np.ndarray) -> list[int]:
    """The two places nearest the middle after which `values` cross 0."""
    valid = ~np.isnan(values)
    places = np.flatnonzero(np.diff(values > 0) & valid[:-1] & valid[1:]).tolist()
    return sorted(sorted(places, key=lambda place: abs(place - len(values) // 2))[:2])
