"""The primitives that compute: arithmetic, tests, conversions, reductions and matrix products."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from dualwire._export.graph import Graph, Value
from dualwire._export.moves import Unsupported, select
from dualwire._export.nodes import BOOL, DOUBLE, FLOAT
from dualwire._export.operations import ARITHMETIC, LOGIC, REDUCTIONS, TESTS

_REDUCE = {"reduce_sum": "add", "reduce_prod": "mul"}
_REDUCE |= {f"reduce_{op}": op for op in ("max", "min", "and", "or")}


def held_as(dtype: Any) -> np.dtype[Any]:
    """The type in which a program holds numbers of JAX's `dtype`."""
    for kind in (DOUBLE, FLOAT, BOOL):
        if dtype == kind:
            return kind
    if jnp.issubdtype(dtype, np.integer):
        return DOUBLE
    raise Unsupported(f"numbers of the type {dtype}")


def compute(graph: Graph, eqn: Any, operands: list[Value]) -> Value:
    """The result of an equation of a jaxpr."""
    return _wrapped(graph, _computed(graph, eqn, operands), eqn.outvars[0].aval.dtype)


def _computed(graph: Graph, eqn: Any, operands: list[Value]) -> Value:
    name, params, result = eqn.primitive.name, eqn.params, eqn.outvars[0].aval
    kind = held_as(result.dtype)
    if kind == BOOL:
        name = {"reduce_max": "reduce_or", "reduce_min": "reduce_and"}.get(name, name)
    if name in _REDUCE and (kind == BOOL) == (_REDUCE[name] in LOGIC):
        if not operands[0].size:
            return graph.constant(np.full(result.shape, REDUCTIONS[_REDUCE[name]]), kind)
        rows = np.moveaxis(operands[0], params["axes"], range(-len(params["axes"]), 0))
        return graph.reduce(_REDUCE[name], rows.reshape(result.size, -1)).reshape(result.shape)
    if name in LOGIC and kind == BOOL:
        return graph.apply(name, *operands)
    if name in TESTS or name == "ne":
        left, right = (_cast(graph, x, DOUBLE) if graph.dtype(x) == BOOL else x for x in operands)
        if name != "ne":
            return graph.apply(name, left, right)
        same = np.array_equal(left, right)
        return graph.apply("isnan", left) if same else graph.apply("not", graph.apply("eq", left, right))
    if name in ARITHMETIC:
        numbers = [_cast(graph, x, DOUBLE if kind == BOOL else kind) for x in operands]
        found = _cast(graph, graph.apply(name, *numbers), kind)
        if name in ("div", "rem") and result.dtype.kind in "iu":
            # In XLA, dividing by 0 gives -1, and leaves all as the remainder.
            by_zero = graph.apply("eq", numbers[1], graph.constant(0))
            if name == "div":
                return select(graph, by_zero, _whole(graph, found, result.dtype), graph.constant(-1))
            return select(graph, by_zero, found, numbers[0])
        return found

    match name:
        case "convert_element_type":
            found = _cast(graph, operands[0], kind)
            return _whole(graph, found, result.dtype) if eqn.invars[0].aval.dtype.kind == "f" else found
        case "iota":
            return graph.constant(np.indices(result.shape)[params["dimension"]], kind)
        case "empty" | "empty2":
            return graph.constant(np.zeros(result.shape), kind)
        case "dot_general" if not operands[0].size:
            return graph.constant(np.zeros(result.shape), kind)
        case "dot_general" if kind != BOOL:
            sides = zip(operands, *params["dimension_numbers"], strict=True)
            left, right = (_rows(_cast(graph, x, kind), inner, batch) for x, inner, batch in sides)
            return graph.dot(left, right.mT).reshape(result.shape)
    raise Unsupported(f"the {'bitwise ' * (name in LOGIC)}operation `{name}`")


def _cast(graph: Graph, x: Value, kind: np.dtype[Any]) -> Value:
    if kind == BOOL and graph.dtype(x) != BOOL:
        return graph.apply("not", graph.apply("eq", x, graph.constant(0, graph.dtype(x))))
    return x if graph.dtype(x) == kind else graph.apply("cast", x, dtype=kind)


def _whole(graph: Graph, x: Value, dtype: np.dtype[Any]) -> Value:
    """If `dtype` is an integer, `x` as XLA makes one: towards 0, held to its range, and 0 for NaN."""
    if dtype.kind not in "iu":
        return x
    least, most, zero = (graph.constant(float(n)) for n in (np.iinfo(dtype).min, np.iinfo(dtype).max, 0))
    x = graph.apply("min", graph.apply("max", x, least), most)
    below = select(graph, graph.apply("lt", x, zero), zero, graph.apply("ceil", x))
    return select(graph, graph.apply("gt", x, zero), below, graph.apply("floor", x))


def _wrapped(graph: Graph, x: Value, dtype: np.dtype[Any]) -> Value:
    """`x` wrapped around into the range of a narrow integer type. Indices are `int32`, and are spared."""
    if dtype.name not in ("int8", "int16", "uint8", "uint16", "uint32"):
        return x
    least, span = graph.constant(np.iinfo(dtype).min), graph.constant(256.0**dtype.itemsize)
    turns = graph.apply("floor", graph.apply("div", graph.apply("sub", x, least), span))
    return graph.apply("sub", x, graph.apply("mul", turns, span))


def _rows(x: Value, inner: Sequence[int], batch: Sequence[int]) -> Value:
    """An operand of a `dot_general`, as (batch, row, inner)."""
    free = [axis for axis in range(x.ndim) if axis not in (*inner, *batch)]
    sizes = [int(np.prod([x.shape[axis] for axis in group])) for group in (batch, free, inner)]
    return x.transpose(*batch, *free, *inner).reshape(sizes)
