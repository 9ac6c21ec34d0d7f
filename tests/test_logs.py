"""`read_log` orders a table's rows into episodes, and names what cannot be trained from."""

import math
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dualwire as dw
from dualwire._logs import costs
from dualwire._logs.text import TextSheet

NAN = math.nan
COLUMNS = {"readings": ["x"], "actions": {"u": (-1, 1)}, "cost": "c"}


@pytest.fixture
def read(tmp_path):
    """Read a file whose lines are separated by spaces here."""

    def read(lines, **changes):
        path = tmp_path / "run.csv"
        path.write_text(lines.replace(" ", "\n"))
        return dw.read_log(path, **COLUMNS | changes)

    return read


def test_a_file_gives_its_decisions(read):
    log = read("c,u,x,note 3,1,0.5,a 4,-1,,b 5,0,2.5,c")
    assert (log.reading_names, log.action_names, len(log)) == (("x",), ("u",), 3)
    assert_array_equal([log.low, log.high], [[-1.0], [1.0]], strict=True)
    assert_array_equal(log.readings, [[0.5], [NAN], [2.5]], strict=True)
    assert_array_equal(log.actions, [[1.0], [-1.0], [0.0]], strict=True)
    assert_array_equal(log.costs, [3.0, 4.0, 5.0], strict=True)
    assert_array_equal([log.failed, log.last], [[False] * 3, [False, False, True]], strict=True)
    assert repr(log) == "Log(3 rows in 1 episode, readings=['x'], actions=['u'])"


def test_columns_may_be_numbers(read):
    log = read("0.5,1,3 1.5,0,4", readings=[0], actions={1: (0, 1)}, cost=2)
    assert (log.reading_names, log.action_names) == (("column0",), ("column1",))
    assert_array_equal(log.readings[:, 0], [0.5, 1.5])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["b", "a", "10", "2"]), st.booleans()), min_size=5, max_size=30))
def test_interleaved_episodes_come_together_in_order(rows):
    frame = pandas.DataFrame(rows, columns=["run", "fell"]).assign(x=range(len(rows)), u=0)
    frame = frame.assign(c=-frame.x, t=frame.groupby("run").cumcount())
    log = dw.read_log(frame, **COLUMNS, episode="run", failed="fell", time="t")
    runs = [[i for i, row in enumerate(rows) if row[0] == label] for label in dict(rows)]
    expected = [[i, -i, rows[i][1], rows[i][1] or i == run[-1]] for run in runs for i in run]
    assert_array_equal(np.column_stack([log.readings, log.costs, log.failed, log.last]), expected)


def test_a_closing_row_supplies_only_its_reading(read):
    log = read("x,u,c,e 1,0,7,a 2,,,a 3,1,8,b 4,1,,b 5,0,9,c 6,,9,c", episode="e")
    assert_array_equal(log.readings[:, 0], [1, 2, 3, 4, 5, 6])
    assert_array_equal([log.actions[:, 0], log.costs], [[0, NAN, 1, NAN, 0, NAN], [7, NAN, 8, NAN, 9, NAN]])


def test_a_failure_ends_an_episode_without_labels(read):
    log = read("x,u,c,f 1,0,7,1 2,,, 3,1,8, 4,1,9,TRUE 5,0,9,0", failed="f")
    assert_array_equal([log.failed, log.last], [[1, 0, 0, 1, 0], [1, 1, 0, 1, 1]])
    assert "5 rows in 3 episodes" in repr(log)
    assert len(read("x,u,c,f,t 1,0,7,0,0 2,0,7,1,1 3,1,8,0,0", failed="f", time="t")) == 3


def test_float32_rounding_is_not_out_of_bounds():
    frame = pandas.DataFrame({"x": [0, 1], "u": np.float32([0.3, -0.3]), "c": [0, 0]})
    assert_array_equal(dw.read_log(frame, "x", {"u": (-0.3, 0.3)}, "c").actions[:, 0], [0.3, -0.3])
    assert frame.u.dtype == np.float32


@pytest.mark.parametrize(
    "cost",
    [
        lambda x, u: x.x**2 + u["u"],
        lambda x, u: jnp.sum(jnp.asarray(x) ** 2) + u[0],
        lambda x, u: np.square(x.x) + u.u,
        lambda x, u: math.pow(x.x, 2) + (u.u if u.u > 0 else 0),
    ],
    ids=["plain", "jax", "numpy", "python"],
)
def test_a_cost_function_sees_one_row_in_float64(read, cost, monkeypatch):
    monkeypatch.setattr(costs, "_BLOCK", 2)
    log = read("x,u 100001,1 2,0 3,0.5 4,1 5,", cost=cost)
    assert_array_equal(log.costs, [100001**2 + 1, 4, 9.5, 17, NAN])


