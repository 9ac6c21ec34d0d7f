"""The baselines that `dw.compare` derives, beside the same ideas worked out in NumPy.

    python benchmarks/baselines.py [NAME ...]

Both run on the reference problem's own simulator, on the same draws.
"""

import copy
import functools
from typing import Any

import numpy as np
from harness import heading, parser, row
from problems import PROBLEMS, Predict
from problems.beacon import GOAL_SD, hinted
from problems.problem import Array

from dualwire._baselines import baselines


def lqr_move(y: Array, gain: Array | float, decisions: int, bound: float) -> Array:
    """The first of so many moves that minimise y² + 0.1·u², where y' = y + gain·u."""
    value = 0 * y
    for _ in range(decisions - 1):
        value = 1 + 0.1 * value / (0.1 + value * gain**2)
    return np.clip(-value * gain * y / (0.1 + value * gain**2), -bound, bound)


def gain_policy(problem: Any, told: bool) -> Predict:
    def predict(readings: Array, state: Any) -> tuple[Array, Any]:
        y = readings[:, :1]
        t, mean, variance, last_y, last_u = state or (0, 0.01, 1.0, y, 0 * y)
        mean, variance = problem.learn(mean, variance, last_u, y - last_y)
        u = lqr_move(y, readings[:, 1:] if told else mean, problem.horizon - t, problem.bound)
        return u, (t + 1, mean, variance, y, u)

    return predict


def beacon_policy(problem: Any, told: bool) -> Predict:
    def predict(readings: Array, state: Any) -> tuple[Array, Any]:
        t, *belief = state or (0, 0.0, GOAL_SD**2)
        mean, variance = hinted(*belief, readings[:, :1], readings[:, 1:2])
        goal = GOAL_SD * readings[:, 2:] if told else mean
        u = lqr_move(readings[:, :1] - goal, 1.0, problem.horizon - t, problem.bound)
        return u, (t + 1, mean, variance)

    return predict


POLICIES = {"unknown-gain": (gain_policy, 1.0), "beacon": (beacon_policy, GOAL_SD)}
"""With the standard deviation of the unknown."""


def telling(problem: Any, sd: float) -> Any:
    """The problem with its unknown as a last reading, in standard deviations."""
    told = copy.copy(problem)
    told.read = lambda x, rng: np.hstack([problem.read(x, rng), x[:, -1:] / sd])
    return told


def main() -> None:
    args = parser(__doc__, POLICIES).parse_args()
    heading("problem", "baseline", "cost", "in NumPy", "ratio")
    for name in args.names:
        problem, (policy, sd) = PROBLEMS[name], POLICIES[name]
        derived = baselines(problem.plant(), progress=False)
        for kind, task in {"adaptive": problem, "oracle": telling(problem, sd)}.items():
            cost = task.cost(functools.partial(derived[kind].agent.act, derived[kind].learned))
            reference = task.cost(policy(problem, kind == "oracle"))
            row(name, kind, f"{cost:.4g}", f"{reference:.4g}", f"{cost / reference:.3f}")


if __name__ == "__main__":
    main()
