"""A program as an ONNX graph. Every tensor is flat, and a view of one is a Gather."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dualwire._export.nodes import BOOL, FLOAT, Loop, Node, Program, View
from dualwire._export.operations import OPERATIONS

_REDUCERS = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


def graph_of(program: Program) -> onnx.GraphProto:
    """The graph. No output may have the name of an input."""
    writer = _Writer({node: name for name, node in program.inputs.items()})
    writer.write(program.body)
    outputs = []
    for name, view in program.outputs.items():
        outputs.append(_declared(name, view.node.dtype, view.elements.size))
        writer.nodes.append(helper.make_node("Identity", [writer.read(view)], [outputs[-1].name]))
    inputs = [_declared(name, node.dtype, node.size) for name, node in program.inputs.items()]
    return helper.make_graph(writer.nodes, "controller", inputs, outputs, list(writer.constants.values()))


class _Writer:
    def __init__(self, names: dict[Node, str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[object, onnx.TensorProto] = {}
        self._names, self._fresh = names, (f"t{number}" for number in itertools.count())

    def write(self, loop: Loop) -> None:
        for step in loop.steps:
            if isinstance(step, Loop):
                self._loop(step)
            elif step.op not in ("input", "constant", "carry"):
                self._names[step] = self._compute(step)

    def read(self, view: View) -> str:
        """A tensor with the shape of the view's index."""
        node, index = view
        if node.op == "constant":
            return self._constant(node.data[index])
        if not view.whole:
            return self._op("Gather", self._names[node], self._constant(index.astype(np.int32)))
        return self._names[node] if index.ndim == 1 else self._reshaped(self._names[node], index.shape)

    def _compute(self, node: Node) -> str:
        if node.op in OPERATIONS:
            # ONNX broadcasts a single number.
            views = [
                View(source, index[: 1 if source.size == 1 else None]) for source, index in node.operands
            ]
            if node.op in ("add", "sub", "mul", "div") and any(map(_nearly_neutral, views)):
                # ONNX Runtime would drop this operation as idle, unless the constant adds an axis.
                rows = (View(v.node, v.elements[None]) if _nearly_neutral(v) else v for v in views)
                return self._reshaped(self._elementwise(node, *map(self.read, rows)), (node.size,))
            return self._elementwise(node, *map(self.read, views))
        first, *others = map(self.read, node.operands)
        match node.op:
            case "join":
                order, joined = (
                    np.argsort(np.concatenate(node.data)),
                    self._op("Concat", first, *others, axis=0),
                )
                return (
                    joined
                    if (np.diff(order) == 1).all()
                    else self._op("Gather", joined, self._constant(order))
                )
            case "reduce":
                return self._reduce(node, first)
            case "dot":
                return self._reshaped(self._op("MatMul", first, *others), (node.size,))
            case "lookup":
                return self._op("Gather", first, self._cast(others[0], np.dtype(np.int64)))
        return first

    def _elementwise(self, node: Node, *operands: str) -> str:
        match node.op:
            case "max" | "min":
                wins = self._op("Greater" if node.op == "max" else "Less", *operands)
                return self._op("Where", self._op("Or", wins, self._op("IsNaN", operands[0])), *operands)
            case "cast":
                return self._cast(operands[0], node.dtype)
            case "rem":
                return self._op("Mod", *operands, fmod=1)
        return self._op(OPERATIONS[node.op].onnx, *operands)

    def _reduce(self, node: Node, rows: str) -> str:
        def across(op: str, matrix: str) -> str:
            if op == "add":
                return self._op(_REDUCERS[op], matrix, self._constant(np.array([1])), keepdims=0)
            return self._op(_REDUCERS[op], matrix, axes=[1], keepdims=0)

        def logical(op: str, truths: str) -> str:
            return self._cast(across("max" if op == "or" else "min", self._cast(truths, FLOAT)), BOOL)

        if node.dtype == BOOL:
            return logical(node.data, rows)
        if node.data in ("add", "mul"):
            return across(node.data, rows)
        # ONNX does not say what a NaN does to a maximum.
        nan = self._constant(np.full(1, np.nan, node.dtype))
        return self._op("Where", logical("or", self._op("IsNaN", rows)), nan, across(node.data, rows))

    def _loop(self, loop: Loop) -> None:
        starts = [self.read(carry.operands[0]) for carry in loop.carries]
        outer, self.nodes = self.nodes, []
        counter, going = (
            helper.make_tensor_value_info(next(self._fresh), kind, [])
            for kind in (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
        )
        self._names |= {carry: next(self._fresh) for carry in loop.carries}
        inputs = [_declared(self._names[carry], carry.dtype, carry.size) for carry in loop.carries]
        self.write(loop)
        goes_on = helper.make_tensor_value_info(self._op("Identity", going.name), onnx.TensorProto.BOOL, [])
        outputs = [
            _declared(self._op("Identity", self.read(carry.operands[1])), carry.dtype, carry.size)
            for carry in loop.carries
        ]
        body = helper.make_graph(
            self.nodes, next(self._fresh), [counter, going, *inputs], [goes_on, *outputs]
        )

        self._names |= {carry: next(self._fresh) for carry in loop.carries}
        limits = [self._constant(np.array(loop.passes)), self._constant(np.array(True))]
        results = [self._names[carry] for carry in loop.carries]
        self.nodes = [*outer, helper.make_node("Loop", [*limits, *starts], results, body=body)]

    def _op(self, op: str, *operands: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, operands, [name := next(self._fresh)], **attributes))
        return name

    def _cast(self, tensor: str, dtype: np.dtype[Any]) -> str:
        return self._op("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(dtype))

    def _reshaped(self, tensor: str, shape: tuple[int, ...]) -> str:
        return self._op("Reshape", tensor, self._constant(np.array(shape)))

    def _constant(self, numbers: np.ndarray) -> str:
        if (key := (numbers.dtype, numbers.shape, numbers.tobytes())) not in self.constants:
            self.constants[key] = numpy_helper.from_array(numbers, next(self._fresh))
        return self.constants[key].name


def _nearly_neutral(view: View) -> bool:
    """Whether it is one constant that single precision would round to 0 or 1."""
    if view.node.op != "constant" or view.elements.size > 1:
        return False
    number = float(view.node.data[view.elements.item()])
    return 0 < abs(number) < 1e-44 or 0 < abs(number - 1) < 1e-7


def _declared(name: str, dtype: np.dtype[Any], size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), [size])
