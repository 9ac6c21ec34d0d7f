"""A table as people save it gives the clean one's values, or a message that names the cause."""

import csv
import datetime
import math
import sys

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualwire as dw
from dualwire._logs import sheet, text
from dualwire._logs.table import column_names, read_table

CLEAN = "level,flow\n1.5,2\n,-0.25\n1200,4\n"
VALUES = [[1.5, math.nan, 1200], [2, -0.25, 4]]
NAMES = ["level", "flow"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "run.csv"

    def saved(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


SAVED = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'level,flow\n"1,5",2\n,"-0,25"\n1200,4',
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.upper(),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "titles": "Tank 3, second run\nSample time,0.1\n\n" + CLEAN,
    "padded title": "Tank,\n,\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n") + ",\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "E notation": "level,flow\n1.5E+00,2e0\nNaN,-2.5E-1\n1.2E3,4\n",
    "savetxt": "# level flow\n1.5 2\nnan -0.25\n1200 4\n",
    "savetxt with commas": "# " + CLEAN,
    "R": '"level","flow"\n1.5,2\nNA,-0.25\n1200,4\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_saved_forms_give_the_clean_values(saved, content):
    path = saved(content)
    assert [name.lower() for name in column_names(path)] == NAMES
    for columns in (NAMES, [0, 1]):
        table = read_table(path, columns)
        assert_array_equal([table[column] for column in columns], VALUES)


@pytest.mark.parametrize("title", ["", "Tank 3\n\n", "Tank,\n"])
def test_a_file_without_a_header_keeps_its_first_row(saved, title):
    table = read_table(saved(title + "1.5,2\n,-0.25\n1200,4"), [0, 1])
    assert (table.time, len(table)) == (None, 3)
    assert_array_equal([table[0], table[1]], VALUES)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(st.floats(allow_infinity=False), st.text('ab1 ,;\t"', max_size=6), st.integers(-9, 9)),
        max_size=12,
    ),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
)
def test_what_a_csv_writer_saves_comes_back_exactly(saved, rows, separator, mark):
    rows = [(0.5, "", 7), *rows]
    with saved("").open("w", newline="") as file:
        cells = [(repr(x).replace(".", mark), note, n) for x, note, n in rows]
        csv.writer(file, delimiter=separator).writerows([("x", "note", "n"), *cells])
    table = read_table(file.name, ["x", "n"])
    assert_array_equal([table["x"], table["n"]], [[row[0] for row in rows], [row[2] for row in rows]])


def test_a_place_is_the_line_that_an_editor_shows(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 2)
    content = 'Title\n\nx,y,note\n1,2,"two\nlines"\n\n3,4,\n5,6,\n'
    path = saved(content)
    table = read_table(path, ["x"])
    assert [table.place(row, "x") for row in range(3)] == [
        f"line {n} of {path}, column 'x'" for n in (4, 7, 8)
    ]
    with pytest.raises(dw.InvalidValue, match="line 8 .*'y', but found 'six'"):
        read_table(saved(content.replace("6", "six")), ["y"])


def test_labels_flags_and_exact_names(saved):
    path = saved("t,T,run,fell\n1,5,b,0\n2,6,a,True\n3,7, b ,\n4,8,NA,1.0\n")
    table = read_table(path, ["T"], labels=["run"], flags=["fell"], time="t")
    assert_array_equal([table.time, table["T"], table["run"]], [[1, 2, 3, 4], [5, 6, 7, 8], [0, 1, 0, 2]])
    assert_array_equal(table["fell"], [False, True, False, True], strict=True)


