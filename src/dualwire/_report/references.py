"""Which signal a setpoint or a constraint belongs to. A plant says so only inside its functions."""

import itertools

import jax
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._plant.plant import Plant
from dualwire._report.parts import extent
from dualwire._trials.results import Evaluation, Trajectories

_SAMPLES = 32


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


def levels(found: Trajectories, signal: np.ndarray) -> list[float]:
    """The values of `signal` at which a constraint begins, for constraints that are plain bounds on it."""
    low, high = extent(signal)
    bounds = []
    for values, sign in itertools.product(found.constraints.values(), (1, -1)):
        least, most = extent(signal - sign * values)
        if most - least < 1e-9 * (high - low):
            bounds.append(least)
    return bounds
