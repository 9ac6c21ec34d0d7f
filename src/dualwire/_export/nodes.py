"""A program as both targets take it: flat arrays of fixed size, each computed from elements of others."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from dualwire._base.errors import InvalidValue

DOUBLE, FLOAT, BOOL = (np.dtype(kind) for kind in (np.float64, np.float32, np.bool))
"""The types of number. Integers are held as doubles, which cannot overflow into undefined behaviour."""


@dataclasses.dataclass(eq=False)
class Node:
    """One array. Its `op` is one of the `OPERATIONS`, taken element by element, or else one of these:

    input     `data` is its name
    constant  `data` holds the numbers
    join      copies each operand to the places that `data` lists for it
    reduce    combines each row of its operand by the operation `data`
    dot       the products of matrices (batch, row, inner) and (batch, inner, column)
    lookup    the elements of the first operand at the places in the second
    carry     in a loop, its first operand on the first pass, and then its second as of the pass before
    result    a carry once its loop has ended
    refused   cannot be exported; `data` says why
    """

    number: int
    op: str
    dtype: np.dtype[Any]
    size: int
    operands: tuple[View, ...]
    data: Any
    scope: Loop
    """The outermost loop in which it can be computed."""


class View(NamedTuple):
    """Elements of a node, in any order and shape."""

    node: Node
    elements: np.ndarray

    @property
    def whole(self) -> bool:
        """Whether it is all of the node, in order."""
        return bool(np.array_equal(self.elements.ravel(), np.arange(self.node.size)))


@dataclasses.dataclass(eq=False)
class Loop:
    """Steps that are repeated a fixed number of times."""

    passes: int
    depth: int
    steps: list[Node | Loop] = dataclasses.field(default_factory=list)

    @property
    def carries(self) -> list[Node]:
        """What one pass hands to the next."""
        return [step for step in self.steps if isinstance(step, Node) and step.op == "carry"]


class Program(NamedTuple):
    """A pure function of named arrays."""

    inputs: dict[str, Node]
    outputs: dict[str, View]
    body: Loop


def pruned(program: Program) -> Program:
    """The program without the steps that no output needs. Only a needed step can be refused."""
    needed, waiting = set[Node](), [view.node for view in program.outputs.values()]
    while waiting:
        if (node := waiting.pop()) not in needed:
            needed.add(node)
            waiting += [view.node for view in node.operands]
    if refused := [node for node in needed if node.op == "refused"]:
        raise InvalidValue(min(refused, key=lambda node: node.number).data)

    def prune(loop: Loop) -> bool:
        loop.steps = [
            step for step in loop.steps if (prune(step) if isinstance(step, Loop) else step in needed)
        ]
        return bool(loop.steps)

    prune(program.body)
    return program
