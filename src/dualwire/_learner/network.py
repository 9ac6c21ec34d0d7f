"""The network form of Q over beliefs: a value, and wires that each hold an action and an advantage.

A wire's height is the value plus its advantage, because the differences between wires are tiny beside the
value. Heights are costs, so the best wire is the lowest. The networks see standardised numbers only.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array, column, gather, take, wrap
from dualwire._belief.features import Features
from dualwire._distributions import Uniform

WIRES = 4
ADVANTAGE_UNIT = 0.1
"""The unit of the advantages, as a share of the value's."""
_LAYERS = 3
_SQUARES = 15
_RIDGES = 8
_KINDS = ("signal", "gate", "mix")
_FARTHEST = 1e4
"""Inputs are cut off at this many spreads, so that a wild reading cannot overflow float32."""

Weights = dict[str, Array]


class Scales(NamedTuple):
    """How the networks' numbers relate to the plant's."""

    centre: Array
    spread: Array
    """Of each coordinate in use."""
    action_centre: Array
    action_spread: Array
    feedback: Array
    """(coordinate, action): a linear law, in standardised units, to which the wires add."""
    offsets: Array
    """(wire, action): where the wires start, around that law."""
    value: Array
    """The unit of the value."""
    trained: Array
    """(least or most, coordinate): the standardised range that training has met."""


