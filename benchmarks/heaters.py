"""The gallery's heaters controller on the `tclab` package's simulator, beside a pair of PI loops.

    python benchmarks/heaters.py [--seeds 3] [--results FOLDER]

The simulator's lags are not the declared ones. It needs the packages in benchmarks/requirements.txt.
"""

import contextlib
import io
import random
from typing import Any

import numpy as np
import tclab
from harness import gallery_controller, heading, parser, row
from scipy.optimize import minimize

import dualwire as dw
from dualwire._model.simulator import Policy
from dualwire._trials.world import study

TARGETS = [(40, 32), (48, 40), (35, 36), (44, 31), (32, 29), (46, 41)]
HELD, SETTLED = 100, 25
"""The decisions for which each pair of targets holds, and the last of them, which count as settled."""


def pi_loops(gains: np.ndarray) -> Policy:
    """Proportional and integral gains, as (2, loop). An integral rests while its heater is saturated."""

    def policy(readings: np.ndarray, integral: Any) -> tuple[np.ndarray, Any]:
        error, before = readings[:, 2:] - readings[:, :2], 0.0 if integral is None else integral
        integral = np.clip(before + gains[1] * error, 0, 100)
        wanted = gains[0] * error + integral
        power = np.clip(wanted, 0, 100)
        return power, np.where(power == wanted, integral, before)

    return policy


def declared_cost(simulator: Any, policy: Policy, seed: int) -> float:
    return float(simulator.run(policy, 500, seed, simulator.model.plant.horizon, lambda *_: None).mean())


def tune(simulator: Any) -> list[list[float]]:
    """The gains with the least cost on the declared plant."""
    found = minimize(
        lambda logs: declared_cost(simulator, pi_loops(np.exp(logs).reshape(2, 2)), 1),
        np.log([8.0, 10.0, 0.5, 0.5]),
        method="Nelder-Mead",
        options={"xatol": 0.02, "fatol": 0.1, "maxfev": 250},
    )
    return np.exp(found.x).reshape(2, 2).tolist()


def on_tclab(policy: Policy, dt: float) -> tuple[float, float]:
    """The cost, and the mean size of the settled errors, both from the simulator's true temperatures."""
    random.seed(0)
    with contextlib.redirect_stdout(io.StringIO()):
        lab = tclab.TCLabModel(synced=False)
    lab.update(0)
    memory, errors, powers = None, [], [np.zeros(2)]
    for t, targets in enumerate(np.repeat(TARGETS, HELD, axis=0), 1):
        (power,), memory = policy(np.array([[lab.T1, lab.T2, *targets]]), memory)
        errors.append([lab._T1, lab._T2] - targets)
        powers.append(power)
        lab.Q1(power[0])
        lab.Q2(power[1])
        lab.update(t * dt)
    cost = np.square(errors).sum() + 0.01 * np.square(np.diff(powers, axis=0)).sum()
    return cost, np.abs(errors).reshape(len(TARGETS), HELD, 2)[:, -SETTLED:].mean()


def main() -> None:
    args, plant = parser(__doc__).parse_args(), dw.gallery.heaters()
    simulator = study(plant).simulator
    policies = {"PI loops": pi_loops(np.array(args.results.known("heaters PI", tune, simulator)))}
    for seed in range(args.seeds):
        policies[f"dualwire, seed {seed}"] = gallery_controller(args.results, "heaters", seed)[0].predict
    heading("controller", "cost on the declared plant", "cost on tclab", "settled error on tclab (°C)")
    for name, policy in policies.items():
        cost, error = on_tclab(policy, plant.dt)
        row(name, f"{declared_cost(simulator, policy, 0):.0f}", f"{cost:.0f}", f"{error:.2f}")


if __name__ == "__main__":
    main()
