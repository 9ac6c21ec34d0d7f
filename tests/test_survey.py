import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import dualwire as dw
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.survey import survey

INTEGRATOR = {
    "states": {"x": dw.Normal(0.0, 1.0)},
    "actions": {"u": (-1.0, 1.0)},
    "step": lambda x, u, p: [x.x + 0.3 * u.u],
    "cost": lambda x, u, p: x.x**2 + u.u**2,
    "horizon": 20,
}


def prober(**changes):
    return Prober(Model(dw.Plant(**INTEGRATOR | changes)))


def findings(**changes):
    return survey(prober(**changes))


def lagged_pendulum(angle, rate, torque, command, speed, sin):
    return [rate, torque - 4 * sin(angle) - 0.5 * rate, speed * (command - torque)]


def pendulum_prober(speeds, **changes):
    return prober(
        states={"x": dw.Normal(0.0, 1.0), "rate": dw.Normal(0.0, 1.0), "torque": 0.0},
        params={"speed": dw.Choice(speeds)},
        ode=lambda x, u, p: lagged_pendulum(*x, u.u, p.speed, jnp.sin),
        step=None,
        dt=0.2,
        **changes,
    )


@pytest.mark.parametrize(("speeds", "most"), [([1.0, 2.0], 4), ([1.0, 500.0], 128)], ids=["mild", "stiff"])
def test_the_substeps_chosen_agree_with_scipy_over_the_whole_prior(speeds, most):
    probe, rng = pendulum_prober(speeds), np.random.default_rng(0)
    assert survey(probe).substeps <= most
    z, picks, u = rng.normal(size=(3, 10)), np.tile(speeds, (1, 5)), rng.uniform(-1, 1, (1, 10))

    def solved(start, command, speed):
        def slope(t, x):
            return lagged_pendulum(*x, command, speed, np.sin)

        return solve_ivp(slope, (0, 0.2), start, method="LSODA", rtol=1e-9, atol=1e-11).y[:, -1]

    expected = np.array([solved(*case) for case in zip(z.T, u[0], picks[0], strict=True)]).T
    change = (expected - z).std(axis=1, keepdims=True)
    assert (abs(probe(z, picks, u).moved - expected) / change).max() < 2e-3


def test_declared_substeps_are_kept():
    probe = prober(ode=lambda x, u, p: [-x.x], step=None, dt=3.0, substeps=2)
    assert survey(probe).substeps == 2
    # A step of RK4 on a linear equation is the Taylor polynomial of fourth order.
    factor = 1 - 1.5 + 1.5**2 / 2 - 1.5**3 / 6 + 1.5**4 / 24
    assert probe(np.ones((1, 1)), np.zeros((0, 1)), np.zeros((1, 1))).moved.item() == pytest.approx(factor**2)


@pytest.mark.parametrize("speed", [1e3, 2e3, 1e6])
def test_an_ode_that_is_too_stiff_is_refused(speed):
    # RK4 is unstable once speed * dt / substeps passes 2.79, which for 256 substeps is a speed of 713.
    with pytest.raises(dw.InvalidValue, match="too stiff .* dt=1 .* substeps="):
        findings(ode=lambda x, u, p: [speed * (u.u - x.x)], step=None, dt=1.0)


@pytest.mark.parametrize("centre", [0.0, np.pi], ids=["away from the seam", "on the seam"])
def test_the_scale_of_an_angle_is_its_start_spread_together_with_its_change(centre):
    found = findings(states={"x": dw.Normal(centre, 0.05)}, angles=["x"])
    assert found.scale == pytest.approx([np.hypot(0.05, 0.3 / np.sqrt(3))], rel=0.1)


def test_groups_join_what_dynamics_sensors_or_noise_connect():
    found = findings(
        states={name: dw.Normal(0.0, 1.0) for name in ["x", "v", "a", "b", "blur", "alone", "far", "fuse"]},
        params={"gain": dw.Uniform(1.0, 2.0)},
        step=lambda x, u, p: {
            "x": x.x + x.v,
            "v": x.v + p.gain * u.u,
            **{name: 0.5 * x[name] + u.u for name in ["a", "b", "blur", "alone", "far"]},
            "fuse": 0.5 * x.fuse + jnp.maximum(x.far - 1000.0, 0.0),
        },
        sensors=lambda x, p: {"position": x.x, "sum": x.a + x.b, "single": x.alone},
        sensor_noise=lambda x, p: {"sum": 1 + x.blur**2},
        finite=True,
    )
    names = np.array(
        ["gain", "x", "v", "a", "b", "blur", "alone", "far", "fuse", "position", "sum", "single"]
    )
    groups = {" ".join(names[np.equal(found.group, label)]) for label in found.group}
    assert groups == {"gain x v position", "a b blur sum", "alone single", "far fuse"}
    assert found.exact == [True, False, True]


