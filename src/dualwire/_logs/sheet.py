"""What files and data frames have in common: named columns whose cells come a block at a time."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from dualwire._base.errors import InvalidType, InvalidValue, UnknownName, brief, listing, suggestion

type Column = str | int
"""A name, or a position from 0."""
type Cells = Sequence[str] | np.ndarray
"""Some rows of one column: text, or values that a data frame has already parsed."""
type Place = Callable[[int], str]
"""From a row of one column to the phrase that tells the user where it is."""

BLOCK = 2048
"""Rows that are held as text at a time."""
MOST_CELLS = 100_000_000


class Sheet(Protocol):
    """A table that has been opened, but not yet read."""

    name: str
    """For messages."""
    header: tuple[str, ...]
    """Empty if there is none."""
    width: int
    decimal: str
    """The decimal mark that is usual in such a table."""

    def find(self, column: Column) -> int:
        """The position of a column."""

    def blocks(self, positions: Sequence[int]) -> Iterator[list[Cells]]:
        """Successive rows of the columns at `positions`."""

    def row(self, row: int) -> str:
        """Where the user finds a row that `blocks` has given."""


def as_column(argument: str, value: object) -> Column:
    """`value`, if it can stand for a column."""
    if isinstance(value, str) and value.strip():
        return value
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise InvalidType(f"A column in {argument} must be a name or a number from 0, but got {brief(value)}.")


def folded(name: str) -> str:
    """`name` without differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def locate(sheet: Sheet, column: Column) -> int:
    """The position of a column. A name that is spelled exactly wins over one in another letter case."""
    if isinstance(column, int):
        if not 0 <= column < sheet.width:
            raise UnknownName(f"There is no column {column} in {sheet.name}: it has 0 to {sheet.width - 1}.")
        return column
    if not sheet.header:
        raise UnknownName(
            f"There is no column {column!r} in {sheet.name}, which has no header. Add one, or give each "
            "column as a number from 0."
        )
    alike = [i for i, name in enumerate(sheet.header) if folded(name) == folded(column)]
    found = [i for i in alike if sheet.header[i] == column.strip()] or alike
    if not found:
        raise UnknownName(
            f"There is no column {column!r} in {sheet.name}.{suggestion(column, sheet.header)} "
            f"Its columns are {listing(sheet.header)}."
        )
    if len(found) > 1:
        raise InvalidValue(
            f"More than one column of {sheet.name} is called {column!r}: those at {found}, counting from 0. "
            "Rename one, or give its number."
        )
    return found[0]


def first_true(mask: np.ndarray) -> int | None:
    """The flat index of the first true entry, if there is one."""
    return int(mask.argmax()) if mask.any() else None


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse more values than a log may hold."""
    if rows * columns > MOST_CELLS:
        raise InvalidValue(
            f"A log may hold {MOST_CELLS:,} values, but {name} has at least {rows:,} rows of {columns:,}. "
            "Use a part of it."
        )
