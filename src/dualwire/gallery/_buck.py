"""An averaged step-down converter."""

import dualwire as dw


def buck() -> dw.Plant:
    """A 5 V converter whose load jumps, with a slew-limited duty and an unmeasured current to limit."""
    return dw.Plant(
        states={"current": 0.0, "voltage": 0.0},
        actions={"duty": dw.Action(0.0, 1.0, max_change=0.05)},
        params={
            "inductance": 100e-6,
            "capacitance": 47e-6,
            "load": dw.Uniform(1.25, 10.0, switch=0.003),
            "supply": dw.Uniform(10.0, 14.0),
        },
        ode=lambda x, u, p: {
            "current": (u.duty * p.supply - x.voltage) / p.inductance,
            "voltage": (x.current - x.voltage / p.load) / p.capacitance,
        },
        dt=10e-6,
        sensors=lambda x, p: {"voltage": x.voltage},
        sensor_noise={"voltage": 0.01},
        cost=lambda x, u, p: (x.voltage - 5.0) ** 2 + (u.duty - p.last.duty) ** 2,
        constraints=lambda x, u, p: {"current": x.current - 5.0},
        horizon=500,
    )
