"""A Q that was learned with everything known, applied to the mean of a belief: certainty equivalence."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from dualwire._agent.q import Learned, Offer
from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief
from dualwire._belief.features import Features
from dualwire._learner.network_q import NetworkQ


class PointQ:
    """`certain` at the mean of the beliefs that `features` describes.

    `tell` takes the mean variables and picks, and gives the setpoints that only `certain`'s plant has.
    """

    def __init__(self, certain: NetworkQ, features: Features, tell: Callable[[Array, Array], Array]) -> None:
        self._certain, self._features, self._tell = certain, features, tell
        self.settings: dict[str, Any] = certain.settings

    def offer(self, learned: Learned, belief: Belief, t: Array) -> Offer:
        return self._certain.offer(learned, self._point(belief), t)

    def at(self, learned: Learned, belief: Belief, t: Array, action: Array) -> Array:
        return self._certain.at(learned, self._point(belief), t, action)

    def _point(self, belief: Belief) -> Belief:
        features, target = self._features, self._certain.network.features.filter
        model, own = features.filter.model, features.filter.model.known.setpoints
        variables = features.filter.layout.join(features.split(features.encode(belief)).mean)
        told = self._tell(variables, model.picks @ jax.nn.softmax(belief.log_weight, axis=0))
        # A clock that only a slow sensor needs is the last row, and drops out.
        known = jnp.concatenate([belief.known[:own], told, belief.known[own:]])[: len(target.prior.known)]
        prior = jax.tree.map(lambda part: jnp.repeat(part[..., None], known.shape[1], -1), target.prior)
        mean = target.layout.split(variables[len(model.unknowns) :])[:, :, None]
        return Belief(mean, 0 * prior.root, prior.log_weight, known)
