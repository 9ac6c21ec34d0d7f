"""Learning without a model: Gymnasium environments, and logs of the pendulum.

    python benchmarks/model_free.py [NAME ...] [--seeds 3] [--peer PYTHON] [--results FOLDER]

A return is the mean over the reset seeds 1000 to 1099. MuJoCo needs `pip install mujoco imageio`.
`--peer` is an interpreter that can run `peer_sac.py`. On the pendulum, SAC is tuned and runs until it reaches
the goal. On the hopper and the cheetah it gets 15 minutes, with one seed, and elsewhere as long as we took.
"""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pandas
from harness import Results, each, heading, parser, row, timed_training

import dualwire as dw

STEPS = {
    "Pendulum-v1": 10_000,
    "MountainCarContinuous-v0": 30_000,
    "InvertedPendulum-v5": 20_000,
    "InvertedDoublePendulum-v5": 40_000,
    "Reacher-v5": 80_000,
    "Hopper-v5": 300_000,
    "HalfCheetah-v5": 300_000,
}
EPISODES, FIRST_SEED, ROWS = 100, 1000, 50_000
LONG, LONG_SECONDS = ("Hopper-v5", "HalfCheetah-v5"), 900
GOAL, PATIENCE = -153, 45
TUNINGS = [
    {
        "learning_rate": rate,
        "gamma": gamma,
        "batch_size": batch,
        "tau": tau,
        "policy_kwargs": {"net_arch": [64, 64]},
    }
    | {"train_freq": 8, "gradient_steps": 8}
    for rate, gamma, batch, tau in [
        (3e-3, 0.98, 128, 0.005),
        (3e-3, 0.99, 128, 0.02),
        (1e-2, 0.98, 256, 0.02),
        (1e-3, 0.99, 256, 0.02),
    ]
]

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


def sac(python: str, name: str, seed: int, seconds: float, *options: object) -> list[dict[str, float]]:
    command = [
        python,
        Path(__file__).with_name("peer_sac.py"),
        name,
        "--seed",
        seed,
        "--seconds",
        seconds,
        *options,
    ]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def tuned_sac(results: Results, python: str, seed: int) -> dict[str, float]:
    """Where SAC first reaches the pendulum's goal, or else its best, with the best settings for seed 0."""

    def attempt(index: int, seed: int) -> dict[str, float]:
        options = "--settings", json.dumps(TUNINGS[index]), f"--goal={GOAL}", "--every", 2000
        curve = results.known(
            f"SAC tuning {index} {seed}", sac, python, "Pendulum-v1", seed, PATIENCE, *options
        )
        return max(curve, key=lambda point: point["return"])

    tried = [attempt(index, 0) for index in range(len(TUNINGS))]
    order = [(-min(point["return"], GOAL), point["seconds"]) for point in tried]
    return attempt(order.index(min(order)), seed)


def peer(results: Results, python: str, name: str, seed: int, seconds: float) -> dict[str, float]:
    if name == "Pendulum-v1":
        return tuned_sac(results, python, seed)
    seconds = LONG_SECONDS if name in LONG else seconds
    return results.known(f"SAC {name} {seed}", sac, python, name, seed, seconds)[-1]


def main() -> None:
    arguments = parser(__doc__, [*STEPS, *LOGS])
    arguments.add_argument("--peer")
    args = arguments.parse_args()
    heading("source", "learner", "steps", "return, by seed", "seconds")
    for name in args.names:
        seeds = range(1 if name in LONG else args.seeds)
        ours = [args.results.apart(f"{name} {seed}", run, name, seed) for seed in seeds]
        rows = {"dualwire": [one | {"steps": STEPS.get(name, ROWS)} for one in ours]}
        if args.peer and name in STEPS:
            rows["SAC"] = [peer(args.results, args.peer, name, n, ours[n]["seconds"]) for n in seeds]
        for learner, runs in rows.items():
            forms = {"steps": ",", "return": ".5g", "seconds": ".0f"}
            row(name, learner, *(each((one[key] for one in runs), form) for key, form in forms.items()))
        if name in LOGS:
            row(name, "the log's own controller", "", f"{ours[0]['logged']:.5g}", "")


if __name__ == "__main__":
    main()
