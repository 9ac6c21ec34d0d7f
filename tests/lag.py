"""A first-order lag whose optimum is known, as a plant, as an environment and as a log."""

import gymnasium
import numpy as np
import pandas
import scipy.linalg

import dualwire as dw

POLE, EFFORT, HORIZON = 0.9, 0.5, 20
VALUE = scipy.linalg.solve_discrete_are(POLE, 0.5, 1.0, EFFORT).item()
GAIN = 0.5 * VALUE * POLE / (EFFORT + 0.25 * VALUE)


def declare(**changes):
    declared = {
        "states": {"x": dw.Uniform(-1.0, 1.0)},
        "actions": {"u": (-2.0, 2.0)},
        "params": {"gain": 0.5, "load": 0.0},
        "step": lambda x, u, p: POLE * x.x + p.gain * u.u + p.load,
        "cost": lambda x, u, p: x.x**2 + EFFORT * u.u**2,
        "horizon": HORIZON,
    }
    return dw.Plant(**declared | changes)


class Lag(gymnasium.Env):
    """It counts its steps, and refuses one after the end of an episode."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-2.0, 2.0, (1,))

    def __init__(self, gains=(0.5,), load=0.0, limit=np.inf):
        self.gains, self.load, self.limit, self.steps = gains, load, limit, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.gain, self.over = self.np_random.uniform(-1, 1), self.np_random.choice(self.gains), False
        return np.array([self.x]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.over
        cost, self.steps = self.x**2 + EFFORT * float(action[0]) ** 2, self.steps + 1
        self.x = POLE * self.x + self.gain * float(action[0]) + self.load
        self.over = bool(abs(self.x) > self.limit)
        return np.array([self.x]), -cost - 100 * self.over, self.over, False, {}


def env(**options):
    return gymnasium.make(
        gymnasium.envs.registration.EnvSpec("Lag", Lag, max_episode_steps=HORIZON), **options
    )


def excess(controller, episodes=30):
    """The controller's cost over LQR's, from the same starts."""
    found = dw.evaluate(controller, env(), episodes)
    (starts,) = (path[:, 0] for path in found.trajectories.readings.values())
    return found.cost / (VALUE * np.mean(starts**2))


def frame(policy, episodes=150, load=0.0):
    """A log of `policy(x, rng)`."""
    rng, rows = np.random.default_rng(0), []
    x = rng.uniform(-1, 1, episodes)
    for _ in range(HORIZON):
        u = np.clip(policy(x, rng), -2, 2)
        rows.append(pandas.DataFrame({"run": range(episodes), "x": x, "u": u, "cost": x**2 + EFFORT * u**2}))
        x = POLE * x + 0.5 * u + load
    return pandas.concat(rows).sort_values("run", kind="stable")


def log(policy, **options):
    return dw.read_log(frame(policy, **options), ["x"], {"u": (-2, 2)}, "cost", episode="run")


def at_random(x, rng):
    return rng.uniform(-2, 2, len(x))
