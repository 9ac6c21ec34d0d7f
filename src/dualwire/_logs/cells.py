"""Turns the cells of a column into numbers, labels or flags, a block at a time."""

import math
import re
import unicodedata
from array import array
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

import numpy as np

from dualwire._base.errors import InvalidValue, brief
from dualwire._logs.sheet import Cells, Place, first_true, folded

_MISSING = {"", "nan", "na", "n/a", "#n/a", "<na>", "null"}
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_MARKS = {".": "point", ",": "comma"}


def is_missing(cell: str) -> bool:
    """Whether the cell is empty, or has one of the words that programs write for that."""
    return cell.strip().casefold() in _MISSING


def is_number(cell: str) -> bool:
    """Whether the cell holds a number, with either decimal mark, or NaN spelled out."""
    value = _number(cell)
    return value is not None and (not math.isnan(value) or cell.strip().casefold() == "nan")


class Marks:
    """The decimal marks met in a table. Either will do, unless it may be a thousands separator."""

    def __init__(self, usual: str) -> None:
        self._usual = usual
        self._examples: dict[str, str] = {}
        self._certain: set[str] = set()

    def note(self, mark: str, cells: Sequence[str], start: int, place: Place) -> None:
        """Take in a block in which `mark` occurs."""
        if mark not in self._examples:
            row = next(i for i, cell in enumerate(cells) if mark in cell)
            self._examples[mark] = f"{brief(cells[row])} in {place(start + row)}"
        if mark not in self._certain and any(mark in c and not _THOUSANDS.fullmatch(c) for c in cells):
            self._certain.add(mark)

    def check(self) -> None:
        """Refuse a table whose numbers can be read in two ways."""
        if len(self._examples) > 1:
            raise InvalidValue(
                f"The numbers have both points and commas: {', and '.join(self._examples.values())}. "
                "Save them with one decimal mark and no thousands separator."
            )
        for mark, example in self._examples.items():
            if mark != self._usual and mark not in self._certain:
                raise InvalidValue(
                    f"The {_MARKS[mark]} of {example} may be a decimal mark or a thousands separator. Read "
                    f"the file with pandas.read_csv and decimal={mark!r} or thousands={mark!r}, and pass "
                    "the data frame."
                )


class Numbers:
    """A column of finite numbers, with NaN for an empty cell."""

    def __init__(self, place: Place, marks: Marks) -> None:
        self._place, self._marks, self._values = place, marks, array("d")

    def add(self, cells: Cells) -> None:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
            values = cells.astype(float)
        else:
            values = self._parse(cells.astype(str).tolist() if isinstance(cells, np.ndarray) else cells)
        if (row := first_true(np.isinf(values))) is not None:
            raise InvalidValue(
                f"The number in {self._place(len(self._values) + row)} is infinite. Leave the cell empty "
                "if the value is missing."
            )
        self._values.frombytes(values.tobytes())

    def result(self) -> np.ndarray:
        return np.frombuffer(self._values)

    def _parse(self, cells: Sequence[str]) -> np.ndarray:
        start, joined = len(self._values), "".join(cells)
        plain = [cell.replace(",", ".") for cell in cells] if "," in joined else cells
        try:
            values = None if "_" in joined else np.array([cell or "nan" for cell in plain], dtype=float)
        except ValueError:
            values = None
        if values is None:
            numbers = [_number(cell) for cell in cells]
            if None in numbers:
                row = numbers.index(None)
                raise InvalidValue(
                    f"Expected a number in {self._place(start + row)}, but found {brief(cells[row])}. "
                    "Write numbers without units or thousands separators, and leave a missing one empty."
                )
            values = np.array(numbers)
        for mark in _MARKS:
            if mark in joined:
                self._marks.note(mark, cells, start, self._place)
        return values


class Labels:
    """A column of any text, as codes that count from 0 in the order of first appearance."""

    def __init__(self, place: Place) -> None:
        self._place, self._codes = place, array("i")
        self._known: dict[str, int] = {}

    def add(self, cells: Cells) -> None:
        known, text = self._known, _as_text(cells)
        codes = {
            cell: known.setdefault(unicodedata.normalize("NFC", cell.strip()), len(known))
            for cell in dict.fromkeys(text)
        }
        self._codes.extend([codes[cell] for cell in text])

    def result(self) -> np.ndarray:
        if "" in self._known:
            raise InvalidValue(f"Every row needs a label, but {self._first('')} is empty.")
        spellings: dict[object, str] = {}
        for label in self._known:
            if (other := spellings.setdefault(_meaning(label), label)) != label:
                raise InvalidValue(
                    f"The label {brief(label)} in {self._first(label)} may or may not be the same as "
                    f"{brief(other)} above it. Spell them alike, or rename one."
                )
        return np.frombuffer(self._codes, np.intc)

    def _first(self, label: str) -> str:
        return self._place(self._codes.index(self._known[label]))


class Flags(Labels):
    """A column of 0 and 1, or false and true. An empty cell is false."""

    def result(self) -> np.ndarray:
        flags = []
        for label in self._known:
            value = _FLAGS.get(label.casefold(), _number(label))
            if value is None or not (value in (0, 1) or math.isnan(value)):
                raise InvalidValue(
                    f"Expected 0, 1, true or false in {self._first(label)}, but found {brief(label)}."
                )
            flags.append(value == 1)
        return np.array(flags)[np.frombuffer(self._codes, np.intc)]


def _as_text(cells: Cells) -> Sequence[str]:
    """The cells as a file would hold them."""
    if isinstance(cells, np.ndarray):
        return ["" if cell is None or cell != cell else str(cell) for cell in cells.tolist()]
    return cells


def _number(cell: str) -> float | None:
    """NaN if the cell is missing, and None if it is text."""
    if is_missing(cell):
        return math.nan
    try:
        # Python would read 1_2 as 12.
        return None if "_" in cell else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _meaning(label: str) -> object:
    """What "run" and "Run" have in common, or "1" and "1.0"."""
    try:
        number = Decimal(label)
    except InvalidOperation:
        return folded(label)
    return number if number.is_finite() and "_" not in label else folded(label)
