"""The methods "backprop-wires" and "advantage-wires"."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

import dualwire as dw
from dualwire._agent.encoder import Ports, View
from dualwire._agent.q import Transition
from dualwire._base.compiling import Compiled
from dualwire._methods import METHODS
from dualwire._methods.advantage_wires import AdvantageQ
from dualwire._methods.backprop_wires import BackpropQ
from dualwire._methods.exploration import Exploration
from dualwire._methods.gradient.fit import BATCH, UPDATES, Fitter, loss
from dualwire._methods.gradient.gather import Gatherer
from dualwire._methods.gradient.q import SMOOTHING, Batch
from dualwire._methods.replay import Replay
from dualwire._methods.scales import measure
from dualwire._trials.world import study

VIEW = View(Ports(("x",), (), ("u",), (0.0,), (4.0,), 10, False), ("x",))

# Three wires that ignore the state, so that the updates can be worked out on paper.
PLACES, HEIGHTS, C = np.array([-0.5, 0.0, 0.5]), np.array([3.0, 1.0, 2.0]), [0.5, 7.0, 0.25]
TABLE = (lambda key, features, wires, actions: (np.zeros((3, 1)), np.zeros(3)), lambda table, x: table)


def table(heights):
    return {
        "wires 0": np.float32(np.arctanh(PLACES))[:, None],
        "wires 1": np.float32(np.arcsinh(heights))[None],
    }


def decision(cost, discount=0.9, least=0.0):
    """One transition, with the action 0.25."""
    return Batch(*map(np.float32, ([[0]], [[0.25]], [cost], [[0]], [discount], [least])))


def transitions(observation, action, cost, successor, terminal):
    return Transition(observation[:, None], action[:, None], cost, successor[:, None], terminal, terminal)


# At 0.25 the denominators are 9/16 + 0.5·2/2, 1/16 and 1/16 + 0.25·1/2, so the weights are as 3 : 51 : 17.
ABOVE_BEST = (3 * 2 + 17 * 1) / 71


@pytest.mark.parametrize(
    ("batch", "target"),
    [
        (decision(0.5), 0.5 + 0.9 * 2),
        (decision(0.5, discount=0), 0.5),
        (decision(0.5, least=3), 0.5 + 0.9 * 3),
    ],
)
def test_the_q_learning_error(batch, target):
    q = BackpropQ(VIEW, 10, False, 3, C, TABLE)
    [(error, unit)] = Compiled(q.errors)(table(HEIGHTS), table([4.0, 5.0, 2.0]), batch)
    assert error == pytest.approx(1 + ABOVE_BEST - target, rel=1e-5)
    assert unit == pytest.approx(np.hypot(1, 1 + ABOVE_BEST), rel=1e-5)


def test_the_error_reaches_actions_heights_and_smoothing_through_equation_2():
    def by_hand(numbers):
        places, heights, c = np.tanh(numbers[:3]), np.sinh(numbers[3:6]), np.exp(numbers[6:])
        shares = 1 / ((0.25 - places) ** 2 + c * (heights - heights.min()) / np.ptp(heights))
        return 0.5 * (shares @ heights / shares.sum() - 2.3) ** 2 / (1 + (1 + ABOVE_BEST) ** 2)

    q = BackpropQ(VIEW, 10, False, 3, "learned", TABLE)
    weights = table(HEIGHTS) | {"log smoothing": np.float32(np.log([C]))}
    slopes = Compiled(jax.grad(lambda w: loss(q, w, table([4.0, 5.0, 2.0]), decision(0.5))))(weights)
    found, point = (np.concatenate([each[name].ravel() for name in weights]) for each in (slopes, weights))
    expected = scipy.optimize.approx_fprime(point.astype(float), by_hand, 1e-7)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("horizon", "dt"), [(10, 1.0), (300, 0.1), (30_000, 0.001)])
def test_the_advantage_errors(horizon, dt):
    def weights(value):
        # The best wire's output is 0.2, and the advantages are 2, 0 and 1.
        wires = table(HEIGHTS - 1)
        return wires | {"wires 1": wires["wires 1"] + 0.2, "value 0": np.float32([[0], [np.arcsinh(value)]])}

    q = AdvantageQ(VIEW, horizon, False, 3, C, TABLE)
    wires = Compiled(q.heights)(weights(0.75), decision(0).x)
    np.testing.assert_allclose(wires.rank, [1.25 * dt * (HEIGHTS - 1)], rtol=1e-5)
    assert wires.level == pytest.approx(0.75)

    advantage, error = 1.25 * dt * ABOVE_BEST, 0.75 - 0.5 - 0.9 * 0.3
    expected = [
        (error + advantage + 1.25 * dt * 0.2, 1.25 * dt + advantage),
        (error + advantage, 1.25 + advantage),
    ]
    found = Compiled(q.errors)(weights(0.75), weights(0.3), decision(0.5))
    np.testing.assert_allclose(np.squeeze(found), expected, rtol=1e-4)


@pytest.mark.parametrize("form", [BackpropQ, AdvantageQ])
def test_transitions_alone_give_the_values_of_a_chain(form):
    """State 0 pays 10 + (u − 1)² and leads to state 1, which pays 97 + (u − 3)² and ends."""
    rng, q = np.random.default_rng(0), form(VIEW, 10, False, 5, SMOOTHING, None)
    fitter = Fitter(q, rng)
    for count in range(50):
        x, u = rng.integers(2, size=UPDATES * BATCH).astype(float), rng.uniform(0, 4, UPDATES * BATCH)
        fitter.fit(transitions(x, u, 10 + 87 * x + (u - 1 - 2 * x) ** 2, x + 1, x == 1), count / 50)
    actions, rank, level = Compiled(q.offer_at)(fitter.learned, np.array([[0.0], [1.0]]))
    # Equation 2 only approaches a parabola: its peak may miss by a few percent of the costs' span of 9.
    np.testing.assert_allclose(level, [10 + 0.9 * 97, 97], atol=0.35)
    np.testing.assert_allclose(actions[[0, 1], rank.argmin(axis=1), 0], [1, 3], atol=0.15)


def test_the_replay_forgets_the_oldest_and_drops_what_is_not_finite():
    replay, rng = Replay(4), np.random.default_rng(0)
    replay.add(transitions(*[np.array([np.nan])] * 4, np.array([True])))
    with pytest.raises(dw.TrainingError, match="NaN or infinite"):
        replay.sample(rng, 1)
    for costs in ([1.0, 2.0, 3.0], [4.0, np.inf, 5.0, 6.0]):
        replay.add(transitions(*[np.array(costs)] * 4, np.zeros(len(costs), bool)))
    sample = replay.sample(rng, 200)
    assert set(sample.cost) == {3, 4, 5, 6}
    np.testing.assert_array_equal(sample.successor[:, 0], sample.cost)


def test_a_rare_failure_is_in_every_sample():
    replay, numbers = Replay(10**5), np.arange(1e5)
    replay.add(transitions(*[numbers] * 4, numbers == 7))
    assert (replay.sample(np.random.default_rng(0), 160).cost == 7).sum() == 10


def test_scales_ignore_outliers_and_survive_constants():
    x = np.random.default_rng(0).normal(101_325, 10, 3000)
    x[:30] = 1e30
    scales = measure(None, transitions(x, x, 0 * x - 5, x, x < 0), 50, 0.05)
    assert scales.centre == pytest.approx(101_325, abs=1)
    assert scales.spread == pytest.approx(10, rel=0.1)
    assert (scales.floor, scales.unit) == (-5, 1)


@pytest.fixture(scope="module")
def clock():
    """A plant whose state counts its decisions."""
    return study(
        dw.Plant(
            states={"age": 0.0},
            actions={"u": (0.0, 4.0)},
            step=lambda x, u, p: [x.age + 1],
            cost=lambda x, u, p: u.u**2,
            horizon=16,
        )
    )


def test_episodes_outlive_the_horizon_and_random_actions_are_uniform(clock):
    rng, q = np.random.default_rng(0), BackpropQ(clock.view, 16, False, 5, SMOOTHING, None)
    gather, learned = Gatherer(clock, q, 8, rng), Fitter(q, rng).learned
    outings = [gather(learned, Exploration(1.0, 0.2)) for _ in range(25)]
    seen = Transition(*map(np.concatenate, zip(*outings, strict=True)))
    ages = seen.successor[..., 0].round()
    assert ages.max(axis=0)[[0, 3, -1]].tolist() == [16, 16, 320]
    np.testing.assert_array_equal(seen.ended[:-1], ages[1:] == 1)
    assert not seen.terminal.any()
    np.testing.assert_allclose(np.quantile(seen.action, [0.1, 0.5, 0.9]), [0.4, 2, 3.6], atol=0.15)


# Two coupled channels in odd units, with a cost that is tiny, offset and negative.
A, B, UNITS = np.array([[1.0, 0.2], [0.0, 1.0]]), 0.5, np.array([300.0, 1e-4])
REST, IDLE, REACH = np.array([101_325.0, 0.02]), np.array([5000.0, -0.003]), np.array([1000.0, 1e-3])


def odd_plant():
    def plain(x, u):
        return (jnp.asarray(x) - REST) / UNITS, (jnp.asarray(u) - IDLE) / REACH

    return dw.Plant(
        states={"pressure": dw.Normal(REST[0], UNITS[0]), "gap": dw.Normal(REST[1], UNITS[1])},
        actions={"speed": (2500.0, 8000.0), "current": (-0.006, -0.001)},
        step=lambda x, u, p: REST + UNITS * (A @ plain(x, u)[0] + B * plain(x, u)[1]),
        cost=lambda x, u, p: 1e-6 * (sum(part @ part for part in plain(x, u)) - 1000),
        horizon=20,
    )


def test_advantage_wires_come_near_lqr_in_odd_units_and_are_saved(tmp_path):
    plant = odd_plant()
    controller = dw.train(plant, method="advantage-wires", effort=0.4, steps=100_000, progress=False)
    assert 90_000 < controller.training.steps <= 100_000

    starts = np.random.default_rng(0).standard_normal((64, 2))
    x, cost, state = starts, 0.0, None
    for _ in range(20):
        actions, state = controller.predict(REST + UNITS * x, state)
        u = (actions - IDLE) / REACH
        x, cost = x @ A.T + B * u, cost + (x**2).sum() + (u**2).sum()
    riccati = scipy.linalg.solve_discrete_are(A, B * np.eye(2), np.eye(2), np.eye(2))
    assert cost < 1.15 * ((starts @ riccati) * starts).sum()

    controller.save(tmp_path / "controller")
    loaded, reading = dw.load(tmp_path / "controller", plant), REST + UNITS
    action = controller.step(reading)
    np.testing.assert_array_equal(loaded.step(reading), action)
    assert loaded.q(action) == pytest.approx(controller.wires[1].min(), rel=1e-9)
    assert loaded.q(IDLE + REACH) > loaded.q(action) + 1e-6
    with pytest.raises(dw.InvalidValue, match="built-in network"):
        dw.load(tmp_path / "controller", plant, approximator=(init, apply))


def init(key, features, wires, actions, width=32):
    first, second = jax.random.split(key)
    return {
        "hidden": {"matrix": jax.random.normal(first, (features, width)), "bias": jnp.zeros(width)},
        "exit": 0.02 * jax.random.normal(second, (wires, 1 + actions, width)),
        "offsets": jnp.linspace(-1, 1, wires),
    }


def apply(parameters, x, activation=jax.nn.silu):
    outputs = parameters["exit"] @ activation(
        x @ parameters["hidden"]["matrix"] + parameters["hidden"]["bias"]
    )
    return outputs[:, 1:] + parameters["offsets"][:, None], outputs[:, 0]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Three moves towards 0, learned from random actions. The best law is u = −x / (1 + moves left)."""
    plant = dw.Plant(
        states={"x": dw.Uniform(-2.0, 2.0)},
        actions={"u": (-1.5, 1.5)},
        step=lambda x, u, p: [x.x + u.u],
        cost=lambda x, u, p: u.u**2 + 2,
        final_cost=lambda x, p: x.x**2,
        horizon=3,
    )
    options = {"explore": 1, "wires": 4, "smoothing": "learned", "approximator": (init, apply)}
    controller = dw.train(plant, method="backprop-wires", effort=0.5, steps=20_000, progress=False, **options)
    path = tmp_path_factory.mktemp("own") / "controller"
    controller.save(path)
    return controller, path


