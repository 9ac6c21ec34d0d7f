"""The controller's interface. How well it has learned is tested elsewhere."""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dualwire as dw

START = [1.0, 0.0]
both = pytest.mark.parametrize("name", ["car", "beacon"])


@pytest.fixture(autouse=True)
def at_the_prior(car, beacon):
    car.reset()
    beacon.reset()


def driven(reading, force, mass):
    """The car's next state: four Euler steps of 0.05, summed."""
    position, velocity = reading
    return [position + 0.2 * velocity + 0.015 * force / mass, velocity + 0.2 * force / mass]


def some_readings(*shape):
    return np.random.default_rng(0).uniform(-1, 1, (*shape, 2))


def replay(controller, readings):
    controller.reset()
    return np.array([controller.step(reading) for reading in readings])


def assert_close(actual, expected):
    """Batches of different sizes may round the network's float32 sums differently."""
    np.testing.assert_allclose(actual, expected, atol=1e-4)


# step


def test_step_takes_a_mapping_in_any_order_or_a_sequence(car):
    expected = car.step([0.5, -0.25])
    assert isinstance(expected, np.ndarray)
    assert expected.shape == (1,)
    for reading in (
        {"velocity": -0.25, "position": 0.5},
        {"position": np.array([0.5]), "velocity": np.float32(-0.25)},
        (0.5, -0.25),
        np.array([0.5, -0.25], np.float32),
        jnp.array([0.5, -0.25]),
    ):
        np.testing.assert_array_equal(replay(car, [reading])[0], expected)


@both
def test_reset_forgets_everything(request, name):
    controller = request.getfixturevalue(name)
    prior, readings = repr(controller.belief), some_readings(8)
    first = replay(controller, readings)
    assert repr(controller.belief) != prior
    controller.reset()
    assert repr(controller.belief) == prior
    np.testing.assert_array_equal(replay(controller, readings), first)


def test_changing_a_returned_action_does_not_reach_the_controller(car):
    force = car.step(START)
    reading = driven(START, force[0], 5.0)
    force *= 0.2
    car.step(reading)
    assert car.belief["mass"].probs == pytest.approx([0, 1], abs=1e-6)


@both
@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30, -1e30, 1e300, -1e300])
def test_wild_readings_give_finite_actions_within_bounds(request, name, wild):
    controller = request.getfixturevalue(name)
    for bad in ([wild, 0.0], [0.5, wild], [wild, wild]):
        for lead in (0, 2):
            actions = replay(controller, [[0.5, 0.0]] * lead + [bad] * 3 + [[0.5, 0.0]] * 3)
            assert (abs(actions) <= 1).all()
            assert not any(np.isnan([e.mean, e.sd]).any() for e in controller.belief.values())


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e3, 1e30, 1e300])
def test_the_car_recovers_from_a_wild_reading(car, wild):
    state = START
    for t in range(20):
        reading, force = state, car.step([wild, wild] if t == 2 else state)[0]
        state = driven(state, force, 5.0)
    assert [car.belief[name].mean for name in ("position", "velocity")] == pytest.approx(reading, abs=1e-4)
    assert car.belief["mass"].probs == pytest.approx([0, 1], abs=1e-6)


def test_a_missing_reading_leaves_the_prediction(car):
    force = car.step(START)[0]
    car.step([np.nan, np.nan])
    light, heavy = (driven(START, force, mass)[1] for mass in (1.0, 5.0))
    assert car.belief["mass"].probs == pytest.approx([0.5, 0.5])
    assert car.belief["velocity"].mean == pytest.approx((light + heavy) / 2)
    assert car.belief["velocity"].sd == pytest.approx(abs(light - heavy) / 2, abs=1e-4)


@pytest.mark.parametrize(
    ("reading", "kind", "message"),
    [
        ({"position": 1, "velocty": 0}, KeyError, "Unknown reading 'velocty'. Did you mean 'velocity'"),
        ({"position": 1, "velocity": 0, "mass": 1}, ValueError, "Unknown reading 'mass'"),
        ({"position": 1}, ValueError, "lacks 'velocity'. Give NaN"),
        ({"position": [1, 2], "velocity": 0}, ValueError, r"'position' must be one number, .* \(2,\)"),
        ({"position": "1", "velocity": 0}, TypeError, "'position' must hold only numbers"),
        ({"position": 1, "velocity": None}, TypeError, r"'velocity' .* \(NaN for a missing reading\)"),
        ([1, 0, 0], ValueError, "length 2, for 'position', 'velocity', but it has length 3"),
        (1.0, ValueError, "but it has length 1"),
        ([[1, 0]], ValueError, r"but it has shape \(1, 2\)"),
        ([1, [0, 0]], TypeError, "only numbers"),
        ([1j, 0], TypeError, "only numbers"),
        ("10", TypeError, "only numbers"),
        (None, TypeError, "only numbers"),
    ],
)
def test_a_bad_reading_is_explained_and_changes_nothing(car, reading, kind, message):
    car.step(START)
    before = repr(car.belief)
    with pytest.raises(dw.DualwireError, match=message) as caught:
        car.step(reading)
    assert isinstance(caught.value, kind)
    assert repr(car.belief) == before


