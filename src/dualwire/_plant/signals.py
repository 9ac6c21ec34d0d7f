"""The `x`, `u` and `p` that a plant's functions are given."""

import dataclasses
import operator
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike, NDArray

from dualwire._base.errors import (
    InvalidType,
    InvalidValue,
    ReadOnly,
    UnknownName,
    brief,
    listing,
    unknown_name,
)

type Scalars = tuple[jax.Array, ...]
"""A vector as separate numbers. XLA differentiates these ten times as fast as slices of one array."""


class _OutOfRange(InvalidValue, IndexError):
    """A position beyond the end of the vector."""


class Signals:
    """A vector whose elements have names: `x.position`, `x["position"]`, `x[0]` or `jnp.asarray(x)`.

    It has no public attribute of its own, so that every name is free for the user.
    """

    __slots__ = ("_dualwire_kind", "_dualwire_names", "_dualwire_vector")
    _dualwire_kind: str
    _dualwire_names: tuple[str, ...]
    _dualwire_vector: Scalars

    def __init__(self, kind: str, names: tuple[str, ...], vector: Scalars) -> None:
        """`kind` is the word for one element in messages: "state", "action" or "param"."""
        object.__setattr__(self, "_dualwire_kind", kind)
        object.__setattr__(self, "_dualwire_names", names)
        object.__setattr__(self, "_dualwire_vector", vector)

    def __getattr__(self, name: str) -> jax.Array:
        # jnp.asarray would take a signal named dtype for the vector's type.
        probed = name == "dtype" and str(sys._getframemodulename(1)).startswith("jax.")
        if probed or name.startswith("_dualwire_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: str | int | slice | jax.Array) -> jax.Array:
        names = self._dualwire_names
        if isinstance(key, str):
            if key not in names:
                raise unknown_name(self._dualwire_kind, key, names)
            key = names.index(key)
        elif isinstance(key, int | np.integer) and not -len(names) <= operator.index(key) < len(names):
            # JAX would quietly give the last element.
            raise _OutOfRange(f"There is no {self._dualwire_kind} at index {key} of [{listing(names)}].")
        return self._dualwire_vector[key] if isinstance(key, int | np.integer) else self.__jax_array__()[key]

    def __setattr__(self, name: str, value: object) -> None:
        raise ReadOnly(f"The {self._dualwire_kind} {name!r} cannot be assigned. Return the new value.")

    def __setitem__(self, key: object, value: object) -> None:
        raise InvalidType(f"The {self._dualwire_kind} {brief(key)} cannot be assigned. Return the new value.")

    def __len__(self) -> int:
        return len(self._dualwire_names)

    def __iter__(self) -> Iterator[jax.Array]:
        return iter(self._dualwire_vector)

    def __contains__(self, name: object) -> bool:
        return name in self._dualwire_names

    def __dir__(self) -> list[str]:
        return list(self._dualwire_names)

    def __jax_array__(self) -> jax.Array:
        return jnp.array(self._dualwire_vector)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.__jax_array__(), dtype=dtype)

    def __repr__(self) -> str:
        return f"<{self._dualwire_kind}s {listing(self._dualwire_names)}>"


@dataclasses.dataclass(frozen=True, eq=False)
class Context:
    """What `p` offers by name beside the params."""

    setpoints: tuple[str, ...]
    actions: tuple[str, ...]
    finite: bool
    asked: set[str] = dataclasses.field(default_factory=set)
    """Which of "last" and "t" a function has used."""


class Params(Signals):
    """`p`. Its vector is the params, and `rest` the setpoints, the last actions and the clock."""

    __slots__ = ("_dualwire_context", "_dualwire_rest")
    _dualwire_context: Context
    _dualwire_rest: Scalars

    def __init__(self, names: tuple[str, ...], context: Context, vector: Scalars, rest: Scalars) -> None:
        super().__init__("param", names, vector)
        object.__setattr__(self, "_dualwire_context", context)
        object.__setattr__(self, "_dualwire_rest", rest)

    def __getitem__(self, key: str | int | slice | jax.Array) -> Any:
        if not isinstance(key, str) or key in self._dualwire_names:
            return super().__getitem__(key)
        context, rest = self._dualwire_context, self._dualwire_rest
        if key in context.setpoints:
            return rest[context.setpoints.index(key)]
        if key not in ("last", "t"):
            kind = "param or setpoint" if context.setpoints else "param"
            raise unknown_name(kind, key, (*self._dualwire_names, *context.setpoints))
        if key == "t" and not context.finite:
            raise UnknownName(
                "p.t is only there in a finite task. Declare finite=True, or make what varies a setpoint."
            )
        context.asked.add(key)
        return (
            rest[-1] if key == "t" else Signals("action", context.actions, rest[len(context.setpoints) : -1])
        )


def regrouped(p: Params, params: Mapping[str, Any], setpoints: Mapping[str, jax.Array]) -> Params:
    """`p` with other params and setpoints. It keeps the last actions and the clock, and notes their use."""
    context, rest = p._dualwire_context, p._dualwire_rest
    values = tuple(jnp.asarray(value, rest[-1].dtype) for value in params.values())
    rest = (*setpoints.values(), *rest[len(context.setpoints) :])
    return Params(tuple(params), dataclasses.replace(context, setpoints=tuple(setpoints)), values, rest)


def names_of(signals: Signals) -> tuple[str, ...]:
    """The names of the elements, in order."""
    return signals._dualwire_names


# As a pytree, it can be passed on to jax.jit, jax.grad and jax.lax.cond inside a user's function.
jax.tree_util.register_pytree_node(
    Signals,
    lambda signals: ((signals._dualwire_vector,), (signals._dualwire_kind, signals._dualwire_names)),
    lambda labels, leaves: Signals(labels[0], labels[1], *leaves),
)
jax.tree_util.register_pytree_node(
    Params,
    lambda p: ((p._dualwire_vector, p._dualwire_rest), (p._dualwire_names, p._dualwire_context)),
    lambda labels, leaves: Params(labels[0], labels[1], *leaves),
)
