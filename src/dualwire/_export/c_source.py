"""Programs as C99: constant arrays, one small function for each kernel, and the calls in order."""

import collections
from typing import NamedTuple

import numpy as np

from dualwire._export.c_loops import nest
from dualwire._export.kernels import Kernel, Plan, Repeat
from dualwire._export.nodes import BOOL, DOUBLE, FLOAT, Node, Program, View
from dualwire._export.operations import OPERATIONS, REDUCTIONS

_TYPES = {DOUBLE: "double", FLOAT: "float", BOOL: "unsigned char"}
_TYPES |= {
    np.dtype(np.uint8): "unsigned char",
    np.dtype(np.uint16): "unsigned short",
    np.dtype(np.uint32): "unsigned long",
}
_WORKSPACES = {DOUBLE: "doubles", FLOAT: "floats", BOOL: "truths"}


class Table(NamedTuple):
    """A constant array."""

    name: str
    type: str
    numbers: list[str]
    bytes: int


class Source:
    """One C file. Equal arrays and equal kernels are written once."""

    def __init__(self) -> None:
        self.tables: dict[tuple[np.dtype, bytes], Table] = {}
        self.kernels: dict[str, str] = {}
        """Each one's name, by the text that follows it."""
        self.operations = collections.Counter[tuple[str, np.dtype]]()
        """How often each operation is written, and each call, loop and access to memory."""
        self.workspace = 0
        """The bytes of the largest function's arrays."""

    def body(self, program: Program) -> list[str]:
        """The statements of a function in which the program's inputs and outputs are pointers."""
        plan = Plan(program)
        self.workspace = max(self.workspace, sum(kind.itemsize * n for kind, n in plan.workspace.items()))
        arrays = [f"{_TYPES[kind]} {_WORKSPACES[kind]}[{length}];" for kind, length in plan.workspace.items()]
        return [*arrays, "", *self._calls(plan, plan.steps, 0)]

    def table(self, numbers: np.ndarray) -> str:
        """The name of a constant array."""
        if numbers.dtype.kind == "i":
            numbers = numbers.astype(np.min_scalar_type(numbers.max()))
        if (key := (numbers.dtype, numbers.tobytes())) not in self.tables:
            name = f"table{len(self.tables) + 1}"
            self.tables[key] = Table(name, _TYPES[numbers.dtype], list(map(literal, numbers)), numbers.nbytes)
        return self.tables[key].name

    def _calls(self, plan: Plan, steps: list[Kernel | Repeat], depth: int) -> list[str]:
        lines = []
        for step in steps:
            if isinstance(step, Repeat):
                head = f"for (long pass{depth} = 0; pass{depth} < {step.passes}; ++pass{depth})"
                lines += _inside([head], self._calls(plan, step.steps, depth + 1))
                continue
            written = _Kernel(self, plan, step)
            if written.text not in self.kernels:
                self.kernels[written.text] = f"part{len(self.kernels) + 1}"
                self.operations += written.operations
            self.operations["argument", DOUBLE] += len(written.arguments)
            lines.append(f"{self.kernels[written.text]}({', '.join(written.arguments)});")
        return lines


