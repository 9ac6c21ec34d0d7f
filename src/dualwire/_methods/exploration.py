"""How a method that learns from transitions strays from its best action."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from dualwire._agent.encoder import View
from dualwire._base.errors import share
from dualwire._base.numerics import Array


class Exploration(NamedTuple):
    """The options `explore` and `jitter`."""

    explore: float
    """The share of decisions that are uniformly random. At 1, all of them are."""
    jitter: float
    """The standard deviation of the noise on the other decisions, as a share of each action's range."""

    def __call__(self, view: View, best: Array, key: Array) -> Array:
        """The actions (episode, action) to take in place of `best`."""
        keys = jax.random.split(key, 3)
        random = jax.random.uniform(keys[0], best.shape, minval=view.low, maxval=view.high)
        noisy = best + self.jitter * (view.high - view.low) * jax.random.normal(keys[1], best.shape)
        chosen = jnp.where(jax.random.uniform(keys[2], (len(best), 1)) < self.explore, random, noisy)
        return jnp.clip(chosen, view.low, view.high)


def exploration(explore: object, jitter: object) -> Exploration:
    """The user's options, checked."""
    return Exploration(share("explore", explore), share("jitter", jitter))