@pytest.mark.parametrize(
    ("content", "asked", "message"),
    [
        ("a,b\n1,2\n3,4 V\n", {}, "line 3 .*'b', but found '4 V'"),
        ("a,b\ns,V\n1,2\n", {}, "line 2 .*'a', but found 's'"),
        ("a,b\n1,2\na,b\n3,4\n", {}, "line 3 .* found 'a'"),
        ("a,b\n1,2\n1_0,2\n", {}, "found '1_0'"),
        ("a,b\n1,2\n1,-inf\n", {}, "line 3 .*'b' is infinite"),
        ("1,2\nx,y\n3,4\n", {"numbers": [0]}, "line 2 .* found 'x'"),
        ("1,2\na,b\n3,4\n", {}, "data above the header, on line 2"),
        ("a,b,c\n1,2,3\n4,5", {}, "3 cells, but line 3 .* has 2"),
        ("a,b\n1,5,2\n", {}, "line 2 .* has 3.* decimal comma"),
        ('a,b,c\n1,2,"\n3,4,x\n5,6,"\n', {}, "quote on line 2"),
        ("t,a,b\n0,1,2\nTotal,1,2\n", {}, "'Total' on line 3"),
        ("a;b\n1,5;2\n1.200;3\n", {}, "'1,5' in line 2 .*'1.200' in line 3|'1.200' in line 3 .*'1,5'"),
        ("a\tb\n900\t2\n1,200\t3\n", {}, "'1,200' in line 3 .* thousands"),
        ("a;b\n900;2\n1.200;3\n", {}, "'1.200' in line 3 .* thousands"),
        ("0,1\n0.5,2.5\n", {"numbers": [0]}, "header or data"),
        ("time,1,2\n0,5,6\n", {"numbers": [1]}, "Line 1 .* header or data"),
        ("a,b,a\n1,2,3\n", {}, r"More than one .*\[0, 2\]"),
        ("a,bb\n1,2\n", {}, "no column 'b' .* Did you mean 'bb'"),
        ("a,b\n1,2\n", {"numbers": ["a", "A"]}, "same column"),
        ("a,b\n1,2\n", {"numbers": [2]}, "no column 2"),
        ("1,2\n3,4\n", {}, "no header"),
        ("a,b\n", {}, "no rows"),
        ("", {}, "no rows"),
        ("a,b\n1,2\n".encode("utf-16"), {}, "not UTF-8"),
        ("a,b,e\n1,2,x\n1,2,\n", {"labels": ["e"]}, "line 3 .*'e' is empty"),
        ("a,b,e\n1,2,1\n1,2,1.0\n", {"labels": ["e"]}, "'1.0' in line 3 .* same as '1'"),
        ("a,b,f\n1,2,0\n1,2,2\n", {"flags": ["f"]}, "line 3 .*'f', but found '2'"),
    ],
)
def test_refusals_name_the_cause(saved, content, asked, message):
    with pytest.raises(dw.DualwireError, match=message):
        read_table(saved(content), **{"numbers": ["a", "b"]} | asked)


def times(saved, cells):
    return read_table(saved("t;x\n" + "".join(f"{cell};1\n" for cell in cells.split("|"))), [], time="t").time


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        ("5|5|7,5", [5, 5, 7.5]),
        ("9:59:59|10:00:00.5|10:00:01,25", [0, 1.5, 2.25]),
        ("23:59:58|00:00:01|00:00:02", [0, 3, 4]),
        ("23:00:00|25:00:00", [0, 7200]),
        ("59:58.5|59:59.0", [0, 0.5]),
        ("0 days 23:59:59|1 days 00:00:00.5", [0, 1.5]),
        ("11:59:59 AM|12:00:01 PM|1:00:00 PM", [0, 2, 3601]),
        ("11:59 PM|12:01 AM", [0, 120]),
        ("2025-01-31 23:59:59|2025-02-01T00:00:00.25|2025-02-02", [0, 1.25, 86401]),
        ("2025-03-30T01:59:59+01:00|2025-03-30T03:00:00+02:00|2025-03-30T01:00:01Z", [0, 1, 2]),
        ("12/01/2025 23:59|13/01/2025 00:00", [0, 60]),
        ("1/12/2025 11:59:59 PM|1/13/2025 12:00:00 AM", [0, 1]),
        ("01/02/2025 10:00:00|01/02/2025 10:00:01.5", [0, 1.5]),
        ("01.02.2025 23:59:59|02.02.2025 00:00:00", [0, 1]),
        ("31-Jan-25 23:59:59|01-Feb-25 00:00:00", [0, 1]),
    ],
)
def test_times_become_seconds(saved, monkeypatch, cells, seconds):
    monkeypatch.setattr(text, "BLOCK", 2)
    assert_array_equal(times(saved, cells), seconds)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1|3|2", "backwards in line 4 .*'t', by 1"),
        ("15:00:00|01:00:00", "backwards in line 3"),
        ("1||2", "line 3 .*'t' is empty"),
        ("|1", "line 2 .*'t' is empty"),
        ("10:00:00||10:00:02", "line 3 .*'t' is empty"),
        ("10:00:00|10:00:01 PM", "line 3 .* found '10:00:01 PM'"),
        ("2025-01-01|now", "line 3 .* found 'now'"),
        ("2025-01-01T00:00:00Z|2025-01-01T00:00:01", "line 3"),
        ("noon|1", "line 2 .* found 'noon'"),
        ("10:00|10:01", "hours and minutes, or minutes and seconds"),
        ("01/02/2025|02/02/2025", "line 3 .* day or the month first"),
    ],
)
def test_times_that_cannot_be_trusted_are_refused(saved, cells, message):
    with pytest.raises(dw.InvalidValue, match=message):
        times(saved, cells)


