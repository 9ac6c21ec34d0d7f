"""The Temperature Control Lab: two heaters that warm each other, and a lagging sensor on each."""

from typing import Any

import dualwire as dw

# Fitted by least squares to a log of a real board, in °C and seconds.
NOMINAL = {"gain1": 0.00318, "gain2": 0.00165, "loss": 0.00543, "coupling": 0.00110, "lag": 15.4}


def heaters() -> dw.Plant:
    """Two coupled heaters that track setpoints, with every constant known only to 30%."""

    def ode(x: Any, u: Any, p: Any) -> dict[str, Any]:
        across = p.coupling * (x.H2 - x.H1)
        return {
            "H1": p.gain1 * u.Q1 - p.loss * (x.H1 - p.ambient) + across,
            "H2": p.gain2 * u.Q2 - p.loss * (x.H2 - p.ambient) - across,
            "T1": (x.H1 - x.T1) / p.lag,
            "T2": (x.H2 - x.T2) / p.lag,
        }

    def cost(x: Any, u: Any, p: Any) -> Any:
        moves = (u.Q1 - p.last.Q1) ** 2 + (u.Q2 - p.last.Q2) ** 2
        return (x.T1 - p.target1) ** 2 + (x.T2 - p.target2) ** 2 + 0.01 * moves

    constants = {name: dw.Uniform(0.7 * value, 1.3 * value) for name, value in NOMINAL.items()}
    return dw.Plant(
        states={name: dw.Uniform(20.0, 40.0) for name in ("H1", "H2", "T1", "T2")},
        actions={"Q1": (0.0, 100.0), "Q2": (0.0, 100.0)},
        params={**constants, "ambient": dw.Uniform(18.0, 26.0)},
        setpoints={"target1": dw.Uniform(30.0, 50.0), "target2": dw.Uniform(28.0, 42.0)},
        ode=ode,
        dt=6.0,
        sensors=lambda x, p: {"T1": x.T1, "T2": x.T2},
        sensor_noise={"T1": 0.15, "T2": 0.15},
        cost=cost,
        horizon=200,
    )
