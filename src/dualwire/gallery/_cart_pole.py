"""An unstable plant, on which a controller has to balance."""

import math
from numbers import Real
from typing import Any

import jax.numpy as jnp

import dualwire as dw

_GRAVITY, _CART, _POLE, _HALF_LENGTH = 9.8, 1.0, 0.1, 0.5
_TRACK_FRICTION, _HINGE_FRICTION = 0.0005, 0.000002
_TICK = 0.02
"""The report's time step, in seconds."""
_FALLEN = math.radians(12)


def cart_pole(track: float | None = None, dt: float = _TICK) -> dw.Plant:
    """Balance a pole on a cart, with a force of up to 10 N.

    Equations 11 and 12 of Baird and Klopf, "Reinforcement Learning with High-Dimensional, Continuous
    Actions", by Euler steps of at most 0.02 s. It pays the squared angle for each 0.02 s of an episode
    of 10 s, and 1 if the pole leans by more than 12° or the cart leaves the track.

    Args:
        track: The track's half-length in metres, such as 2.4. Left out, the track is endless and the
            states are the pole's alone: the cart's motion would reach the pole only through the track's
            friction, a twenty-thousandth of the largest force.
        dt: The seconds between decisions.
    """
    for name, value in {"dt": dt, **({} if track is None else {"track": track})}.items():
        if isinstance(value, bool) or not isinstance(value, Real):
            raise dw.InvalidType(f"{name} must be a number, not {value!r}")
        if not 0 < value < math.inf:
            raise dw.InvalidValue(f"{name} must be positive and finite, not {value}")
    if dt > 1:
        raise dw.InvalidValue(f"dt must be at most 1 s, since the pole falls sooner than that, not {dt}")
    ticks = math.ceil(dt / _TICK - 1e-9)

    def euler_steps(x: Any, u: Any, p: Any) -> dict[str, Any]:
        state = {name: x[name] for name in states}
        for _ in range(ticks):
            velocity = state.get("velocity", 0.0)
            cart, pole = _accelerations(state["angle"], state["rate"], velocity, u.force)
            slopes = {"position": velocity, "velocity": cart, "angle": state["rate"], "rate": pole}
            state = {name: value + dt / ticks * slopes[name] for name, value in state.items()}
        return state

    near_rest = dw.Uniform(-0.05, 0.05)
    states, limits = {"angle": near_rest, "rate": near_rest}, {"angle": (-_FALLEN, _FALLEN)}
    if track is not None:
        states = {"position": dw.Uniform(-track / 48, track / 48), "velocity": near_rest, **states}
        limits["position"] = (-track, track)

    return dw.Plant(
        states=states,
        actions={"force": (-10.0, 10.0)},
        step=euler_steps,
        dt=dt,
        cost=lambda x, u, p: x.angle**2 * (dt / _TICK),
        limits=limits,
        failure_cost=1.0,
        horizon=round(10 / dt),
    )


def _accelerations(angle: Any, rate: Any, velocity: Any, force: Any) -> tuple[Any, Any]:
    """Equations 11 and 12, solved for the accelerations of the cart and of the pole."""
    mass, inertia = _CART + _POLE, 4 / 3 * _POLE * _HALF_LENGTH**2
    coupling, arm = (_POLE * _HALF_LENGTH * part(angle) for part in (jnp.cos, jnp.sin))
    push = force - _TRACK_FRICTION * jnp.sign(velocity) + arm * rate**2
    torque = _GRAVITY * arm - _HINGE_FRICTION * rate
    determinant = mass * inertia - coupling**2
    return (inertia * push - coupling * torque) / determinant, (mass * torque - coupling * push) / determinant
