"""`identify`, against closed forms and SciPy. The logs of a plant have one length, so it compiles once."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import typer
from scipy import linalg, optimize, signal, stats
from typer.testing import CliRunner

import dualwire as dw
from dualwire._identify.truncation import truncated
from dualwire.cli.identify import identify as command

ROWS = 128
TASK = {"cost": lambda x, u, p: u[0] ** 2, "horizon": 20}

# Each reading is a sum of the actions before it, so the fit is a linear regression.
MIXER = dw.Plant(
    states={"y": 0.0},
    actions={"u": (-1.0, 1.0), "$v_$": (-1.0, 1.0)},
    params={"a": dw.Normal(1.0, 0.5), "b": dw.Uniform(0.0, 2.0)},
    step=lambda x, u, p: p.a * u[0] + p.b * u[1],
    dt=2.0,
    sensor_noise={"y": 0.1},
    **TASK,
)
# In awkward units, with dead time, a sign to find, a measured disturbance and a target that plays no part.
LAG = dw.Plant(
    states={"pressure": 1e5},
    actions={"valve": dw.Action(-1e-3, 1e-3, delay=2)},
    params={"lag": dw.LogNormal(5e-3, 0.5), "gain": dw.Uniform(1e6, 9e6), "sign": dw.Choice([-1.0, 1.0])},
    setpoints={"outside": dw.Normal(1e5, 1e3), "target": dw.Normal(1e5, 1e3)},
    ode=lambda x, u, p: (p.outside + p.sign * p.gain * u.valve - x.pressure) / p.lag,
    dt=1e-3,
    sensor_noise={"pressure": 30.0},
    cost=lambda x, u, p: (x.pressure - p.target) ** 2,
    horizon=20,
)
# No noise is declared, and the angle wraps at the top, where the plant is unstable.
ARM = dw.Plant(
    states={"angle": dw.Normal(0.0, 0.3)},
    actions={"push": (-3.0, 3.0)},
    params={"weight": dw.Normal(0.0, 0.5), "gain": dw.LogNormal(0.5, 0.5)},
    step=lambda x, u, p: x.angle - p.weight * jnp.sin(x.angle) + p.gain * u.push,
    angles=["angle"],
    **TASK,
)


def mixed(seed, a=1.2, b=0.7, *, noise=0.09, memory=0.0, hold=1, tied=False):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, (ROWS // hold, 2)), hold, axis=0)[:, [0, int(not tied)]]
    y = np.roll(u @ [a, b], 1) + signal.lfilter([noise], [1, -memory], rng.standard_normal(ROWS))
    return pd.DataFrame({"u": u[:, 0], "$v_$": u[:, 1], "y": np.append(np.nan, y[1:])})


def moments(fit):
    return np.array([(e.mean, e.sd) for e in fit.params.values()]).T


def test_a_linear_plant_has_the_posterior_of_bayesian_regression():
    log = mixed(2, hold=32)
    inputs, y = log.to_numpy()[:-1, :2], log.y[1:]
    covariance = np.linalg.inv(inputs.T @ inputs / 0.1**2 + np.diag([1 / 0.5**2, 0]))
    mean, sd = covariance @ (inputs.T @ y / 0.1**2 + [1 / 0.5**2, 0]), np.sqrt(np.diag(covariance))
    fit = dw.identify(MIXER, log)
    assert moments(fit)[0] == pytest.approx(mean, abs=2e-4)
    assert moments(fit)[1] == pytest.approx(sd, rel=0.01)
    assert fit.plant.correlations["a", "b"] == pytest.approx(covariance[0, 1] / sd.prod(), abs=1e-3)
    assert fit.rms["y"] == pytest.approx(np.sqrt(np.mean((y - inputs @ mean) ** 2)), rel=1e-3)
    assert not fit.notes

    scope = {"dw": dw, "plant": MIXER}
    exec(fit.code(), scope)
    assert (scope["plant"].params, scope["plant"].correlations) == (fit.plant.params, fit.plant.correlations)


@pytest.mark.parametrize("memory", [0.0, 0.85])
def test_intervals_hold_the_truth(memory):
    errors = []
    for seed in range(20):
        rng = np.random.default_rng([seed, 1])
        truth = rng.normal(1, 0.5), rng.uniform(0, 2)
        mean, sd = moments(dw.identify(MIXER, mixed(seed, *truth, noise=0.1, memory=memory, hold=16)))
        errors += list((mean - truth) / sd)
    assert np.sum(np.abs(errors) < 1.96) >= 35
    assert 0.7 < np.sqrt(np.mean(np.square(errors))) < 1.3


def test_correlated_errors_widen_the_spreads_to_the_sandwich_covariance():
    log = mixed(1, memory=0.85, hold=16)
    solver = np.linalg.pinv(log.to_numpy()[:-1, :2])
    errors = linalg.toeplitz(0.85 ** np.arange(ROWS - 1)) * 0.09**2 / (1 - 0.85**2)
    fit = dw.identify(MIXER, log)
    assert moments(fit)[1] == pytest.approx(np.sqrt(np.diag(solver @ errors @ solver.T)), rel=0.4)
    assert fit.widening > 2
    assert "correlated in time" in str(fit)


def test_actions_that_move_together_cannot_be_told_apart():
    fit = dw.identify(MIXER, mixed(0, tied=True))
    assert fit.confounded == (("a", "b"),)
    assert "cannot tell 'a', 'b' apart" in str(fit)
    assert moments(fit)[0].sum() == pytest.approx(1.9, abs=0.05)
    assert moments(fit)[1].min() > 0.3
    assert fit.plant.correlations["a", "b"] < -0.99


def test_an_action_that_never_moves_leaves_its_prior():
    fit = dw.identify(MIXER, mixed(0, b=0.0).assign(**{"$v_$": 0.0}))
    assert (fit.params["b"].mean, fit.params["b"].sd) == pytest.approx((1, 2 / 12**0.5), rel=0.01)
    assert fit.notes == ("The log says little about 'b'.",)


@pytest.mark.parametrize(("name", "truth"), [("a", -3.0), ("a", 100.0), ("b", 2.3), ("b", 20.0)])
def test_a_log_that_contradicts_the_prior_is_followed(name, truth):
    fit = dw.identify(MIXER, mixed(0, **{name: truth}))
    assert fit.contradicted == (name,)
    assert f"contradicts the prior of {name!r}" in fit.notes[0]
    assert fit.params[name].mean == pytest.approx(truth, abs=0.05)


def test_a_best_fit_at_an_edge_stays_within_it():
    fit = dw.identify(MIXER, mixed(0, b=2.03))
    assert "'b' is at the edge of its prior, 2." in fit.notes[0]
    assert fit.plant.params["b"].high == 2.0
    assert 1.97 < fit.params["b"].mean < 2


@pytest.mark.parametrize(("centre", "sd"), [(0.3, 0.5), (1.5, 0.1), (-0.2, 3.0), (0.5, 1e-7)])
def test_a_truncated_gaussian_has_scipys_moments(centre, sd):
    found = truncated(np.array([[1, -centre]]) / sd, np.zeros(1), np.ones(1))
    exact = stats.truncnorm(-centre / sd, (1 - centre) / sd, centre, sd)
    assert (found.mean[0], found.sd[0]) == pytest.approx((exact.mean(), exact.std()), rel=1e-4)


def pressures(log, lag, gain, start):
    """The exact solution, with the valve at 0 before the log."""
    times, x, found = log.time.to_numpy(), start, {}
    edges = np.union1d(times, times + 2e-3)
    for begin, end in zip(edges, np.append(edges[1:], edges[-1]), strict=True):
        found[begin] = x
        now, then = np.searchsorted(times, (begin + end) / 2 - np.array([0, 2e-3])) - 1
        steady = log.outside.array[now] + gain * (log.valve.array[then] if then >= 0 else 0.0)
        x = steady + (x - steady) * np.exp((begin - end) / lag)
    return np.array([found[time] for time in times])


@pytest.fixture(scope="module")
def uneven():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "time": 7 + np.cumsum(rng.uniform(0.3e-3, 1.6e-3, 120)),
            "valve": np.repeat(np.append(0, rng.uniform(-1e-3, 1e-3, 19)), 6),
            "outside": np.repeat(rng.normal(1e5, 1e3, 4), 30),
        }
    )
    exact = pressures(log, 3e-3, -4e6, 1.3e5)
    # With no reading during the first dead time, it does not matter what the valve did before the log.
    lost = (rng.random(120) < 0.2) | (log.time < log.time[0] + 2e-3)
    return log.assign(pressure=np.where(lost, np.nan, exact + rng.normal(0, 25, 120)))


def test_uneven_steps_gaps_dead_time_and_a_far_start_give_least_squares(uneven):
    units = np.array([3e-3, -4e6, 1e5])
    best = optimize.least_squares(
        lambda v: (pressures(uneven, *v * units) - uneven.pressure).dropna(), [1, 1, 1]
    )
    sd = 30 * np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac))) * abs(units)
    fit = dw.identify(LAG, uneven, time="time")
    assert np.all(abs(moments(fit)[0, :2] - abs(best.x * units)[:2]) < 0.2 * sd[:2])
    assert moments(fit)[1, 1] == pytest.approx(sd[1], rel=0.05)
    assert fit.params["sign"].probs.tolist() == [1, 0]
    assert fit.rms["pressure"] == pytest.approx(np.sqrt(np.mean(best.fun**2)), rel=0.01)


def test_actions_that_are_missing_are_not_taken_to_have_held(uneven):
    log = uneven.copy()
    log.loc[40:70, ["valve", "pressure"]] = np.nan
    fit = dw.identify(LAG, log, time="time")
    mean, sd = moments(fit)[:, :2]
    assert np.all(abs(mean - [3e-3, 4e6]) < 3 * sd)
    assert np.all(sd < 0.01 * mean)
    assert "An action is missing" in fit.notes[-1]


def steered(weight, centre):
    rng, angles, pushes = np.random.default_rng(0), [centre + 0.2], []
    for aim in centre + np.repeat(rng.uniform(-0.3, 0.3, ROWS // 16), 16):
        pushes.append(1.5 * (aim - angles[-1]))
        angles.append(angles[-1] - weight * np.sin(angles[-1]) + 0.6 * pushes[-1] + rng.normal(0, 0.05))
    return np.array(angles[:-1]), np.array(pushes)


@pytest.mark.parametrize("centre", [np.pi, 0.0], ids=["unstable", "stable"])
def test_feedback_against_an_undeclared_disturbance_gives_the_regression_on_the_last_row(centre):
    angles, pushes = steered(0.3, centre)
    inputs = np.column_stack([-np.sin(angles), pushes])[:-1]
    mean, (squares,), *_ = np.linalg.lstsq(inputs, np.diff(angles))
    sd = np.sqrt(np.diag(np.linalg.inv(inputs.T @ inputs)) * squares / ROWS)
    fit = dw.identify(ARM, pd.DataFrame({"angle": np.angle(np.exp(1j * angles)), "push": pushes}))
    assert np.all(abs(moments(fit)[0] - mean) < sd)
    assert np.all((0.8 * sd < moments(fit)[1]) & (moments(fit)[1] < 2 * sd))
    assert fit.rms_ahead["angle"] == pytest.approx(0.05, rel=0.2)
    assert ("free run leaves the log" in str(fit)) == (centre > 0)


def test_a_param_that_drifts_is_followed_to_the_end_and_keeps_its_prior():
    plant = MIXER.replace(params={**MIXER.params, "a": dw.Normal(1.0, 0.5, drift=0.03)})
    log, path = mixed(0, a=0.0), 0.5 + np.cumsum(np.random.default_rng(5).normal(0.008, 0.03, ROWS))
    fit = dw.identify(plant, log.assign(y=log.y + np.roll(path * log.u, 1)))
    assert abs(fit.params["a"].mean - path[-1]) < 2.5 * fit.params["a"].sd < abs(path[-1] - path.mean())
    assert fit.params["b"].mean == pytest.approx(0.7, abs=0.05)
    assert fit.plant.params["a"] == plant.params["a"]


def changed(row, column, value):
    log = mixed(0)
    log.loc[row, column] = value
    return log


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (changed(5, "u", 1.5), {}, r"1.5, in .*5.*'u', is outside the bounds \(-1, 1\)"),
        (mixed(0).assign(y=np.nan), {}, "'y', is empty"),
        (mixed(0).drop(columns="u"), {}, "no column 'u'.*Say which column"),
        (mixed(0)[:2], {}, "2 rows"),
        (mixed(0), {"columns": {"Y": "y"}}, "Did you mean 'y'"),
        (mixed(0), {"columns": ["y"]}, "columns must be a dict"),
        (mixed(0), {"columns": {"y": "u"}}, "both given the column 'u'"),
        (mixed(0), {"columns": {"u": None}}, "depends on 'u'"),
        (mixed(0), {"columns": {"y": None}}, "at least one reading"),
        (mixed(0).assign(Time=np.arange(ROWS)), {}, "Give 'Time' as the time"),
        (mixed(0).assign(t=2.5 * np.arange(ROWS)), {"time": "t"}, "whole decisions of dt=2"),
        (mixed(0).assign(t=2e3 * np.arange(ROWS)), {"time": "t"}, "limit is 50,000"),
        (mixed(0).assign(t=1.0), {"time": "t"}, "time is the same"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(log, options, message):
    with pytest.raises(dw.DualwireError, match=message):
        dw.identify(MIXER, log, **options)


def test_a_plant_with_no_unknowns_is_refused():
    with pytest.raises(dw.InvalidValue, match="nothing to identify"):
        dw.identify(MIXER.replace(params={"a": 1.0, "b": 1.0}), mixed(0))


def test_a_setpoint_that_drives_the_plant_needs_its_column(uneven):
    with pytest.raises(dw.UnknownName, match="no column 'outside'"):
        dw.identify(LAG, uneven.drop(columns="outside"), time="time")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mixer.py").write_text(f"import sys\nplant = sys.modules[{__name__!r}].MIXER\n")
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, ROWS)
    mixed(0).assign(t=2 * np.arange(ROWS) + jitter).to_csv("log.csv", header=False, index=False)
    app = typer.Typer()
    app.command()(command)
    return lambda *options: CliRunner().invoke(app, ["mixer.py", "log.csv", *options])


def test_the_command_prints_the_functions_result_and_draws_it(run, tmp_path):
    result = run("-c", "u=0", "-c", "$v_$=1", "-c", "y=2", "--time", "3", "--json", "--plot", "fit.svg")
    found, fit = json.loads(result.stdout), dw.identify(MIXER, mixed(0))
    assert found["params"] == {name: {"mean": e.mean, "sd": e.sd} for name, e in fit.params.items()}
    assert found["rms"] == pytest.approx(fit.rms)
    assert "$v_$" in (tmp_path / "fit.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [((), "no header"), (("-c", "y"), "NAME=COLUMN"), (("--plot", "log.csv"), "must end in .png")],
)
def test_the_command_exits_2_on_bad_input(run, options, message):
    result = run(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
