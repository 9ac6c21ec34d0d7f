"""The distribution over a few values."""

import itertools
import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from dualwire._base.errors import InvalidType, InvalidValue, brief, number
from dualwire._distributions.varying import Varying

_MOST_VALUES = 1000
_PROBS_TOLERANCE = 1e-6


@dataclass(frozen=True, init=False, repr=False)
class Choice(Varying):
    """One of a few `values`, with these probabilities. Left out, they are equal."""

    values: tuple[float, ...]
    probs: tuple[float, ...]

    def __init__(
        self, values: Iterable[float], probs: Iterable[float] | None = None, *, switch: float | None = None
    ) -> None:
        super().__init__(switch=switch)
        options = _numbers("Choice's values", values)
        if not options:
            raise InvalidValue("Choice needs at least one value.")
        count = len(options)
        object.__setattr__(self, "values", options)
        object.__setattr__(self, "probs", (1 / count,) * count if probs is None else _probs(probs, count))

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        pairs = list(zip(self.values, self.probs, strict=True))
        mean = math.fsum(prob * value for value, prob in pairs)
        return mean, math.hypot(*(math.sqrt(prob) * (value - mean) for value, prob in pairs))


def _numbers(name: str, given: object) -> tuple[float, ...]:
    unsuitable = isinstance(given, str | bytes | Mapping | Set) or getattr(given, "shape", None) == ()
    if unsuitable or not isinstance(given, Iterable):
        raise InvalidType(f"{name} must be a list of numbers, such as [0.2, 0.8], but got {brief(given)}.")
    items = list(itertools.islice(given, _MOST_VALUES + 1))
    if len(items) > _MOST_VALUES:
        raise InvalidValue(f"{name} must be at most {_MOST_VALUES:,}. Use a distribution such as Uniform.")
    return tuple(number(f"Each of {name}", item) for item in items)


def _probs(given: object, count: int) -> tuple[float, ...]:
    probs = _numbers("Choice's probs", given)
    if len(probs) != count:
        raise InvalidValue(f"Choice has {count} values but {len(probs)} probs.")
    if min(probs) < 0:
        raise InvalidValue(f"Choice's probs cannot be negative, but got {min(probs):g}.")
    total = math.fsum(probs)
    if abs(total - 1) > _PROBS_TOLERANCE:
        raise InvalidValue(f"Choice's probs must sum to 1, but they sum to {total:.9g}.")
    # Rescaling an error of mere rounding would make Choice(c.values, c.probs) differ from c.
    return probs if abs(total - 1) < 1e-12 else tuple(prob / total for prob in probs)