def test_backprop_wires_learn_a_finite_task_with_an_own_approximator(own):
    controller, path = own
    loaded, x = dw.load(path, controller.plant, approximator=(init, apply)), 1.6
    controller.reset()
    for left in (3, 2, 1):
        [u] = loaded.step([x])
        assert u == controller.step([x])
        assert u == pytest.approx(-x / (1 + left), abs=0.12)
        assert loaded.q([u]) == pytest.approx(2 * left + x**2 / (1 + left), abs=0.35)
        x += u
    assert loaded.wires[0].shape == (4, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give the same one again"),
        ({"approximator": (lambda *sizes: init(*sizes, width=8), apply)}, "different approximator.*shapes"),
        (
            {"approximator": (init, lambda p, x: apply(p, x, jax.nn.gelu))},
            "different approximator.*other wires",
        ),
    ],
)
def test_loading_needs_the_same_approximator(own, options, message):
    with pytest.raises(dw.DualwireError, match=message):
        dw.load(own[1], own[0].plant, **options)


def test_an_approximator_without_a_slope_is_named():
    q = BackpropQ(VIEW, 10, False, 3, 1.0, (TABLE[0], lambda table, x: (table[0], jnp.sqrt(table[1]))))
    x = np.linspace(0, 4, UPDATES)
    with pytest.raises(dw.TrainingError, match="approximator's apply"):
        Fitter(q, np.random.default_rng(0)).fit(transitions(x, x, x, x, x < 0), 0.0)


