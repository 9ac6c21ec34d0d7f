"""The networks that learn without a model: wires, twin critics, and a model of a log's actions."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.encoder import View
from dualwire._agent.q import Learned, Offer, Q, between_wires
from dualwire._base.numerics import Array
from dualwire._learner.network import WIRES, Weights
from dualwire._methods.scales import Scales
from dualwire._store import under

CRITICS = ("critic a", "critic b")
BASE = "start/"
RANK_UNIT = 0.1
"""The unit of the wires' ranks, as a share of the critics'."""
SOFTNESS = 0.5
"""Within about this many units of the least value, a critic's output is a logarithm."""
_SUPPORT = 2.0
"""How far the wires may go from a log's usual action, in its standard deviations."""
_LAYERS = 3


def layers(rng: np.random.Generator, net: str, inputs: int, width: int, outputs: int) -> Weights:
    """A network whose outputs start at 0. The last row of each matrix is its bias."""
    shapes = [(rows + 1, columns) for rows, columns in itertools.pairwise((inputs, width, width, outputs))]
    return {
        f"{net} {index}": np.float32(size * rng.standard_normal(shape) / np.sqrt(shape[0]))
        for index, (size, shape) in enumerate(zip((1.0, 1.0, 0.0), shapes, strict=True))
    }


def outputs(weights: Learned, net: str, x: Array) -> Array:
    """The hidden layers are normalised, so that far from the data the outputs stay bounded."""
    for index in range(_LAYERS):
        x = x @ weights[f"{net} {index}"][:-1] + weights[f"{net} {index}"][-1]
        if index < _LAYERS - 1:
            x = x * jax.lax.rsqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6)
            x = x + x * jnp.tanh(x)
    return x


def criticise(weights: Learned, net: str, x: Array, action: Array) -> Array:
    """One critic's output, which `bounded` makes a cost to go, for actions from -1 to 1."""
    return outputs(weights, net, jnp.concatenate([x, action], axis=-1))[..., 0]


def bounded(raw: Array, least: Array) -> Array:
    """A critic's output as a value, which comes ever closer to the `least` that is possible."""
    return least + SOFTNESS * jax.nn.softplus((raw - least) / SOFTNESS)


def placed(moves: Array, centre: Array, reach: Array) -> Array:
    """The actions, from -1 to 1, that unbounded `moves` from an anchor stand for."""
    return jnp.clip(centre + jnp.clip(moves, -reach, reach), -1, 1)


def habit(weights: Learned, x: Array) -> tuple[Array, Array]:
    """The mean of a log's actions at `x`, and the logarithm of their standard deviation."""
    mean, log_sd = jnp.split(outputs(weights, "habit", x), 2, axis=-1)
    return mean, jnp.maximum(log_sd, -7.0)


class CriticQ:
    """Wires around an anchor: the middle of the bounds, the action of a `base` controller, or a log's habit.

    If `supported`, they reach only as far as the log's actions do.
    """

    def __init__(self, view: View, supported: bool, base: Q | None = None) -> None:
        self.view, self.supported, self.base = view, supported, base
        self.settings: dict[str, Any] = {"supported": supported, "base": base and base.settings}

    def initial(self, rng: np.random.Generator, width: int) -> Weights:
        """Weights for which the best wire is at the anchor."""
        actions = len(self.view.low)
        features = len(self.view.names) + actions * (self.base is not None)
        weights = layers(rng, "wires", features, width, (WIRES + 1) * actions + WIRES)
        spread = rng.permuted(np.tile(np.linspace(-0.6, 0.6, WIRES - 1), (actions, 1)), axis=1)
        weights["wires 2"][-1, WIRES + 2 * actions :] = spread.T.ravel()
        weights["wires 2"][-1, 1:WIRES] = 0.1
        for net in CRITICS:
            weights |= layers(rng, net, features + actions, width, 1)
        return weights

    def observe(self, learned: Learned, belief: Any, t: Array) -> Array:
        """The view, and then the base controller's action from -1 to 1."""
        if self.base is None:
            return self.view(belief, t)
        action = self.base.offer(under(BASE, learned), belief, t).best()
        return jnp.hstack([self.view(belief, t), jnp.clip(self.view.squeeze(action), -1, 1)])

    def anchor(self, learned: Learned, observation: Array, x: Array) -> tuple[Array, Array]:
        """Where the wires start, and how far they may go from there, both from -1 to 1."""
        given = observation[..., len(self.view.names) :].astype(jnp.float32)
        if not self.supported:
            centre = given if self.base else jnp.zeros((len(x), len(self.view.low)), jnp.float32)
            return centre, jnp.full_like(centre, 2.0 if self.base else 1.0)
        mean, log_sd = habit(learned, x)
        centre = given if self.base else jnp.clip(mean, -1, 1)
        return centre, jnp.clip(_SUPPORT * jnp.exp(log_sd) - abs(centre - mean), 0, 2)

    def wires(self, weights: Learned, x: Array, reach: Array) -> tuple[Array, Array]:
        """The wires' unbounded moves from the anchor (batch, wire, action), and their ranks.

        One move is added to all, so that they can go together.
        """
        found = outputs(weights, "wires", x)
        rows = found[:, WIRES:].reshape(len(x), WIRES + 1, -1)
        return (rows[:, :1] + rows[:, 1:]) * jnp.minimum(reach[:, None], 1), found[:, :WIRES]

    def offer_at(self, learned: Learned, observation: Array, noise: Array = 0.0) -> Offer:
        """The wires at `observation`, in the source's own units. `noise` is added to their moves."""
        scales = Scales(*(learned[name] for name in Scales._fields))
        x = scales.inputs(observation)
        centre, reach = self.anchor(learned, observation, x)
        moves, rank = self.wires(learned, x, reach)
        actions = placed(moves + noise, centre[:, None], reach[:, None])
        best = Offer(actions, rank, None).best()
        raw = sum(criticise(learned, net, x, best) for net in CRITICS) / 2
        value = scales.floor + scales.unit * bounded(raw, (learned["least"] - scales.floor) / scales.unit)
        rank = scales.unit * RANK_UNIT * rank
        return Offer(self.view.expand(actions), rank, value - rank.min(axis=1))

    def offer(self, learned: Learned, belief: Any, t: Array) -> Offer:
        return self.offer_at(learned, self.observe(learned, belief, t))

    def at(self, learned: Learned, belief: Any, t: Array, action: Array) -> Array:
        return between_wires(self.offer(learned, belief, t), action, self.view.high - self.view.low)
