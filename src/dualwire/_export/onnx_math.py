"""The functions that ONNX Runtime lacks in double precision, in terms of those that it has."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from dualwire._base.numerics import Array
from dualwire._export.expansions import Expansion, plain, polynomial


@functools.cache
def _erfc_terms() -> list[float]:
    """exp(x²) erfc(x) for x from 0 up, as a polynomial in (3 - x) / (3 + x)."""
    fit = Chebyshev.interpolate(lambda t: special.erfcx(3 * (1 - t) / (1 + t)), 24)
    terms: list[float] = fit.convert(kind=Polynomial).coef.tolist()
    return terms


def _erfc(x: Array) -> Array:
    tail = jnp.exp(-x * x) * polynomial(6 / (3 + abs(x)) - 1, *_erfc_terms())
    return jnp.where(x < 0, 2 - tail, tail)


def _atan2(y: Array, x: Array) -> Array:
    """From the nearest axis, by Newton's method, which cubes the error at each step."""
    size = jnp.maximum(abs(x), abs(y))
    scale = jnp.where(size > 0, size, 1)
    x, y = (jnp.where(jnp.isinf(part), jnp.sign(part), part / scale) for part in (x, y))
    side = jnp.where(jnp.signbit(y), -np.pi, np.pi).astype(x.dtype)
    angle = jnp.where(abs(y) > abs(x), side / 2, jnp.where(jnp.signbit(x), side, 0))
    for _ in range(4):
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        angle += jnp.where(size == 0, 0, (y * cos - x * sin) / (x * cos + y * sin))
    return angle


def _expm1(x: Array) -> Array:
    half = jnp.tanh(x / 2)
    return jnp.where(abs(x) < 1, 2 * half / (1 - half), jnp.exp(x) - 1)


def _log1p(x: Array) -> Array:
    """The second factor undoes the rounding of 1 + x."""
    rounded = 1 + x
    return jnp.where(rounded == 1, x, jnp.log(rounded) * jnp.where(abs(x) < 1, x / (rounded - 1), 1))


def _asinh(x: Array) -> Array:
    size = abs(x)
    near = _log1p(size + size * size / (1 + jnp.sqrt(1 + size * size)))
    return jnp.sign(x) * jnp.where(size < 1e8, near, jnp.log(2 * size))


_MISSING: dict[str, Expansion] = {
    "acos": lambda x: _atan2(jnp.sqrt((1 - x) * (1 + x)), x),
    "acosh": lambda x: jnp.log(x + jnp.sqrt(x - 1) * jnp.sqrt(x + 1)),
    "asin": lambda x: _atan2(x, jnp.sqrt((1 - x) * (1 + x))),
    "asinh": _asinh,
    "atan": lambda x: _atan2(x, jnp.ones_like(x)),
    "atan2": lambda y, x: _atan2(*jnp.broadcast_arrays(y, x)),
    "atanh": lambda x: (_log1p(x) - _log1p(-x)) / 2,
    "cbrt": lambda x: jnp.sign(x) * abs(x) ** (1 / 3),
    "cosh": lambda x: (jnp.exp(x) + jnp.exp(-x)) / 2,
    "erf": lambda x: 1 - _erfc(x),
    "erfc": _erfc,
    "expm1": _expm1,
    "log1p": _log1p,
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "tan": lambda x: lax.sin(x) / lax.cos(x),
}
SUBSTITUTES = {name: plain(function) for name, function in _MISSING.items()}
