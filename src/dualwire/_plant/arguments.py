"""Checks on one argument at a time. Most return a normalised, read-only copy of what they were given."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import MappingProxyType

import jax
import numpy as np

from dualwire._base.errors import (
    InvalidType,
    InvalidValue,
    UnknownName,
    brief,
    listing,
    number,
    suggestion,
    unknown_name,
)
from dualwire._distributions import Continuous, Distribution
from dualwire._plant.devices import Action, Sensor


def explain_keywords[**Arguments](init: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Make `Plant.__init__` refuse a wrong call with a DualwireError that suggests the right keyword."""
    keywords = dict(list(inspect.signature(init).parameters.items())[1:])

    @functools.wraps(init)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if len(args) > 1:
            raise InvalidType("Plant takes keywords only, as in Plant(states=..., actions=..., ...).")
        for name in kwargs:
            if name not in keywords:
                raise InvalidType(
                    f"Plant has no argument {name!r}.{suggestion(name, keywords)} "
                    f"It takes {', '.join(keywords)}."
                )
        missing = [name for name, key in keywords.items() if key.default is key.empty and name not in kwargs]
        if missing:
            raise InvalidType(f"Plant is missing the required {listing(missing)}.")
        init(*args, **kwargs)

    return checked


def by_name[Value](
    argument: str, given: object, check: Callable[[str, object], Value]
) -> Mapping[str, Value]:
    """A mapping whose values have each passed `check(label, value)`. None is an empty one."""
    if given is None:
        given = {}
    if not isinstance(given, Mapping):
        raise InvalidType(f"{argument} must be a dict by name, but got {brief(given)}.")
    for name in given:
        if not isinstance(name, str) or not name:
            raise InvalidType(f"The names in {argument} must be non-empty strings, but got {brief(name)}.")
    return MappingProxyType({name: check(f"{argument}[{name!r}]", value) for name, value in given.items()})


def prior(label: str, value: object) -> float | Distribution:
    """A number or a distribution."""
    if isinstance(value, Distribution):
        return value
    try:
        return number(label, value)
    except InvalidType:
        raise InvalidType(
            f"{label} must be a number or a distribution, such as Normal(mean, sd), Uniform(low, high), "
            f"LogNormal(median, sigma) or Choice(values), but got {brief(value)}."
        ) from None


def bounds(label: str, value: object, *, infinite: bool = False) -> tuple[float, float]:
    """A pair (low, high) with low < high."""
    pair = value.tolist() if isinstance(value, np.ndarray | jax.Array) else value
    if isinstance(pair, str | bytes) or not isinstance(pair, Sequence) or len(pair) != 2:
        raise InvalidType(f"{label} must be a pair (low, high), but got {brief(value)}.")
    low = number(f"The low bound of {label}", pair[0], infinite=infinite)
    high = number(f"The high bound of {label}", pair[1], infinite=infinite)
    if low > high:
        raise InvalidValue(
            f"The bounds of {label} are the wrong way round: write (low, high) as ({high}, {low})."
        )
    if low == high:
        raise InvalidValue(f"{label} needs low < high, but both bounds are {low}.")
    return low, high


def action(label: str, value: object) -> tuple[float, float] | Action:
    """Bounds, or an `Action`."""
    return value if isinstance(value, Action) else bounds(label, value)


def setpoint(label: str, value: object) -> Distribution:
    """A distribution."""
    if not isinstance(value, Distribution):
        raise InvalidType(
            f"{label} must be a distribution of the values that it may take, such as Uniform(low, high), but "
            f"got {brief(value)}. A target that never changes is a number in params."
        )
    return value


def sensor(label: str, value: object) -> float | Sensor:
    """A standard deviation, or a `Sensor`."""
    return value if isinstance(value, Sensor) else noise(label, value)


def limit(label: str, value: object) -> tuple[float, float]:
    """Bounds that may be infinite."""
    return bounds(label, value, infinite=True)


def noise(label: str, value: object) -> float:
    """A standard deviation, which may be zero."""
    sd = number(label, value)
    if sd < 0:
        raise InvalidValue(f"{label} is a standard deviation and cannot be negative, but got {sd:g}.")
    return sd


def flag(argument: str, value: object) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InvalidType(f"{argument} must be True or False, but got {brief(value)}.")
    return bool(value)


def names(argument: str, given: object) -> tuple[str, ...]:
    """One name or several, each kept once. A set is sorted, as its order differs from run to run."""
    if given is None:
        return ()
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    strings = [item for item in items if isinstance(item, str)]
    if len(strings) < len(items):
        raise InvalidType(f"{argument} must be a list of names, but got {brief(given)}.")
    return tuple(sorted(strings) if isinstance(given, set | frozenset) else dict.fromkeys(strings))


def correlations(
    given: object, params: Mapping[str, float | Distribution]
) -> Mapping[tuple[str, str], float]:
    """The correlations other than 0, by pairs of names in declared order."""
    example = "such as {('gain', 'lag'): 0.8}"
    if not isinstance(given, Mapping | None):
        raise InvalidType(
            f"correlations must be a dict by pairs of names, {example}, but got {brief(given)}."
        )
    order, found = list(params), {}
    for pair, value in (given or {}).items():
        if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] == pair[1]:
            raise InvalidType(f"correlations needs pairs of two names, {example}, but got {brief(pair)}.")
        check_known("correlations", pair, "param", params)
        for name in pair:
            if not isinstance(d := params[name], Continuous) or d.switch or d.drift:
                raise InvalidValue(
                    f"The param {name!r} is {d}, and cannot be correlated: that takes a continuous "
                    "distribution with no switch or drift."
                )
        first, second = sorted(pair, key=order.index)
        if (first, second) in found:
            raise InvalidValue(f"correlations gives {listing(pair)} twice.")
        found[first, second] = number(f"correlations[{pair!r}]", value)
    if found and np.linalg.eigvalsh(correlation_matrix(found, order)).min() < 1e-12:
        raise InvalidValue(
            "No distribution has these correlations. Each must be strictly between -1 and 1, and together "
            "they must make a positive definite matrix, in which a pair that is left out has 0."
        )
    return MappingProxyType({pair: value for pair, value in found.items() if value})


def correlation_matrix(pairs: Mapping[tuple[str, str], float], order: Sequence[str]) -> np.ndarray:
    """The matrix of these correlations, with a row for each name in `order`."""
    matrix = np.eye(len(order))
    for pair, value in pairs.items():
        row, other = map(order.index, pair)
        matrix[row, other] = matrix[other, row] = value
    return matrix


def check_function(argument: str, function: object, signals: str) -> None:
    """Refuse a `function` that cannot be called with one argument for each letter of `signals`."""
    expected = f"{argument} must be a function of ({', '.join(signals)})"
    if not callable(function):
        raise InvalidType(f"{expected}, but got {brief(function)}.")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except TypeError, ValueError:
        return  # Some compiled callables have no signature; calling them will tell.
    try:
        signature.bind(*signals)
    except TypeError:
        raise InvalidType(f"{expected}, but it takes ({', '.join(signature.parameters)}).") from None


def check_known(argument: str, given: Iterable[str], kind: str, known: Collection[str]) -> None:
    """Refuse a name that was not declared."""
    for name in given:
        if name not in known:
            raise UnknownName(f"In {argument}: {unknown_name(kind, name, known)}")
