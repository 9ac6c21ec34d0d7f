"""The user's functions of named signals, as functions of plain vectors."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from dualwire._base.errors import InvalidType, InvalidValue, brief, listing, unknown_name
from dualwire._base.process import own_settings
from dualwire._plant.diagnosis import diagnosing
from dualwire._plant.signals import Context, Params, Scalars, Signals, names_of

type ActionFunction = Callable[[Any, Any, Any], Any]
"""A user's function of (x, u, p)."""
type StateFunction = Callable[[Any, Any], Any]
"""A user's function of (x, p)."""
type Vector = ArrayLike | Scalars

SIGNALS = {
    "cost": "xup",
    "sensor_noise": "xp",
    "ode": "xup",
    "step": "xup",
    "sensors": "xp",
    "constraints": "xup",
    "final_cost": "xp",
}
"""The arguments of each of a plant's functions."""


class Equations:
    """A plant's functions on the 1-D vectors of one sample, to be batched with `vmap`.

    Vectors are in declared order. `p` holds every param, known or not, then the setpoints, the last actions
    and the decision's number. Results have the dtype of `x`.
    """

    def __init__(
        self,
        *,
        states: Iterable[str],
        actions: Iterable[str],
        params: Iterable[str],
        setpoints: Iterable[str],
        finite: bool,
        ode: ActionFunction | None,
        step: ActionFunction | None,
        sensors: StateFunction | None,
        sensor_noise: Mapping[str, float] | StateFunction,
        cost: ActionFunction,
        constraints: ActionFunction | None,
        final_cost: StateFunction | None,
    ) -> None:
        self.states, self.actions, self.params = tuple(states), tuple(actions), tuple(params)
        self._ode, self._step = ode, step
        self._sensors, self._sensor_noise = sensors, sensor_noise
        self._cost, self._final_cost = cost, final_cost
        self._constraints, self._context = constraints, Context(tuple(setpoints), self.actions, finite)
        self.asked = self._context.asked
        self.p_names = (*self.params, *self._context.setpoints, *(f"last.{a}" for a in self.actions), "t")
        self.readings = self.states if sensors is None else self._names("sensors", sensors, "reading")
        self.constraint_names = (
            () if constraints is None else self._names("constraints", constraints, "value")
        )
        self.columns: dict[str, tuple[str, ...] | None] = {
            "ode": self.states,
            "step": self.states,
            "sensors": self.readings,
            "sensor_noise": self.readings,
            "cost": None,
            "constraints": self.constraint_names,
            "final_cost": None,
        }
        """For each of the `outputs`, the names of its entries. A scalar has None."""

    def outputs(self, x: Vector, u: Vector, p: Vector) -> dict[str, jax.Array]:
        """All the functions at once, by the user's names for them."""
        return {
            "ode": self.derivative(x, u, p),
            "step": self.jump(x, u, p),
            "sensors": self.read(x, p),
            "sensor_noise": self.reading_sd(x, p),
            "cost": self.cost(x, u, p),
            "constraints": self.constraints(x, u, p),
            "final_cost": self.final_cost(x, p),
        }

    def rates(self, x: Scalars, u: Scalars, p: Scalars) -> Scalars:
        """`derivative`, as separate numbers."""
        if self._ode is None:
            return tuple(0 * each for each in x)
        return _vector("ode", self._call("ode", self._ode, x, u, p), "state", self.states, x[0].dtype)

    def derivative(self, x: Vector, u: Vector, p: Vector) -> jax.Array:
        """The time derivative of the states, by `ode`. It is zero if there is none."""
        return jnp.stack(self.rates(_floats(x), _floats(u), _floats(p)))

    def jump(self, x: Vector, u: Vector, p: Vector) -> jax.Array:
        """The next states, by `step`. They are unchanged if there is none."""
        x = _floats(x)
        result = x if self._step is None else self._call("step", self._step, x, u, p)
        return jnp.stack(_vector("step", result, "state", self.states, x[0].dtype))

    def read(self, x: Vector, p: Vector) -> jax.Array:
        """The readings, before noise."""
        x = _floats(x)
        result = x if self._sensors is None else self._call("sensors", self._sensors, x, None, p)
        return jnp.stack(_vector("sensors", result, "reading", self.readings, x[0].dtype))

    def reading_sd(self, x: Vector, p: Vector) -> jax.Array:
        """The standard deviation of each reading's noise."""
        x = _floats(x)
        noise = self._sensor_noise
        result = self._call("sensor_noise", noise, x, None, p) if callable(noise) else noise
        if isinstance(result, Mapping):
            result = {**dict.fromkeys(self.readings, 0.0), **result}
        return jnp.stack(_vector("sensor_noise", result, "reading", self.readings, x[0].dtype))

    def cost(self, x: Vector, u: Vector, p: Vector) -> jax.Array:
        """The cost of one decision."""
        x = _floats(x)
        return _scalar("The result of cost", self._call("cost", self._cost, x, u, p), x[0].dtype)

    def constraints(self, x: Vector, u: Vector, p: Vector) -> jax.Array:
        """The constraints' values."""
        x = _floats(x)
        result = () if self._constraints is None else self._call("constraints", self._constraints, x, u, p)
        return jnp.array(_vector("constraints", result, "constraint", self.constraint_names, x[0].dtype))

    def final_cost(self, x: Vector, p: Vector) -> jax.Array:
        """The cost of the last state. It is zero if there is none."""
        x = _floats(x)
        result = 0.0 if self._final_cost is None else self._call("final_cost", self._final_cost, x, None, p)
        return _scalar("The result of final_cost", result, x[0].dtype)

    def _call(
        self, name: str, function: Callable[..., object], x: Scalars, u: Vector | None, p: Vector
    ) -> object:
        action = [] if u is None else [Signals("action", self.actions, _floats(u))]
        p = _floats(p)
        params = Params(self.params, self._context, p[: len(self.params)], p[len(self.params) :])
        with diagnosing(name):
            return function(Signals("state", self.states, x), *action, params)

    def _names(self, argument: str, function: Callable[..., object], kind: str) -> tuple[str, ...]:
        """The names in the order written, taken during the trace: JAX sorts a dict that it returns."""
        names: list[str] = []

        def trace(x: jax.Array, u: jax.Array, p: jax.Array) -> None:
            result = self._call(argument, function, _floats(x), None if argument == "sensors" else u, p)
            if not isinstance(result, Mapping | Signals):
                raise InvalidType(
                    f"{argument} must return {kind}s by name, such as {{{self.states[0]!r}: ...}}, "
                    f"but got {_described(result)}."
                )
            names.extend(names_of(result) if isinstance(result, Signals) else result)
            if argument == "constraints" and isinstance(result, Mapping):
                _refuse_comparisons(result)

        with own_settings():
            jax.eval_shape(trace, *(np.zeros(len(n)) for n in (self.states, self.actions, self.p_names)))
        if not names:
            raise InvalidValue(f"{argument} must return at least one {kind}.")
        for name in names:
            if not isinstance(name, str) or not name:
                raise InvalidType(
                    f"The names that {argument} returns must be non-empty strings, not {name!r}."
                )
        return tuple(names)


