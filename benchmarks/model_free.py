"""Learning without a model: Gymnasium environments, and logs of the pendulum.

    python benchmarks/model_free.py [NAME ...] [--seeds 3] [--results FOLDER]

A return is the mean over the reset seeds 1000 to 1099. MuJoCo needs `pip install mujoco imageio`.
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import pandas
from harness import each, heading, parser, row, timed_training

import dualwire as dw

STEPS = {
    "Pendulum-v1": 10_000,
    "MountainCarContinuous-v0": 30_000,
    "InvertedPendulum-v5": 20_000,
    "InvertedDoublePendulum-v5": 40_000,
    "Reacher-v5": 60_000,
    "Hopper-v5": 500_000,
    "HalfCheetah-v5": 500_000,
}
EPISODES, FIRST_SEED, ROWS = 100, 1000, 50_000

type Policy = Callable[[np.ndarray, np.random.Generator], float]


def at_random(_: np.ndarray, rng: np.random.Generator) -> float:
    return rng.uniform(-2, 2)


def mediocre(reading: np.ndarray, rng: np.random.Generator) -> float:
    """Pumps energy in gently, and catches the pendulum near the top."""
    cos, sin, speed = reading
    torque = -8 * sin - 1.5 * speed if cos > 0.9 else 0.15 * speed * (15 * (1 - cos) - speed**2 / 2)
    return float(np.clip(torque, -1.2, 1.2) + 0.1 * rng.standard_normal())


LOGS = {"random-log": at_random, "narrow-log": mediocre}


def pendulum_runs(policy: Policy, seeds: range) -> pandas.DataFrame:
    env, rng, rows = gymnasium.make("Pendulum-v1"), np.random.default_rng(seeds[0]), []
    for seed in seeds:
        reading, over = env.reset(seed=seed)[0], False
        while not over:
            torque = policy(reading, rng)
            following, reward, _, over, _ = env.step(np.float32([torque]))
            rows.append((seed, *reading, torque, -reward))
            reading = following
    return pandas.DataFrame(rows, columns=["run", "cos", "sin", "speed", "torque", "cost"])


def run(name: str, seed: int) -> dict[str, Any]:
    if name in STEPS:
        controller, took = timed_training(name, steps=STEPS[name], seed=seed)
        return {"return": -dw.evaluate(controller, name, EPISODES, FIRST_SEED).cost, **took}
    first = 10_000 * (seed + 1)
    table = pendulum_runs(LOGS[name], range(first, first + ROWS // 200))
    log = dw.read_log(table, ["cos", "sin", "speed"], {"torque": (-2, 2)}, "cost", episode="run")
    controller, took = timed_training(log, seed=seed)
    logged = pendulum_runs(LOGS[name], range(FIRST_SEED, FIRST_SEED + EPISODES))
    found = dw.evaluate(controller, "Pendulum-v1", EPISODES, FIRST_SEED)
    return {"return": -found.cost, "logged": -logged.cost.sum() / EPISODES, **took}


def main() -> None:
    args = parser(__doc__, [*STEPS, *LOGS]).parse_args()
    heading("source", "steps", "return, by seed", "the log's own", "seconds")
    for name in args.names:
        runs = [args.results.apart(f"{name} {seed}", run, name, seed) for seed in range(args.seeds)]
        logged = f"{runs[0]['logged']:.0f}" if name in LOGS else ""
        returns = each((one["return"] for one in runs), ".5g")
        row(name, f"{STEPS.get(name, ROWS):,}", returns, logged, f"{runs[0]['seconds']:.0f}")


if __name__ == "__main__":
    main()