def test_a_cost_function_holds_a_missing_reading_within_its_episode(read):
    log = read("x,u,e 1,0,a ,0,b ,0,a 5,0,b 2,0,a ,0,b", cost=lambda x, u: x.x, episode="e")
    assert_array_equal(log.readings[:, 0], [1, NAN, 2, NAN, 5, NAN])
    assert_array_equal(log.costs, [1, 1, 2, 5, 5, 5])


def test_an_episode_may_lack_a_reading_that_the_cost_does_not_use(read):
    lines = "x,u,e 1,0,a 2,0,a ,1,b ,1,b"
    assert_array_equal(read(lines, cost=lambda x, u: u.u, episode="e").costs, [0, 0, 1, 1])
    with pytest.raises(dw.InvalidValue, match="line 4 .* never has: 'x'"):
        read(lines, cost=lambda x, u: max(0, x.x), episode="e")


@pytest.mark.parametrize(
    ("lines", "changes", "message"),
    [
        (
            "x,u,c,e 1,0,0,a 1,1.5,0,b 1,0,0,a",
            {"episode": "e"},
            r"1.5 in line 3 .*'u' is outside .*\(-1, 1\)",
        ),
        ("x,u,c 1,-1.001,0 1,2,0", {}, "-1.001 in line 2 .* 1 more"),
        ("x,u,c 1,0,0 1,,0 1,0,0", {}, "action in line 3 .*'u' is missing"),
        ("x,u,c 1,0,0 1,0, 1,0,0", {}, "cost in line 3 .*'c' is missing"),
        ("x,u,c,f 1,0,0,0 1,,,1", {"failed": "f"}, "line 3 .* caused the failure"),
        ("x,u,c,t 1,0,0,1 1,0,0,0", {"time": "t"}, "backwards in line 3 .*'t'"),
        ("x,u,c ,0,0 ,0,0", {}, "'x' is missing in every row"),
        ("x,u,c 1,0,0", {}, "single row"),
        ("x,u 1,0 0,0", {"cost": lambda x, u: 1 / x.x}, "gave inf for line 3"),
        ("x,u 1,0 0,0", {"cost": lambda x, u: x.y}, "In cost: Unknown reading 'y'"),
        ("x,u 1,0 0,0", {"cost": lambda x, u: [x.x, u.u]}, "one number"),
        ("x,u 1,0 0,0", {"cost": lambda x, u: None}, "one number"),
        ("x,u 1,0 0,0", {"cost": lambda x, u, p: 0}, r"function of \(x, u\)"),
        ("x,u 1,0 0,0", {"cost": None}, "needs 'cost' .* columns are 'x', 'u'"),
        ("", {"readings": []}, "at least one"),
        ("", {"readings": ["u"]}, "'u' is given twice"),
        ("", {"readings": [1.5]}, "a name or a number"),
        ("", {"actions": ["u"]}, "dict of column"),
        ("", {"actions": {"u": (0, math.inf)}}, "finite"),
        ("x,u,c 1,0,0 1,0,0", {"episode": "x"}, "two purposes"),
    ],
)
def test_refusals_name_the_cause(read, lines, changes, message):
    with pytest.raises(dw.DualwireError, match=message):
        read(lines, **changes)


def test_importing_loads_no_reader():
    code = "import sys, dualwire; print(*{'pandas', 'pyarrow', 'minari'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_columns_named_like_times_cost_no_further_reading(read, monkeypatch):
    passes, blocks = [], TextSheet.blocks
    monkeypatch.setattr(TextSheet, "blocks", lambda *given: passes.append(1) or blocks(*given))
    with pytest.raises(dw.InvalidValue, match="Expected a number in line 3 .*'x'"):
        read("t,time,timestamp,x,u,c 0,0,0,1,0,0 1,1,1,oops,0,0")
    assert len(read("t,time,x,u,c early,0,1,0,0 late,1,1,0,0")) == 2
    with pytest.raises(dw.InvalidValue, match="backwards in line 3 .*'time'"):
        read("t,time,x,u,c early,1,1,0,0 late,0,1,0,0")
    assert len(passes) == 3
