"""Wires from a network over a view of the belief, with equation 2 between them."""

import abc
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.encoder import View
from dualwire._agent.q import Learned, Offer
from dualwire._base.errors import InvalidValue, brief, number, whole_number
from dualwire._base.numerics import Array
from dualwire._base.sizes import require_at_most
from dualwire._base.wires import interpolate
from dualwire._belief.belief import Belief
from dualwire._learner.network import Weights
from dualwire._methods.gradient.approximator import Approximator
from dualwire._methods.scales import Scales

LEARNED = "learned"
SMOOTHING = 16.0
"""The default, and where a learned one starts. It makes the surface a wide parabola around the best wire."""
MOST = 1e8
"""No cost or value goes beyond this many units, so that float32 cannot overflow."""
_MOST_WIRES = 256


class Batch(NamedTuple):
    """Transitions in the networks' units."""

    x: Array
    action: Array
    """From -1 to 1."""
    cost: Array
    successor: Array
    discount: Array
    """It is 0 for a terminal transition."""
    least: Array
    """No cost to go can be lower, so a lower estimate of one is not passed on."""

    def target(self, value: Array) -> Array:
        """The cost plus the discounted `value` of the successor."""
        return self.cost + self.discount * jnp.maximum(value, self.least)


class GradientQ(abc.ABC):
    """A `Q` that learns by gradient descent. Heights are costs, so the best wire is the lowest."""

    def __init__(
        self, view: View, horizon: int, finite: bool, wires: object, smoothing: Any, approximator: object
    ) -> None:
        self.view, self.horizon, self.finite = view, horizon, finite
        self.discount = 1.0 if finite else 1 - 1 / max(horizon, 2)
        self.wires = require_at_most("wires", whole_number("wires", wires, 2), _MOST_WIRES)
        self.smoothing = _smoothing(smoothing, self.wires)
        """Each wire's, or None if they are learned."""
        self.approximator = Approximator(approximator, len(view.names), self.wires, len(view.low))
        self.settings: dict[str, Any] = {
            "wires": self.wires,
            "smoothing": self.smoothing or LEARNED,
            "approximator": self.approximator.fingerprint(),
        }

    @classmethod
    def restore(cls, view: View, settings: dict[str, Any], *, approximator: object = None) -> Self:
        """The Q of a saved controller."""
        ports, wires, smoothing = view.ports, settings["wires"], settings["smoothing"]
        q = cls(view, ports.horizon, ports.finite, wires, smoothing, approximator)
        q.approximator.require(settings["approximator"])
        return q

    @abc.abstractmethod
    def heights(self, weights: Weights, x: Array) -> Offer:
        """The wires at `x` (batch, feature), in the networks' units. The best has a rank of 0."""

    @abc.abstractmethod
    def errors(self, weights: Weights, lagging: Weights, batch: Batch) -> list[tuple[Array, Array]]:
        """The errors (batch,) to descend on, each with the unit that it is judged in.

        `lagging` follows `weights` from behind, and gives the successors' values.
        """

    def initial(self, rng: np.random.Generator) -> Weights:
        """Fresh weights."""
        weights = self.approximator.initial(int(rng.integers(2**31)))
        if self.smoothing is None:
            weights["log smoothing"] = np.full((1, self.wires), np.log(SMOOTHING), np.float32)
        return weights

    def surface(self, weights: Weights, wires: Offer, action: Array) -> Array:
        """Equation 2: by how much `action` (batch, action) is worse than the best of the `wires`.

        It takes the heights as shares of their span, which frees the smoothing of the unit of cost.
        """
        learned = self.smoothing is None
        smoothing = jnp.exp(weights["log smoothing"][0]) if learned else np.array(self.smoothing, np.float32)
        span = wires.rank.max(axis=1) + 1e-12
        each = jax.vmap(interpolate, (0, 0, 0, None))
        return -span * each(action, wires.actions, -wires.rank / span[:, None], smoothing)

    def remaining(self, observation: Array) -> Array:
        """The discounted number of decisions to come, if the episode does not fail."""
        if self.finite:
            return observation[..., self.view.names.index("time left")]
        return 1 / (1 - self.discount)

    def offer(self, learned: Learned, belief: Belief, t: Array) -> Offer:
        return self.offer_at(learned, self.view(belief, t))

    def offer_at(self, learned: Learned, observation: Array) -> Offer:
        """The wires at `observation` (episode, feature), in the plant's units."""
        scales = Scales(*(learned[name] for name in Scales._fields))
        actions, rank, level = self.heights(dict(learned), scales.inputs(observation))
        return Offer(
            self.view.expand(actions),
            scales.unit * rank,
            scales.unit * level + scales.floor * self.remaining(observation),
        )

    def at(self, learned: Learned, belief: Belief, t: Array, action: Array) -> Array:
        actions, rank, level = self.offer(learned, belief, t)
        unit = learned["unit"]
        wires = Offer(self.view.squeeze(actions), rank / unit, level)
        return level + unit * self.surface(dict(learned), wires, self.view.squeeze(action))


def stretch(output: Array) -> Array:
    """A network's output as a value: linear within one unit, and exponential beyond.

    Near a goal the values are orders of magnitude below those near a failure, and both must be resolved.
    """
    limit = float(np.arcsinh(MOST))
    return jnp.sinh(jnp.clip(output, -limit, limit))


def grain(value: Array) -> Array:
    """The slope of `stretch` where it gives `value`: the size of an error that matters there."""
    return jax.lax.stop_gradient(jnp.sqrt(1 + value**2))


def _smoothing(given: Any, wires: int) -> list[float] | None:
    expected = f"smoothing must be {LEARNED!r}, a number, or {wires} numbers, one for each wire"
    if isinstance(given, str) and given == LEARNED:
        return None
    many = isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0
    if isinstance(given, str) or (many and len(given) != wires):
        raise InvalidValue(f"{expected}, but got {brief(given)}.")
    values = [number("smoothing", each) for each in (given if many else [given] * wires)]
    if min(values) < 0 or max(values) > MOST:
        raise InvalidValue(f"smoothing must be from 0 to {MOST:g}, but got {brief(given)}.")
    return values
