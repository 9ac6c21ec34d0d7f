"""Groups a program's steps into loops for C, and gives each array that is left a place in the workspace.

A step whose numbers are used once is computed where they are used, and elements that nothing reads are left
out. Arrays that are never needed at the same time share their place.
"""

import collections
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualwire._export.nodes import Loop, Node, Program, View
from dualwire._export.operations import OPERATIONS


@dataclasses.dataclass(eq=False)
class Kernel:
    """One nest of loops. It sets the elements `places` of `target`, a node or an output, from `sources`.

    All its indices broadcast to one shape. With an `op`, it combines along the axis that `places` lacks.
    """

    target: Node | str
    places: np.ndarray
    sources: list[View]
    scope: Loop | None
    """The loop whose steps it may take in."""
    op: str | None = None
    inlined: dict[Node, list[View]] = dataclasses.field(default_factory=dict)
    """Those steps, last first, with their operands."""

    def reads(self) -> list[View]:
        """What it takes from memory."""
        views = [*self.sources, *(view for operands in self.inlined.values() for view in operands)]
        return [view for view in views if view.node not in self.inlined]


class Repeat(NamedTuple):
    """A loop around kernels."""

    passes: int
    steps: list[Kernel | Repeat]


class Plan:
    """The kernels of a program, in order, and where their arrays lie."""

    def __init__(self, program: Program) -> None:
        self._uses: dict[Node, list[tuple[Kernel, np.ndarray]]] = collections.defaultdict(list)
        self.kept: dict[Node, np.ndarray] = {}
        """The elements that are stored, of the nodes that are not stored whole."""
        # Outputs are written last, so one may be the same array as an input.
        last = [self._copy(name, view, None) for name, view in program.outputs.items()]
        self.steps = [*self._schedule(program.body), *last]
        self.offsets: dict[Node, int] = {}
        self.workspace: dict[np.dtype, int] = {}
        """The length of the array of each type."""
        self._allocate()

    def size(self, node: Node) -> int:
        """The number of its elements that are stored."""
        return len(self.kept[node]) if node in self.kept else node.size

    def locate(self, view: View) -> View:
        """The stored array that `view` is of, and the places in it."""
        node, index = view
        if node.op == "result":
            return View(node.operands[0].node, index)
        return View(node, np.searchsorted(self.kept[node], index)) if node in self.kept else view

    def _schedule(self, loop: Loop) -> list[Kernel | Repeat]:
        steps: list[Kernel | Repeat] = []
        for step in reversed(loop.steps):
            if isinstance(step, Loop):
                ends = [self._copy(carry, carry.operands[1], None) for carry in step.carries]
                steps.append(Repeat(step.passes, [*self._schedule(step), *ends]))
                steps += [self._copy(carry, carry.operands[0], loop) for carry in step.carries]
            elif self._uses[step] and step.op not in ("input", "carry", "result"):
                steps += self._kernels(step)
        return steps[::-1]

    def _kernels(self, node: Node) -> list[Kernel]:
        """The kernels that compute `node`, once all its uses are known."""
        (user, index), *others = self._uses[node]
        if node.op == "dot":
            (batch, rows, _), right = node.operands[0].elements.shape, node.operands[1]
            left = View(node.operands[0].node, node.operands[0].elements[..., None])
            places: np.ndarray = np.arange(node.size).reshape(batch, rows, 1, -1)
            return [
                self._note(
                    Kernel(node, places, [left, View(right.node, right.elements[:, None])], None, "dot")
                )
            ]

        kept = np.unique(np.concatenate([index.ravel() for _, index in self._uses[node]]))
        simple = node.op in OPERATIONS or node.op == "lookup"
        once = all(other is user and np.array_equal(again, index) for other, again in others)
        if simple and once and user.scope is node.scope and len(kept) == index.size:
            self._inline(user, node, index)
            return []

        self.kept[node], places = kept, np.arange(len(kept))
        if simple:
            kernel = Kernel(node, places, [View(node, kept)], node.scope)
            self._inline(kernel, node, kept)
            return [kernel]
        if node.op == "reduce":
            rows = View(node.operands[0].node, node.operands[0].elements[kept])
            return [self._note(Kernel(node, places[:, None], [rows], node.scope, node.data))]
        kernels = []
        for (source, index), goes in zip(node.operands, node.data if node.op == "join" else (), strict=True):
            if (wanted := np.isin(goes, kept)).any():
                places = np.searchsorted(kept, goes[wanted])
                kernels.append(self._note(Kernel(node, places, [View(source, index[wanted])], node.scope)))
        return kernels

    def _inline(self, kernel: Kernel, node: Node, index: np.ndarray) -> None:
        operands = [View(source, own[index]) for source, own in node.operands[node.op == "lookup" :]]
        for source, elements in operands:
            self._uses[source].append((kernel, elements))
        if node.op == "lookup":
            # The table is read from its start, and must be stored whole.
            table = node.operands[0]
            self._uses[table.node].append((dataclasses.replace(kernel, scope=None), table.elements))
            operands.insert(0, View(table.node, np.zeros_like(index)))
        kernel.inlined[node] = operands

    def _copy(self, target: Node | str, source: View, scope: Loop | None) -> Kernel:
        return self._note(Kernel(target, np.arange(source.elements.size), [source], scope))

    def _note(self, kernel: Kernel) -> Kernel:
        for node, index in kernel.sources:
            self._uses[node].append((kernel, index))
        return kernel

    def _allocate(self) -> None:
        lives: dict[Node, list[int]] = {}
        for time, node, loops in self._touches(self.steps, [0], []):
            life = lives.setdefault(node, [time, time])
            # An array from before a loop is needed on every pass.
            life[1] = max([time, *(end for begin, end in loops if life[0] < begin)])
        for node in sorted(lives, key=lambda node: (-self.size(node), node.number)):
            offset, (born, dies) = 0, lives[node]
            rivals = [
                (at, at + self.size(other))
                for other, at in self.offsets.items()
                if other.dtype == node.dtype and lives[other][0] <= dies and born <= lives[other][1]
            ]
            for begin, end in sorted(rivals):
                if offset + self.size(node) > begin:
                    offset = max(offset, end)
            self.offsets[node] = offset
            self.workspace[node.dtype] = max(self.workspace.get(node.dtype, 0), offset + self.size(node))

    def _touches(
        self, steps: list[Kernel | Repeat], clock: list[int], loops: list[tuple[int, int]]
    ) -> Iterator[tuple[int, Node, list[tuple[int, int]]]]:
        """Each use of the workspace: its time, the node, and the times that its loops begin and end at."""
        for step in steps:
            if isinstance(step, Repeat):
                span = clock[0], clock[0] + len(flattened(step.steps)) - 1
                yield from self._touches(step.steps, clock, [*loops, span])
                continue
            for node in (step.target, *(self.locate(view).node for view in step.reads())):
                if isinstance(node, Node) and node.op not in ("input", "constant"):
                    yield clock[0], node, loops
            clock[0] += 1


def flattened(steps: list[Kernel | Repeat]) -> list[Kernel]:
    """The kernels, in the order in which they are written."""
    return [
        kernel for step in steps for kernel in (flattened(step.steps) if isinstance(step, Repeat) else [step])
    ]
