"""The method "cases". Its arithmetic is checked on scripted transitions, and its learning on an oven."""

import math
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy.stats import norm

import dualwire as dw
from dualwire._agent.q import Transition
from dualwire._base.compiling import Compiled
from dualwire._methods.cases import configure
from dualwire._methods.cases_q import Frame, action_grid, distances, weights

GAINS, CHANCES, NOISE = np.array([0.01, 0.02, 0.04]), np.array([0.5, 0.3, 0.2]), 2.0


def world(actions=1, finite=False):
    """As much of a world as the agent's arithmetic needs."""
    view = SimpleNamespace(low=np.zeros(actions), high=np.ones(actions))
    view.ports = SimpleNamespace(finite=finite, horizon=10)
    return SimpleNamespace(view=view)


class Scripted:
    """One agent on a line of beliefs, with candidates 0.5, 0 and 1, which are too far apart to blend."""

    def __init__(self, least=0.0, finite=False, **options):
        loop = configure(world(finite=finite), levels=3, discount=0.9, **{"memory": 4, **options})
        blank = loop.blank(Frame(np.zeros((1, 1)), np.ones((1, 1)), np.array([least])))
        self.agent = jax.tree.map(lambda part: part[0], blank)

        def decide(agent, taken, step, learning):
            agent, shares, excess = loop.recall(agent, step.observation, learning)
            return loop.learn(agent, shares, excess, taken, step, learning)

        self._decide = Compiled(decide)

    def __call__(self, here, taken, cost, there, terminal=False, learning=True):
        step = Transition(np.array([here]), None, cost, np.array([there]), terminal, terminal)
        self.agent = self._decide(self.agent, taken, step, np.array(learning))
        return self.agent.cases.values.T


def test_q_is_a_gaussian_mean_of_the_neighbours():
    points = np.array([[0.0, 0.1, 0.0, 0.3, np.inf], [0.0, 0.0, 0.15, 0.0, np.inf]])
    kernel = [math.exp(-0.09), math.exp(-0.49), math.exp(-2.34), 0, 0]
    shares = weights(distances(points, np.array([0.03, 0.0])), 0.1)
    np.testing.assert_allclose(shares, np.divide(kernel, sum(kernel)), rtol=1e-5)
    np.testing.assert_array_equal(weights(distances(points, np.array([50.0, 0.0])), 0.1), [0, 0, 0, 1, 0])


def test_the_grid_holds_every_combination_with_the_mildest_first():
    grid = action_grid(3, 2).tolist()
    assert grid[0] == [0.5, 0.5]
    assert sorted(grid) == [[a, b] for a in (0, 0.5, 1) for b in (0, 0.5, 1)]


def test_td_lambda_by_hand():
    agent = Scripted()
    # The error is 8. Half of it goes to the action taken, and an eighth of that to the others.
    np.testing.assert_allclose(agent(0.0, 0, 8.0, 1.0)[:2], [[4, 0.5, 0.5], [0, 0, 0]], atol=1e-4)
    # The error is 4 + 0.9 · 0.5, and the first case's trace has decayed to γλ = 0.72.
    first, second = 4 + 0.72 * 2.225, 0.5 + 0.72 * 2.225 / 8
    expected = [[first, second, second], [2.225, 2.225 / 8, 2.225 / 8]]
    np.testing.assert_allclose(agent(1.0, 0, 4.0, 0.0)[:2], expected, atol=1e-4)
    # A failure has no future, and adds no case. The first case's trace is replaced, not added to.
    half = (10 - second) / 2
    expected = np.add(expected, [[half / 8, half, half / 8], [0.72 * half, 0.09 * half, 0.09 * half]])
    np.testing.assert_allclose(agent(0.0, 1, 10.0, 5.0, terminal=True)[:2], expected, atol=1e-4)
    assert (agent.agent.cases.used >= 0).sum() == 2
    # A new trial leaves the traces of the last one behind.
    np.testing.assert_allclose(agent(0.0, 2, 1.0, 1.0)[1], expected[1], atol=1e-4)


def test_neighbours_share_an_update_that_removes_half_of_the_error():
    agent = Scripted()
    agent(0.0, 0, 0.0, 0.15)
    values = agent(0.05, 0, 6.0, 9.0, terminal=True)[:2, 0]
    shares = np.exp([-0.25, -1.0]) / np.exp([-0.25, -1.0]).sum()
    assert shares @ values == pytest.approx(3.0, rel=1e-5)
    assert values[0] / values[1] == pytest.approx(math.exp(0.75), rel=1e-5)


def test_a_stray_action_cuts_the_traces():
    agent = Scripted()
    before = agent(0.0, 0, 8.0, 1.0)[0]
    np.testing.assert_allclose(agent(1.0, 2, 4.0, 0.0)[0], before, atol=1e-4)


def test_a_full_memory_drops_the_stalest_case_and_a_new_one_is_hopeful():
    agent = Scripted(memory=2)
    agent(0.0, 0, 16.0, 0.0, terminal=True)
    assert agent(1.0, 0, 0.5, 1.0, terminal=True)[1] == pytest.approx([0.5] * 3, abs=1e-4)
    agent(0.0, 0, 1.0, 0.0, terminal=True)
    agent(2.0, 0, 1.0, 2.0, terminal=True)
    assert agent.agent.cases.points.tolist() == [[0.0, 2.0]]


