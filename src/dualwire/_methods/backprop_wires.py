"""The method "backprop-wires": Q-learning, with its error propagated through equation 2 into a network.

This is the gradient-based form in section 3 of Baird and Klopf, "Reinforcement Learning with
High-Dimensional, Continuous Actions" (1993).
"""

import functools

from dualwire._agent.q import Offer
from dualwire._base.numerics import Array
from dualwire._learner.network import Weights
from dualwire._methods.gradient import loop
from dualwire._methods.gradient.q import Batch, GradientQ, grain, stretch


class BackpropQ(GradientQ):
    """Each wire's height is a whole cost to go."""

    def heights(self, weights: Weights, x: Array) -> Offer:
        actions, outputs = self.approximator(weights, x)
        heights = stretch(outputs)
        best = heights.min(axis=1)
        return Offer(actions, heights - best[:, None], best)

    def errors(self, weights: Weights, lagging: Weights, batch: Batch) -> list[tuple[Array, Array]]:
        """Q(x, u) − cost − γ min Q(x', ·), where the minimum is the best wire's height (equation 3)."""
        wires = self.heights(weights, batch.x)
        q = wires.level + self.surface(weights, wires, batch.action)
        return [(q - batch.target(self.heights(lagging, batch.successor).level), grain(q))]


learn = functools.partial(loop.learn, BackpropQ)
restore = BackpropQ.restore
