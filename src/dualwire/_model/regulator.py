"""A linear law for the linearised plant, as the place where the wires start."""

import itertools
from typing import NamedTuple

import numpy as np

from dualwire._base.numerics import Array, wrap
from dualwire._model.prober import Prober
from dualwire._model.survey import Survey

_LONGEST = 2000
_RELINEARISATIONS = 3
_UNIT = 0.25
"""The step of the differences, in scales."""


class Regulator(NamedTuple):
    """The law `action + gain @ (z - point)`."""

    point: np.ndarray
    action: np.ndarray
    gain: np.ndarray


@np.errstate(all="ignore")
def regulator(probe: Prober, survey: Survey) -> Regulator | None:
    """LQR about the point where it would itself settle, or None if the numbers overflow."""
    model = probe.model
    count, unit = model.size, _units(probe, survey)
    centre = np.concatenate([model.start_mean @ model.prior, (model.low + model.high) / 2])
    decisions, law = min(4 * model.plant.horizon, _LONGEST), None
    for _ in range(_RELINEARISATIONS):
        dynamics, cost = _approximate(probe, centre, unit, model.plant.finite)
        # By Bryson's rule, a move at its slew limit costs as much as states that are one scale away.
        typical = np.trace(cost[1 : count + 1, 1 : count + 1]) / _UNIT**2
        for index in np.flatnonzero(np.isfinite(model.known.slew)):
            rows, move = np.array([model.count + model.known.last[index], count + index]), np.zeros(len(cost))
            move[rows + 1], move[0] = unit[rows] * [-1, 1], np.diff(centre[rows])[0]
            cost += typical * np.outer(move, move) / model.known.slew[index] ** 2
        feedback = _riccati(dynamics, cost, decisions) if np.isfinite(cost).all() else None
        if feedback is None or not np.isfinite(feedback).all():
            break
        gain = unit[count:, None] * feedback[:, 1:] / unit[:count]
        law = Regulator(centre[:count], centre[count:] + unit[count:] * feedback[:, 0], gain)
        closed_loop = dynamics @ np.vstack([np.eye(count + 1), feedback])
        settled = np.linalg.matrix_power(closed_loop, decisions // 4)[:, 0]
        centre = centre + unit * np.concatenate([settled[1:], feedback @ settled])
        margin = unit[count:]
        centre[count:] = np.clip(centre[count:], model.low + margin, model.high - margin)
        centre[:count] = np.clip(centre[:count], model.floor, model.ceiling)
    return law


@np.errstate(all="ignore")
def is_lqr(probe: Prober, survey: Survey, law: Regulator) -> bool:
    """Whether the cost is curved in the states, and the law answers to them. If not, it is no regulator."""
    model, unit = probe.model, _units(probe, survey)
    cost = _approximate(probe, np.concatenate([law.point, law.action]), unit, model.plant.finite)[1]
    answer = law.gain[:, : model.count] * unit[: model.count] / unit[model.size :, None]
    return bool(
        cost.diagonal()[1 : model.count + 1].max() > 1e-6 * abs(cost).max() and abs(answer).max() > 1e-9
    )


def _units(probe: Prober, survey: Survey) -> Array:
    return _UNIT * np.concatenate([survey.scale, (probe.model.high - probe.model.low) / 4])


def _approximate(
    probe: Prober, centre: np.ndarray, unit: np.ndarray, finite: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Linear dynamics and a convex quadratic cost of (1, variables, actions), in steps of `unit`.

    They are differences around `centre`, averaged over the hypotheses.
    """
    model, size = probe.model, len(centre)
    count, eye = model.size, np.eye(size)
    pairs = np.array(list(itertools.combinations(range(size), 2))).T
    diagonals = eye[pairs[0]] + eye[pairs[1]]
    points = centre[:, None] + unit[:, None] * np.vstack([np.zeros(size), eye, -eye, diagonals, -diagonals]).T
    z = wrap(points[:count], model.angles)
    moved, values = np.zeros_like(z), np.zeros(z.shape[1])
    for picks, chance in zip(model.picks.T, model.prior, strict=True):
        outputs = probe(z, np.repeat(picks[:, None], z.shape[1], axis=1), points[count:])
        moved += chance * wrap(outputs.moved - centre[:count, None], model.angles) / unit[:count, None]
        values += chance * (outputs.cost + finite * outputs.final_cost / model.plant.horizon)

    dynamics = np.zeros((count + 1, size + 1))
    dynamics[0, 0], dynamics[1:, 0] = 1.0, moved[:, 0]
    dynamics[1:, 1:] = (moved[:, 1 : size + 1] - moved[:, size + 1 : 2 * size + 1]) / 2

    up, down, both = np.split(values[1:] - values[0], [size, 2 * size])
    hessian = np.diag(up + down)
    mixed = (both.reshape(2, -1).sum(axis=0) - (up + down)[pairs].sum(axis=0)) / 2
    hessian[pairs[0], pairs[1]] = hessian[pairs[1], pairs[0]] = mixed
    cost = np.full((size + 1, size + 1), np.nan)
    if np.isfinite(hessian).all():
        curvatures, axes = np.linalg.eigh(hessian)
        cost[1:, 1:] = axes * np.maximum(curvatures, 1e-9 * abs(curvatures).max() + 1e-300) @ axes.T
        cost[0, 0], cost[0, 1:], cost[1:, 0] = 0.0, (up - down) / 2, (up - down) / 2
    return dynamics, cost


def _riccati(dynamics: np.ndarray, cost: np.ndarray, decisions: int) -> np.ndarray | None:
    """The feedback on (1, variables) with `decisions` to go."""
    count = len(dynamics)
    value = np.zeros((count, count))
    for _ in range(decisions):
        q = cost + dynamics.T @ value @ dynamics
        try:
            feedback = -np.linalg.solve(q[count:, count:], q[count:, :count])
        except np.linalg.LinAlgError:
            return None
        value = q[:count, :count] + q[:count, count:] @ feedback
        value = (value + value.T) / 2
    return feedback
