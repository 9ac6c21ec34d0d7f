"""A row of rooms of any size, on which nothing in the library was tuned."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import dualwire as dw


def rooms(
    states: int = 2, heaters: int = 1, hypotheses: int = 2, horizon: int = 50, most: float = 3.0
) -> dw.Plant:
    """Rooms warm their neighbours, and every other one is read. The loss and the gain are unknown."""
    names = [f"room{i}" for i in range(states)]
    walls = np.eye(states, k=1) + np.eye(states, k=-1)
    walls -= np.diag(walls.sum(axis=0))
    reach = np.eye(states)[:, np.arange(heaters) * states // heaters]

    def ode(x: Any, u: Any, p: Any) -> Any:
        warmth = jnp.asarray(x)
        return 0.15 * walls @ warmth - p.loss * (warmth - 10) + p.gain * reach @ jnp.asarray(u)

    return dw.Plant(
        states=dict.fromkeys(names, dw.Uniform(15.0, 21.0)),
        actions={f"heat{i}": (0.0, most) for i in range(heaters)},
        params={"loss": dw.Uniform(0.01, 0.03), "gain": dw.Choice(np.linspace(0.3, 0.6, hypotheses))},
        ode=ode,
        dt=1.0,
        process_noise=dict.fromkeys(names, 0.05),
        sensors=lambda x, p: {name: x[name] for name in names[::2]},
        sensor_noise=dict.fromkeys(names[::2], 0.1),
        cost=lambda x, u, p: jnp.mean((jnp.asarray(x) - 20) ** 2) + 0.1 * jnp.mean(jnp.asarray(u) ** 2),
        horizon=horizon,
    )


def small(most: float = 3.0) -> dw.Plant:
    return rooms(most=most)


def large(most: float = 3.0) -> dw.Plant:
    return rooms(6, 3, 2, 100, most)


def small_changed() -> dw.Plant:
    return small(2.5)


def large_changed() -> dw.Plant:
    return large(2.5)