def test_a_step_past_a_finite_horizon_is_refused(beacon):
    first = replay(beacon, [[0.0, 0.0]] * 50)[0]
    with pytest.raises(dw.InvalidValue, match=r"horizon of 50. Call reset\(\)"):
        beacon.step([0.0, 0.0])
    np.testing.assert_array_equal(replay(beacon, [[0.0, 0.0]])[0], first)


def test_a_task_that_goes_on_may_run_past_its_horizon(car):
    assert (abs(replay(car, [[0.1, 0.0]] * 450)) <= 1).all()


# belief and q


@pytest.mark.parametrize(("mass", "probs"), [(1.0, [1, 0]), (5.0, [0, 1])])
def test_one_push_reveals_the_mass(car, mass, probs):
    prior = car.belief
    reading = driven(START, car.step(START)[0], mass)
    car.step(reading)
    assert car.belief["mass"].probs == pytest.approx(probs, abs=1e-6)
    assert car.belief["mass"].mean == pytest.approx(mass)
    assert [car.belief[name].mean for name in ("position", "velocity")] == pytest.approx(reading)
    assert (prior["mass"].mean, prior["mass"].sd) == pytest.approx((3.0, 2.0))


def test_the_belief_in_the_goal_is_the_conjugate_posterior(beacon):
    rng, position, precision, weighted = np.random.default_rng(0), 0.0, 1 / 2.0**2, 0.0
    for _ in range(10):
        noise = 0.2 + 2 * (position - 3) ** 2
        hint = rng.normal(-1.5, noise)
        position += beacon.step({"position": position, "hint": hint})[0]
        precision, weighted = precision + noise**-2, weighted + hint * noise**-2
        goal = beacon.belief["goal"]
        assert (goal.mean, goal.sd) == pytest.approx((weighted / precision, precision**-0.5), abs=1e-6)


def test_a_misspelt_belief_gets_a_suggestion(car):
    with pytest.raises(KeyError, match="Did you mean 'mass'"):
        car.belief["mas"]


@both
def test_q_is_least_at_the_action_taken(request, name):
    controller = request.getfixturevalue(name)
    for reading in some_readings(3):
        action = controller.step(reading)
        least, others = controller.q(action), [controller.q([u]) for u in np.linspace(-1, 1, 21)]
        assert min(others) >= least - 1e-6 * abs(least)
        assert max(others) > least
        actions, heights = controller.wires
        assert_close(actions[heights.argmin()], action)
        assert least == pytest.approx(heights.min())


def test_q_takes_a_mapping_a_sequence_or_a_number(car):
    car.step(START)
    assert car.q({"force": 0.3}) == car.q([0.3]) == car.q(0.3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"forse": 0}, "Unknown action 'forse'. Did you mean 'force'"),
        ({}, r"lacks 'force'\.$"),
        ([0, 0], "length 1, for 'force'"),
        ([np.nan], "must be finite"),
        ("left", "only numbers"),
    ],
)
def test_a_bad_action_is_explained(car, action, message):
    with pytest.raises(dw.DualwireError, match=message):
        car.q(action)


# predict


@both
def test_predict_agrees_with_step_one_at_a_time_and_in_a_batch(request, name):
    controller, readings = request.getfixturevalue(name), some_readings(6, 3)
    readings[2, 1, 0] = np.nan
    expected = np.stack([replay(controller, readings[:, episode]) for episode in range(3)], axis=1)
    single = batch = None
    for rows, actions in zip(readings, expected, strict=True):
        one, single = controller.predict(rows[0], single)
        several, batch = controller.predict(rows, batch)
        assert (one.shape, several.shape) == ((1,), (3, 1))
        assert_close(one, actions[0])
        assert_close(several, actions)


def test_predict_takes_a_mapping_and_is_always_deterministic(car):
    action, _ = car.predict({"velocity": 0.1, "position": 0.5}, deterministic=False)
    np.testing.assert_array_equal(action, car.predict([0.5, 0.1])[0])


@pytest.mark.parametrize("count", [0, 1, 4, 5, 1024, 1025, 2500])
def test_a_batch_of_any_size_keeps_its_episodes_apart(car, count):
    readings, which = some_readings(2, 7), np.arange(count) % 7
    expected = np.stack([replay(car, readings[:, episode]) for episode in range(7)], axis=1)
    state = None
    for rows, actions in zip(readings, expected, strict=True):
        found, state = car.predict(rows[which], state)
        assert found.shape == (count, 1)
        assert_close(found, actions[which])