def _refuse_comparisons(constraints: Mapping[str, object]) -> None:
    """As a number, a condition that holds is 1, which would mean that it is broken."""
    for name, value in constraints.items():
        if isinstance(value, bool) or getattr(value, "dtype", None) == np.dtype(bool):
            raise InvalidType(
                f"The constraint {name!r} is true or false, but must be a number to keep at or below 0. "
                "In place of abs(x.current) <= 8, write abs(x.current) - 8, and for x.level >= 2, write "
                "2 - x.level."
            )


def _floats(vector: Vector) -> Scalars:
    if isinstance(vector, tuple):
        return vector
    array = jnp.asarray(vector)
    return jnp.unstack(array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float))


def _described(value: object) -> str:
    if value is None:
        return "None (is a `return` missing?)"
    if isinstance(value, jax.Array | np.ndarray):
        return f"an array of shape {value.shape}" if value.shape else "a single number"
    if isinstance(value, Mapping | list | tuple):
        return f"a {type(value).__name__} of length {len(value)}"
    return brief(value)


def _array(what: str, value: object, expected: str, dtype: DTypeLike) -> jax.Array:
    numeric = isinstance(value, int | float | jax.Array) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    )
    if not numeric:
        raise InvalidType(f"{what} must be {expected}, but got {_described(value)}.")
    if isinstance(value, jax.Array) and jnp.iscomplexobj(value):
        raise InvalidType(f"{what} must be real, but it is complex. Take jnp.real or jnp.abs of it.")
    return jnp.asarray(value, dtype=dtype)


def _scalar(what: str, value: object, dtype: DTypeLike) -> jax.Array:
    array = _array(what, value, "a scalar", dtype)
    if array.shape:
        raise InvalidValue(
            f"{what} must be a scalar, but it has shape {array.shape}. Index it, or add it up with jnp.sum."
        )
    return array


def _vector(function: str, result: object, kind: str, names: tuple[str, ...], dtype: DTypeLike) -> Scalars:
    """A function's result, by name or in order, as a vector in the order of `names`."""
    if isinstance(result, Signals):
        result = tuple(result)
    elif isinstance(result, Mapping):
        result = _in_order(function, result, kind, names)

    expected = f"one value for each {kind} ({listing(names)})"
    if not isinstance(result, list | tuple):
        array = _array(f"The result of {function}", result, expected, dtype)
        if jnp.atleast_1d(array).shape == (len(names),):
            return jnp.unstack(jnp.atleast_1d(array))
    elif len(result) == len(names):
        pairs = zip(names, result, strict=True)
        return tuple(_scalar(f"{name!r} in the result of {function}", v, dtype) for name, v in pairs)
    raise InvalidValue(f"{function} must return {expected}, but got {_described(result)}.")


def _in_order(function: str, result: Mapping[str, object], kind: str, names: tuple[str, ...]) -> list[object]:
    for name in result:
        if name not in names:
            error = unknown_name(kind, name, names)
            raise type(error)(f"In the result of {function}: {error}")
    missing = [name for name in names if name not in result]
    if missing:
        hint = {"ode": " Give 0.0 for one that stays constant.", "step": " Pass on one that does not change."}
        raise InvalidValue(
            f"The result of {function} is missing {listing(missing)}: it needs every {kind}."
            + hint.get(function, "")
        )
    return [result[name] for name in names]
