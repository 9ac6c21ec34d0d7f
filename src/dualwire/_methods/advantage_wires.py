"""The method "advantage-wires": advantage updating (Baird, 1993), with wires for the advantage.

As the time step shrinks, one action changes Q less and less, until the errors of an approximator drown
it. So Q = V + Δt·A is learned in two parts, each in its own unit, and the best A is held at 0.
"""

import functools

import jax
import numpy as np

from dualwire._agent.q import Offer
from dualwire._base.numerics import Array
from dualwire._learner.network import Weights
from dualwire._methods.gradient import loop, network
from dualwire._methods.gradient.q import Batch, GradientQ, grain, stretch

_TICKS = 30
"""Time is counted so that a horizon lasts this long, whatever unit the plant's own `dt` is in."""


class AdvantageQ(GradientQ):
    """The wires hold the advantage, and a second network holds the value."""

    def initial(self, rng: np.random.Generator) -> Weights:
        matrices = network.layers(jax.random.key(int(rng.integers(2**31))), len(self.view.names), 1)
        return super().initial(rng) | {f"value {index}": matrix for index, matrix in enumerate(matrices)}

    def heights(self, weights: Weights, x: Array) -> Offer:
        return self._parts(weights, x)[0]

    def errors(self, weights: Weights, lagging: Weights, batch: Batch) -> list[tuple[Array, Array]]:
        """V + Δt·A − cost − γ V(x'), once for the wires and once for the value.

        While V is wrong, the errors of all actions share a part. The wires' reference takes that up, as
        Baird's A_ref does, so that it does not bend the advantages. It falls to 0 as V comes right.
        """
        wires, reference, unit = self._parts(weights, batch.x)
        value, advantage = wires.level, self.surface(weights, wires, batch.action)
        target, hold = batch.target(_value(lagging, batch.successor)), jax.lax.stop_gradient
        return [
            (hold(value - target) + reference + advantage, unit + advantage),
            (value - target + hold(advantage), grain(value) + advantage),
        ]

    def _parts(self, weights: Weights, x: Array) -> tuple[Offer, Array, Array]:
        """The wires, with Δt·A as their rank and V as their level, then Δt·A_ref and the unit of both."""
        value, (actions, outputs) = _value(weights, x), self.approximator(weights, x)
        unit, best = min(_TICKS / self.horizon, 1.0) * grain(value), outputs.min(axis=1)
        return Offer(actions, unit[:, None] * stretch(outputs - best[:, None]), value), unit * best, unit


def _value(weights: Weights, x: Array) -> Array:
    matrices = [weights[name] for name in sorted(weights) if name.startswith("value ")]
    return stretch(network.perceptron(matrices, x)[:, 0])


learn = functools.partial(loop.learn, AdvantageQ)
restore = AdvantageQ.restore
