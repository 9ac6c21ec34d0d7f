"""Finds the C loops that visit given elements of several arrays together."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_COUNTERS = "ijklmnpqrsuvwxyz"


class Nest(NamedTuple):
    """Loops, and what they visit."""

    loops: list[list[str]]
    """For each axis of the indices, the heads of its loops, outermost first."""
    subscripts: list[str]
    """For each index, the expression of its present element."""


def nest(indices: Sequence[np.ndarray], table: Callable[[np.ndarray], str]) -> Nest:
    """The loops over `indices`, which broadcast to one shape.

    Where an index moves in even strides, its subscript is a sum of counters. For the rest, `table` gives the
    name of a constant array.
    """
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    regular = [_is_sum_of_axes(index) for index in indices]
    walked = [
        index if even else np.arange(index.size).reshape(index.shape)
        for index, even in zip(indices, regular, strict=True)
    ]
    starts = [int(index.flat[0]) for index in walked]
    terms: list[list[str]] = [[] for _ in indices]
    loops: list[list[str]] = []
    for axis, length in enumerate(shape):
        lines = np.array([np.broadcast_to(_line(index, axis), length) for index in walked])
        loops.append([])
        for level in _levels(lines):
            depth = sum(map(len, loops))
            counter = _COUNTERS[depth % len(_COUNTERS)] * (1 + depth // len(_COUNTERS))
            loops[-1].append(f"for (int {counter} = 0; {counter} < {level.shape[1]}; ++{counter})")
            for at, offsets in enumerate(level):
                if np.ptp(np.diff(offsets)):
                    starts[at] += int(offsets.min())
                    terms[at].append(f"{table(offsets - offsets.min())}[{counter}]")
                elif stride := int(offsets[1]):
                    terms[at].append(counter if stride == 1 else f"{stride} * {counter}")

    sums = [
        " + ".join([str(start)] * bool(start or not parts) + parts).replace("+ -", "- ")
        for start, parts in zip(starts, terms, strict=True)
    ]
    subscripts = [
        total if even else f"{table(index.ravel())}[{total}]"
        for total, index, even in zip(sums, indices, regular, strict=True)
    ]
    return Nest(loops, subscripts)


def _line(index: np.ndarray, axis: int) -> np.ndarray:
    """How the index changes along one axis."""
    line: np.ndarray = np.moveaxis(index, axis, 0).reshape(index.shape[axis], -1)[:, 0] - index.flat[0]
    return line


def _is_sum_of_axes(index: np.ndarray) -> bool:
    lines = np.ix_(*(_line(index, axis) for axis in range(index.ndim)))
    return bool((sum(lines) + index.flat[0] == index).all())


def _levels(lines: np.ndarray) -> list[np.ndarray]:
    """Lines (index, step) as nested loops, each with such offsets. Only the outermost may be uneven."""
    length = lines.shape[1]
    for inner in range(length, 1, -1):
        if length % inner == 0:
            strides = np.diff(lines.reshape(len(lines), -1, inner)).reshape(len(lines), -1)
            if (strides == strides[:, :1]).all():
                return [*_levels(lines[:, ::inner]), lines[:, :inner]]
    return [lines] if length > 1 else []
