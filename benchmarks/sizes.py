"""Time, memory and cost on larger plants, and on a stiff one in raw units.

    python benchmarks/sizes.py [NAME ...] [--seeds 1] [--results FOLDER]

The reference on a chain is LQR that is told the masses and every state, which no controller can beat. On the
ring it is LQR, which is optimal. On the reactor it is a PI loop with the best gains from a grid.
"""

import functools
import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
from actuators import ring, ring_optimum
from harness import each, heading, parser, row, timed_training
from problems.lqg import discretise

import dualwire as dw
from dualwire._trials.world import study

DT, HORIZON, EFFORT, EPISODES = 0.25, 50, 0.1, 500


def _springs(masses: int) -> np.ndarray:
    return np.eye(masses, k=1) + np.eye(masses, k=-1) - 2 * np.eye(masses)


def _levers(masses: int) -> np.ndarray:
    """Two masses in three are pushed."""
    return np.eye(masses)[:, np.arange(masses) % 3 != 1]


def chain(masses: int) -> dw.Plant:
    """Unknown masses between springs, with no damping, of which only the positions are read."""
    places, levers = [f"x{i}" for i in range(masses)], _levers(masses)

    def ode(x: Any, u: Any, p: Any) -> Any:
        force = _springs(masses) @ x[:masses] + levers @ jnp.asarray(u)
        return jnp.concatenate([x[masses:], force / jnp.asarray(p)])

    return dw.Plant(
        states=dict.fromkeys(places, dw.Normal(0.0, 0.5)) | {f"v{i}": 0.0 for i in range(masses)},
        actions={f"u{i}": (-5.0, 5.0) for i in range(levers.shape[1])},
        params={f"m{i}": dw.LogNormal(1.0, 0.3) for i in range(masses)},
        ode=ode,
        dt=DT,
        sensors=lambda x, p: {name: x[name] for name in places},
        sensor_noise=dict.fromkeys(places, 0.01),
        cost=lambda x, u, p: jnp.sum(jnp.asarray(x) ** 2) + EFFORT * jnp.sum(jnp.asarray(u) ** 2),
        horizon=HORIZON,
    )


def told_lqr(_: dw.Plant, found: dw.Evaluation) -> float:
    starts, costs = np.array([path[:, 0] for path in found.trajectories.states.values()]).T, []
    for start, mass in zip(starts, np.transpose(list(found.params.values()))[..., None], strict=True):
        eye, levers = np.eye(len(mass)), _levers(len(mass))
        dynamics = np.block([[0 * eye, eye], [_springs(len(mass)) / mass, 0 * eye]])
        a, b = discretise(dynamics, np.vstack([0 * levers, levers / mass]), DT)
        value = 0 * a
        for _ in range(HORIZON):
            gain = np.linalg.solve(EFFORT * np.eye(b.shape[1]) + b.T @ value @ b, b.T @ value @ a)
            value = np.eye(len(a)) + a.T @ value @ (a - b @ gain)
        costs.append(start @ value @ start)
    return float(np.mean(costs))


def reactor() -> dw.Plant:
    """An exothermic tank held at its unstable steady state, in mol/L, K and minutes (Henson and Seborg)."""

    def ode(x: Any, u: Any, p: Any) -> dict[str, Any]:
        rate = p.factor * jnp.exp(-8750 / x.temperature) * x.concentration
        heat = 5e4 / 239 * rate + p.transfer / 23_900 * (u.coolant - x.temperature)
        return {"concentration": 1 - x.concentration - rate, "temperature": 350 - x.temperature + heat}

    return dw.Plant(
        states={"concentration": dw.Uniform(0.4, 0.6), "temperature": dw.Uniform(347.0, 353.0)},
        actions={"coolant": dw.Action(270.0, 330.0, start=300.0)},
        params={"factor": dw.LogNormal(7.2e10, 0.1), "transfer": dw.Uniform(4.5e4, 5.5e4)},
        ode=ode,
        dt=0.05,
        sensors=lambda x, p: {"temperature": x.temperature},
        sensor_noise={"temperature": 0.1},
        cost=lambda x, u, p: (x.concentration - 0.5) ** 2 + 1e-6 * (u.coolant - 300) ** 2,
        horizon=HORIZON,
    )


def best_pi(plant: dw.Plant, _: dw.Evaluation) -> float:
    simulator = study(plant).simulator

    def cost(proportional: float, integral: float) -> float:
        def policy(readings: np.ndarray, total: Any) -> tuple[np.ndarray, Any]:
            total = 350 - readings + (0.0 if total is None else total)
            return 300 + proportional * (350 - readings) + integral * total, total

        return simulator.run(policy, EPISODES, 0, plant.horizon, lambda *_: None).mean()

    return np.nanmin(
        list(itertools.starmap(cost, itertools.product([2, 3, 4, 6, 9], [0, 0.03, 0.1, 0.3, 1])))
    )


PLANTS = {f"chain-{n}": (functools.partial(chain, n), told_lqr) for n in (3, 6)} | {
    "ring-16": (functools.partial(ring, 16), ring_optimum),
    "reactor": (reactor, best_pi),
}


def run(name: str, seed: int) -> dict[str, Any]:
    declare, reference = PLANTS[name]
    plant = declare()
    controller, took = timed_training(plant, seed=seed)
    found = dw.evaluate(controller, plant, episodes=EPISODES)
    sizes = [len(plant.states), len(plant.actions), len(plant.params)]
    return {"sizes": sizes, "cost": found.cost, "reference": reference(plant, found), **took}


def main() -> None:
    args = parser(__doc__, PLANTS, seeds=1).parse_args()
    heading("plant", "states", "actuators", "unknowns", "cost", "reference", "seconds", "GB")
    for name in args.names:
        runs = [args.results.apart(f"size {name} {seed}", run, name, seed) for seed in range(args.seeds)]
        first, costs = runs[0], each((one["cost"] for one in runs), ".4g")
        took = f"{first['seconds']:.0f}", f"{first['gigabytes']:.2f}"
        row(name, *first["sizes"], costs, f"{first['reference']:.4g}", *took)


if __name__ == "__main__":
    main()
