"""Finds the separator, the header and the start of the data in the first rows of a text file."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Collection
from typing import Any, TextIO

from dualwire._base.errors import InvalidValue, brief
from dualwire._logs.cells import is_missing, is_number
from dualwire._logs.sheet import folded

HEAD = 200
"""The rows that are looked at. The data must start within them."""

# In a tie the earlier wins, as a comma may also be a decimal mark.
_SEPARATORS = "\t;,|"
_DATE_OR_TIME = re.compile(r"\d+[-/.:]\d[-+/.,:\d TZAPM]*")

type Row = list[str]


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a file is laid out."""

    separator: str
    header: tuple[str, ...]
    start: int
    """The rows before the data."""
    narrowest: int
    """A header may end in cells without a name, which the rows are free to leave out."""
    width: int


def split(file: TextIO, separator: str) -> Any:
    """A `csv.reader` from the start of the file."""
    file.seek(0)
    return csv.reader(file, delimiter=separator, skipinitialspace=True)


def find_layout(file: TextIO, name: str, wanted: Collection[str]) -> Layout:
    """The layout of a file in which columns with the `wanted` names are expected."""
    separator, rows = _separate(file, wanted)
    data = [i for i, row in enumerate(rows) if _values(row)]
    if not data:
        raise InvalidValue(
            f"There are no rows of numbers in {name}, or none in its first {HEAD} lines. Cells must be "
            "separated by commas, semicolons, tabs, bars or spaces."
        )
    at = _header_by_name(rows, wanted)
    if at is not None and _has_data_above(rows, at):
        raise InvalidValue(f"There are rows of data above the header, on line {at + 1} of {name}.")
    if at is None:
        at = _header_by_shape(rows, rows[data[-1]])
    if at is None:
        first, *others = (rows[i] for i in data)
        if _may_be_header(first, others):
            raise InvalidValue(
                f"Line {data[0] + 1} of {name}, {brief(first)}, may be a header or data. Give the columns by "
                "name if it is a header, and otherwise mend or remove the line."
            )
        return Layout(separator, (), data[0], len(_trimmed(first) if separator == " " else first), len(first))
    header = _names(rows[at][1:] if separator == " " and rows[at][0] == "#" else rows[at])
    named = len(_trimmed(header))
    return Layout(separator, tuple(header[:named]), at + 1, named, len(header))


def _separate(file: TextIO, wanted: Collection[str]) -> tuple[str, list[Row]]:
    """The separator that sets the most wanted names and then numbers apart, and the first rows."""

    def head(separator: str) -> list[Row]:
        try:
            return [[cell.strip() for cell in row] for row in itertools.islice(split(file, separator), HEAD)]
        except csv.Error:
            return []

    def score(separator: str) -> tuple[int, int]:
        rows = [row for row in head(separator) if len(row) > 1]
        return max(_matches(rows, wanted), default=0), sum(is_number(cell) for row in rows for cell in row)

    scores = {separator: score(separator) for separator in _SEPARATORS}
    # Spaces come last, as names and dates hold them too.
    best = max(scores, key=scores.__getitem__) if any(map(any, scores.values())) else " "
    return best, head(best)


def _matches(rows: list[Row], wanted: Collection[str]) -> list[int]:
    """How many of the wanted names each row has."""
    names = {folded(name) for name in wanted}
    return [len(names.intersection(map(folded, _names(row)))) for row in rows]


def _header_by_name(rows: list[Row], wanted: Collection[str]) -> int | None:
    """The row with the most of the wanted names, and then the most cells."""
    counts = _matches(rows, wanted)
    return max(range(len(rows)), key=lambda i: (counts[i], _filled(rows[i]))) if any(counts) else None


def _header_by_shape(rows: list[Row], sample: Row) -> int | None:
    """The fullest row of words that spans the columns of a `sample` of the data."""
    counts = [_filled(row) if len(row) >= len(_trimmed(sample)) and not _values(row) else 0 for row in rows]
    most = max(counts)
    if 2 * most <= _filled(sample):
        return None
    fullest = [i for i, count in enumerate(counts) if count == most and not _has_data_above(rows, i)]
    # A title may be as full, and so may a row of units directly under the header.
    return max((i for i in fullest if i - 1 not in fullest), default=None)


def _has_data_above(rows: list[Row], at: int) -> bool:
    """Whether a row before `at` has values wherever the data after it has, so that it is no title."""
    below = max(map(_values, rows[at + 1 : at + 11]), key=len, default=set())
    return any((values := _values(row)) and values >= below for row in rows[:at])


def _may_be_header(first: Row, others: list[Row]) -> bool:
    """Whether a row with numbers has words above values, or is the 0, 1, ... that pandas writes for names."""
    words = {i for i, cell in enumerate(first) if not is_missing(cell)} - _values(first)
    if others and words.intersection(*map(_values, others)):
        return True
    names = first if first[0] else first[1:]
    whole = all(cell.lstrip("-").isdigit() for row in others for cell in row if cell)
    return len(names) > 1 and names == [str(i) for i in range(len(names))] and not whole


def _names(row: Row) -> Row:
    """A header without the "# " that `numpy.savetxt` puts before it."""
    return [cell.removeprefix("# ") for cell in row[:1]] + row[1:]


def _values(row: Row) -> set[int]:
    """The positions of numbers, dates and times."""
    return {i for i, cell in enumerate(row) if is_number(cell) or _DATE_OR_TIME.fullmatch(cell)}


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _trimmed(row: Row) -> Row:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]
