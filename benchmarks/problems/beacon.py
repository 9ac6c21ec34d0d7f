"""A goal that can be read well only near a beacon, solved on a grid of position and belief."""

from typing import Any, ClassVar

import numpy as np

import dualwire as dw

from .draws import normal
from .grid import Grid, normal_quadrature, solve
from .problem import Array, Predict, Simulated

BEACON, GOAL_SD = 3.0, 2.0


def _hint_sd(position: Array) -> Array:
    return 0.2 + 2 * (position - BEACON) ** 2


def _narrow(variance: Array, position: Array) -> Array:
    """The goal's variance after a hint read at `position`."""
    return 1 / (1 / variance + 1 / _hint_sd(position) ** 2)


def hinted(mean: Array, variance: Array, position: Array, hint: Array) -> tuple[Array, Array]:
    """The goal's mean and variance after a hint."""
    variance = _narrow(variance, position)
    return mean + variance * (hint - mean) / _hint_sd(position) ** 2, variance


def _price(miss: Array, move: Array) -> Array:
    return miss**2 + 0.1 * move**2


class Beacon(Simulated):
    """`x` holds the position and the goal."""

    about = "a detour: the goal can be read well only near a beacon"
    limit = 1.02
    spreads: ClassVar = {"position": 2.0, "hint": 2.0}
    episodes, horizon = 20_000, 50
    bound = 1.0
    resolution = 14
    """Nodes in a unit of position. Every move on the grid ends at one."""

    def plant(self) -> dw.Plant:
        return dw.gallery.beacon()

    def start(self, rng: np.random.Generator) -> Array:
        return np.hstack([np.zeros((self.episodes, 1)), GOAL_SD * normal(rng, self.episodes)])

    def read(self, x: Array, rng: np.random.Generator) -> Array:
        position, goal = np.hsplit(x, 2)
        return np.hstack([position, goal + _hint_sd(position) * normal(rng, len(x))])

    def move(self, x: Array, u: Array, rng: np.random.Generator) -> Array:
        return x + u * [1.0, 0.0]

    def stage_cost(self, x: Array, u: Array) -> Array:
        return _price(x[:, 0] - x[:, 1], u[:, 0])

    def optimal_policy(self) -> Predict:
        positions = np.linspace(-7.0, 7.0, 14 * self.resolution + 1)
        variances = np.geomspace(0.1, GOAL_SD, 3 * self.resolution // 2) ** 2
        grid = Grid(positions, np.linspace(-7.0, 7.0, 3 * self.resolution + 1), variances)
        position, mean, variance = (node[:, None] for node in grid.nodes)

        narrowed = _narrow(variance, position)
        after_hint = grid.expectation(
            (chance, [position, mean + np.sqrt(variance - narrowed) * surprise, narrowed])
            for chance, surprise in normal_quadrature(self.resolution + 1)
        )
        hops = np.arange(-self.resolution, self.resolution + 1)
        actions = hops / self.resolution
        here, belief = np.divmod(np.arange(grid.size)[:, None], grid.size // len(positions))
        landing = np.ravel_multi_index((here + hops, belief), (len(positions), belief.max() + 1), mode="clip")
        stage_cost = _price(position - mean, actions) + variance
        policy, _ = solve(stage_cost, lambda values: after_hint(values).take(landing), actions, self.horizon)

        def predict(readings: Array, state: Any) -> tuple[Array, Any]:
            t, mean, variance = state or (0, 0.0, GOAL_SD**2)
            position, hint = np.hsplit(readings, 2)
            mean, variance = hinted(mean, variance, position, hint)
            return grid.interpolate(policy[t], position, mean, variance), (t + 1, mean, variance)

        return predict
