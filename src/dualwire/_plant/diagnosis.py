"""Turns an exception inside a user's function into a message that says where it is and what to write."""

import linecache
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from dualwire._base.errors import DualwireError, InvalidType, InvalidValue

_LIBRARY_MODULE = re.compile(r"(jax|jaxlib|numpy|scipy|contextlib)(\.|$)|dualwire\._")

_BRANCH = (
    "uses a Python `if`, `while`, `and`, `or`, `not`, `max` or `min` on a traced value. Write "
    "jnp.where(condition, a, b) for `if`, jnp.maximum(a, b) and jnp.minimum(a, b) for `max` and `min`, "
    "and (a > 0) & (b > 0), | and ~ for `and`, `or` and `not`."
)
_NUMPY = (
    "passes a traced value to NumPy. Use jax.numpy (import jax.numpy as jnp): jnp.sin for np.sin, "
    "jnp.array for np.array, A @ jnp.asarray(x) for a matrix product, and jnp.asarray(table)[i] to look up."
)
_INDEX = (
    "uses a traced value as a Python integer. Write jnp.asarray(table)[i.astype(int)] to look up, and "
    "jax.lax.fori_loop for a loop whose length varies."
)
_MASK = "selects elements by a traced condition. Write jnp.where(condition, values, 0.0), which keeps shapes."
_NUMBER = (
    "needs a traced value as a plain number, as `math` functions, float() and int() do, and as storing it in "
    "a NumPy array does. Use jax.numpy (import jax.numpy as jnp): jnp.sin for math.sin, jnp.floor for int, "
    "jnp.array([a, b]) for an array, and leave float() out."
)

# Subclasses come before ConcretizationTypeError, their base.
_ADVICE: tuple[tuple[type[Exception], str], ...] = (
    (jax.errors.TracerBoolConversionError, _BRANCH),
    (jax.errors.TracerArrayConversionError, _NUMPY),
    (jax.errors.TracerIntegerConversionError, _INDEX),
    (jax.errors.NonConcreteBooleanIndexError, _MASK),
    (jax.errors.ConcretizationTypeError, _NUMBER),
)


@contextmanager
def diagnosing(function: str) -> Iterator[None]:
    """Raise whatever goes wrong in the user's `function` ("ode", "cost", ...) as a DualwireError."""
    try:
        yield
    except DualwireError as error:
        raise type(error)(f"In {function}: {error}{_place(error)}") from None
    except Exception as error:
        advice = _advice(error)
        if advice is not None:
            raise InvalidType(f"{function} {advice}{_place(error)}") from None
        message = f"{function} raised {type(error).__name__}: {error}"
        if "Signals" in str(error):
            message += ". To use x, u or p as a vector, write jnp.asarray(x)."
        kind = InvalidType if isinstance(error, TypeError) else InvalidValue
        raise kind(message + _place(error)) from error


def _advice(error: BaseException) -> str | None:
    """What to write instead, if tracing is the cause. NumPy wraps some such errors in its own."""
    for suspect in (error, error.__cause__, error.__context__):
        for kind, advice in _ADVICE:
            if isinstance(suspect, kind):
                return advice
    return None


def _place(error: BaseException) -> str:
    """The innermost line of the user's own code in the traceback."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not _LIBRARY_MODULE.match(str(frame.f_globals.get("__name__"))):
            path = frame.f_code.co_filename
            source = linecache.getline(path, line).strip()
            return f'\n  File "{path}", line {line}' + (f"\n    {source}" if source else "")
    return ""
