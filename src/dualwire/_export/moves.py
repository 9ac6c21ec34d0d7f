"""The primitives that only move numbers about. Each rule takes the graph, the operands and the params."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from dualwire._export.graph import Graph, Value
from dualwire._export.nodes import BOOL

type Rule = Callable[..., Any]


class Unsupported(Exception):
    """A rule cannot serve this use of its primitive. The message completes the sentence "It uses ..."."""


def _broadcast(_: Graph, x: Value, *, shape: tuple[int, ...], broadcast_dimensions: Any, **__: Any) -> Value:
    lengths = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([lengths.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(_: Graph, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim, strict=True))]


def _reshape(_: Graph, x: Value, *, new_sizes: Any, dimensions: Any, **__: Any) -> Value:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _pad(_: Graph, x: Value, filler: Value, *, padding_config: Any) -> Value:
    for axis, (before, after, between) in enumerate(padding_config):
        places = before + np.arange(x.shape[axis]) * (between + 1)
        length = before + after + x.shape[axis] + between * max(x.shape[axis] - 1, 0)
        inside = (places >= 0) & (places < length)
        padded = np.full((length, *np.delete(x.shape, axis)), filler)
        padded[places[inside]] = np.moveaxis(x, axis, 0)[inside]
        x = np.moveaxis(padded, 0, axis)
    return x


def _shifted(graph: Graph, x: Value, places: np.ndarray, starts: dict[int, Value], sizes: Any) -> Value:
    """The elements of `x` at flat `places`, moved along some axes by `starts`, but never out of `x`."""
    total, zero = graph.constant(places), graph.constant(0)
    for axis, start in starts.items():
        capped = graph.apply("min", start, graph.constant(x.shape[axis] - sizes[axis]))
        start = graph.apply("select", graph.apply("gt", start, zero), capped, zero)
        stride = graph.constant(np.prod(x.shape[axis + 1 :]))
        total = graph.apply("add", total, graph.apply("mul", start, stride))
    return graph.lookup(x.ravel(), total)


def _dynamic_slice(graph: Graph, x: Value, *starts: Value, slice_sizes: Any) -> Value:
    places = np.arange(x.size).reshape(x.shape)[tuple(map(slice, slice_sizes))]
    return _shifted(graph, x, places, dict(enumerate(starts)), slice_sizes)


def _gather(graph: Graph, x: Value, indices: Value, **params: Any) -> Value:
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    # JAX itself says where each element would come from, if every index were 0.
    gather = functools.partial(jax.lax.gather, dimension_numbers=numbers, slice_sizes=sizes, mode="clip")
    places = np.asarray(gather(np.arange(x.size).reshape(x.shape), np.zeros(indices.shape, int)))
    starts = {
        axis: np.expand_dims(indices[..., at], numbers.offset_dims)
        for at, axis in enumerate(numbers.start_index_map)
    }
    found = _shifted(graph, x, places, starts, sizes)
    if params["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP:
        filler = graph.constant(params["fill_value"], graph.dtype(x))
        for axis, start in starts.items():
            for test, end in (("lt", 0), ("gt", x.shape[axis] - sizes[axis])):
                found = select(graph, graph.apply(test, start, graph.constant(end)), found, filler)
    return found


def _scatter(op: str | None, graph: Graph, x: Value, indices: Value, updates: Value, **params: Any) -> Value:
    if (fixed := graph.known(indices)) is None:
        raise Unsupported("`.at[index]` to change an element whose index varies. Write it with jnp.where")
    if not op and params["update_jaxpr"] is not None:
        raise Unsupported("`.at[index].apply`. Write it with `.at[index].set`")
    if not updates.size:
        return x
    if op and graph.dtype(x) == np.bool:
        op = "or" if op in ("max", "add") else "and"

    # The derivative of a sum of places says where each update goes. One that is dropped gets 0.
    def placed(changes: jax.Array) -> jax.Array:
        numbers, mode = params["dimension_numbers"], params["mode"]
        moved = jax.lax.scatter_add(np.zeros(x.shape), fixed.astype(int), changes, numbers, mode=mode)
        return jax.numpy.dot(moved.ravel(), np.arange(1.0, x.size + 1))

    places = np.asarray(jax.jit(jax.grad(placed))(np.zeros(updates.shape)), int).ravel() - 1
    result, waiting = x.flatten(), np.flatnonzero(places >= 0)
    while len(waiting):
        at, first = np.unique(places[waiting], return_index=True)
        new = updates.ravel()[waiting[first]]
        result[at], waiting = graph.apply(op, result[at], new) if op else new, np.delete(waiting, first)
    return result.reshape(x.shape)


def select(graph: Graph, which: Value, *cases: Value) -> Value:
    """For each element, the case whose number is `which`."""
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = which if graph.dtype(which) == BOOL else graph.apply("ge", which, graph.constant(number))
        if graph.dtype(case) == BOOL:
            kept = graph.apply("and", graph.apply("not", chosen), result)
            result = graph.apply("or", graph.apply("and", chosen, case), kept)
        else:
            result = graph.apply("select", chosen, case, result)
    return result


MOVES: dict[str, Rule] = {
    **dict.fromkeys(("copy", "stop_gradient", "name", "device_put"), lambda _, x, **__: x),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda _, *parts, dimension: np.concatenate(parts, dimension),
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda _, x, dimensions: np.flip(x, dimensions),
    "scatter": functools.partial(_scatter, None),
    **{f"scatter-{op}": functools.partial(_scatter, op) for op in ("add", "sub", "mul", "min", "max")},
    "select_n": select,
    "slice": _slice,
    "split": lambda _, x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda _, x, dimensions: x.squeeze(dimensions),
    "stack": lambda _, *parts, axis: np.stack(parts, axis),
    "tile": lambda _, x, reps: np.tile(x, reps),
    "transpose": lambda _, x, permutation: x.transpose(permutation),
    "unstack": lambda _, x, axis: np.unstack(x, axis=axis),
}
