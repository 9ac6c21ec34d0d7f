"""What every method of training provides: a form of Q, and a learner that fills it in."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.encoder import View
from dualwire._base.errors import InvalidValue, brief
from dualwire._base.numerics import Array
from dualwire._base.wires import interpolate
from dualwire._belief.belief import Belief
from dualwire._model.model import Model

if TYPE_CHECKING:
    from dualwire._agent.agent import Agent

Learned = Mapping[str, Array]
"""The arrays that training finds, by name. They are saved as they are."""


class Offer(NamedTuple):
    """The candidate actions at a batch of beliefs. A candidate's cost to go is `level` plus its `rank`."""

    actions: Array
    """(episode, candidate, action), in the plant's units. The controller holds them to the bounds."""
    rank: Array
    """(episode, candidate). The controller takes the lowest."""
    level: Array
    """(episode,). It is kept apart so that a decision need not compute it."""

    def best(self) -> Array:
        """The actions (episode, action) of the lowest rank."""
        chosen = self.rank.argmin(axis=1)[:, None] == np.arange(self.rank.shape[1])
        return jnp.where(chosen[..., None], self.actions, 0.0).sum(axis=1)


def allowed(model: Model, belief: Belief, actions: Array) -> Array:
    """Candidates (episode, candidate, action) within their bounds and slew limits."""
    return model.known.allowed(belief.known[:, None], actions.T).T


class Q(Protocol):
    """Costs to go over beliefs and actions. The functions are pure, and can be traced.

    A Q whose decisions are dear may set `check_episodes`, to shorten the check that ends training.
    """

    @property
    def settings(self) -> dict[str, Any]:
        """Plain values, from which the method's `restore` builds this object again."""

    def offer(self, learned: Learned, belief: Any, t: Array) -> Offer:
        """The candidates at decision `t` (episode,)."""

    def at(self, learned: Learned, belief: Any, t: Array, action: Array) -> Array:
        """The cost to go (episode,) of any action (episode, action)."""


def between_wires(offer: Offer, action: Array, span: Array) -> Array:
    """The cost to go of `action` (episode, action) by equation 2, with each action measured by its `span`."""
    apart = (offer.actions - action[:, None]) / span
    return offer.level - jax.vmap(interpolate)(0 * action, apart, -offer.rank)


class Start(NamedTuple):
    """A trained controller to go on from."""

    agent: Agent
    learned: Learned

    def resumed(self, q: Q, view: View) -> Learned:
        """What it has learned, if that fits `q` on `view`."""
        if view.names != self.agent.encoder.view.names:
            raise InvalidValue("This method can go on only where the belief has the same parts as in start.")
        if q.settings != self.agent.q.settings:
            raise InvalidValue(
                f"Give the options that start was trained with: {brief(self.agent.q.settings)}."
            )
        return self.learned


class Transition(NamedTuple):
    """One decision. The first axis is the episode."""

    observation: Array
    action: Array
    cost: Array
    """With the constraints' penalty, and the failure cost or the final cost if it fell due."""
    successor: Array
    """The next observation of the same episode, even if that has ended."""
    terminal: Array
    """Whether nothing more is to be paid: the episode failed, or a finite task is over."""
    ended: Array
    """Whether the episode was terminal or reached its horizon, so that a new one begins."""


class Stage(NamedTuple):
    """How far a learner has come."""

    q: Q
    learned: Learned
    done: float
    """From 0 to 1."""
    steps: int
    """The decisions of experience used so far."""
    contender: bool
    """Whether to try this stage on the plant, and keep it if it is the best. The last stage always is."""
    share: float = 1.0
    """Of the budget that `effort` asked for, what the cap on the steps has left."""
