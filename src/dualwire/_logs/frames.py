"""Data frames and Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dualwire._base.errors import FileError
from dualwire._base.extras import require
from dualwire._base.files import reporting
from dualwire._logs.sheet import Cells, Column, check_size, locate

_BLOCK = 32_768


class FrameSheet:
    """A pandas data frame. The named levels of its index count as further columns."""

    name, decimal = "the data frame", "."

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._labels = [*frame.columns, *self._levels]
        self.width = len(self._labels)
        unnamed = self._labels == list(range(self.width))
        self.header = () if unnamed else tuple(str(label).strip() for label in self._labels)

    def find(self, column: Column) -> int:
        is_label = isinstance(column, int) and self.header and column in self._labels
        return locate(self, str(column) if is_label else column)

    def row(self, row: int) -> str:
        label = self._frame.index[row]
        return f"row {row} of the data frame ({'from 0' if str(label) == str(row) else f'index {label}'})"

    def blocks(self, positions: Sequence[int]) -> Iterator[list[Cells]]:
        frame = self._frame
        check_size(self.name, len(frame), len(positions))
        columns = [
            frame.iloc[:, i]
            if i < frame.shape[1]
            else frame.index.get_level_values(self._labels[i]).to_series()
            for i in positions
        ]
        for start in range(0, len(frame), _BLOCK):
            yield [_cells(column.iloc[start : start + _BLOCK]) for column in columns]


class ParquetSheet:
    """A Parquet file, of which only the columns that are asked for are read."""

    decimal = "."

    def __init__(self, path: Path) -> None:
        require("pyarrow")
        self._path, self.name = path, str(path)
        with self._open() as file:
            self._names: list[str] = file.schema_arrow.names
        self.header, self.width = tuple(name.strip() for name in self._names), len(self._names)

    def find(self, column: Column) -> int:
        return locate(self, column)

    def row(self, row: int) -> str:
        return f"row {row} of {self.name} (from 0)"

    def blocks(self, positions: Sequence[int]) -> Iterator[list[Cells]]:
        names = [self._names[position] for position in positions]
        with self._open() as file:
            check_size(self.name, file.metadata.num_rows, len(positions))
            for batch in file.iter_batches(_BLOCK, columns=list(dict.fromkeys(names))):
                yield [_cells(batch[name].to_pandas(integer_object_nulls=True)) for name in names]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            with reporting("read", self._path), self._path.open("rb") as file:
                yield pyarrow.parquet.ParquetFile(file)
        except pyarrow.ArrowException as error:
            raise FileError(f"Cannot read {self.name} as Parquet: {error}") from error


def _cells(series: Any) -> Cells:
    """NumPy's own numbers and times as they are, and anything else as text."""
    if getattr(series.dtype, "tz", None) is not None:
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufmM":
        return np.asarray(series)
    return ["" if empty else str(cell) for cell, empty in zip(series.tolist(), series.isna(), strict=True)]
