"""The best control of the gallery's car, whose dynamics are linear and whose cost is p² + a²."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_discrete_are, toeplitz
from scipy.optimize import lsq_linear

from dualwire._base.compiling import Compiled
from dualwire.gallery import car

MASSES = (1.0, 5.0)


class Optimum(NamedTuple):
    """The best that a controller can do without being told the mass. The first axis is the mass."""

    costs: np.ndarray
    forces: np.ndarray


def linear_model(mass: float) -> tuple[np.ndarray, np.ndarray]:
    """A and B in x' = A x + B a, for x = (position, velocity)."""
    jump = Compiled(car().equations.jump)
    both = np.column_stack([jump(unit[:2], unit[2:], np.array([mass])) for unit in np.eye(3)])
    return both[:, :2], both[:, 2:]


def optimal_gain(mass: float) -> np.ndarray:
    """K (1, 2) in a = −K x, the optimal policy for a known mass. From the start, no bound binds."""
    a, b = linear_model(mass)
    value = solve_discrete_are(a, b, np.diag([1.0, 0.0]), np.eye(1))
    return np.linalg.solve(1 + b.T @ value @ b, b.T @ value @ a)


def optimal_plan() -> Optimum:
    """The exact solution of the dual-control problem.

    Any force reveals the mass, so the first force is shared and the rest are chosen for each mass.
    Positions are linear in the forces and the cost is a sum of squares: one bounded least-squares
    problem. Its solution stays within the car's limits.
    """
    decisions, blocks = car().horizon, []
    for a, b in map(linear_model, MASSES):
        response = [0.0, *((np.linalg.matrix_power(a, age) @ b)[0, 0] for age in range(decisions - 1))]
        # For each mass the residuals are the positions, which start at 1, and then the forces.
        blocks.append(np.vstack([toeplitz(response, np.zeros(decisions)), np.eye(decisions)]))
    first = np.vstack([block[:, :1] for block in blocks])
    rest = block_diag(*(block[:, 1:] for block in blocks))
    offset = np.tile(np.repeat([1.0, 0.0], decisions), len(MASSES))
    best = lsq_linear(np.hstack([first, rest]), -offset, bounds=(-1.0, 1.0), method="bvls")
    residuals = best.fun.reshape(len(MASSES), 2 * decisions)
    return Optimum((residuals**2).sum(axis=1), residuals[:, decisions:])


def optimum() -> float:
    """The lowest mean cost that any controller can reach."""
    return float(optimal_plan().costs.mean())
