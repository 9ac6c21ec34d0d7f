"""A time column: numbers, clock times or dates."""

import re
from array import array
from datetime import datetime
from typing import Any

import numpy as np

from dualwire._base.errors import InvalidValue, brief
from dualwire._logs.cells import Marks, Numbers, is_number
from dualwire._logs.sheet import Cells, Place, first_true

_DAY = 86_400.0
_LONGEST_STEP_OVER_MIDNIGHT = 3_600.0

# Forms other than patterns for strptime.
_ISO, _DURATION, _PARSED = "ISO8601", "duration", "parsed"
_DURATION_TEXT = r"(?:\d+ days?,? )?\d+:[0-5]\d:[0-5]\d\.\d+"
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_DATES = (
    *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *(f"%Y{mark}%m{mark}%d" for mark in "/-."),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y"),
)
_HALF_DAYS = ("%I:%M:%S.%f %p", "%I:%M %p")
_PATTERNS = (
    *_HALF_DAYS,
    *_DATES,
    *(f"{date} {clock}" for date in _DATES for clock in ("%H:%M:%S.%f", "%H:%M", *_HALF_DAYS)),
)


class Backwards(InvalidValue):
    """A column holds times, and they decrease."""


class Times:
    """Numbers as they are, and anything else as seconds from the first row.

    The first cell may fit several forms, as 01/02/2025 does. Each is followed until a cell rules it out.
    """

    def __init__(self, place: Place, marks: Marks) -> None:
        self._place, self._marks, self._rows = place, marks, 0
        self._numbers: Numbers | None = None
        self._seconds: dict[str, array[float]] = {}
        self._origins: dict[str, Any] = {}
        self._first = ""

    def add(self, cells: Cells) -> None:
        if not self._rows:
            self._begin(cells)
        if self._numbers is not None:
            self._numbers.add(cells)
        else:
            self._add_stamps(cells)
        self._rows += len(cells)

    def result(self, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The times, which must not fall along the rows in `order`, except at the `starts` among those."""
        times = self._only_reading() if self._numbers is None else self._numbers.result()
        if (row := first_true(np.isnan(times))) is not None:
            raise self._empty(row)
        steps = np.diff(times[order], prepend=0.0)
        steps[starts] = 0.0
        if self._seconds.keys() & {_DURATION, *_HALF_DAYS}:
            midnight = (steps > -_DAY) & (steps <= _LONGEST_STEP_OVER_MIDNIGHT - _DAY)
            steps[midnight] += _DAY
            days = np.cumsum(midnight)
            times[order] += _DAY * (days - np.maximum.accumulate(np.where(starts, days, 0)))
        if (at := first_true(steps < 0)) is not None:
            raise Backwards(
                f"Time runs backwards in {self._place(order[at])}, by {-steps[at]:g}"
                f"{' s' if self._numbers is None else ''}. Sort the rows by time, or tell the runs apart."
            )
        return times

    def _begin(self, cells: Cells) -> None:
        self._first = str(cells[0]).strip()
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
            self._seconds = {_PARSED: array("d")}
        elif isinstance(cells, np.ndarray) or is_number(self._first):
            self._numbers = Numbers(self._place, self._marks)
        elif re.fullmatch(r"\d+:\d\d", self._first):
            raise InvalidValue(
                f"The time {self._first!r} in {self._place(0)} may be hours and minutes, or minutes and "
                "seconds. Write hours:minutes:seconds."
            )
        else:
            forms = _forms(_normalised(cells[:1])[0])
            self._seconds = {form: array("d") for form in forms}
            if not forms:
                raise self._unreadable(0, self._first, "a number, a clock time or a date")

    def _add_stamps(self, cells: Cells) -> None:
        text = cells if _PARSED in self._seconds else _normalised(cells)
        failures = {}
        for form, seconds in self._seconds.items():
            stamps = _parse(text, form, self._first)
            if (bad := np.isnat(stamps)).any():
                failures[form] = int(bad.argmax())
            else:
                elapsed = stamps - self._origins.setdefault(form, stamps[0])
                seconds.frombytes((elapsed / np.timedelta64(1, "s")).tobytes())
        self._seconds = {form: seconds for form, seconds in self._seconds.items() if form not in failures}
        if not self._seconds:
            row = max(failures.values())
            cell = "" if _PARSED in failures else cells[row].strip()
            raise self._unreadable(self._rows + row, cell, f"a time like {brief(self._first)}")

    def _only_reading(self) -> np.ndarray:
        times, *others = map(np.frombuffer, self._seconds.values())
        if others and (row := first_true(np.any([other != times for other in others], axis=0))) is not None:
            raise InvalidValue(
                f"The date in {self._place(row)} may have the day or the month first. Write dates as "
                "year-month-day."
            )
        return times

    def _unreadable(self, row: int, cell: str, expected: str) -> InvalidValue:
        if not cell:
            return self._empty(row)
        return InvalidValue(f"Expected {expected} in {self._place(row)}, but found {cell[:60]!r}.")

    def _empty(self, row: int) -> InvalidValue:
        return InvalidValue(f"Every row needs a time, but {self._place(row)} is empty.")


class Guess:
    """A column that is named like a time, and is passed over if it holds anything else."""

    def __init__(self, name: str, place: Place, marks: Marks) -> None:
        self.name, self._marks = name, marks
        self._times: Times | None = Times(place, marks)

    def add(self, cells: Cells) -> None:
        try:
            if self._times:
                self._times.add(cells)
        except InvalidValue:
            self._times = None

    def result(self, order: np.ndarray, starts: np.ndarray) -> np.ndarray | None:
        try:
            self._marks.check()
            return self._times.result(order, starts) if self._times else None
        except Backwards:
            raise
        except InvalidValue:
            return None


def _normalised(cells: Cells) -> Any:
    """A series in which all seconds have a point and a fraction, so that one pattern fits every row."""
    import pandas

    text = pandas.Series(cells, dtype="str").str.strip()
    text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    text = text.str.replace(r"^(\d+:\d\d\.\d+)$", r"0:\1", regex=True)
    return text.str.replace(r"(\d:\d\d:\d\d)( |$)", r"\1.0\2", regex=True)


def _forms(cell: str) -> list[str]:
    """The forms that a normalised cell fits."""
    if re.fullmatch(_DURATION_TEXT, cell):
        return [_DURATION]
    if re.match(r"\d{4}-\d\d-\d\d", cell) and not cell.upper().endswith("M"):
        return [_ISO]
    return [pattern for pattern in _PATTERNS if _fits(cell, pattern)]


def _fits(cell: str, pattern: str) -> bool:
    try:
        datetime.strptime(cell, pattern)
    except ValueError:
        return False
    return True


def _parse(text: Any, form: str, first: str) -> np.ndarray:
    """NumPy times, with NaT where a cell does not have the form."""
    import pandas

    if form == _PARSED:
        return np.asarray(text)
    if form == _DURATION:
        return np.asarray(
            pandas.to_timedelta(text.where(text.str.fullmatch(_DURATION_TEXT)), errors="coerce")
        )
    if form == _ISO:
        # pandas would take a time without a zone, among ones that have it, for UTC.
        text = text.where(text.str.contains(_ZONE) == bool(re.search(_ZONE, first)))
    # pandas reads "now" and "today" as times.
    text = text.where(text.str.contains(r"\d"))
    return np.asarray(pandas.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_convert(None))
