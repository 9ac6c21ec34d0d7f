"""A plant on which a controller has to adapt."""

from typing import Any

import dualwire as dw


def car() -> dw.Plant:
    """Park a car whose mass is either 1 or 5.

    From Santamaría and Ram, "A New Heuristic Approach for Dual Control". Any force reveals the mass,
    so the controller adapts but has no need to probe. The optimum is 12.081; with the mass known it is
    7.715 for the light car and 16.445 for the heavy one.
    """

    def four_euler_steps(x: Any, u: Any, p: Any) -> dict[str, Any]:
        position, velocity = x.position, x.velocity
        for _ in range(4):
            position = position + 0.05 * velocity
            velocity = velocity + 0.05 * u.force / p.mass
        return {"position": position, "velocity": velocity}

    return dw.Plant(
        states={"position": 1.0, "velocity": 0.0},
        actions={"force": (-1.0, 1.0)},
        params={"mass": dw.Choice([1.0, 5.0])},
        step=four_euler_steps,
        dt=0.2,
        cost=lambda x, u, p: x.position**2 + u.force**2,
        limits={"position": (-1.0, 1.0), "velocity": (-1.0, 1.0)},
        failure_cost=50.0,
        horizon=200,
    )
