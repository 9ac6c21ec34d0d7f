"""Five textbook plants in physical units. None is in the gallery, so the defaults were not chosen on them."""

import jax.numpy as jnp

import dualwire as dw


def motor() -> dw.Plant:
    """A 24 V DC motor's speed, under a load torque that jumps, with the current held to 8 A."""
    return dw.Plant(
        states={"current": 0.0, "speed": 0.0},  # A, rad/s
        actions={"voltage": (-24.0, 24.0)},
        params={
            "R": 1.2,  # Ω
            "L": 2.5e-3,  # H
            "K": 0.06,  # N m/A
            "J": 2e-4,  # kg m²
            "friction": 5e-5,  # N m s
            "load": dw.Uniform(0.0, 0.2, switch=0.01),  # N m
        },
        setpoints={"target": dw.Uniform(50.0, 300.0)},
        ode=lambda x, u, p: {
            "current": (u.voltage - p.R * x.current - p.K * x.speed) / p.L,
            "speed": (p.K * x.current - p.friction * x.speed - p.load) / p.J,
        },
        dt=0.005,
        sensor_noise={"current": 0.05, "speed": 1.0},
        cost=lambda x, u, p: ((x.speed - p.target) / 5.0) ** 2 + ((u.voltage - p.last.voltage) / 2.0) ** 2,
        constraints=lambda x, u, p: {"overcurrent": jnp.abs(x.current) - 8.0},
        horizon=200,
    )


def ship() -> dw.Plant:
    """A ship's heading in waves, by Nomoto's model with an unknown gain and lag, and a rudder of 2.3°/s."""
    return dw.Plant(
        states={"heading": 0.0, "rate": 0.0},  # °, °/s
        actions={"rudder": dw.Action(-35.0, 35.0, max_change=4.6)},
        params={"gain": dw.LogNormal(0.08, 0.4), "lag": dw.LogNormal(30.0, 0.4)},  # 1/s, s
        setpoints={"course": dw.Uniform(-30.0, 30.0)},
        ode=lambda x, u, p: {"heading": x.rate, "rate": (p.gain * u.rudder - x.rate) / p.lag},
        dt=2.0,
        process_noise={"rate": 0.02},
        sensors=lambda x, p: {"compass": x.heading},
        sensor_noise={"compass": 0.5},
        cost=lambda x, u, p: ((x.heading - p.course) / 3.0) ** 2 + (u.rudder / 10.0) ** 2,
        horizon=200,
    )


def infusion() -> dw.Plant:
    """Blood pressure under nitroprusside, with an unknown sensitivity and a dead time of 25 to 60 s."""
    return dw.Plant(
        states={"transit": 0.0, "pressure": 150.0},  # ml/h, mmHg
        actions={"dose": dw.Action(0.0, 180.0, delay=2)},  # ml/h
        # A `delay` must be known, so the dead time beyond 20 s is a first-order Padé approximation.
        params={"sensitivity": dw.LogNormal(1.0, 0.5), "late": dw.Uniform(5.0, 40.0)},  # mmHg per ml/h, s
        ode=lambda x, u, p: {
            "transit": 2 * (u.dose - x.transit) / p.late,
            "pressure": (150.0 - p.sensitivity * (2 * x.transit - u.dose) - x.pressure) / 40.0,
        },
        dt=10.0,
        process_noise={"pressure": 0.5},
        sensors=lambda x, p: {"arterial line": x.pressure},
        sensor_noise={"arterial line": 2.0},
        cost=lambda x, u, p: ((x.pressure - 100.0) / 5.0) ** 2 + ((u.dose - p.last.dose) / 10.0) ** 2,
        horizon=120,
    )


def room() -> dw.Plant:
    """A room with a 3 kW heater, walls of unknown insulation, and a measured temperature outdoors."""
    return dw.Plant(
        states={"air": dw.Uniform(14.0, 20.0), "walls": dw.Uniform(14.0, 18.0)},  # °C
        actions={"heat": (0.0, 3000.0)},  # W
        params={"leak": dw.Uniform(30.0, 100.0), "coupling": 300.0},  # W/K
        setpoints={"target": dw.Uniform(18.0, 22.0), "outdoors": dw.Uniform(-5.0, 10.0)},
        ode=lambda x, u, p: {
            "air": (u.heat - p.coupling * (x.air - x.walls)) / 3e5,
            "walls": (p.coupling * (x.air - x.walls) - p.leak * (x.walls - p.outdoors)) / 3e6,
        },
        dt=300.0,
        process_noise={"air": 0.02},
        sensors=lambda x, p: {"thermostat": x.air},
        sensor_noise={"thermostat": 0.1},
        cost=lambda x, u, p: ((x.air - p.target) / 0.5) ** 2 + ((u.heat - p.last.heat) / 500.0) ** 2,
        horizon=288,
    )


def pendulum() -> dw.Plant:
    """The swing-up of a pendulum of unknown length, with a quarter to a half of the torque that lifts it."""
    return dw.Plant(
        states={"angle": dw.Normal(0.0, 0.1), "rate": 0.0},  # rad from hanging, rad/s
        actions={"torque": (-1.0, 1.0)},  # N m
        params={"mass": 0.5, "length": dw.Uniform(0.4, 0.8)},  # kg, m
        ode=lambda x, u, p: {
            "angle": x.rate,
            "rate": u.torque / (p.mass * p.length**2) - 9.81 / p.length * jnp.sin(x.angle) - 0.05 * x.rate,
        },
        dt=0.05,
        sensors=lambda x, p: {"encoder": x.angle},
        sensor_noise={"encoder": 0.005},
        angles=["angle", "encoder"],
        cost=lambda x, u, p: 1 + jnp.cos(x.angle) + 0.01 * u.torque**2,
        horizon=200,
    )


PLANTS = {make.__name__: make for make in (motor, ship, infusion, room, pendulum)}
