"""A planar quadrotor, with the constants of safe-control-gym (Yuan and others, 2022)."""

import math
from typing import Any

import jax.numpy as jnp

import dualwire as dw

ARM, INERTIA, GRAVITY = 0.0397, 1.4e-5, 9.8


def quadrotor() -> dw.Plant:
    """An unstable drone of unknown mass, in which one rotor may lose thrust in flight."""

    def ode(x: Any, u: Any, p: Any) -> dict[str, Any]:
        left, right = u.thrust1, p.health * u.thrust2
        return {
            "x": x.vx,
            "z": x.vz,
            "tilt": x.spin,
            "vx": jnp.sin(x.tilt) * (left + right) / p.mass,
            "vz": jnp.cos(x.tilt) * (left + right) / p.mass - GRAVITY,
            "spin": ARM * (right - left) / (math.sqrt(2) * INERTIA),
        }

    def cost(x: Any, u: Any, p: Any) -> Any:
        moves = jnp.sum((jnp.asarray(u) - jnp.asarray(p.last)) ** 2)
        return x.x**2 + x.z**2 + 0.1 * x.tilt**2 + 10 * moves

    near = dw.Uniform(-0.2, 0.2)
    return dw.Plant(
        states={"x": near, "z": near, "tilt": dw.Uniform(-0.1, 0.1), "vx": 0.0, "vz": 0.0, "spin": 0.0},
        actions={"thrust1": (0.0563, 0.2967), "thrust2": (0.0563, 0.2967)},
        params={
            "mass": dw.Uniform(0.022, 0.032),
            "health": dw.Choice([1.0, 0.8, 0.6], [0.5, 0.25, 0.25], switch=0.004),
        },
        ode=ode,
        dt=0.02,
        sensors=lambda x, p: {"x": x.x, "z": x.z, "tilt": x.tilt},
        sensor_noise={"x": 0.002, "z": 0.002, "tilt": 0.005},
        cost=cost,
        limits={"x": (-1.0, 1.0), "z": (-1.0, 1.0), "tilt": (-math.pi / 3, math.pi / 3)},
        horizon=250,
    )
