"""The default learner: it learns, probes only where that pays, and says when it has failed."""

import contextlib
import sys

import jax
import jax.numpy as jnp
import lag
import numpy as np
import pytest
from scipy import linalg

import dualwire as dw
from dualwire.reproduce.car import optimum

POLE, NOISE, EFFORT, HORIZON = 1.2, 0.3, 0.5, 20


def unstable(shift=0.0, scale=1.0, lever=1.0, price=1.0, bound=8.0):
    """x' = 1.2 x + u + noise, with the state `shift + scale * x` and the action `lever * u`."""
    return dw.Plant(
        states={"x": dw.Normal(shift, abs(scale))},
        actions={"u": (-bound * abs(lever), bound * abs(lever))},
        step=lambda x, u, p: shift + POLE * (x.x - shift) + scale * u.u / lever,
        process_noise={"x": NOISE * abs(scale)},
        cost=lambda x, u, p: price * (((x.x - shift) / scale) ** 2 + EFFORT * (u.u / lever) ** 2),
        horizon=HORIZON,
    )


def riccati_costs(paths):
    """What LQR would have paid on the same starts and noise."""
    value = linalg.solve_discrete_are([[POLE]], [[1.0]], [[1.0]], [[EFFORT]]).item()
    x, u = paths
    noise, state, total = x[:, 1:] - POLE * x[:, :-1] - u[:, :-1], x[:, 0], 0.0
    for step in np.pad(noise, ((0, 0), (0, 1))).T:
        action = -POLE * value / (EFFORT + value) * state
        total, state = total + state**2 + EFFORT * action**2, POLE * state + action + step
    return total


def test_the_car_comes_near_its_optimum_on_a_quarter_of_the_budget(car):
    assert dw.evaluate(car, car.plant, episodes=2).cost == pytest.approx(optimum(), rel=0.02)
    assert (car.training.method, car.training.failure_rate) == ("wires", 0.0)


def test_the_beacon_is_worth_a_detour(beacon):
    result = dw.evaluate(beacon, beacon.plant, episodes=2000)
    away = result.params["goal"] < -1
    positions = result.trajectories.states["position"][away]
    assert np.mean(positions.max(axis=1) > 2) > 0.75
    assert np.mean(abs(positions[:, -1] - result.params["goal"][away])) < 0.3
    assert result.cost < 1.1 * 44.27


def test_the_detour_is_not_made_twice(beacon):
    """The goal is read at the beacon, and then something carries the plant back to the start."""
    beacon.reset()
    for position in (0.0, 1.0, 2.0, 3.0, 3.0, 3.0, 2.0, 1.0):
        beacon.step({"position": position, "hint": -1.5}, applied=[0.0] if position == 0 else None)
    position, path = 0.0, []
    for _ in range(20):
        position += beacon.step({"position": position, "hint": -1.5})[0]
        path.append(position)
    assert max(path) < 0
    assert path[-1] == pytest.approx(-1.5, abs=0.3)


def test_a_known_goal_is_worth_no_detour():
    plant = dw.gallery.beacon().replace(params={"goal": dw.Normal(-1.5, 0.05)})
    paths = dw.evaluate(dw.train(plant, effort=0.1, progress=False), plant, episodes=50).trajectories
    assert paths.states["position"].max() == 0
    assert paths.states["position"][:, 5:] == pytest.approx(-1.5, abs=0.15)


def test_odd_units_cost_what_riccati_says():
    shift, scale, lever, price = 0.1, -1e-5, 1e5, 1e-5
    plant = unstable(shift, scale, lever, price)
    result = dw.evaluate(dw.train(plant, effort=0.15, progress=False), plant)
    paths = (result.trajectories.states["x"] - shift) / scale, result.trajectories.actions["u"] / lever
    assert result.cost / price == pytest.approx(riccati_costs(paths).mean(), rel=0.01)


def test_a_seed_gives_one_controller_and_steps_caps_it(tmp_path, capsys):
    files = []
    for seed, progress in ((3, True), (3, False), (4, False)):
        controller = dw.train(unstable(), seed=seed, steps=60_000, progress=progress)
        assert 55_000 < controller.training.steps <= 60_000
        controller.save(tmp_path / "file")
        files.append((tmp_path / "file").read_bytes())
        printed = capsys.readouterr()
        assert (printed.out, "Trained: cost" in printed.err) == ("", progress)
    assert files[0] == files[1] != files[2]


def test_a_plant_that_cannot_be_held_is_an_error():
    with pytest.raises(dw.TrainingError, match="Training diverged"):
        dw.train(unstable(bound=0.01), effort=0.02, progress=False)


def test_a_cost_without_a_slope_is_explained():
    plant = unstable().replace(cost=lambda x, u, p: x.x**2 + jnp.sqrt(0 * u.u))
    with pytest.raises(dw.TrainingError, match="slopes .* are NaN"):
        dw.train(plant, progress=False)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"source": dw.gallery.car}, TypeError, "needs a dw.Plant.* Call it"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"seed": 1.5}, ValueError, "seed must be a whole number"),
        ({"effort": 0}, ValueError, "effort must be positive"),
        ({"effort": 1e6}, ValueError, "effort must be at most"),
        ({"effort": "high"}, TypeError, "effort must be a number"),
        ({"steps": 0}, ValueError, "steps must be at least 1"),
        ({"method": "wire"}, ValueError, "Did you mean 'wires'"),
        ({"efort": 2}, TypeError, "Did you mean 'effort'"),
    ],
)
def test_bad_arguments_are_explained(arguments, kind, message):
    with pytest.raises(dw.DualwireError, match=message) as caught:
        dw.train(**{"source": unstable(), **arguments})
    assert isinstance(caught.value, kind)


def test_no_progress_bar_comes_before_a_refusal(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(dw.MissingExtra, match="gymnasium"):
        dw.train("Pendulum-v1")
    assert capsys.readouterr().err == ""


def test_an_accelerator_gets_larger_batches_and_learns_the_same_law(monkeypatch):
    """The code that a GPU would run, on this CPU."""
    plain = dw.train(lag.declare(), effort=0.03, progress=False)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    wide = dw.train(lag.declare(), effort=0.03, progress=False)
    assert wide.training.steps == 16 * plain.training.steps
    assert wide.step([0.5])[0] == pytest.approx(-0.5 * lag.GAIN, abs=0.05)


@pytest.mark.parametrize(("source", "when"), [(lag.declare, 0.0), (lag.declare, 0.9), (lag.env, 0.9)])
def test_ctrl_c_keeps_the_best_so_far(monkeypatch, tmp_path, source, when):
    @contextlib.contextmanager
    def bar(_):
        def show(text, done):
            if text.startswith("Training") and (done or 0) >= when:
                raise KeyboardInterrupt

        yield show

    monkeypatch.setattr("dualwire._train.progress_bar", bar)
    given = source()
    modelled = isinstance(given, dw.Plant)
    with pytest.raises(dw.Interrupted) as caught:
        dw.train(given, **({"effort": 0.03} if modelled else {"steps": 2000}))
    controller = caught.value.controller
    if when == 0:
        assert controller is None
    else:
        assert "interrupted" in controller.training.faults[0]
        assert modelled or given.unwrapped.steps <= controller.training.steps + 200
        controller.save(tmp_path / "kept")
        assert dw.load(tmp_path / "kept", given if modelled else None).step([0.8])[0] < -0.2