@pytest.mark.parametrize("method", ["backprop-wires", "advantage-wires"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 5}, "steps must be at least 16"),
        ({"explore": 2}, "explore is a share"),
        ({"jitter": "much"}, "jitter must be a number"),
        ({"wires": 1}, "wires must be at least 2"),
        ({"wires": 10**6}, "wires must be at most"),
        ({"smoothing": -1}, "smoothing must be from 0"),
        ({"smoothing": "learnt"}, "smoothing must be 'learned', a number, or 5 numbers"),
        ({"smoothing": [1, 2]}, "one for each wire"),
        ({"smoothing": None}, "smoothing must be a number"),
        ({"approximator": apply}, "two functions"),
        ({"approximator": (apply, init)}, "init.* raised TypeError"),
        ({"approximator": (lambda *_: {"count": 3}, apply)}, "arrays of floats"),
        ({"approximator": (lambda *_: np.nan, apply)}, "NaN or infinite"),
        ({"approximator": (TABLE[0], apply)}, "apply.* raised TypeError"),
        ({"approximator": TABLE}, r"actions of shape \(5, 1\) and heights of shape \(5,\)"),
    ],
)
def test_bad_options(clock, method, options, message):
    with pytest.raises(dw.DualwireError, match=message):
        next(METHODS[method].learn(clock, np.random.default_rng(0), 1.0, **{"steps": None} | options))
