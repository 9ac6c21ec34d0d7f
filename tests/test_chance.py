"""The simulator's delays, slew limits, drifts, switches and gaps, against what they are declared to be."""

import numpy as np
import pytest
from scipy import stats

import dualwire as dw
from dualwire._trials.world import study


def record(decisions, episodes, command=lambda t: 0.0, **declared):
    """Every field of the decisions, as (decision, ..., episode), and then the params."""
    defaults = {
        "states": {"x": 0.0},
        "actions": {"u": (-1.0, 1.0)},
        "step": lambda x, u, p: u.u,
        "cost": lambda x, u, p: x.x**2,
        "horizon": decisions,
    }
    simulator, seen = study(dw.Plant(**defaults | declared)).simulator, []

    def policy(_, t):
        return np.full((episodes, 1), command(t or 0)), (t or 0) + 1

    simulator.run(policy, episodes, 0, decisions, lambda _, now: seen.append(now))
    whole = type(seen[0])(*map(np.array, zip(*seen, strict=True)))
    return whole, np.array(simulator.model.params(whole.z.swapaxes(0, 1), whole.picks.swapaxes(0, 1)))


def test_the_cost_sees_an_action_at_once_and_the_dynamics_after_its_delay():
    commands = [5.0, 5.0, 5.0, -5.0, 0.0, 0.1]
    run, _ = record(
        6,
        1,
        commands.__getitem__,
        actions={"u": dw.Action(-1.0, 1.0, start=-0.25, max_change=0.5, delay=2)},
        cost=lambda x, u, p: u.u + 10 * p.last.u + 100 * p.t,
        finite=True,
    )
    applied = np.array([0.25, 0.75, 1.0, 0.5, 0.0, 0.1])
    assert run.action.ravel() == pytest.approx(applied)
    assert run.reading.ravel() == pytest.approx([0.0, -0.25, -0.25, *applied[:3]])
    assert run.cost.ravel() == pytest.approx(applied + 10 * np.r_[-0.25, applied[:-1]] + 100 * np.arange(6))


def test_a_slow_sensor_reads_on_time_and_loses_its_share():
    run, _ = record(12, 2000, sensor_noise={"x": dw.Sensor(0.5, every=3, dropout=0.2)})
    assert np.isnan(run.reading).mean(axis=(1, 2)) == pytest.approx([0.2, 1, 1] * 4, abs=0.03)
    assert np.nanstd(run.reading) == pytest.approx(0.5, rel=0.03)


def test_params_drift_and_switch_as_declared():
    params = {
        "normal": dw.Normal(1.0, 2.0, drift=0.1),
        "log": dw.LogNormal(3.0, 0.5, drift=0.02),
        "walled": dw.Uniform(1.0, 3.0, drift=0.05),
        "jumpy": dw.Uniform(0.0, 1.0, switch=0.1),
        "fault": dw.Choice([0.0, 1.0], [0.75, 0.25], switch=0.2),
    }
    normal, log, walled, jumpy, fault = record(100, 1000, params=params)[1]
    assert np.diff(normal, axis=0).std() == pytest.approx(0.1, rel=0.02)
    assert np.diff(np.log(log), axis=0).std() == pytest.approx(0.02, rel=0.02)
    assert np.diff(walled, axis=0).std() == pytest.approx(0.05, rel=0.03)
    assert stats.kstest(walled[-1], stats.uniform(1, 2).cdf).pvalue > 0.01
    assert stats.kstest(jumpy[-1], "uniform").pvalue > 0.01
    assert (np.diff(jumpy, axis=0) != 0).mean() == pytest.approx(0.1, rel=0.05)
    assert (np.diff(fault, axis=0) != 0).mean() == pytest.approx(0.2 * 2 * 0.75 * 0.25, rel=0.05)


def test_a_setpoint_changes_a_few_times_unless_it_says_how():
    setpoints = {
        "usual": dw.Uniform(0, 1),
        "fixed": dw.Uniform(0, 1, switch=0),
        "slow": dw.Normal(0, 1, drift=0.1),
    }
    usual, fixed, slow = np.diff(record(100, 500, setpoints=setpoints)[0].reading, axis=0).swapaxes(0, 1)[1:]
    assert (usual != 0).sum(axis=0).mean() == pytest.approx(3, rel=0.1)
    assert not fixed.any()
    assert slow.std() == pytest.approx(0.1, rel=0.02)
