"""Compiling each program once, whatever numbers its plant has.

A trace bakes a plant's numbers into the program. Here they become arguments instead, so that a plant with
another prior, bound or weight gives the same program. That is then found in this process, or in JAX's
persistent cache if that is on.
"""

import collections
import functools
import hashlib
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from dualwire._base.numerics import Array
from dualwire._base.process import calling_settings, own_settings

_OPTIONS: dict[str, Any] = {
    # The arrays are small, so each program keeps to one thread, and the cores run different programs.
    # Leave xla_cpu_multi_thread_eigen on: without it, small products become loops that are 20 times slower.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
_HASTY = _OPTIONS | {"xla_backend_optimization_level": 0}
_KEPT = 64
_executables = collections.OrderedDict[tuple[bytes, bool], Any]()
_keeping = threading.Lock()


class _Program(NamedTuple):
    lowered: Any
    numbers: list[jax.Array]
    result: Any
    """The shapes and types of what it returns."""


class Compiled[**P, R]:
    """`function`, compiled for each shape of its arguments, with float64 on whatever the caller's settings.

    It returns NumPy arrays, unless `fetch` is false: those results are only for other compiled functions.
    A `hasty` one, for work that is done about once, compiles in half the time and runs slower.
    """

    def __init__(self, function: Callable[P, R], *, fetch: bool = True, hasty: bool = False) -> None:
        self._function, self._fetch, self._hasty = function, fetch, hasty
        self._programs: dict[Any, _Program] = {}
        self._ready: dict[Any, tuple[Any, list[jax.Array], Any]] = {}
        self._tracing, self._compiling = threading.Lock(), threading.Lock()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        leaves, key = _signature((args, kwargs))
        executable, numbers, tree = self._ready.get(key) or self._compile(leaves, key)
        with calling_settings():
            results = executable(numbers, leaves)
        return cast(R, tree.unflatten(map(np.asarray, results) if self._fetch else results))

    def shapes(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """What a call would return, as shapes and types."""
        return cast(R, self._trace(*_signature((args, kwargs))).result)

    def prepare(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Compile now for arguments like these, which may be mere shapes and types."""
        self._compile(*_signature((args, kwargs)))

    def _trace(self, leaves: list[Any], key: Any) -> _Program:
        with self._tracing, own_settings():
            if key not in self._programs:
                args, kwargs = key[0].unflatten(leaves)
                jaxpr, result = jax.make_jaxpr(self._function, return_shape=True)(*args, **kwargs)
                floats = [jnp.issubdtype(const.dtype, jnp.floating) for const in jaxpr.consts]

                def program(numbers: list[Array], leaves: list[Array]) -> list[Array]:
                    given = iter(numbers)
                    consts = [
                        next(given) if own else const for own, const in zip(floats, jaxpr.consts, strict=True)
                    ]
                    return list(jax.core.eval_jaxpr(jaxpr.jaxpr, consts, *leaves))

                program.__name__ = getattr(
                    getattr(self._function, "func", self._function), "__name__", "program"
                )
                numbers = jax.device_put([c for own, c in zip(floats, jaxpr.consts, strict=True) if own])
                lowered = jax.jit(program, keep_unused=True).lower(numbers, leaves)
                self._programs[key] = _Program(lowered, numbers, result)
            return self._programs[key]

    def _compile(self, leaves: list[Any], key: Any) -> tuple[Any, list[jax.Array], Any]:
        lowered, numbers, result = self._trace(leaves, key)
        with self._compiling, own_settings():
            if key not in self._ready:
                self._ready[key] = _executable(lowered, self._hasty), numbers, jax.tree.structure(result)
            return self._ready[key]


def _signature(arguments: Any) -> tuple[list[Any], Any]:
    leaves, tree = jax.tree.flatten(arguments)
    return leaves, (tree, *((getattr(a, "shape", ()), getattr(a, "dtype", type(a))) for a in leaves))


def _executable(lowered: Any, hasty: bool) -> Any:
    key = (
        hashlib.sha256(
            f"{lowered.in_tree} {jax.config.jax_default_device} {lowered.as_text()}".encode()
        ).digest(),
        hasty,
    )
    with _keeping:
        found = _executables.pop(key, None)
    found = found or lowered.compile(_HASTY if hasty else _OPTIONS)
    with _keeping:
        _executables[key] = found
        if len(_executables) > _KEPT:
            _executables.popitem(last=False)
    return found


def held(number: float) -> Array:
    """`number`, in a form that `Compiled` makes an argument. A plain scalar would be part of the program."""
    return jnp.asarray(np.full(1, float(number)))[0]


def holding[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`function` of arrays, with the numbers that are written in it `held`. Exponents stay as they are."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        jaxpr, result = jax.make_jaxpr(function, return_shape=True)(*args, **kwargs)
        names, numbers = list[core.Var](), list[float]()

        def named(atom: Any) -> Any:
            if (
                type(atom) is not core.Literal
                or np.ndim(atom.val)
                or cast(Any, atom.aval).dtype != np.float64
            ):
                return atom
            names.append(core.Var(atom.aval))
            numbers.append(float(atom.val))
            return names[-1]

        steps = [
            step if step.primitive.name == "pow" else step.replace(invars=[*map(named, step.invars)])
            for step in jaxpr.eqns
        ]
        inner, results = jaxpr.jaxpr, [*map(named, jaxpr.jaxpr.outvars)]
        opened = core.Jaxpr(
            [*names, *inner.constvars], inner.invars, results, steps, inner.effects, inner.debug_info
        )
        consts = [*(jnp.unstack(np.array(numbers)) if numbers else ()), *jaxpr.consts]
        leaves = jax.core.eval_jaxpr(opened, consts, *jax.tree.leaves((args, kwargs)))
        return cast(R, jax.tree.unflatten(jax.tree.structure(result), leaves))

    return call


def prepared(function: Callable[..., Array], *examples: np.ndarray) -> Callable[..., np.ndarray]:
    """`function`, compiled now for the CPU and for arguments like `examples`, with its numbers baked in."""
    cpu = jax.sharding.make_single_device_sharding(jax.devices("cpu")[0])
    with own_settings():
        executable = jax.jit(function, in_shardings=cpu, out_shardings=cpu).lower(*examples).compile(_OPTIONS)

    def call(*arguments: np.ndarray) -> np.ndarray:
        # The rest of `calling_settings` would add a twentieth to a decision, whose result is never NaN.
        with jax.enable_x64(True), jax.disable_jit(False), jax.transfer_guard_host_to_device("allow"):
            return np.asarray(executable(*arguments))

    return call