@pytest.mark.parametrize("parquet", [False, True])
@pytest.mark.parametrize(
    "index",
    [
        pandas.date_range("2025-03-30 01:00", periods=3, freq="h", tz="Europe/Paris"),
        pandas.to_timedelta([1, 2, 3], unit="h"),
        pandas.Index([datetime.time(hour) for hour in (1, 2, 3)]),
    ],
    ids=["dates", "durations", "clock"],
)
def test_frames_and_parquet_keep_their_types(tmp_path, parquet, index):
    columns = {
        " Level ": pandas.array([1.5, None, 1200], "Float64"),
        "flow": ["2", "-0.25", "4"],
        "run": pandas.Categorical(["b", "a", "b"]),
        "id": [2**60, 2**60 + 1, 2**60],
        "fell": [False, False, True],
    }
    source = pandas.DataFrame(columns, index.rename("when"))
    if parquet:
        source.to_parquet(source := tmp_path / "run.PARQUET")
    table = read_table(source, NAMES, labels=["run", "id"], flags=["fell"], time="when")
    assert column_names(source) == ("Level", "flow", "run", "id", "fell", "when")
    assert_array_equal([table["level"], table["flow"], table.time], [*VALUES, [0, 3600, 7200]])
    assert_array_equal([table["run"], table["id"], table["fell"]], [[0, 1, 0], [0, 1, 0], [0, 0, 1]])
    with pytest.raises(dw.InvalidValue, match="number in row 0 .*'when'"):
        read_table(source, ["when"])


def test_a_frame_is_addressed_by_its_own_labels():
    frame = pandas.DataFrame(np.arange(6).reshape(2, 3), index=[10, 20])
    assert column_names(frame) == ()
    table = read_table(frame[[2, 0]], [0])
    assert_array_equal(table[0], [0, 3])
    assert table.place(1, 0) == "row 1 of the data frame (index 20), column 0"


def test_sources_that_cannot_be_read(tmp_path, monkeypatch):
    (damaged := tmp_path / "run.parquet").write_text(CLEAN)
    for source, message in (
        (tmp_path / "no.csv", "No such file"),
        (tmp_path, "folder"),
        (damaged, "Parquet"),
    ):
        with pytest.raises(dw.FileError, match=message):
            read_table(source, NAMES)
    with pytest.raises(dw.InvalidType, match="a path or a pandas data frame"):
        read_table(VALUES, NAMES)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(dw.MissingExtra, match="pyarrow"):
        read_table(damaged, NAMES)


def test_size_limits(saved, tmp_path, monkeypatch):
    path = saved(CLEAN)
    (frame := pandas.read_csv(path)).to_parquet(tmp_path / "run.parquet")
    monkeypatch.setattr(sheet, "MOST_CELLS", 5)
    for source in (path, frame, tmp_path / "run.parquet"):
        with pytest.raises(dw.InvalidValue, match="may hold 5 values, .* 3 rows of 2"):
            read_table(source, NAMES)
    monkeypatch.setattr(text, "MOST_BYTES", 10)
    with pytest.raises(dw.InvalidValue, match="A CSV log may have"):
        column_names(path)