def test_in_a_task_that_goes_on_an_action_joins_what_it_moves():
    found = findings(
        states=dict.fromkeys("abc", 1.0),
        actions={"u": (-1, 1), "v": (-1, 1)},
        step=lambda x, u, p: [x.a + u.u, x.b - u.u, x.c + u.v],
        cost=lambda x, u, p: x.a**2,
    )
    assert found.group[0] == found.group[1] != found.group[2]


@pytest.mark.parametrize(
    ("changes", "curved_move", "curved_read"),
    [
        (
            {"params": {"g": dw.Normal(1, 1)}, "step": lambda x, u, p: [x.x + p.g * jnp.tanh(u.u)]},
            False,
            False,
        ),
        ({"params": {"g": dw.Choice([0.5, 1])}, "step": lambda x, u, p: [p.g * x.x + u.u]}, False, False),
        ({"angles": ["x"]}, False, False),
        ({"params": {"g": dw.Normal(0.5, 0.1)}, "step": lambda x, u, p: [p.g * x.x + u.u]}, True, False),
        ({"params": {"g": dw.Uniform(1, 2)}, "step": lambda x, u, p: [x.x + p.g * u.u]}, True, False),
        ({"step": lambda x, u, p: [jnp.clip(x.x + u.u, -4, 4)], "sensor_noise": {"x": 0.1}}, True, False),
        ({"sensors": lambda x, p: {"y": x.x**3}}, False, True),
    ],
    ids=["gain on the action", "choice", "angle", "gain on a state", "uniform gain", "clamp", "cubic sensor"],
)
def test_curved_means_nonlinear_in_the_variables(changes, curved_move, curved_read):
    found = findings(**changes)
    assert (found.curved_move, found.curved_read, found.smooth) == (curved_move, curved_read, True)


@pytest.mark.parametrize(
    ("changes", "smooth"),
    [
        ({"cost": lambda x, u, p: jnp.abs(x.x) + jnp.maximum(u.u, 0.0)}, True),
        ({"cost": lambda x, u, p: x.x**2 + (jnp.abs(x.x) > 0.5)}, False),
        ({"cost": lambda x, u, p: x.x**2 + (u.u > 0.0)}, False),
        ({"final_cost": lambda x, p: jnp.where(x.x > 0, 0.0, 10.0)}, False),
        ({"step": lambda x, u, p: [x.x + 0.3 * jnp.sign(u.u)]}, False),
    ],
    ids=["kinks", "jump in a state", "jump in the action", "jump in the final cost", "relay"],
)
def test_a_jump_is_not_smooth_and_a_kink_is(changes, smooth):
    assert findings(**changes).smooth is smooth


WALLED = {"states": {"x": 0.0}, "limits": {"x": (-2.0, 2.0)}}


def test_a_declared_failure_cost_is_kept_even_if_it_is_zero():
    assert findings(**WALLED, failure_cost=0.0).failure_cost == 0.0


@pytest.mark.parametrize(
    ("changes", "bound"),
    [
        pytest.param({}, 20 * (4 + 1), id="quadratic"),
        pytest.param({"cost": lambda x, u, p: -1.0}, 0.0, id="negative"),
        pytest.param({"final_cost": lambda x, p: 1e3 * x.x**2}, 20 * (4 + 1) + 4e3, id="final cost"),
        pytest.param(
            {
                "states": {"x": 0.0, "wear": 0.0},
                "step": lambda x, u, p: [x.x + u.u, x.wear + 1.0],
                "cost": lambda x, u, p: x.wear,
                "horizon": 500,
            },
            sum(range(500)),
            id="a cost that grows with time",
        ),
    ],
)
def test_by_default_failing_costs_more_than_any_episode_within_the_limits(changes, bound):
    assert findings(**WALLED | changes).failure_cost > bound
