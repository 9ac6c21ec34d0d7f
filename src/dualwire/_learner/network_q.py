"""The networks of the default learner, as a `Q`."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from dualwire._agent.q import Learned, Offer, allowed, between_wires
from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief
from dualwire._learner.network import ADVANTAGE_UNIT, Network, Scales, Weights
from dualwire._model.regulator import Regulator

_SCALE = "scale of "


def pack(weights: Weights, scales: Scales, rate: float) -> Learned:
    """All that training finds, under one set of names."""
    named = {_SCALE + name: np.asarray(array) for name, array in scales._asdict().items()}
    return {**weights, **named, "rate": np.asarray(rate)}


def unpack(learned: Learned) -> tuple[Weights, Scales, float]:
    """The inverse of `pack`."""
    weights = {name: array for name, array in learned.items() if name.startswith(("wires", "value"))}
    return weights, _scales(learned), float(learned["rate"])


def _scales(learned: Learned) -> Scales:
    return Scales(*(learned[_SCALE + name] for name in Scales._fields))


class NetworkQ:
    """Wires from a network, with equation 2 between them."""

    def __init__(self, network: Network) -> None:
        self.network, self.model = network, network.model
        self.settings: dict[str, Any] = {"used": network.used}

    def offer(self, learned: Learned, belief: Belief, t: Array) -> Offer:
        network, weights = self.network, dict(learned)
        scales = _scales(learned)
        x = network.standardise(scales, network.features.encode(belief))
        # An alarm can widen a belief beyond any that training met.
        x = jnp.where(network.spreads, jnp.clip(x, *scales.trained), x)
        standardised, advantages = network.wires(weights, scales, x, t)
        actions = jnp.moveaxis(network.action(scales, standardised), 0, -1)
        rank = scales.value * ADVANTAGE_UNIT * advantages
        best = scales.value * network.value(weights, scales, x, t) + learned["rate"] * network.remaining(t)
        return Offer(actions, rank, best - rank.min(axis=1))

    def following(self, learned: Learned, law: Regulator) -> Learned:
        """`learned`, with every wire on the linear `law` of the model's `z`."""
        network, scales = self.network, _scales(learned)
        visible = self.model.count + self.model.known.visible
        rows = [network.used.index(place) for place in network.features.places[:visible]]
        centre, feedback = scales.centre.copy(), np.zeros_like(scales.feedback)
        centre[rows] = law.point[:visible]
        feedback[rows] = (law.gain[:, :visible] * scales.spread[rows] / scales.action_spread[:, None]).T
        scales = scales._replace(
            centre=centre, action_centre=law.action, feedback=feedback, offsets=0 * scales.offsets
        )
        return pack({**learned, "wires exit": 0 * learned["wires exit"]}, scales, float(learned["rate"]))

    def at(self, learned: Learned, belief: Belief, t: Array, action: Array) -> Array:
        offer = self.offer(learned, belief, t)
        offer = offer._replace(actions=allowed(self.model, belief, offer.actions))
        return between_wires(offer, action, self.model.high - self.model.low)
