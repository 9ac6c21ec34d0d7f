"""Files of separated text.

The `csv` module splits them. Unlike `pandas.read_csv` it tells each row's line and length, so a row that has
lost a cell is not padded in silence.
"""

import csv
import itertools
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from dualwire._base.errors import InvalidValue
from dualwire._base.files import reporting
from dualwire._logs.layout import find_layout, split
from dualwire._logs.sheet import BLOCK, Cells, Column, check_size, folded, locate

MOST_BYTES = 2_000_000_000

_SUMMARIES = {"total", "totals", "sum", "mean", "average", "avg", "min", "max", "minimum", "maximum"}


class TextSheet:
    """A CSV file, with any of the usual separators."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self._path, self.name = path, str(path)
        with self._open() as file:
            if (size := path.stat().st_size) > MOST_BYTES:
                raise InvalidValue(
                    f"A CSV log may have {MOST_BYTES / 1e9:g} GB, but {path} has {size / 1e9:.2f} GB. "
                    "Use a part of it, or save it as Parquet."
                )
            self._layout = find_layout(file, self.name, wanted)
        self.header, self.width = self._layout.header, self._layout.width
        self.decimal = "," if self._layout.separator == ";" else "."
        self._lines = array("I")

    def find(self, column: Column) -> int:
        return locate(self, column)

    def row(self, row: int) -> str:
        return self._line(self._lines[row])

    def blocks(self, positions: Sequence[int]) -> Iterator[list[Cells]]:
        with self._open() as file:
            rows = self._rows(file)
            # One flat list, as keeping a list for each row would have the garbage collector double the time.
            while cells := list(itertools.chain.from_iterable(itertools.islice(rows, BLOCK))):
                check_size(self.name, len(self._lines), len(positions))
                yield [cells[position :: self.width] for position in positions]

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with reporting("read", self._path), self._path.open(encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeDecodeError:
            raise InvalidValue(
                f"{self.name} is not UTF-8 text. Save it as CSV in UTF-8, or as Parquet with a name that "
                "ends in .parquet, or read it with pandas and pass the data frame."
            ) from None

    def _rows(self, file: TextIO) -> Iterator[list[str]]:
        """The rows of data, all of one width. Only those with no text at all are passed over."""
        reader = split(file, self._layout.separator)
        for _ in range(self._layout.start):
            next(reader)
        width, line, first, final = self.width, reader.line_num + 1, None, None
        try:
            for row in reader:
                if reader.line_num != line:
                    self._check_quotes(row, line)
                if row and (row[0].strip() or "".join(row).strip()):
                    self._lines.append(line)
                    final = row if len(row) == width else self._fitted(row, line)
                    first = first or final
                    yield final
                line = reader.line_num + 1
        except csv.Error as error:
            raise InvalidValue(f"Cannot read {self._line(line)}: {error}. Is a quote left open?") from None
        if first and final and _is_summary(final) and not _is_summary(first):
            raise InvalidValue(f"The row {final[0]!r} on {self.row(-1)} is a summary. Remove it.")

    def _fitted(self, row: list[str], line: int) -> list[str]:
        """A row of another width, if only empty cells at its end make the difference."""
        narrowest, width = self._layout.narrowest, self.width
        if len(row) >= narrowest and not "".join(row[width:]).strip():
            return row + [""] * (width - len(row))
        advice = "Keep the separator of an empty cell, and remove lines that are not data."
        if len(row) > width:
            advice = "A cell that holds the separator, such as a decimal comma, needs quotes."
        raise InvalidValue(
            f"The {'header' if self.header else 'first row'} has {narrowest} cells, but {self._line(line)} "
            f"has {len(row)}. {advice}"
        )

    def _check_quotes(self, row: list[str], line: int) -> None:
        """Refuse a cell of several lines if one of them looks like a row."""
        inner = (text for cell in row for text in cell.splitlines()[1:])
        if any(text.count(self._layout.separator) >= self._layout.narrowest - 1 for text in inner):
            raise InvalidValue(f"A quote on {self._line(line)} is left open, and takes in the next rows.")

    def _line(self, line: int) -> str:
        return f"line {line} of {self.name}"


def _is_summary(row: list[str]) -> bool:
    return folded(row[0]).removesuffix(":") in _SUMMARIES
