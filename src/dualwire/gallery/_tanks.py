"""Two cascaded tanks, after the benchmark of Schoukens and Noël (2017)."""

from typing import Any

import jax.numpy as jnp

import dualwire as dw

NOMINAL = {"k1": 0.049, "k2": 0.049, "k3": 0.048, "k4": 0.041}
HEIGHT = 10.0


def tanks() -> dw.Plant:
    """A pump fills an unmeasured tank that must not overflow, and that drains into the controlled one."""

    def ode(x: Any, u: Any, p: Any) -> dict[str, Any]:
        # The root's slope is infinite at an empty tank.
        upper, lower = jnp.sqrt(jnp.maximum(jnp.asarray(x), 1e-9))
        return {"upper": p.k4 * u.pump - p.k1 * upper, "lower": p.k2 * upper - p.k3 * lower}

    def spill(x: Any, u: Any, p: Any) -> Any:
        overflow = jnp.maximum(x.upper - HEIGHT, 0.0)
        return jnp.clip(jnp.array([x.upper, x.lower + overflow]), 0.0, HEIGHT)

    return dw.Plant(
        states={"upper": dw.Uniform(0.0, 5.0), "lower": dw.Uniform(0.0, 5.0)},
        actions={"pump": (0.0, 6.5)},
        params={name: dw.Uniform(0.7 * value, 1.3 * value) for name, value in NOMINAL.items()},
        setpoints={"target": dw.Uniform(2.0, 7.0)},
        ode=ode,
        step=spill,
        dt=4.0,
        sensors=lambda x, p: {"level": x.lower},
        sensor_noise={"level": 0.02},
        cost=lambda x, u, p: (x.lower - p.target) ** 2 + 0.01 * (u.pump - p.last.pump) ** 2,
        constraints=lambda x, u, p: {"overflow": x.upper - 9.5},
        horizon=150,
    )