@pytest.mark.parametrize("finite", [False, True])
def test_a_constant_in_the_cost_changes_nothing(finite):
    plain, shifted = Scripted(finite=finite), Scripted(least=-1e6, finite=finite)
    np.testing.assert_allclose(shifted(0.0, 0, 8.0 - 1e6, 1.0), plain(0.0, 0, 8.0, 1.0), atol=1e-4)


def test_nothing_is_learned_from_nan_or_past_the_budget():
    agent = Scripted()
    before = agent(0.0, 0, 8.0, 1.0)
    np.testing.assert_array_equal(agent(1.0, 0, np.nan, np.nan), before)
    np.testing.assert_array_equal(agent(3.0, 0, 5.0, 4.0, learning=False), before)
    assert np.isfinite(agent(0.0, 1, 1.0, 1.0)).all()
    assert (agent.agent.cases.used >= 0).sum() == 2


@pytest.fixture(scope="module")
def oven():
    """Two actions, three hypotheses, noise, an end, and numbers far from 1."""
    plant = dw.Plant(
        states={"temperature": 400.0},
        actions={"power": (0.0, 1000.0), "vent": (0.0, 1.0)},
        params={"gain": dw.Choice(GAINS.tolist(), CHANCES.tolist())},
        step=lambda x, u, p: {"temperature": x.temperature + p.gain * u.power - 10 * u.vent},
        process_noise={"temperature": NOISE},
        cost=lambda x, u, p: (x.temperature - 430) ** 2 + 200 * u.vent - 1e4,
        horizon=10,
        finite=True,
    )
    return dw.train(plant, method="cases", levels=7, steps=30_000, explore=0.05, progress=False)


def test_it_learns_within_its_budget(oven):
    # Doing nothing costs 9,180 above the constant, and the first decision alone costs 900.
    assert 900 < oven.training.cost + 1e5 < 3000
    assert (oven.training.method, oven.training.steps) == ("cases", 30_000)


def test_the_belief_follows_bayes_rule_for_three_hypotheses(oven):
    oven.reset()
    temperature, chances = 400.0, CHANCES
    for _ in range(3):
        power, vent = oven.step([temperature])
        np.testing.assert_allclose(oven.belief["gain"].probs, chances, atol=1e-3)
        rise = 0.0152 * power
        chances = chances * norm.pdf(rise, GAINS * power, NOISE)
        temperature, chances = temperature + rise - 10 * vent, chances / chances.sum()
    assert abs(chances - CHANCES).max() > 0.2


def test_the_controller_takes_the_best_candidate_and_q_is_linear_between_them(oven):
    oven.reset()
    action = oven.step([400.0])
    actions, costs = oven.wires
    assert actions.shape == (49, 2)
    np.testing.assert_array_equal(action, actions[costs.argmin()])
    assert oven.q(action) == pytest.approx(costs.min())
    assert oven.q(action) + 1e4 * (1 - 0.99**10) / 0.01 == pytest.approx(oven.training.cost + 1e5, rel=0.5)
    corners = costs[(actions[:, 0] < 200) & (actions[:, 1] < 0.2)]
    assert len(corners) == 4
    assert oven.q([1000 / 12, 1 / 12]) == pytest.approx(corners.mean(), abs=1e-3)


def test_it_saves_and_loads(oven, tmp_path):
    oven.save(tmp_path / "oven.safetensors")
    loaded = dw.load(tmp_path / "oven.safetensors", oven.plant)
    oven.reset()
    for temperature in (400.0, 412.0, 425.0):
        np.testing.assert_array_equal(loaded.step([temperature]), oven.step([temperature]))
        np.testing.assert_array_equal(loaded.wires[1], oven.wires[1])


def test_the_defaults_are_the_papers():
    loop = configure(world())
    assert (loop.density, loop.q.smoothing, loop.q.discount, loop.trace_decay) == (0.1, 0.1, 0.99, 0.8)
    assert (loop.learning_rate, len(loop.q.grid), tuple(loop.explorer)) == (0.5, 25, (0, 0))


@pytest.mark.parametrize(
    ("actions", "options", "message"),
    [
        (3, {}, r"25\^3 candidates.*method='wires', which needs no grid, or levels=16\."),
        (16, {"levels": 2}, r"method='wires', which needs no grid\."),
        (2, {"memory": 10**5}, "memory must be at most 26,843"),
        (1, {"memory": 1}, "memory must be at least 2"),
        (1, {"levels": 1}, "levels must be at least 2"),
        (1, {"levels": "many"}, "levels must be a whole number"),
        (1, {"density": 0}, "density must be positive"),
        (1, {"smoothing": np.nan}, "smoothing must be a finite number"),
        (1, {"discount": 1}, "below 1 for a task that goes on"),
        (1, {"trace_decay": -0.1}, "trace_decay is a share, from 0 to 1"),
        (1, {"learning_rate": 0}, "learning_rate must be above 0"),
        (1, {"explore": 2}, "explore is a share"),
    ],
)
def test_bad_options_are_explained(actions, options, message):
    with pytest.raises(dw.DualwireError, match=message):
        configure(world(actions), **options)


def test_too_small_a_budget_is_refused():
    with pytest.raises(dw.InvalidValue, match="steps must be at least 100"):
        dw.train(dw.gallery.car(), method="cases", steps=99, progress=False)
