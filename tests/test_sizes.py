"""What is too large is refused before any work, and what is merely large is not."""

import itertools
import os

import gymnasium
import jax.numpy as jnp
import lag
import numpy as np
import pytest
import untrained

import dualwire as dw
from dualwire import _evaluate
from dualwire._sources import logged
from dualwire._trials import results


def many(prefix, count, value):
    return {f"{prefix}{index}": value for index in range(count)}


@pytest.fixture(scope="module")
def controller():
    return untrained.on_window()


def test_ten_times_the_usual_sizes_are_accepted(controller):
    plant = dw.Plant(
        states=many("x", 60, 0.0),
        actions=many("u", 20, dw.Action(-1, 1, delay=100)),
        params={"mode": dw.Choice(range(90))} | many("p", 30, dw.Normal(0, 1)),
        step=lambda x, u, p: 0.9 * jnp.asarray(x),
        cost=lambda x, u, p: x.x0**2,
        horizon=5000,
    )
    assert len(plant.readings) == 60
    assert _evaluate.check_run(controller, lag.declare(horizon=5000), 10_000, 0) == (10_000, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": many("x", 257, 0.0)}, "states, unknowns and setpoints must be at most 256, but got 257"),
        ({"setpoints": many("r", 256, dw.Normal(0, 1))}, "states, unknowns and setpoints must"),
        ({"params": many("p", 256, dw.Normal(0, 1))}, "states, unknowns and setpoints must"),
        ({"params": many("p", 10_001, 1.0)}, "params must be at most 10,000"),
        ({"actions": many("u", 257, (0, 1))}, "actions must be at most 256"),
        ({"actions": many("u", 21, dw.Action(0, 1, delay=100))}, "delays must be at most 2,000"),
        ({"sensors": lambda x, p: many("y", 257, x.x)}, "readings must be at most 256"),
        ({"constraints": lambda x, u, p: many("c", 257, x.x)}, "constraints must be at most 256"),
        ({"substeps": 1e9}, "substeps must be at most 10,000"),
        ({"states": many("x", 126, 0.0), "params": {"p": dw.Choice(range(128))}}, "belief's size"),
    ],
)
def test_a_plant_that_is_too_large_is_refused(changes, message):
    with pytest.raises(dw.InvalidValue, match=message):
        lag.declare(**changes)


def test_endless_values_and_a_sensor_that_never_reads_again_are_refused():
    with pytest.raises(dw.InvalidValue, match="values must be at most 1,000"):
        dw.Choice(itertools.count())
    with pytest.raises(dw.InvalidValue, match="every .* at most 100,000"):
        dw.Sensor(0.1, every=10**30)


def test_a_run_that_is_too_long_or_too_wide_is_refused(controller, monkeypatch):
    with pytest.raises(dw.InvalidValue, match="horizon of 100,000, episodes must be at most 10,000"):
        dw.evaluate(controller, lag.declare(horizon=100_000), 10_001)
    monkeypatch.setattr(_evaluate, "_MOST_NUMBERS", 1000)
    with pytest.raises(dw.InvalidValue, match="belief of 5 numbers, episodes must be at most 200"):
        dw.compare(controller, lag.declare())


def test_trajectories_are_cut_to_whole_episodes_and_the_cost_is_not(controller, monkeypatch):
    monkeypatch.setattr(results, "_MOST_VALUES", 1)
    for source in (lag.declare(), lag.env()):
        found = dw.evaluate(controller, source, 3)
        assert (found.costs.shape, found.trajectories.costs.shape) == ((3,), (1, lag.HORIZON))


def test_training_without_a_plant_refuses_what_it_cannot_hold(monkeypatch):
    with pytest.raises(dw.InvalidValue, match="steps must be at most 100,000,000"):
        dw.train(lag.env(), steps=1e12)
    wide = lag.Lag()
    wide.action_space = gymnasium.spaces.Box(-1, 1, (257,), np.float32)
    with pytest.raises(dw.InvalidValue, match="actions must be at most 256"):
        dw.train(wide)
    monkeypatch.setattr(logged, "_MOST_NUMBERS", 3000)
    with pytest.raises(dw.InvalidValue, match="rows must be at most 1,000, but got 3,000. Give steps="):
        dw.train(lag.log(lag.at_random))


def test_a_huge_file_is_not_read(controller, tmp_path):
    controller.save(path := tmp_path / "file")
    os.truncate(path, 2_000_000_001)
    with pytest.raises(dw.DualwireError, match="may have 2 GB"):
        dw.load(path)