class _Kernel:
    """A kernel as a function of pointers. That they don't overlap lets a compiler vectorise it."""

    def __init__(self, source: Source, plan: Plan, kernel: Kernel) -> None:
        self._source, self._plan, self._kernel = source, plan, kernel
        self._kind, self._type = kernel.sources[0].node.dtype, _TYPES[kernel.sources[0].node.dtype]
        self.operations = collections.Counter[tuple[str, np.dtype]]()
        reads = [view for view in kernel.reads() if _fixed(view) is None]
        located = [plan.locate(view) for view in reads]
        self._loops, (self._out, *subscripts) = nest(
            [kernel.places, *(v.elements for v in located)], source.table
        )
        self._subscripts = {id(view): subscript for view, subscript in zip(reads, subscripts, strict=True)}
        self._pointers: dict[Node, str] = {}
        self._temporaries: dict[Node, str] = {}

        lines = self._product() if kernel.op == "dot" else self._statements()
        pointers = [f"const {_TYPES[node.dtype]} *restrict {name}" for node, name in self._pointers.items()]
        head = f"({', '.join([f'{self._type} *restrict out', *pointers])})"
        self.text = "\n".join([head, "{", *(f"    {line}" for line in lines), "}"])
        self.arguments = [self._address(node) for node in (kernel.target, *self._pointers)]
        self.operations.update(
            {("loop", DOUBLE): sum(map(len, self._loops)), ("access", DOUBLE): len(reads) + 1}
        )

    def _statements(self) -> list[str]:
        kernel, lines = self._kernel, list[str]()
        for node, operands in reversed(kernel.inlined.items()):
            if node.op == "lookup":
                value = f"{self._pointer(operands[0])}[(long){self._element(operands[1])}]"
                self.operations["cast", DOUBLE] += 1
            else:
                value = self._expression(node.op, node.dtype, *map(self._element, operands))
                self.operations[node.op, operands[-1].node.dtype] += 1
            self._temporaries[node] = name = f"t{len(lines)}"
            lines.append(f"const {'int' if node.dtype == BOOL else _TYPES[node.dtype]} {name} = {value};")
        value, out = self._element(kernel.sources[0]), f"out[{self._out}]"
        if kernel.op is None:
            return _inside(self._loops[0], [*lines, f"{out} = {value};"])
        self.operations[kernel.op, self._kind] += 1
        lines.append(f"total = {self._expression(kernel.op, self._kind, 'total', value)};")
        start = f"{self._type} total = {literal(self._kind.type(REDUCTIONS[kernel.op]))};"
        return _inside(self._loops[0], [start, *_inside(self._loops[1], lines), f"{out} = total;"])

    def _product(self) -> list[str]:
        (batch, rows, inner, columns), out = self._loops, f"out[{self._out}]"
        term = " * ".join(map(self._element, self._kernel.sources))
        self.operations.update([("mul", self._kind), ("add", self._kind), ("loop", DOUBLE)])
        right = self._plan.locate(self._kernel.sources[1]).elements
        if right.shape[-1] > 1 and right[0, 0, 0, 1] - right[0, 0, 0, 0] == 1:
            # With a row of the result innermost, the sums can be vectorised without changing their order.
            sums = [*_inside(columns, [f"{out} = 0;"]), *_inside(inner + columns, [f"{out} += {term};"])]
            return _inside(batch + rows, sums)
        sums = [f"{self._type} total = 0;", *_inside(inner, [f"total += {term};"]), f"{out} = total;"]
        return _inside(batch + rows + columns, sums)

    def _expression(self, op: str, kind: np.dtype, *operands: str) -> str:
        return OPERATIONS[op].c.format(*operands, f="f" * (kind == FLOAT), type=_TYPES[kind])

    def _element(self, view: View) -> str:
        if view.node in self._temporaries:
            return self._temporaries[view.node]
        if (number := _fixed(view)) is not None:
            return f"({number})" if number.startswith("-") else number
        return f"{self._pointer(view)}[{self._subscripts[id(view)]}]"

    def _pointer(self, view: View) -> str:
        return self._pointers.setdefault(self._plan.locate(view).node, f"in{len(self._pointers)}")

    def _address(self, node: Node | str) -> str:
        if isinstance(node, str) or node.op == "input":
            return node if isinstance(node, str) else str(node.data)
        if node.op == "constant":
            return self._source.table(node.data[self._plan.kept[node]])
        return f"{_WORKSPACES[node.dtype]} + {self._plan.offsets[node]}"


def literal(number: np.generic) -> str:
    """A number in C, with all its digits."""
    if not isinstance(number, np.floating):
        return str(int(number.item()))
    if not np.isfinite(number):
        cast = "(double)" * (number.dtype == DOUBLE)
        return f"{cast}NAN" if np.isnan(number) else f"{'-' * bool(number < 0)}{cast}INFINITY"
    return str(number) + ("f" if number.dtype == FLOAT else "")


def _fixed(view: View) -> str | None:
    """The literal, if all of `view` is one constant."""
    same = view.node.op == "constant" and not np.ptp(view.elements)
    return literal(view.node.data[view.elements.flat[0]]) if same else None


def _inside(heads: list[str], lines: list[str]) -> list[str]:
    for head in reversed(heads):
        lines = [f"{head} {{", *(f"    {line}" for line in lines), "}"]
    return lines
