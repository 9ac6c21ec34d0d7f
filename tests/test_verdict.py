"""Training's checks on itself, on made-up trials."""

import jax
import numpy as np
import pytest

import dualwire as dw
from dualwire._base.compiling import Compiled
from dualwire._trials.check import choose
from dualwire._trials.trial import Trial
from dualwire._trials.verdict import judge
from dualwire._trials.world import study

HORIZON, LONG, EPISODES = 20, 400, 100
T = np.arange(LONG)[:, None]
NOISE = np.random.default_rng(0).exponential(size=(LONG, EPISODES))


def plant(**changes):
    declared = {
        "states": {"x": dw.Uniform(-1, 1)},
        "actions": {"u": (-1, 1)},
        "step": lambda x, u, p: u.u,
        "cost": lambda x, u, p: x.x**2,
        "horizon": HORIZON,
    }
    return dw.Plant(**declared | changes)


def verdict(costs, failing=0, at=0, **changes):
    """The first `failing` episodes fail at decision `at`."""
    survived = np.where(np.arange(EPISODES) < failing, at, len(costs))
    costs = np.where(T[: len(costs)] <= survived, costs, 0.0)
    return judge(plant(**changes), 0.0, Trial(costs, np.zeros((len(costs), 0, EPISODES)), survived))


@pytest.mark.parametrize(
    "arguments",
    [
        {"costs": NOISE},
        {"costs": NOISE * 0.5**T},
        {"costs": NOISE * (1 - 0.9**T)},
        {"costs": (NOISE * (T >= 15))[:HORIZON], "finite": True},
        {"costs": NOISE, "failing": 30, "at": 5, "failure_cost": 1.0},
    ],
    ids=["steady", "settling", "filling up", "due late", "failing may pay"],
)
def test_a_sound_controller_passes(arguments):
    assert verdict(**arguments) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"costs": NOISE * (1 + T)}, "keeps rising"),
        ({"costs": NOISE * np.where(np.arange(EPISODES) < 5, 1.1, 1) ** T}, "runs away or is NaN in 5.0%"),
        ({"costs": NOISE, "failing": 4, "at": 5}, "4.0% of episodes leave"),
        ({"costs": NOISE, "failing": 20, "at": 210}, "1.2% of episodes leave"),
        ({"costs": NOISE, "failing": 100, "at": 5, "failure_cost": 1.0}, "100.0% of episodes leave"),
    ],
)
def test_a_lesser_fault_is_listed(arguments, message):
    (fault,) = verdict(**arguments)
    assert message in fault


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"costs": np.where(T == 3, np.nan, NOISE)}, "NaN or overflows"),
        ({"costs": NOISE * 1.1**T}, "runs away"),
        ({"costs": (NOISE * 3.0**T)[:HORIZON], "finite": True}, "runs away"),
        ({"costs": NOISE, "failing": 20, "at": 5}, "20.0% of episodes leave"),
        ({"costs": NOISE, "failing": 100, "at": 50}, "leave the limits"),
    ],
)
def test_a_broken_controller_is_refused(arguments, message):
    with pytest.raises(dw.TrainingError, match=message):
        verdict(**arguments)


@pytest.mark.parametrize(
    ("costs", "broken", "best"),
    [
        ([3, 2, 1], [0, 0, 0], 2),
        ([3, 1, 2], [0, 0, 0], 1),
        ([3, 1.99, 2], [0, 0, 0], 2),
        ([3, 2, np.nan], [0, 0, 0], 1),
        ([1, 1, 2], [0.5, 0.5, 0], 2),
        ([3, 2, 1], [0, 0, 0.5], 1),
        ([3, 2, 1], [0, 0.5, 0.5], 2),
    ],
)
def test_which_stage_is_kept(costs, broken, best):
    noise = NOISE[:3] - NOISE[:3].mean(axis=1, keepdims=True)
    tried = [(cost + row, np.array([share])) for cost, row, share in zip(costs, noise, broken, strict=True)]
    assert choose(tried, risk=0.01) == best


def test_a_controller_that_is_worse_than_none_warns():
    calm = plant(states={"x": 0.0}, cost=lambda x, u, p: x.x**2 + u.u**2, actions={"u": (-1, 3)})
    with pytest.warns(dw.TrainingWarning, match="never moving the actions costs 0"):
        dw.train(calm, method="cases", levels=2, steps=100, progress=False)


def test_learners_without_a_model_pay_for_what_breaks_a_constraint():
    world = study(plant(cost=lambda x, u, p: u.u, constraints=lambda x, u, p: {"high": u.u - 0.5}))
    actions, key = np.array([[0.0], [0.5], [0.6], [0.7]]), jax.random.key(0)
    extra = Compiled(lambda: world.step(world.start(key, 4), actions, key)[1].cost)() - actions[:, 0]
    assert extra == pytest.approx([0, 0, 3, 6], rel=0.2)
