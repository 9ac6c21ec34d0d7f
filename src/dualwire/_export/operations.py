"""The operations on single numbers, under JAX's names for them, and what each target calls them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Operation(NamedTuple):
    """One operation in NumPy, which folds constants, in C, and in ONNX."""

    fold: Callable[..., Any]
    c: str
    """`{f}` is the suffix of libm's single-precision functions."""
    onnx: str = ""
    """Empty if ONNX Runtime has no such operator in double precision."""


def _libm(fold: Callable[..., Any], name: str, onnx: str = "", operands: str = "{0}") -> Operation:
    return Operation(fold, f"{name}{{f}}({operands})", onnx)


TESTS = {
    "lt": Operation(np.less, "{0} < {1}", "Less"),
    "le": Operation(np.less_equal, "{0} <= {1}", "LessOrEqual"),
    "gt": Operation(np.greater, "{0} > {1}", "Greater"),
    "ge": Operation(np.greater_equal, "{0} >= {1}", "GreaterOrEqual"),
    "eq": Operation(np.equal, "{0} == {1}", "Equal"),
    "isnan": Operation(np.isnan, "{0} != {0}", "IsNaN"),
}
LOGIC = {
    "and": Operation(np.logical_and, "{0} & {1}", "And"),
    "or": Operation(np.logical_or, "{0} | {1}", "Or"),
    "xor": Operation(np.logical_xor, "{0} ^ {1}", "Xor"),
    "not": Operation(np.logical_not, "!{0}", "Not"),
}
ARITHMETIC = {
    "add": Operation(np.add, "{0} + {1}", "Add"),
    "sub": Operation(np.subtract, "{0} - {1}", "Sub"),
    "mul": Operation(np.multiply, "{0} * {1}", "Mul"),
    "div": Operation(np.divide, "{0} / {1}", "Div"),
    "neg": Operation(np.negative, "-{0}", "Neg"),
    # Unlike fmax and fmin, these pass a NaN on.
    "max": Operation(np.maximum, "({0} > {1}) | ({0} != {0}) ? {0} : {1}"),
    "min": Operation(np.minimum, "({0} < {1}) | ({0} != {0}) ? {0} : {1}"),
    "rem": _libm(np.fmod, "fmod", "Mod", "{0}, {1}"),
    "pow": _libm(np.power, "pow", "Pow", "{0}, {1}"),
    "atan2": _libm(np.arctan2, "atan2", "", "{0}, {1}"),
    "abs": _libm(np.abs, "fabs", "Abs"),
    **{
        name: _libm(getattr(np, name), name, name.capitalize())
        for name in ("floor", "ceil", "sqrt", "exp", "log", "sin", "cos", "tanh")
    },
    **{
        name: _libm(getattr(np, name), name)
        for name in ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")
    },
    **{name: _libm(getattr(np, name), name) for name in ("expm1", "log1p", "cbrt")},
    **{name: _libm(getattr(special, name), name) for name in ("erf", "erfc")},
}
OPERATIONS = {
    **TESTS,
    **LOGIC,
    **ARITHMETIC,
    "select": Operation(np.where, "{0} ? {1} : {2}", "Where"),
    "cast": Operation(np.asarray, "({type}){0}", "Cast"),
}
REDUCTIONS = {"add": 0.0, "mul": 1.0, "max": -np.inf, "min": np.inf, "and": True, "or": False}
"""Each with the value that it starts from."""