def test_episode_start_begins_only_the_flagged_episodes_afresh(beacon):
    first, second = some_readings(2, 3) + np.array([3.0, 0.0])
    _, state = beacon.predict(first)
    kept = state.copy()
    fresh, going_on = beacon.predict(second)[1], beacon.predict(second, state)[1]
    assert (fresh != going_on).any(axis=1).all()
    _, mixed = beacon.predict(second, state, episode_start=np.array([True, False, True]))
    np.testing.assert_array_equal(mixed, [fresh[0], going_on[1], fresh[2]])
    np.testing.assert_array_equal(beacon.predict(second, state, episode_start=True)[1], fresh)
    np.testing.assert_array_equal(state, kept)


def test_predict_and_step_leave_each_other_alone(beacon):
    readings = some_readings(4)
    expected, first = replay(beacon, readings), beacon.predict([3.0, 2.0])[0]
    beacon.reset()
    for reading, action in zip(readings, expected, strict=True):
        np.testing.assert_array_equal(beacon.predict([3.0, 2.0])[0], first)
        np.testing.assert_array_equal(beacon.step(reading), action)


def test_a_wild_row_does_not_spoil_the_others(car):
    readings = some_readings(4)
    expected = car.predict(readings)[0]
    readings[1:3] = [[np.nan, np.inf], [1e300, -1e30]]
    actions, _ = car.predict(readings)
    assert (abs(actions) <= 1).all()
    np.testing.assert_array_equal(actions[[0, 3]], expected[[0, 3]])


def test_predict_past_a_finite_horizon_needs_a_new_episode(beacon):
    state = None
    for _ in range(50):
        _, state = beacon.predict([0.0, 0.0], state)
    with pytest.raises(dw.InvalidValue, match="horizon of 50. Pass state=None or episode_start"):
        beacon.predict([0.0, 0.0], state)
    np.testing.assert_array_equal(beacon.predict([0.0, 0.0], state, [True])[0], beacon.predict([0.0, 0.0])[0])


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ((np.zeros(3),), ValueError, r"shape \(2,\) or \(episodes, 2\), .* 'velocity', but .* \(3,\)"),
        ((np.zeros((4, 2, 2)),), ValueError, r"its shape is \(4, 2, 2\)"),
        (({"position": 1},), ValueError, "lacks 'velocity'"),
        (("ab",), TypeError, "observation must hold only numbers"),
        ((START, np.zeros(3)), ValueError, "state must be None, or what predict last returned"),
        ((START, "state"), TypeError, "state must hold only numbers"),
        (([START] * 3, None, [True, False]), ValueError, "2 flags for 3 episodes"),
        ((START, None, "yes"), TypeError, "episode_start must hold only numbers"),
    ],
)
def test_bad_arguments_to_predict_are_explained(car, arguments, kind, message):
    with pytest.raises(dw.DualwireError, match=message) as caught:
        car.predict(*arguments)
    assert isinstance(caught.value, kind)


# save and load


@both
def test_a_loaded_controller_starts_at_the_prior_and_acts_exactly_alike(request, name, tmp_path):
    controller, readings = request.getfixturevalue(name), some_readings(20)
    expected = replay(controller, readings)
    controller.save(tmp_path / "first")
    loaded = dw.load(str(tmp_path / "first"), getattr(dw.gallery, name)())
    np.testing.assert_array_equal([loaded.step(reading) for reading in readings], expected)
    assert loaded.q([0.3]) == controller.q([0.3])
    assert loaded.training == controller.training

    loaded.reset()
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_load_refuses_another_plant(car, tmp_path):
    car.save(tmp_path / "car")
    with pytest.raises(dw.DualwireError, match="mass"):
        dw.load(tmp_path / "car", car.plant.replace(params={"mass": dw.Choice([1.0, 4.0])}))


# JAX's settings

SETTINGS = """
import json, os, jax

def snapshot():
    return {name: repr(value) for name, value in jax.config.values.items()}, dict(os.environ)

before = snapshot()
import dualwire
print(json.dumps([before, snapshot()]))
"""


def test_importing_training_and_running_change_no_global_setting(car):
    result = subprocess.run([sys.executable, "-c", SETTINGS], capture_output=True, text=True, check=True)
    before, after = json.loads(result.stdout)
    assert after == before

    car.q(car.step(START))
    dw.evaluate(car, car.plant, episodes=4)
    shared = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")  # by conftest.py
    untouched, now = (
        {name: value for name, value in before[0].items() if name not in shared},
        jax.config.values,
    )
    assert {name: repr(now[name]) for name in untouched} == untouched
    assert jnp.zeros(1).dtype == np.float32


def test_the_callers_precision_does_not_change_the_actions(car):
    readings = some_readings(4)
    expected = replay(car, readings)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(replay(car, readings), expected)
