"""Memory wires: equations 4 to 10, the decorrelation, the memory, and the method as users meet it."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dualwire as dw
from dualwire._base.compiling import Compiled
from dualwire._methods.memory_equations import fit_frame, height, regress, uphill, weights
from dualwire._methods.memory_q import Constants, MemoryQ, Table
from dualwire._methods.memory_wires import configure
from dualwire._trials.world import study


@Compiled
def equations(state, wire_actions, states, actions, estimates, alpha, beta):
    d = weights(state, wire_actions, states, actions, beta)
    line = regress(d, actions, estimates, 0.0)
    return d, line, uphill(line, alpha), height(line, uphill(line, alpha))


def test_equations_4_to_10_worked_out_by_hand():
    states, actions = np.array([[0.0], [0.0], [1.0]]), np.array([[0.0], [1.0], [-1.0]])
    d, line, action, y = equations(
        np.zeros(1), actions[:1], states, actions, np.array([1.0, 3, -2]), 0.5, 1.0
    )
    # The shares are 6, 3 and 2 elevenths, so <E> = 1, <u> = 1/11, <Eu> = 13/11 and <u²> = 5/11.
    np.testing.assert_allclose(d, [[1, 1 / 2, 1 / 3]])
    np.testing.assert_allclose([line.estimate[0], line.action[0, 0]], [1, 1 / 11])
    # The slope is (13/11 - 1/11) / (5/11 - 1/121) = 22/9.
    np.testing.assert_allclose(line.slope, [[22 / 9]])
    np.testing.assert_allclose(action, [[1 / 11 + 11 / 9]])
    np.testing.assert_allclose(y, [1 + 242 / 81])


def test_each_action_has_a_weighted_regression_of_its_own():
    rng = np.random.default_rng(0)
    state, states, actions, estimates = (rng.normal(size=size) for size in (4, (20, 4), (20, 3), 20))
    _, _, found, heights = equations(state, actions[:5], states, actions, estimates, 0.3, 0.2)
    for wire in range(5):
        gaps = np.hstack([states, actions]) - np.hstack([state, actions[wire]])
        d = 1 / (np.linalg.norm(gaps, axis=1) ** 2 + 0.2)
        slopes = np.array([np.polyfit(u, estimates, 1, w=np.sqrt(d))[0] for u in actions.T])
        np.testing.assert_allclose(found[wire], np.average(actions, 0, d) + 0.3 * slopes)
        assert heights[wire] == pytest.approx(np.average(estimates, weights=d) + 0.3 * slopes @ slopes)


def memory_of(x, u, estimates, count, decorrelate):
    frame = fit_frame(x, u, (np.arange(len(x)) < count) / count, decorrelate)
    return Table(frame, frame.state(x), frame.action(frame.state(x), u), jnp.asarray(estimates), count)


def query(constants, bound, x, u, estimates, at, count=None, decorrelate=True):
    """The wires' actions and heights, and the value for a backup, from these points."""
    q = MemoryQ(SimpleNamespace(low=-bound, high=bound), constants)

    def ask(x, u, estimates):
        table = memory_of(x, u, estimates, count or len(x), decorrelate)
        return *q.wires(table, at, q.nearest(table, at)), q.value(table, at, q.nearest(table, at))

    return Compiled(ask)(x, u, estimates)


def test_the_frame_leaves_no_covariance_and_can_be_undone():
    rng = np.random.default_rng(0)
    mixed = rng.normal(size=(500, 4)) @ (np.eye(4) + np.triu(np.ones((4, 4))))
    data = mixed * [1e-4, 10, 1e3, 1e-2] + [0, 101_325, 5, 0]
    x, u = np.column_stack([data[:, :2], np.full(500, 0.1)]), data[:, 2:]
    table = Compiled(lambda x, u: memory_of(x, u, x[:, 0], 500, True))(x, u)
    covariance = np.cov(np.hstack([table.states, table.actions]).T, bias=True)
    np.testing.assert_allclose(covariance, np.diag([1, 1, 0, 1, 1]), atol=1e-6)
    np.testing.assert_allclose(table.frame.plant_action(table.states, table.actions), u, rtol=1e-6)


def test_decorrelation_removes_the_bias_of_data_from_a_feedback_policy():
    # More action is better, but the policy pushed hardest in the worst states, so it seems to be worse.
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 1))
    u = -2 * x + 0.4 * rng.normal(size=x.shape)
    problem = Constants(8, 400, 0.5, 100.0), 10.0, x, u, (5 * x + u)[:, 0], np.zeros(1)
    biased, moved = (query(*problem, decorrelate=choice) for choice in (False, True))
    assert (biased[0] < -0.5).all()
    assert (moved[0] > 0).all()
    # The height that a wire gains per unit of action is the true slope of 1, and not the -1.4 of the data.
    still = query(problem[0]._replace(alpha=0.0), *problem[1:])
    np.testing.assert_allclose((moved[1] - still[1]) / (moved[0] - still[0])[:, 0], 1, atol=0.1)