class Network:
    """The shape of the networks for one plant. `used` lists the coordinates that they see."""

    def __init__(self, features: Features, used: list[int]) -> None:
        self.features, self.used = features, used
        self.model = features.filter.model
        angles = np.zeros(features.count, bool)
        features.split(angles).mean[:] = features.filter.angles
        self.angles = angles[used]
        spreads = np.zeros(features.count, bool)
        features.split(spreads).root[:] = features.split(spreads).lean[:] = True
        self.spreads = spreads[used]
        """Which inputs say how unsure the belief is."""
        priors = zip(features.places, self.model.unknowns.values(), strict=False)
        self._bounded = np.isin(used, [place for place, prior in priors if isinstance(prior, Uniform)])
        plant = self.model.plant
        self.width = 32 if len(plant.actions) <= 3 and plant.constraints is None else 64
        """Of the hidden layers that training begins with. The work grows with its square."""
        self.discount = 1.0 if plant.finite else 1 - 1 / (2 * plant.horizon)

    def remaining(self, t: Array) -> Array:
        """The discounted number of decisions to come, at decision `t`."""
        plant = self.model.plant
        return plant.horizon - t if plant.finite else 0 * t + 1 / (1 - self.discount)

    def standardise(self, scales: Scales, coordinates: Array) -> Array:
        """From (coordinate, *batch) to the networks' (*batch, coordinate in use)."""
        used = gather(coordinates, tuple(self.used), len(coordinates))
        apart = wrap(used - column(scales.centre, coordinates), self.angles)
        scaled = jnp.clip(apart / column(scales.spread, coordinates), -_FARTHEST, _FARTHEST)
        return jnp.moveaxis(scaled.astype(jnp.float32), 0, -1)

    def bounds(self, scales: Scales, x: Array) -> tuple[Array, Array]:
        """The lowest and highest actions (*batch, action) that are allowed at `x`, standardised."""
        model, places = self.model, self.features.places[self.model.count :]
        rows = [self.used.index(places[row]) if row >= 0 else -1 for row in model.known.last]
        last = take(jnp.moveaxis(scales.centre + scales.spread * x, -1, 0), rows)
        ends = (jnp.moveaxis(end, 0, -1) for end in model.known.reachable(last))
        low, high = (
            ((end - scales.action_centre) / scales.action_spread).astype(jnp.float32) for end in ends
        )
        return low, high

    def action(self, scales: Scales, standardised: Array) -> Array:
        """From (*batch, action) to the plant's units, as (action, *batch)."""
        return jnp.moveaxis(scales.action_centre + scales.action_spread * standardised, -1, 0)

    def initial(self, rng: np.random.Generator) -> Weights:
        """Weights for which the value is nearly 0, and the best wire is the linear law.

        They ignore the spreads until those prove to matter. Training meets few of the spreads that a wrong
        model leads to, and random weights on the rest would show there as a steady offset.
        """
        inputs = len(self.used) + int(self.angles.sum()) + 1 + 3 * self.model.plant.finite

        def matrix(*shape: int, size: float = 1.0) -> Array:
            return (size * rng.standard_normal(shape) / np.sqrt(shape[-2])).astype(np.float32)

        weights, width, ignored = {}, self.width, np.flatnonzero(self.spreads)
        for net, outputs, size in (
            ("wires", WIRES * (len(self.model.low) + 1), 0.0),
            ("value", 1 + _SQUARES + _RIDGES, 0.1),
        ):
            weights[f"{net} entry"] = matrix(inputs, width, size=np.sqrt(inputs / (inputs - len(ignored))))
            weights[f"{net} entry"][ignored] = 0.0
            for layer, kind in itertools.product(range(_LAYERS), _KINDS):
                weights[f"{net} {kind} {layer}"] = matrix(width, width, size=0.5)
            weights[f"{net} exit"] = matrix(width, outputs, size=size)
        weights["value exit"][:, 1 + _SQUARES :] /= 5
        return weights

    def wires(self, weights: Weights, scales: Scales, x: Array, t: Array) -> tuple[Array, Array]:
        """The wires' standardised actions (*batch, wire, action), unbounded, and their advantages."""
        inputs = self.inputs(scales, x, t)
        outputs = _layers(weights, "wires", inputs)
        actions = outputs[..., WIRES:].reshape(*x.shape[:-1], WIRES, -1) + scales.offsets
        linear = inputs[..., : len(self.used)] @ scales.feedback
        return actions + linear[..., None, :], outputs[..., :WIRES]

    def value(self, weights: Weights, scales: Scales, x: Array, t: Array) -> Array:
        """The standardised value. It ends in squares, so far from the data it is pessimistic.

        It also has ridges, as the true value does where two actions tie. Rounded off, a ridge would
        look cheaper than it is, and the wires would stay on it and put off probing.
        """
        outputs = _layers(weights, "value", self.inputs(scales, x, t))
        plain, squares, ridges = jnp.split(outputs, [1, 1 + _SQUARES], axis=-1)
        return plain[..., 0] + (squares**2).sum(axis=-1) - (jnp.sqrt(ridges**2 + 1e-4) - 0.01).sum(axis=-1)

    def value_and_slope(self, weights: Weights, scales: Scales, x: Array, t: Array) -> tuple[Array, Array]:
        """The value and its gradient."""
        batch = x.shape[:-1]
        t = jnp.broadcast_to(t, batch).ravel()
        value, back = jax.vjp(lambda x: self.value(weights, scales, x, t), x.reshape(len(t), -1))
        return value.reshape(batch), back(jnp.ones_like(value))[0].reshape(x.shape)

    def inputs(self, scales: Scales, x: Array, t: Array) -> Array:
        """The coordinates, with angles on the circle, and then a constant and the time left."""
        plant, extra = self.model.plant, [jnp.ones_like(x[..., 0])]
        if self.angles.any():
            spread = jnp.asarray(scales.spread, jnp.float32)
            extra += [(jnp.cos(x[..., i] * spread[i]) - 1) / spread[i] for i in np.flatnonzero(self.angles)]
            x = jnp.where(self.angles, jnp.sin(x * spread) / spread, x)
        if self._bounded.any():
            # This is close to a `Uniform`'s own value, whose edges are met as often as its middle.
            x = jnp.where(self._bounded, jnp.tanh(0.8 * x) / 0.8, x)
        if plant.finite:
            left = jnp.broadcast_to(jnp.maximum(plant.horizon - t, 1), x.shape[:-1]).astype(jnp.float32)
            extra += [
                3 * left / plant.horizon - 1.5,
                3 * jnp.log(left) / float(np.log1p(plant.horizon)) - 2,
                2 / left,
            ]
        return jnp.concatenate([x, jnp.stack(extra, axis=-1)], axis=-1)


def _layers(weights: Weights, net: str, inputs: Array) -> Array:
    """Gated residual layers. Gates multiply their inputs, as a gain multiplies a state."""
    hidden = inputs.reshape(-1, inputs.shape[-1]) @ weights[f"{net} entry"]
    for layer in range(_LAYERS):
        signal, gate, mix = (weights[f"{net} {kind} {layer}"] for kind in _KINDS)
        hidden = hidden + ((hidden @ signal) * jnp.tanh(hidden @ gate)) @ mix
    return (hidden @ weights[f"{net} exit"]).reshape(*inputs.shape[:-1], -1)
