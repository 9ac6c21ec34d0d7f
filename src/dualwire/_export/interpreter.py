"""From a JAX function to a program. A primitive that has no rule is refused, with the user's line."""

import functools
import linecache
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from dualwire._base.process import own_settings
from dualwire._export.arithmetic import compute, held_as
from dualwire._export.expansions import EXPANSIONS, FUNCTIONS, Expansion
from dualwire._export.graph import Graph, Value
from dualwire._export.moves import MOVES, Unsupported, select
from dualwire._export.nodes import DOUBLE, Program, pruned

_CALLS = {
    **dict.fromkeys(("jit", "remat2"), "jaxpr"),
    **dict.fromkeys(("eval_jaxpr", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr"),
}
_JAX, _OURS = (str(Path(file).parent / "_") for file in (jax.__file__, Path(__file__).parent))
"""How the paths of the two libraries' private modules begin."""


def translate(
    function: Callable[..., Mapping[str, Any]],
    inputs: Mapping[str, np.ndarray],
    expansions: Mapping[str, Expansion] | None = None,
) -> Program:
    """The program of `function`, which takes arrays like `inputs` and returns arrays by name.

    `expansions` stand in for the primitives that the target lacks.
    """
    interpreter, names = _Interpreter(EXPANSIONS | dict(expansions or {})), list[str]()
    graph = interpreter.graph
    given = {name: graph.leaf("input", array.dtype, array.shape, name) for name, array in inputs.items()}

    def in_order(*arrays: Any) -> list[Any]:
        results = function(*arrays)
        names.extend(results)
        return list(results.values())

    with own_settings():
        found = interpreter.run(jax.make_jaxpr(in_order)(*inputs.values()), list(given.values()))
    outputs = {name: graph.view(value.ravel()) for name, value in zip(names, found, strict=True)}
    return pruned(Program({name: graph.view(x).node for name, x in given.items()}, outputs, graph.body))


class _Interpreter:
    def __init__(self, expansions: Mapping[str, Expansion]) -> None:
        self.graph, self._expansions = Graph(), expansions
        self._stack: list[Any] = []
        """The equations that are being run, outermost first."""

    def run(self, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
        values: dict[Any, Value] = dict(zip(jaxpr.invars, arguments, strict=True))
        fixed = dict(zip(jaxpr.constvars, jaxpr.consts, strict=True))

        def read(atom: Any) -> Value:
            if not isinstance(atom, Literal) and atom in values:
                return values[atom]
            aval: Any = atom.aval
            kind = held_as(aval.dtype)
            return self.graph.constant(atom.val if isinstance(atom, Literal) else fixed[atom], kind)

        for eqn in jaxpr.eqns:
            self._stack.append(eqn)
            shapes = [atom.aval.shape for atom in eqn.outvars]
            try:
                if all(0 in shape for shape in shapes):
                    results: Any = [np.zeros(shape, np.int64) for shape in shapes]
                else:
                    results = self._apply(eqn, [read(atom) for atom in eqn.invars])
            except Unsupported as error:
                message = f"The controller cannot be exported, because it uses {error}.{self._place()}"
                results = [self.graph.leaf("refused", DOUBLE, shape, message) for shape in shapes]
            self._stack.pop()
            results = results if isinstance(results, list | tuple) else [results]
            values.update(zip(eqn.outvars, map(np.asarray, results), strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, eqn: Any, operands: list[Value]) -> Any:
        name, params = eqn.primitive.name, eqn.params
        if name in self._expansions:
            return self._expand(functools.partial(self._expansions[name], **params), eqn, operands)
        if name in MOVES:
            return MOVES[name](self.graph, *operands, **params)
        if name in _CALLS:
            inner, whole = params[_CALLS[name]], FUNCTIONS.get((params.get("name") or "").lstrip("_"))
            if whole and (inner.debug_info.func_filename or "").startswith(_JAX):
                return self._expand(whole, eqn, operands)
            return self.run(inner, operands)
        match name:
            case "scan":
                return self._scan(params, *map(list, params["ft_in"].update(operands).unpack()))
            case "cond":
                branches = [self.run(branch, operands[1:]) for branch in params["branches"]]
                return [select(self.graph, operands[0], *cases) for cases in zip(*branches, strict=True)]
            case "custom_linear_solve":
                _, begin, end, right = np.cumsum(params["const_lengths"])
                return self.run(params["jaxprs"].solve, operands[begin:end] + operands[right:])
            case "call_hi_primitive":
                return self._expand(functools.partial(eqn.primitive.to_lojax, **params), eqn, operands)
            case "while":
                raise Unsupported("`while`, a loop with no bound on its time. Give fori_loop a fixed count")
        return compute(self.graph, eqn, operands)

    def _expand(self, expansion: Expansion, eqn: Any, operands: list[Value]) -> list[Value]:
        return self.run(jax.make_jaxpr(expansion)(*(atom.aval for atom in eqn.invars)), operands)

    def _scan(self, params: Any, fixed: list[Value], carry: list[Value], xs: list[Value]) -> list[Value]:
        """A loop, unless it has results for each pass: then it is unrolled."""
        graph, jaxpr, length, count = self.graph, params["jaxpr"], params["length"], len(carry)
        order = -1 if params["reverse"] else 1
        xs = [x[::order] for x in xs]
        if length < 2 or len(jaxpr.outvars) > count or not all(x.size for x in (*carry, *xs)):
            ys = [np.zeros((length, *atom.aval.shape), np.int64) for atom in jaxpr.outvars[count:]]
            for at in range(length):
                results = self.run(jaxpr, [*fixed, *carry, *(x[at, ...] for x in xs)])
                carry = results[:count]
                for y, result in zip(ys, results[count:], strict=True):
                    y[::order][at] = result
            return [*carry, *ys]

        def body(at: Value, *carried: Value) -> list[Value]:
            firsts = [graph.constant(length * np.arange(x[0].size).reshape(x.shape[1:])) for x in xs]
            rows = [
                graph.lookup(np.moveaxis(x, 0, -1).ravel(), graph.apply("add", at, first))
                for x, first in zip(xs, firsts, strict=True)
            ]
            return [graph.apply("add", at, graph.constant(1)), *self.run(jaxpr, [*fixed, *carried, *rows])]

        return graph.repeat(length, [graph.constant(0), *carry], body)[1:]

    def _place(self) -> str:
        """The line of the user's function that led here. An inner jaxpr may be cached from another line."""
        for eqn in self._stack:
            for frame in getattr(eqn.source_info.traceback, "frames", ()):
                path = frame.file_name
                if path.startswith(_OURS):
                    break
                if not path.startswith(_JAX) and Path(path).parent != Path(sysconfig.get_path("stdlib")):
                    source = linecache.getline(path, frame.line_num).strip()
                    return f'\n  File "{path}", line {frame.line_num}' + (f"\n    {source}" if source else "")
        return ""
