"""The case-based Q of Santamaría and Ram, and its TD(λ) update, as pure functions of one agent.

A case is a point among the scaled beliefs, with a cost to go for each action of a grid. Arrays over cases
have the case as their last axis.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.encoder import View
from dualwire._agent.q import Learned, Offer
from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief

_REACH = 2.0
"""The radius of a neighbourhood, in units of τ_k. A case at its edge weighs 2 % of one at its middle."""
_SHARED = 0.125
"""The part of a lesson that goes to all actions alike. The rest goes to those near the one taken."""


class Frame(NamedTuple):
    """What brings one plant's beliefs and costs to a common scale."""

    centre: Array
    gain: Array
    """(feature,): one over the length that counts as 1. It is 0 for a feature that never changes."""
    least: Array
    """The least cost of a decision. Cases hold what is to be paid beyond it."""

    def point(self, observation: Array) -> Array:
        return ((observation - self.centre) * self.gain).astype(np.float32)


def action_grid(levels: int, actions: int) -> np.ndarray:
    """(candidate, action), as shares of each range. The mildest come first, and so win a tie."""
    grid = np.array(list(itertools.product(np.linspace(0.0, 1.0, levels), repeat=actions)))
    ordered: np.ndarray = grid[np.argsort(((grid - 0.5) ** 2).sum(axis=1).round(12), kind="stable")]
    return ordered


def distances(points: Array, point: Array) -> Array:
    """The squared distances to the cases' `points` (feature, case). A free slot lies at infinity."""
    return sum((row - value) ** 2 for row, value in zip(points, point, strict=True))


def weights(squared: Array, smoothing: float) -> Array:
    """Each case's share of Q: a Gaussian of its distance, over the neighbours or else the nearest case."""
    nearest = squared.min()
    near = (squared < (_REACH * smoothing) ** 2) | (squared == nearest)
    kernel = jnp.where(near, jnp.exp((nearest - squared) / smoothing**2), 0.0)
    return kernel / kernel.sum()


def likeness(grid: Array, action: Array, smoothing: float) -> Array:
    """How much each candidate is like `action`, from 0 to 1: the overlap of two Gaussians of width τ_k."""
    return jnp.exp(-((grid - action) ** 2).sum(axis=-1) / (2 * smoothing**2)).astype(np.float32)


def retrace(traces: Array, shares: Array, alike: Array, decay: Array) -> Array:
    """The sum in equation 8, with replacing traces: the neighbours start afresh, and the others decay.

    The gradient is divided by its squared length, so α is the share of the error that an update removes,
    however many neighbours there are.
    """
    gradient = shares * (_SHARED + (1 - _SHARED) * alike[:, None])
    return jnp.where(shares > 0, gradient / (shares @ shares), decay * traces)


def td_update(values: Array, traces: Array, learning_rate: float, error: Array) -> Array:
    """Equation 8, where `error` is cost + γ Q_{t+1} − Q_t."""
    return values + (learning_rate * error).astype(values.dtype) * traces


class CaseQ:
    """Cases over a plant's beliefs, searched on a grid of actions (equation 5)."""

    check_episodes = 256

    def __init__(
        self, view: View, horizon: int | None, levels: int, smoothing: float, discount: float
    ) -> None:
        """`horizon` is None for a task that goes on."""
        self.view, self.horizon = view, horizon
        self.levels, self.smoothing, self.discount = levels, smoothing, discount
        self.settings: dict[str, Any] = {
            "horizon": horizon,
            "levels": levels,
            "smoothing": smoothing,
            "discount": discount,
        }
        self.grid = action_grid(levels, len(view.low))
        self.actions = view.low + self.grid * (view.high - view.low)

    def floor(self, frame: Frame, t: Array) -> Array:
        """The cost to go from decision `t`, if each decision cost the least."""
        left = (np.inf if self.horizon is None else self.horizon) - t
        return frame.least * (left if self.discount == 1 else (1 - self.discount**left) / (1 - self.discount))

    def offer(self, learned: Learned, belief: Belief, t: Array) -> Offer:
        return self.offer_at(learned, self.view(belief, t), t)

    def offer_at(self, learned: Learned, observations: Array, t: Array) -> Offer:
        """The candidates at `observations` (episode, feature)."""
        frame = Frame(*(learned[name] for name in Frame._fields))
        points = frame.point(observations)
        shares = jax.vmap(lambda point: weights(distances(learned["points"], point), self.smoothing))(points)
        rank = (shares @ learned["values"].T).astype(float)
        actions = jnp.broadcast_to(self.actions, (len(rank), *self.actions.shape))
        return Offer(actions, rank, self.floor(frame, t))

    def at(self, learned: Learned, belief: Belief, t: Array, action: Array) -> Array:
        """Between candidates, Q is linear along each action."""
        _, rank, level = self.offer(learned, belief, t)
        share = jnp.clip((action - self.view.low) / (self.view.high - self.view.low), 0.0, 1.0)
        hats = jnp.maximum(1 - abs(self.grid - share[:, None]) * (self.levels - 1), 0.0).prod(axis=2)
        return level + (hats * rank).sum(axis=1)
