"""Chosen columns of a CSV file, a Parquet file or a data frame, as checked arrays."""

import dataclasses
import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dualwire._base.errors import InvalidType, InvalidValue, brief
from dualwire._base.files import check_regular, reporting
from dualwire._logs.cells import Flags, Labels, Marks, Numbers
from dualwire._logs.frames import FrameSheet, ParquetSheet
from dualwire._logs.sheet import Column, Place, Sheet, as_column
from dualwire._logs.text import TextSheet
from dualwire._logs.times import Guess, Times

_TIME = re.compile(r"(t|time|timestamp|datetime|time_?(s|sec|ms|min|h))\s*([(\[].*)?", re.IGNORECASE)
PARQUET = (".parquet", ".parq", ".pq")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`table[column]` is an array with one entry a row, for each column as it was asked for."""

    time: np.ndarray | None
    clocks: Callable[[], Iterator[tuple[str, np.ndarray]]]
    """The guessed columns that hold times, by name. One that runs backwards raises when it is reached."""
    _arrays: dict[Column, np.ndarray]
    _rows: int
    _sheet: Sheet

    def __getitem__(self, column: Column) -> np.ndarray:
        return self._arrays[column]

    def __len__(self) -> int:
        return self._rows

    def pop(self, column: Column) -> np.ndarray:
        """A column, which the table then no longer keeps in memory."""
        return self._arrays.pop(column)

    def place(self, row: int, column: Column | None = None) -> str:
        """A phrase such as "line 7 of run.csv, column 'force'"."""
        return _place(self._sheet, column, row)


def column_names(source: object) -> tuple[str, ...]:
    """The header alone, which is empty if there is none."""
    return _open(source, ()).header


def read_table(
    source: object,
    numbers: Iterable[Column],
    *,
    labels: Iterable[Column] = (),
    flags: Iterable[Column] = (),
    time: Column | None = None,
    guess_time: bool = False,
) -> Table:
    """Read columns from a path or a data frame.

    `numbers` become float64 with NaN for an empty cell, `labels` integer codes, and `flags` bool. `time`
    becomes float64: numbers as they are, and clock times or dates as seconds from the first row. It must
    not run backwards within one of the table's `episodes`. With no `time`, `guess_time` also reads the other
    columns that are named like one.
    """
    numbers, labels, flags = (
        list(dict.fromkeys(as_column("columns", column) for column in group))
        for group in (numbers, labels, flags)
    )
    asked = [*numbers, *labels, *flags]
    for column in asked:
        if asked.count(column) > 1:
            raise InvalidValue(
                f"The column {column!r} is given for two purposes. Copy it, or choose another."
            )
    if time is not None:
        asked.append(as_column("time", time))
    sheet = _open(source, [column for column in asked if isinstance(column, str)])
    positions = _positions(sheet, asked)

    def place(column: Column | None) -> Place:
        return functools.partial(_place, sheet, column)

    marks = Marks(sheet.decimal)
    readers: dict[Column, Numbers | Labels] = {column: Numbers(place(column), marks) for column in numbers}
    readers |= {column: Labels(place(column)) for column in labels}
    readers |= {column: Flags(place(column)) for column in flags}
    clocks = [] if time is None else [Times(place(time), marks)]
    candidates = enumerate(sheet.header if guess_time and time is None else ())
    guesses = {
        at: Guess(name, place(name), Marks(sheet.decimal))
        for at, name in candidates
        if at not in positions and name != "T" and _TIME.fullmatch(name.strip())
    }
    takers: list[Numbers | Labels | Times | Guess] = [*readers.values(), *clocks, *guesses.values()]
    rows = 0
    for block in sheet.blocks([*positions, *guesses]):
        rows += max(map(len, block), default=0)
        for taker, cells in zip(takers, block, strict=True):
            taker.add(cells)
    if not rows:
        raise InvalidValue(f"There are no rows of data in {sheet.name}.")
    marks.check()
    arrays = {column: reader.result() for column, reader in readers.items()}

    def runs() -> tuple[np.ndarray, np.ndarray]:
        order, last = episodes(rows, [arrays[c] for c in labels], [arrays[c] for c in flags])
        return order, np.roll(last, 1)

    def guessed() -> Iterator[tuple[str, np.ndarray]]:
        for guess in guesses.values():
            if (times := guess.result(*runs())) is not None:
                yield guess.name, times

    return Table(clocks[0].result(*runs()) if clocks else None, guessed, arrays, rows, sheet)


def episodes(
    rows: int, labels: Sequence[np.ndarray], flags: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings rows of equal `labels` together, and which rows in that order end an episode.

    An episode ends where a label changes, and at a row with one of the `flags`.
    """
    order = np.lexsort(labels) if labels else np.arange(rows)
    last = np.zeros(rows, bool)
    last[-1] = True
    for codes in labels:
        last[np.flatnonzero(np.diff(codes[order]))] = True
    for flag in flags:
        last[flag[order]] = True
    return order, last


def _open(source: object, wanted: Sequence[str]) -> Sheet:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(source, pandas.DataFrame):
        return FrameSheet(source)
    if not isinstance(source, str | os.PathLike):
        raise InvalidType(f"source must be a path or a pandas data frame, but got {brief(source)}.")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~name.csv")
    with reporting("read", path):
        check_regular(path)
    return ParquetSheet(path) if path.suffix.lower() in PARQUET else TextSheet(path, wanted)


def _positions(sheet: Sheet, columns: Sequence[Column]) -> list[int]:
    """Where the columns are. Two names, such as "t" and "T", must not lead to the same one."""
    positions = [sheet.find(column) for column in columns]
    owners: dict[int, Column] = {}
    for column, position in zip(columns, positions, strict=True):
        if (other := owners.setdefault(position, column)) != column:
            raise InvalidValue(f"{other!r} and {column!r} are the same column of {sheet.name}.")
    return positions


def _place(sheet: Sheet, column: Column | None, row: int) -> str:
    return sheet.row(int(row)) + ("" if column is None else f", column {column!r}")
