"""Builds a program, and on the way folds constants, shares repeats and lifts what it can out of loops.

A value is a NumPy array of references to nodes' elements. Slicing, joining or transposing one is therefore
done here, in NumPy, and costs nothing in the program.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualwire._export.nodes import BOOL, DOUBLE, Loop, Node, View
from dualwire._export.operations import OPERATIONS, REDUCTIONS, TESTS

type Value = np.ndarray
_SPAN = 2**32
"""A reference is a node's number times this, plus the element's place."""
_NEUTRAL = {"add": 0, "mul": 1, "and": 1, "or": 0, "sub": 0, "div": 1}


class Graph:
    """A program under construction."""

    def __init__(self) -> None:
        self.body = self._scope = Loop(1, 0)
        self._nodes: list[Node] = []
        self._made: dict[object, Node] = {}

    def leaf(self, op: str, dtype: np.dtype[Any], shape: tuple[int, ...], data: Any) -> Value:
        """An input, or a refusal."""
        return _references(self._new(op, dtype, shape, (), data, self.body), shape)

    def constant(self, numbers: Any, dtype: np.dtype[Any] = DOUBLE) -> Value:
        """Fixed numbers."""
        with np.errstate(all="ignore"):
            numbers = np.asarray(numbers).astype(dtype)
        (core,) = _cores(numbers.view(f"u{dtype.itemsize}"))
        return np.broadcast_to(
            self._node("constant", dtype, core.shape, (), core.view(dtype).ravel()), numbers.shape
        )

    def known(self, value: Value) -> np.ndarray | None:
        """The numbers, if they are all constants."""
        owners = self._owners(value)
        if any(node.op != "constant" for node in owners):
            return None
        numbers = np.empty(value.shape, self.dtype(value))
        for node in owners:
            mine = value // _SPAN == node.number
            numbers[mine] = node.data[value[mine] % _SPAN]
        return numbers

    def dtype(self, value: Value) -> np.dtype[Any]:
        """The type of its elements."""
        return self._nodes[value.flat[0] // _SPAN].dtype if value.size else DOUBLE

    def view(self, value: Value) -> View:
        """`value` as elements of one node."""
        if (numbers := self.known(value)) is not None:
            value = self.constant(numbers, numbers.dtype)
        elif len(self._owners(value)) > 1:
            value = np.broadcast_to(self._joined(*_cores(value)), value.shape)
        return View(self._nodes[value.flat[0] // _SPAN], np.asarray(value % _SPAN))

    def apply(self, op: str, *values: Value, dtype: np.dtype[Any] | None = None) -> Value:
        """One of the `OPERATIONS`, with broadcasting."""
        values = np.broadcast_arrays(*values)
        shape, values = values[0].shape, tuple(_cores(*values))
        dtype = dtype or (BOOL if op in TESTS else self.dtype(values[-1]))
        known = [self.known(value) for value in values]
        idle = [op in _NEUTRAL and each is not None and (each == _NEUTRAL[op]).all() for each in known]
        if all(each is not None for each in known):
            with np.errstate(all="ignore"):
                result = self.constant(OPERATIONS[op].fold(*known), dtype)
        elif op == "select" and known[0] is not None:
            result = np.where(known[0], values[1], values[2])
        elif idle[-1] or (op == "cast" and dtype == self.dtype(values[0])):
            result = values[0]
        elif idle[0] and op in REDUCTIONS:
            result = values[1]
        else:
            views = [View(node, index.ravel()) for node, index in map(self.view, values)]
            result = self._node(op, dtype, values[0].shape, views)
        return np.broadcast_to(result, shape)

    def reduce(self, op: str, rows: Value) -> Value:
        """Each row, combined by one of the `REDUCTIONS`."""
        if rows.shape[1] == 1:
            return rows[:, 0]
        if (numbers := self.known(rows)) is not None:
            return self.constant(OPERATIONS[op].fold.reduce(numbers, axis=1), numbers.dtype)  # type: ignore[attr-defined]
        return self._node("reduce", self.dtype(rows), rows.shape[:1], [self.view(rows)], op)

    def dot(self, left: Value, right: Value) -> Value:
        """The products of matrices (batch, row, inner) and (batch, inner, column)."""
        dtype, first, second = self.dtype(left), self.known(left), self.known(right)
        if first is not None and second is not None:
            return self.constant(first @ second, dtype)
        return self._node(
            "dot", dtype, (*left.shape[:2], right.shape[2]), [self.view(left), self.view(right)]
        )

    def lookup(self, table: Value, places: Value) -> Value:
        """The elements of a flat `table`. The `places` must be within it."""
        if (numbers := self.known(places)) is not None:
            return np.asarray(table[numbers.astype(int)])
        whole = self.view(table) if self.view(table).whole else self.view(self._joined(table))
        return self._node("lookup", self.dtype(table), places.shape, [whole, self.view(places.ravel())])

    def repeat(self, passes: int, starts: Sequence[Value], body: Callable[..., list[Value]]) -> list[Value]:
        """The values after so many passes of `body`, which maps them to their successors."""
        outer, firsts = self._scope, [self.view(start.ravel()) for start in starts]
        self._scope = loop = Loop(passes, outer.depth + 1)
        carries = [self._new("carry", self.dtype(start), start.shape, (), None, loop) for start in starts]
        shapes = [start.shape for start in starts]
        for carry, first, value in zip(
            carries, firsts, body(*map(_references, carries, shapes, strict=True)), strict=True
        ):
            view = self.view(value.ravel())
            # Carries are overwritten one after another, so none may be read from another directly.
            carry.operands = first, self.view(self._joined(value.ravel())) if view.node in carries else view
        self._scope = outer
        outer.steps.append(loop)
        return [
            _references(self._new("result", c.dtype, shape, [View(c, np.arange(c.size))], None, outer), shape)
            for c, shape in zip(carries, shapes, strict=True)
        ]

    def _joined(self, value: Value) -> Value:
        """A copy of `value` in a node of its own."""
        flat, owners = value.ravel(), self._owners(value)
        groups = [[node.number] for node in owners if node.op != "constant"]
        groups.append([node.number for node in owners if node.op == "constant"])
        places = [np.flatnonzero(np.isin(flat // _SPAN, group)) for group in groups if group]
        return self._node(
            "join", self.dtype(value), value.shape, [self.view(flat[at]) for at in places], places
        )

    def _owners(self, value: Value) -> list[Node]:
        return [self._nodes[number] for number in np.unique(value // _SPAN)]

    def _node(
        self,
        op: str,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        operands: Sequence[View],
        data: Any = None,
    ) -> Value:
        detail = (
            np.concatenate(data).tobytes() if op == "join" else data.tobytes() if op == "constant" else data
        )
        key = op, dtype, detail, *((node, index.shape, index.tobytes()) for node, index in operands)
        if key not in self._made:
            scope = max(
                (view.node.scope for view in operands), key=lambda loop: loop.depth, default=self.body
            )
            self._made[key] = self._new(op, dtype, shape, operands, data, scope)
        return _references(self._made[key], shape)

    def _new(
        self,
        op: str,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        operands: Sequence[View],
        data: Any,
        scope: Loop,
    ) -> Node:
        node = Node(len(self._nodes), op, dtype, int(np.prod(shape)), tuple(operands), data, scope)
        self._nodes.append(node)
        scope.steps.append(node)
        return node


def _references(node: Node, shape: tuple[int, ...]) -> Value:
    return (node.number * _SPAN + np.arange(node.size)).reshape(shape)


def _cores(*arrays: np.ndarray) -> list[np.ndarray]:
    """Arrays of one shape, cut to length 1 along the axes on which all of them only repeat."""
    cores = list(arrays)
    for axis, length in enumerate(arrays[0].shape):
        if length > 1 and all((core == core.take([0], axis)).all() for core in cores):
            cores = [core.take([0], axis) for core in cores]
    return cores
