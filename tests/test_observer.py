"""The filter as it runs on a real plant: glitches, frozen sensors, jumps, and taking over."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dualwire as dw
from dualwire._agent.observer import Observer
from dualwire._base.compiling import Compiled
from dualwire._belief.belief import Belief
from dualwire._belief.estimates import moments
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.survey import survey

NOISE = 0.02


def observed(**changes):
    """A function from readings and applied actions to the belief's moments and `surprised`, by decision."""
    declared = {
        "states": {"inner": 0.0, "outer": 0.0},
        "actions": {"valve": (0.0, 4.0)},
        "params": {"gain": dw.Uniform(0.7, 1.3)},
        "step": lambda x, u, p: (0.7 * x.inner + 0.3 * p.gain * u.valve**1.5, 0.6 * x.outer + 0.4 * x.inner),
        "sensors": lambda x, p: {"outer": x.outer},
        "sensor_noise": {"outer": NOISE},
        "cost": lambda x, u, p: (x.outer - 2) ** 2,
        "horizon": 40,
    }
    model = Model(dw.Plant(**declared | changes))
    observer = Observer(model, survey(Prober(model)))

    def decide(packed, row):
        memory = observer.absorb(observer.unpack(observer.overridden(packed, row[None, 1:])), row[None, :1])
        return observer.pack(memory), (memory.belief, observer.surprised(memory))

    scan = Compiled(lambda rows: jax.lax.scan(decide, jnp.asarray(observer.blank[None]), rows)[1])

    def run(readings, applied):
        beliefs, surprised = scan(np.column_stack([readings, applied]))
        found = moments(observer.filter, Belief(*(np.moveaxis(part[..., 0], 0, -1) for part in beliefs)))
        return found, surprised[:, 0] > 0

    return run


def simulated(gains, valves):
    """The readings, and the action applied before each."""
    rng, inner, outer, readings = np.random.default_rng(0), 0.0, 0.0, []
    for gain, valve in zip(*np.broadcast_arrays(gains, valves), strict=True):
        readings.append(rng.normal(outer, NOISE))
        inner, outer = 0.7 * inner + 0.3 * gain * valve**1.5, 0.6 * outer + 0.4 * inner
    return np.array(readings), np.array([0.0, *valves[:-1]])


@pytest.fixture(scope="module")
def run():
    return observed()


def test_a_closed_valve_does_not_erase_the_belief(run):
    found, surprised = run(*simulated(1.2, np.repeat([2.0, 0.0, 1.0], 100)))
    assert found["gain"][0][50:] == pytest.approx(1.2, abs=0.01)
    assert not surprised.any()


@pytest.mark.parametrize("spike", [0.3, -3.0, 1e4])
def test_one_bad_reading_leaves_no_trace(run, spike):
    readings, applied = simulated(1.2, np.full(300, 2.0))
    found, surprised = run(readings + spike * (np.arange(300) == 20), applied)
    assert np.flatnonzero(surprised).tolist() == [20]
    gap = run(np.where(np.arange(300) == 20, np.nan, readings), applied)[0]
    np.testing.assert_allclose(found["gain"], gap["gain"], rtol=1e-6)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_frozen_or_lost_sensor_is_noticed(run, frozen):
    readings, applied = simulated(1.2, np.full(300, 2.0))
    readings[100:200] = readings[100] if frozen else np.nan
    surprised = run(readings, applied)[1]
    assert surprised[135:200].all()
    assert not surprised[:100].any()
    assert not surprised[200:].any()


def test_taking_over_places_the_hidden_state(run):
    found, surprised = run(np.full(300, 1.2 * 2**1.5), np.full(300, 2.0))
    assert found["inner"][0][0] == pytest.approx(1.2 * 2**1.5, rel=0.02)
    assert found["gain"][0][20] == pytest.approx(1.2, abs=0.01)
    assert not surprised[:20].any()


def test_a_jump_is_followed_and_nothing_is_forgotten_between_jumps():
    gain = dw.Uniform(0.7, 1.3, switch=0.01)
    run = observed(params={"gain": gain}, step=lambda x, u, p: (x.inner, p.gain * u.valve))
    gains = np.repeat([1.2, 0.8, 0.8], 100)
    found, surprised = run(np.random.default_rng(0).normal([0, *2 * gains[:-1]], NOISE), [0, *[2] * 299])
    mean, sd = found["gain"]
    assert mean[[99, 103, 299]] == pytest.approx([1.2, 0.8, 0.8], abs=0.02)
    # One reading alone leaves a spread of 0.01, and allowing for a jump before each would leave 0.009.
    assert np.median(sd[150:]) < 0.005
    assert surprised.mean() < 0.01


def test_a_gain_far_above_its_median_is_not_overshot():
    """The linear update alone ends at over 50."""
    run = observed(params={"gain": dw.LogNormal(1.0, 0.5)})
    found, _ = run(*simulated(6.0, np.ones(30)))
    assert found["gain"][0].max() < 12
    assert found["gain"][0][-1] == pytest.approx(6.0, rel=0.2)


def test_an_unknown_that_is_held_back_still_gets_there():
    found, _ = observed(params={"gain": dw.Normal(1.0, 0.2)})(*simulated(1.8, np.full(30, 4.0)))
    assert found["gain"][0][4] == pytest.approx(1.8, abs=0.02)
