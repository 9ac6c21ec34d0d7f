"""Training and evaluating on Gymnasium environments."""

import contextlib
import copy
import functools
import json

import gymnasium
import lag
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from typer.testing import CliRunner

import dualwire as dw
from dualwire._agent.q import Transition
from dualwire._methods import METHODS
from dualwire._methods.critic.stretches import stretches
from dualwire._sources.lanes import Lanes
from dualwire._sources.live import Live
from dualwire.cli import app

STEPS = 3000


@pytest.fixture(scope="module")
def trained():
    env = lag.env()
    return dw.train(env, steps=STEPS, progress=False), env.unwrapped.steps


def test_it_comes_near_lqr_within_its_steps(trained):
    controller, steps = trained
    assert lag.excess(controller) < 1.2
    assert 0.9 * STEPS < steps <= controller.training.steps <= STEPS
    assert controller.training.curve[-1][1] < controller.training.curve[0][1] / 5


def test_it_is_saved_and_loaded_without_a_plant(trained, tmp_path):
    trained[0].save(tmp_path / "saved")
    loaded = dw.load(tmp_path / "saved")
    assert loaded.step([0.5]) == pytest.approx(trained[0].predict([0.5])[0])
    assert loaded.q(loaded.step([0.5])) == pytest.approx(loaded.wires[1].min())
    with pytest.raises(dw.InvalidValue, match="without a plant"):
        dw.load(tmp_path / "saved", lag.declare())
    with pytest.raises(dw.UnknownName, match="has no belief"):
        _ = loaded.belief


def test_a_missing_reading_is_held_and_a_strange_one_surprises(trained):
    controller = trained[0]
    controller.reset()
    assert controller.step([0.5]) == controller.step([np.nan]) == controller.step([np.inf])
    assert not controller.surprised
    assert abs(controller.step([1e300])) <= 2
    assert controller.surprised


def test_evaluate_gives_the_returns_of_a_plain_loop(trained):
    controller, env, totals, failures = trained[0], lag.env(gains=(0.5, -2.0), limit=1.5), [], []
    for seed in range(7, 14):
        (reading, _), over, total = env.reset(seed=seed), (False, False), 0.0
        while not any(over):
            reading, reward, *over, _ = env.step(controller.predict(reading)[0].astype(np.float32))
            total -= reward
        totals.append(total)
        failures.append(over[0])
    assert 0 < np.mean(failures) < 1
    for each in (env, SyncVectorEnv([lambda: lag.env(gains=(0.5, -2.0), limit=1.5)] * 3)):
        found = dw.evaluate(controller, each, episodes=7, seed=7)
        np.testing.assert_allclose(found.costs, totals, rtol=1e-5)
        assert found.failure_rate == np.mean(failures)
        assert found.trajectories.to_frame().groupby("episode").cost.sum().tolist() == pytest.approx(
            found.costs
        )


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_transition_is_one_that_happened(mode):
    def make():
        return lag.env(limit=2.5)

    env = make() if mode is None else SyncVectorEnv([make] * 3, autoreset_mode=mode)
    source = Live(Lanes(env), np.random.default_rng(0), 1000, None, 1)
    gather = source.gatherer(source.view, lambda _, seen, noise: noise)
    noise = np.random.default_rng(1).uniform(-2, 2, (2, 150, source.lanes, 1))
    seen = Transition(*map(np.concatenate, zip(*(gather(None, each) for each in noise), strict=True)))
    fresh = np.roll(seen.ended, 1, axis=0)[np.isfinite(seen.cost)]
    now, action, cost, after, terminal, ended = (part[np.isfinite(seen.cost)] for part in seen)
    x, u = now[:, 0], action[:, 0]
    np.testing.assert_allclose(after.T, [lag.POLE * x + 0.5 * u, after[:, 0] - x, u], atol=1e-6)
    np.testing.assert_allclose(cost, x**2 + lag.EFFORT * u**2 + 100 * terminal, atol=1e-5)
    assert (terminal == (abs(after[:, 0]) > 2.5)).all()
    assert terminal.any()
    assert (ended & ~terminal).any()
    assert not now[fresh, 1:].any()


@pytest.mark.parametrize(("terminated", "value"), [(True, 1.0), (False, 2.0)])
def test_it_bootstraps_through_truncation_and_never_through_termination(terminated, value):
    class Once(lag.Lag):
        def step(self, action):
            return (
                np.array([self.np_random.uniform(-1, 1)]),
                -1.0 - float(action[0]) ** 2,
                terminated,
                not terminated,
                {},
            )

    controller = dw.train(Once(), steps=1000, effort=0.5, discount=0.5, progress=False)
    assert controller.q(controller.step([0.3])) == pytest.approx(value, abs=0.1)


def test_a_stretch_stops_at_the_end_of_its_episode():
    t = np.arange(7.0)
    seen = Transition(t[:, None], t[:, None], 2**t, t[:, None] + 0.5, t == 1, np.isin(t, [1, 3]))
    found = stretches(seen, 0.5, 3)
    assert found.cost.tolist() == [2, 2, 8, 8, 48, 64, 64]
    assert found.discount.tolist() == [0, 0, 0.25, 0.5, 0.125, 0.25, 0.5]
    assert found.successor.ravel().tolist() == [1.5, 1.5, 3.5, 3.5, 6.5, 6.5, 6.5]


