"""Random linear plants of varied sizes and units, beside the Riccati optimum.

    python benchmarks/linear.py [--seeds 100] [--results FOLDER]

A plant has 1 to 6 states, all read exactly, 1 to 3 actuators, process noise, and a spectral radius from 0.7
to 1.2. Each state, each action and the cost has its own unit, from 0.001 to 1,000. The bounds are wide.
"""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.linalg
from harness import parser

import dualwire as dw

HORIZON, EPISODES, NOISE, WITHIN = 40, 1000, 0.2, 1.03


def run(seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    states = int(rng.integers(1, 7))
    actions = int(rng.integers(1, min(states, 3) + 1))
    a, b = rng.standard_normal((states, states)), rng.standard_normal((states, actions))
    a *= rng.uniform(0.7, 1.2) / abs(np.linalg.eigvals(a)).max()
    q, r = 10 ** rng.uniform(-1, 1, states), 10 ** rng.uniform(-1, 1, actions)
    value = scipy.linalg.solve_discrete_are(a, b, np.diag(q), np.diag(r))
    gain = np.linalg.solve(np.diag(r) + b.T @ value @ b, b.T @ value @ a)
    spread = scipy.linalg.solve_discrete_lyapunov(a - b @ gain, np.eye(states))
    bound = 6 * np.sqrt(np.diag(gain @ spread @ gain.T))
    x_unit, u_unit, money = (10 ** rng.uniform(-3, 3, size) for size in (states, actions, None))

    def step(x: Any, u: Any, _: Any) -> Any:
        return x_unit * (a @ (jnp.asarray(x) / x_unit) + b @ (jnp.asarray(u) / u_unit))

    plant = dw.Plant(
        states={f"x{i}": dw.Normal(0.0, unit) for i, unit in enumerate(x_unit)},
        actions={f"u{i}": (-most, most) for i, most in enumerate(bound * u_unit)},
        step=step,
        process_noise={f"x{i}": NOISE * unit for i, unit in enumerate(x_unit)},
        cost=lambda x, u, _: (
            money * (q @ (jnp.asarray(x) / x_unit) ** 2 + r @ (jnp.asarray(u) / u_unit) ** 2)
        ),
        horizon=HORIZON,
    )

    def cost(policy: Any, decisions: int) -> float:
        draws, total, memory = np.random.default_rng(0), 0.0, None
        x = draws.standard_normal((EPISODES, states))
        for _ in range(decisions):
            u, memory = policy(x * x_unit, memory)
            u = u / u_unit
            total += np.mean(x**2 @ q + u**2 @ r)
            x = x @ a.T + u @ b.T + NOISE * draws.standard_normal(x.shape)
        return total

    def riccati(x: np.ndarray, _: None) -> tuple[np.ndarray, None]:
        return -(x / x_unit) @ gain.T * u_unit, None

    try:
        with warnings.catch_warnings(action="ignore"):
            controller = dw.train(plant, progress=False)
    except dw.TrainingError:
        return {"ratio": np.inf, "long": np.inf, "reported": True}
    ratio, long = (cost(controller.predict, n) / cost(riccati, n) for n in (HORIZON, 10 * HORIZON))
    return {
        "sizes": [states, actions],
        "ratio": ratio,
        "long": long,
        "reported": bool(controller.training.faults),
    }


def main() -> None:
    args = parser(__doc__, seeds=100).parse_args()
    runs = [args.results.known(f"linear {seed}", run, seed) for seed in range(args.seeds)]
    ratios, unstable = np.array([one["ratio"] for one in runs]), [one for one in runs if not one["long"] < 2]
    print(f"{(ratios <= WITHIN).sum()} of {len(runs)} are within 3% of the optimum.")
    print(f"The median is {np.median(ratios):.4f} times it, and the worst {ratios.max():.4f}.")
    print(f"Over ten horizons, {len(unstable)} cost more than twice the optimum.")
    if unstable:
        print(f"Training reported {sum(one['reported'] for one in unstable)} of those.")


if __name__ == "__main__":
    main()
