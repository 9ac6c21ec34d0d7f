"""An unstable process with three actuators that mostly do the same thing, in ill-matched units."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np

import dualwire as dw

from .lqg import LinearQuadratic

STATES = {"pressure": 2000.0, "flow": 0.003, "temperature": 10.0, "level": 0.2, "speed": 150.0}
ACTIONS = {"valve": 0.05, "heater": 400.0, "pump": 3.0}
SENSORS = ("pressure", "temperature", "speed")
STATE_SIZES = np.array(list(STATES.values()))
ACTION_SIZES = np.array(list(ACTIONS.values()))
MEASURED = [list(STATES).index(name) for name in SENSORS]

# The dynamics with each signal in units of its size.
A = np.array(
    [
        [1.05, 0.30, 0.00, 0.00, 0.10],
        [-0.20, 0.95, 0.10, 0.00, 0.00],
        [0.00, 0.10, 1.08, 0.25, 0.00],
        [0.10, 0.00, 0.00, 0.80, 0.20],
        [0.00, -0.15, 0.10, 0.00, 0.90],
    ]
)
B = np.array(
    [
        [0.5, 0.4, 0.3],
        [0.3, 0.1, 0.4],
        [0.4, 0.6, 0.3],
        [-0.2, -0.1, -0.3],
        [0.3, 0.4, 0.6],
    ]
)


class Coupled(LinearQuadratic):
    about = "five unstable states of very different sizes, three measured, and three coupled actuators"
    spreads: ClassVar = STATES
    episodes, horizon = 20_000, 25
    bound = 10 * ACTION_SIZES

    a = STATE_SIZES[:, None] * A / STATE_SIZES
    b = STATE_SIZES[:, None] * B / ACTION_SIZES
    c = np.eye(5)[MEASURED]
    start_mean = STATE_SIZES * [1.0, 0.0, -1.0, 0.5, 0.0]
    start_sd = 0.7 * STATE_SIZES
    process_sd = 0.2 * STATE_SIZES
    sensor_sd = 0.2 * STATE_SIZES[MEASURED]
    state_weights = 1 / STATE_SIZES**2
    action_weights = 0.2 / ACTION_SIZES**2
    final_weights = 5 * state_weights

    def plant(self) -> dw.Plant:
        return dw.Plant(
            states=dict(
                zip(STATES, map(dw.Normal, self.start_mean, self.start_sd, strict=True), strict=True)
            ),
            actions={name: (-bound, bound) for name, bound in zip(ACTIONS, self.bound, strict=True)},
            step=lambda x, u, p: jnp.dot(self.a, jnp.asarray(x)) + jnp.dot(self.b, jnp.asarray(u)),
            process_noise=dict(zip(STATES, self.process_sd, strict=True)),
            sensors=lambda x, p: {name: x[name] for name in SENSORS},
            sensor_noise=dict(zip(SENSORS, self.sensor_sd, strict=True)),
            cost=lambda x, u, p: self.stage_cost(jnp.asarray(x), jnp.asarray(u)),
            final_cost=lambda x, p: self.final_cost(jnp.asarray(x)),
            horizon=self.horizon,
        )