def test_a_window_remembers_the_reading_before():
    plant = lag.declare(
        states={"x": dw.Uniform(-1.0, 1.0), "before": 0.0},
        step=lambda x, u, p: (-0.3 * x.x, x.x),
        process_noise={"x": 0.5},
        sensors=lambda x, p: {"x": x.x},
        cost=lambda x, u, p: (u.u - x.before) ** 2,
    )
    controller = dw.train(dw.to_gym(plant), steps=3000, window=1, discount=0.5, progress=False)
    # Without memory the least is about 4.7. With it, 0.3 is left, from the first decision.
    assert dw.evaluate(controller, plant).cost < 1.0


@pytest.mark.parametrize("method", [name for name in METHODS if name != "wires"])
def test_every_method_takes_an_environment_and_a_log_and_goes_on(method, tmp_path):
    env = SyncVectorEnv([lag.env] * 2)
    effort = 0.1 if method.endswith(("prop-wires", "age-wires")) else 1
    first = dw.train(env, steps=3000, effort=effort, method=method, progress=False)
    assert sum(each.unwrapped.steps for each in env.envs) <= 3000
    log = dw.read_log(
        lag.frame(lag.at_random).rename(columns={"x": "reading0", "u": "action0"}),
        ["reading0"],
        {"action0": (-2, 2)},
        "cost",
        episode="run",
    )
    dw.train(log, start=first, steps=1000, effort=effort / 2, progress=False).save(tmp_path / "saved")
    # Doing nothing costs 2.8 times LQR's, and acting at random 100 times.
    assert lag.excess(dw.load(tmp_path / "saved")) < 2.2


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_plant_as_an_environment_reports_its_failures_and_breaches(trained, mode):
    plant = lag.declare(
        params={"gain": 0.5, "load": 5.0},
        limits={"x": (-7.0, 7.0)},
        constraints=lambda x, u, p: {"high": x.x - 2},
    )
    env = SyncVectorEnv([functools.partial(copy.copy, dw.to_gym(plant))] * 2, autoreset_mode=mode)
    found = dw.evaluate(trained[0], env, 3)
    assert (found.failure_rate, found.violations) == (1.0, {"high": 0.5})


def test_an_episode_lasts_as_long_as_the_environment_says(trained):
    env = gymnasium.wrappers.TimeLimit(lag.Lag(), 7)
    assert Lanes(env).horizon == 7
    assert dw.evaluate(trained[0], env, 1).trajectories.costs.shape == (1, 7)
    assert Lanes(gymnasium.make_vec("Pendulum-v1", 2, max_episode_steps=500)).horizon == 500
    with pytest.raises(dw.InvalidValue, match="beyond the environment's"):
        dw.evaluate(trained[0], changed(action_space=Box(0.0, 100.0)))


def test_an_environment_in_another_process_states_its_limit_too():
    limited = functools.partial(gymnasium.make, "Pendulum-v1", max_episode_steps=7)
    with contextlib.closing(gymnasium.vector.AsyncVectorEnv([limited])) as env:
        lanes = Lanes(env)
        assert (lanes.horizon, lanes.reset(0).shape) == (7, (1, 3))
    assert Lanes(gymnasium.make_vec("Pendulum-v1", 2, max_episode_steps=-1)).horizon == 1000


@pytest.mark.parametrize("name", ["a:b:c", ":Pendulum-v1"])
def test_an_id_that_gymnasium_cannot_split_is_refused(name):
    with pytest.raises(dw.InvalidValue, match="cannot be made"):
        dw.train(name)


def test_readings_go_by_name_where_there_are_names():
    lanes = Lanes(dw.to_gym(lag.declare(states={"x": 1.0, "y": 2.0}, step=lambda x, u, p: (x.x + u.u, x.y))))
    lanes.serve(lanes.ports._replace(readings=("y", "x")))
    assert lanes.reset(0).tolist() == [[2, 1]]


def test_the_command_trains_and_evaluates_by_id(tmp_path):
    path = str(tmp_path / "saved")
    options = ["--steps", "400", "--effort", "0.02", "--window", "1", "-o", path]
    assert CliRunner().invoke(app, ["train", "gym:Pendulum-v1", *options]).exit_code == 0
    shown = CliRunner().invoke(app, ["evaluate", "gym:Pendulum-v1", path, "--episodes", "2", "--json"])
    assert json.loads(shown.stdout)["cost"] == dw.evaluate(dw.load(path), "Pendulum-v1", 2).cost
    refused = CliRunner().invoke(app, ["report", "gym:Pendulum-v1", path, "-o", str(tmp_path / "page")])
    assert (refused.exit_code, "needs a declared plant" in refused.stderr) == (2, True)


def changed(**spaces):
    env = lag.Lag()
    vars(env).update(spaces)
    return env


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (changed(action_space=Discrete(3)), {}, "continuous actions"),
        (changed(action_space=Box(0, 5, dtype=int)), {}, "continuous actions"),
        (changed(action_space=Box(-np.inf, 1.0)), {}, "finite bounds"),
        (changed(observation_space=Dict(x=Box(0.0, 1.0))), {}, "FlattenObservation"),
        (changed(observation_space=Box(0.0, 1.0, (64, 64))), {}, "Images are not supported"),
        (gymnasium.wrappers.TransformReward(lag.Lag(), lambda _: np.nan), {}, "reward nan"),
        ("Pendulm-v1", {}, "Pendulum"),
        (lag.Lag(), {"steps": 10}, "at least 200"),
        (lag.Lag(), {"window": -1}, "window must be at least 0"),
        (lag.Lag(), {"discount": 1}, "below 1"),
        (lag.declare(), {"window": 2}, "has a filter"),
    ],
)
def test_mistakes_are_explained(source, options, message):
    with pytest.raises(dw.DualwireError, match=message):
        dw.train(source, progress=False, **options)
