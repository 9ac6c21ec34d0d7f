"""Wire fitting: a surface over the actions whose maximum is known without a search."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from dualwire._base.errors import InvalidType, InvalidValue, brief

type _Numbers = ArrayLike | Sequence[Any]


def interpolate(
    action: _Numbers, wire_actions: _Numbers, heights: _Numbers, smoothing: _Numbers = 0.0
) -> jax.Array | np.float64:
    """The height of the wire-fitted surface at `action`, where the highest wire is the best.

    This is equation 2 of Baird and Klopf, "Reinforcement Learning with High-Dimensional, Continuous
    Actions" (1993): the mean of the heights y_i, weighted by 1 / (|u - u_i|² + c_i (y_max - y_i) + ε).
    It is taken at the limit ε → 0, so no constant ties it to a choice of units. Where several weights
    are infinite at once, the highest of those wires counts, so the maximum is always at the best wire.

    Args:
        action: Where to evaluate the surface, of shape (a,).
        wire_actions: The action u_i of each wire, of shape (K, a).
        heights: The height y_i of each wire, of shape (K,).
        smoothing: c, a number or of shape (K,), in units of action² per height. It cannot be negative.
            At 0 the surface passes through every wire, and above 0 only through the best.

    Returns:
        A NumPy float64, or a JAX scalar under `jit`, `vmap` or `grad`. Traced values cannot be checked,
        so a traced negative `smoothing` gives NaN.
    """
    u, wires = _real("action", action), _real("wire_actions", wire_actions)
    y, c = _real("heights", heights), _real("smoothing", smoothing)
    if wires.ndim != 2 or wires.size == 0:
        raise InvalidValue(
            f"wire_actions must have shape (wires, actions), with at least one of each, not {wires.shape}."
        )
    count, width = wires.shape
    if u.shape != (width,):
        raise InvalidValue(
            f"action must have shape ({width},), like one row of wire_actions, not {u.shape}. "
            "Use jax.vmap for a batch."
        )
    if y.shape != (count,):
        raise InvalidValue(f"heights must have shape ({count},), one for each wire, not {y.shape}.")
    if c.shape not in ((), (count,)):
        raise InvalidValue(f"smoothing must be a number or have shape ({count},), not {c.shape}.")
    if isinstance(c, np.ndarray) and (c < 0).any():
        raise InvalidValue(f"smoothing cannot be negative, but got {c.min():g}.")

    traced = [array for array in (u, wires, y, c) if not isinstance(array, np.ndarray)]
    if not traced:
        return np.float64(float(_surface(np, lambda value: value, u, wires, y, c)))
    dtype = jnp.result_type(*traced, float)
    return jnp.asarray(
        _surface(jnp, jax.lax.stop_gradient, *(jnp.asarray(a, dtype) for a in (u, wires, y, c)))
    )


def _surface(xp: ModuleType, constant: Callable[[Any], Any], u: Any, wires: Any, y: Any, c: Any) -> Any:
    """Equation 2 in NumPy or jax.numpy (`xp`), where `constant` hides a value from differentiation."""
    best, worst = xp.max(y), xp.min(y)
    # Close to a wire the slope along its penalty can overflow, and c = 0 would turn that into NaN.
    gap = xp.where(c == 0, constant(best - y), best - y)
    offset, penalty = u - wires, c * gap

    # Each denominator is split into size² times a rest near 1, and the weights are taken relative to the
    # nearest wire's, so nothing overflows. The sizes cancel, which is why they need no gradient.
    size = constant(xp.maximum(xp.max(xp.abs(offset), axis=1), xp.sqrt(constant(penalty))))
    nearest = xp.min(size)
    on_wire = nearest == 0
    divisor = xp.where(on_wire, 1, size)
    # XLA would turn a second division into one by the square, which can underflow.
    reciprocal = xp.sqrt(xp.maximum(divisor, xp.finfo(divisor.dtype).tiny)) ** -2
    rest = xp.sum((offset / divisor[:, None]) ** 2, axis=1) + penalty / divisor * reciprocal
    weight = (xp.min(divisor) / divisor) ** 2 / xp.where(on_wire, 1, rest)

    anchor = xp.max(xp.where(size == nearest, y, worst - xp.inf))
    value = anchor + xp.where(on_wire, 0, xp.sum(weight * (y - anchor)) / xp.sum(weight))
    # Only rounding can carry a weighted mean outside the heights.
    return xp.where(value > best, best, xp.where(value < worst, worst, value))


def _real(name: str, value: Any) -> Any:
    """A traced value as a JAX array, and any other as a finite NumPy array of float64."""
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    try:
        array = jnp.asarray(value) if traced else np.asarray(value)
    except TypeError, ValueError:
        raise InvalidValue(
            f"{name} must be a rectangular array of numbers, but got {brief(value)}."
        ) from None
    if not (array.dtype.kind in "biu" or jnp.issubdtype(array.dtype, jnp.floating)):
        raise InvalidType(f"{name} must hold real numbers, but got {brief(value)}.")
    if traced:
        return array
    numbers = np.asarray(array, np.float64)
    if not np.isfinite(numbers).all():
        raise InvalidValue(f"{name} must be finite, but got {brief(value)}.")
    return numbers
