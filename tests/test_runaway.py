"""Environments that random actions drive far away."""

import gymnasium
import lag
import numpy as np
import pytest
import scipy.linalg
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import dualwire as dw
from dualwire._sources.lanes import Lanes
from dualwire._sources.runaway import Leash

A, B, Q, R = np.array([[1.02, 0.1], [0, 1]]), np.array([[0], [0.3]]), np.diag([1, 0.1]), 0.1


class Unbounded(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, strength):
        self.strength = strength

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 2)
        return self.x, {}

    def step(self, u):
        cost, self.x = self.x @ Q @ self.x + R * u @ u, A @ self.x + self.strength * B @ u
        return self.x, -cost, False, False, {}


def env(strength=1.0):
    return gymnasium.wrappers.TimeLimit(Unbounded(strength), 200)


def test_it_comes_near_lqr():
    found = dw.evaluate(dw.train(env(), steps=10_000, progress=False), env(), 10)
    starts = np.array([path[:, 0] for path in found.trajectories.readings.values()])
    optimum = np.mean(np.sum(starts * (scipy.linalg.solve_discrete_are(A, B, Q, R) @ starts), axis=0))
    assert found.cost < 1.5 * optimum


def test_a_plant_that_cannot_be_held_is_reported():
    with pytest.warns(dw.TrainingWarning, match="runs away in 100%"):
        assert dw.train(env(1e-6), steps=1000, effort=0.1, progress=False).training.faults


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_what_is_kept_happened_and_is_near_the_starts(mode):
    lanes = Lanes(env() if mode is None else SyncVectorEnv([env] * 3, autoreset_mode=mode))
    leash, rng, now, kept = Leash(lanes, 10**9), np.random.default_rng(0), lanes.reset(0), []
    for actions in rng.uniform(-1, 1, (600, lanes.count, 1)):
        move = leash.step(actions)
        real = np.isfinite(move.cost)
        np.testing.assert_allclose(move.reading[real], (now @ A.T + actions @ B.T)[real])
        assert move.ended[~real].all()
        kept, now = [*kept, *move.cost[real]], move.following
    assert len(kept) > 300 * lanes.count
    assert max(kept) < 200


def test_a_bounded_plant_is_never_cut():
    lanes = Lanes(gymnasium.make("Pendulum-v1"))
    leash, _ = Leash(lanes, 10**9), lanes.reset(0)
    ends = [leash.step(each).ended[0] for each in np.random.default_rng(0).uniform(-2, 2, (1000, 1, 1))]
    assert np.flatnonzero(ends).tolist() == [199, 399, 599, 799, 999]


def test_a_late_setpoint_is_no_runaway():
    class Servo(Unbounded):
        def reset(self, **options):
            self.x = np.zeros(2)
            return self.x, {}

        def step(self, u):
            cost, self.t = (self.x[0] - self.x[1]) ** 2, getattr(self, "t", 0) % 100 + 1
            self.x = np.array([0.9 * self.x[0] + 0.1 * u[0] + 0.1 * self.x[1], 50.0 * (self.t > 30)])
            return self.x, -cost, False, self.t == 100, {}

    lanes = Lanes(Servo(1))
    leash, _ = Leash(lanes, 10**9), lanes.reset(0)
    costs = [leash.step(each).cost[0] for each in np.random.default_rng(0).uniform(-1, 1, (300, 1, 1))]
    assert np.isfinite(costs).all()
    assert max(costs) > 2000


def test_failing_episodes_are_reported():
    with pytest.warns(dw.TrainingWarning, match="100% of episodes fail"):
        dw.train(lag.env(load=5.0, limit=9.0), steps=1000, effort=0.1, progress=False)
