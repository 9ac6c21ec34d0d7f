"""What a belief says of a plant's constraints."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from dualwire._base.numerics import Array, column, stacked
from dualwire._belief.belief import Belief
from dualwire._belief.filter import Filter
from dualwire._model.survey import Survey

_PENALTY = 30.0
"""What breaking a constraint by one of its scales adds to a decision, in scales of the cost."""


def constraint_moments(bank: Filter, belief: Belief, action: Array) -> tuple[Array, Array]:
    """The mean and the variance of each, as (constraint, hypothesis, *batch)."""
    model, layout = bank.model, bank.layout

    def constraints(variables: Array) -> Array:
        z = stacked(variables, belief.known[:, None])
        return model.constraints(z, column(model.picks, z), action[:, None])

    mean, back = jax.vjp(constraints, layout.join(belief.mean))

    def variance(chosen: Array) -> Array:
        slope = jnp.nan_to_num(stop_gradient(back(jnp.broadcast_to(column(chosen, mean), mean.shape))[0]))
        return ((layout.split(slope)[:, :, None] * belief.root).sum(axis=0) ** 2).sum(axis=(0, 1))

    return mean, jax.vmap(variance)(jnp.eye(len(mean)))


def fixed_penalty(survey: Survey, values: Array) -> Array:
    """What the constraints' `values` (constraint, episode) add to a cost, where no trials can price them."""
    return _PENALTY * survey.cost_scale / np.array(survey.constraint_scale) @ jnp.maximum(values, 0)