def test_a_wire_stops_at_the_bounds_and_a_backup_at_the_best_estimate():
    u = np.array([[-1.0], [-0.5], [0.5], [1.0], [9.0], [9.0]])
    # The last two rows are not stored yet, so they must have no say.
    estimates = np.array([-3, -1.5, 1.5, 3, 99, 99])
    actions, heights, value = query(
        Constants(6, 6, 50.0, 1.0), 2.0, 0 * u, u, estimates, np.zeros(1), count=4
    )
    np.testing.assert_allclose(actions, 2)
    np.testing.assert_allclose(heights, 6, rtol=0.01)
    assert value == 3


def test_the_memory_forgets_the_oldest_points_and_holds_the_estimates_of_q_learning():
    # The clock fails on leaving 24. A decision at 22 costs NaN, which must not be stored.
    clock = dw.Plant(
        states={"n": 0.0},
        actions={"u": (-1.0, 1.0)},
        step=lambda x, u, p: {"n": x.n + 1},
        cost=lambda x, u, p: 1.0,
        limits={"n": (-1.0, 24.5)},
        failure_cost=10.0,
        horizon=100,
    )
    world = study(clock)
    honest = world.step

    def step(now, action, key):
        now, transition = honest(now, action, key)
        spoiled = jnp.round(transition.observation[:, 0]) == 22
        return now, transition._replace(cost=jnp.where(spoiled, jnp.nan, transition.cost))

    world.step = step
    options = {"memory": 8, "wires": 1, "neighbours": 2, "alpha": 0, "beta": 1e-9, "discount": 0.5}
    rounds = list(configure(world, 25, every=10, sweeps=20, **options).runs([np.random.default_rng(0)]))
    kept = [sorted(np.round(runs.points.observation[0, :, 0])) for _, runs in rounds]
    assert [made for made, _ in rounds] == [10, 20, 25]
    assert kept == [[*range(2, 10)], [*range(12, 20)], [*range(16, 22), 23, 24]]

    first, last = (jax.tree.map(lambda part: part[0], rounds[index][1].points) for index in (0, -1))
    # With no end in sight, 1 + 1/2 + 1/4 + ... = 2. The last decision pays 1 + 10, and nothing after it.
    np.testing.assert_allclose(first.estimate, -2, rtol=1e-4)
    estimates = dict(zip(np.round(last.observation[:, 0]), last.estimate, strict=True))
    assert (estimates[24], estimates[23]) == pytest.approx((-11, -1 - 11 / 2), rel=1e-4)


@pytest.fixture(scope="module")
def plant():
    """Two integrators in very different units. Resting costs 13.3 million, the optimum 0.75 million."""
    return dw.Plant(
        states={"gap": dw.Uniform(-1e-3, 1e-3), "pressure": dw.Uniform(101_225.0, 101_425.0)},
        actions={"shim": (-5e-4, 5e-4), "pump": (0.0, 1e4)},
        step=lambda x, u, p: [x.gap + u.shim, x.pressure + (u.pump - 5e3) / 100],
        cost=lambda x, u, p: 1e6 * ((1e3 * x.gap) ** 2 + ((x.pressure - 101_325) / 100) ** 2),
        horizon=20,
    )


@pytest.fixture(scope="module")
def controller(plant):
    return dw.train(plant, method="memory-wires", steps=4200, memory=2000, wires=6, progress=False)


def test_it_learns_two_actions_in_any_units(controller):
    assert (controller.training.method, controller.training.steps) == ("memory-wires", 4200)
    assert controller.training.cost < 1.2e6


def test_it_saves_and_loads_and_takes_its_best_wire(controller, plant, tmp_path):
    controller.save(tmp_path / "memory.dw")
    loaded, reading = dw.load(tmp_path / "memory.dw", plant), {"gap": 8e-4, "pressure": 101_250.0}
    action = loaded.step(reading)
    np.testing.assert_allclose(action, controller.predict([[*reading.values()]] * 64)[0][0], rtol=1e-9)
    assert action[0] < -2e-4 and action[1] > 7e3
    actions, costs = loaded.wires
    assert actions.shape == (6, 2)
    np.testing.assert_allclose(actions[costs.argmin()], action, rtol=1e-9)
    assert loaded.q(action) == pytest.approx(costs.min())
    assert costs.min() < loaded.q([5e-4, 0.0]) <= costs.max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": 1.5}, "explore is a share"),
        ({"jitter": "a little"}, "jitter must be a number"),
        ({"memory": 10}, "memory must be at least neighbours"),
        ({"steps": 10}, "steps must be at least neighbours"),
        ({"steps": 10**9, "memory": 10**9}, "memory must be at most"),
        ({"wires": 0}, "wires must be at least 1"),
        ({"wires": 40}, "wires must be at most neighbours"),
        ({"neighbours": 2.5}, "neighbours must be a whole number"),
        ({"alpha": -1}, "alpha .* cannot be negative"),
        ({"beta": 0}, "beta must be positive"),
        ({"discount": 1.01}, "discount is a share"),
        ({"decorrelate": "yes"}, "decorrelate must be True or False"),
        ({"every": 0}, "every must be at least 1"),
        ({"sweeps": -1}, "sweeps must be at least 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(dw.DualwireError, match=message):
        configure(SimpleNamespace(view=None), **{"steps": 1000, **options})


def test_train_knows_the_options_by_name(plant):
    with pytest.raises(dw.DualwireError, match="Did you mean 'neighbours'"):
        dw.train(plant, method="memory-wires", neighbors=16)
