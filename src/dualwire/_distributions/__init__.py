"""What is known about a start state, a param or a setpoint before the first reading."""

import math

from dualwire._distributions.bounded import Bounded
from dualwire._distributions.choice import Choice
from dualwire._distributions.continuous import LogNormal, Normal, Uniform

__all__ = ["Bounded", "Choice", "Continuous", "Distribution", "LogNormal", "Normal", "Uniform", "support"]

Continuous = Normal | Uniform | LogNormal
Distribution = Normal | Uniform | LogNormal | Choice


def support(value: float | Distribution) -> list[tuple[float, float]]:
    """The intervals in which a value can lie. A single point is an interval with equal ends."""
    match value:
        case Normal():
            return [(-math.inf, math.inf)]
        case Uniform():
            return [(value.low, value.high)]
        case LogNormal():
            return [(0.0, math.inf)]
        case Choice():
            return [(v, v) for v, prob in zip(value.values, value.probs, strict=True) if prob > 0]
        case _:
            return [(value, value)]
