"""The library's errors, and the checks on plain values that raise them."""

import difflib
import math
import numbers
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_MOST_NAMES_SHOWN = 24
LIBRARY = (str(Path(__file__).parents[1] / "_"),)
"""How the paths of the private modules begin. A warning names the first line outside them."""


class DualwireError(Exception):
    """The base of every error that dualwire raises on purpose."""


class InvalidValue(DualwireError, ValueError):
    """A value is of the right kind, but cannot be used."""


class InvalidType(DualwireError, TypeError):
    """A value is of the wrong kind, or a call has the wrong arguments."""


class UnknownName(DualwireError, KeyError, AttributeError, ValueError):
    """A name was never declared. Names arrive as keys, attributes and values, so it is all three errors."""

    def __str__(self) -> str:
        # KeyError would put the whole message in quotes.
        return Exception.__str__(self)


class ReadOnly(DualwireError, AttributeError):
    """An attribute of an immutable object was assigned or deleted."""


class FileError(DualwireError, OSError):
    """A file cannot be read or written."""


class MissingExtra(DualwireError, ImportError):
    """A feature needs an optional package that is not installed."""


class TrainingError(DualwireError, RuntimeError):
    """Training did not give a usable controller."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training."""

    def __init__(self, controller: Any = None) -> None:
        super().__init__(controller)
        self.controller = controller
        """The best so far, or None if nothing had been learned."""

    def __str__(self) -> str:
        if self.controller is None:
            return "Training was interrupted before it had learned anything."
        return (
            "Training was interrupted. The best so far is this error's `controller`: sys.last_exc.controller."
        )


class TrainingWarning(UserWarning):
    """The trained controller is usable, but its closing check found a fault, which the message names."""


def brief(value: object) -> str:
    """A repr that is short enough for a message."""
    return reprlib.repr(value)


def listing(names: Iterable[str]) -> str:
    """Quoted names for a message, cut short if there are many."""
    quoted = [repr(name) for name in names]
    hidden = len(quoted) - _MOST_NAMES_SHOWN
    return ", ".join(quoted[:_MOST_NAMES_SHOWN]) + (f" and {hidden} more" if hidden > 0 else "")


def suggestion(name: object, known: Iterable[str]) -> str:
    """The sentence " Did you mean ...?" if a known name is close, and otherwise nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UnknownName:
    """The error for a `name` that is not among the `known` ones of its `kind`, such as "state"."""
    names = list(known)
    choices = f"Known names: {listing(names)}." if names else "None is declared."
    return UnknownName(f"Unknown {kind} {name!r}.{suggestion(name, names)} {choices}")


def _real(name: str, value: object, expected: str) -> Any:
    """A Python, NumPy or JAX scalar as a Python number."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidType(f"{name} must be {expected}, but got {brief(value)}.")
    return value


def number(name: str, value: object, *, infinite: bool = False) -> float:
    """`value` as a float. It is never NaN, and is finite unless `infinite` allows otherwise."""
    try:
        result = float(_real(name, value, "a number"))
    except OverflowError:
        raise InvalidValue(f"{name} is too large for a float.") from None
    if math.isnan(result) or (math.isinf(result) and not infinite):
        raise InvalidValue(f"{name} must be a {'' if infinite else 'finite '}number, but got {result}.")
    return result


def positive_number(name: str, value: object) -> float:
    """`value` as a finite float above zero."""
    result = number(name, value)
    if result <= 0:
        raise InvalidValue(f"{name} must be positive, but got {result:g}.")
    return result


def share(name: str, value: object) -> float:
    """`value` as a float from 0 to 1."""
    result = number(name, value)
    if not 0 <= result <= 1:
        raise InvalidValue(f"{name} is a share, from 0 to 1, but got {result:g}.")
    return result


def whole_number(name: str, value: object, minimum: int) -> int:
    """`value` as an int of at least `minimum`. A float with no fraction, such as 1e5, will do."""
    real = _real(name, value, "a whole number")
    if not isinstance(real, numbers.Integral) and not float(real).is_integer():
        raise InvalidValue(f"{name} must be a whole number, but got {real}.")
    result = int(real)
    if result < minimum:
        raise InvalidValue(f"{name} must be at least {minimum}, but got {result}.")
    return result
