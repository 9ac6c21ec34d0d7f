"""Whatever a file holds, loading gives a controller that works, or an error that says what is wrong."""

import json
import os

import lag
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import untrained
from hypothesis import example, given, settings
from hypothesis import strategies as st

import dualwire as dw
from dualwire import _store
from dualwire._controller import from_bytes, to_bytes

GONE = object()
VALUES = [GONE, None, True, -1, 0, 3, 10**9, 10**400, 0.5, np.nan, np.inf, "", "cases", [], [[]], [10**9], {}]
CHANGES = {
    "gone": lambda array: GONE,
    "scalar": lambda array: np.zeros((), array.dtype),
    "transposed": lambda array: array.T,
    "wrapped": lambda array: array[None],
    "column": lambda array: array[..., None],
    "shorter": lambda array: np.atleast_1d(array)[1:],
    "narrower": lambda array: np.atleast_1d(array)[..., 1:],
    "empty and huge": lambda array: np.zeros((10**12, 0), array.dtype),
    "truths": lambda array: array > 0,
    "complex": lambda array: array.astype(np.complex64),
    "NaN": lambda array: np.full(array.shape, np.nan),
}
SEEDED = settings(derandomize=True, database=None, deadline=None)


class Saved:
    """A controller's file, to be changed and then signed with the right checksum."""

    def __init__(self, controller, path):
        self.path, self.plant = path, controller._plant
        controller.save(path)
        self.content, self.tensors = path.read_bytes(), safetensors.numpy.load_file(path)
        with safetensors.safe_open(path, framework="numpy") as file:
            self._header = file.metadata()["dualwire"]
        self.places = list(places(self.header()))

    def header(self):
        return {key: value for key, value in json.loads(self._header).items() if key != "checksum"}

    def with_setting(self, place, value):
        header = inner = self.header()
        for key in place[:-1]:
            inner = inner[key]
        if value is GONE:
            del inner[place[-1]]
        else:
            inner[place[-1]] = value
        return self._signed(header, self.tensors)

    def with_array(self, name, change):
        tensors = self.tensors | {name: CHANGES[change](self.tensors[name])}
        return self._signed(
            self.header(), {n: np.array(a, order="C") for n, a in tensors.items() if a is not GONE}
        )

    def _signed(self, header, tensors):
        header["checksum"] = _store.checksum(header, tensors)
        return safetensors.numpy.save(tensors, {"dualwire": json.dumps(header)})

    def load(self, content):
        self.path.write_bytes(content)
        return dw.load(self.path, self.plant)

    def refused_or_working(self, content):
        try:
            controller = self.load(content)
        except dw.DualwireError as error:
            assert str(self.path) in str(error)
            return
        ports = controller._ports
        action = controller.step(np.ones(len(ports.inputs)))
        assert (np.isfinite(action) & (action >= ports.low) & (action <= ports.high)).all()
        assert controller.surprised in (True, False)
        assert repr(controller).startswith("Controller(")


def places(value, before=()):
    """The way to each JSON value. The first entry of a list stands for the rest."""
    inner = (
        value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    )
    for key, each in inner:
        yield (*before, key)
        yield from places(each, (*before, key))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    made = {
        "plant": untrained.on_plant(lag.declare()),
        "window": untrained.on_window(),
        "cases": untrained.with_cases(),
    }
    return {name: Saved(each, tmp_path_factory.mktemp("saved") / name) for name, each in made.items()}


@pytest.mark.parametrize(("kind", "count"), [("window", 50), ("cases", 30), ("plant", 12)])
def test_a_wrong_setting_or_array_under_a_right_checksum(files, kind, count):
    saved = files[kind]
    setting = st.builds(saved.with_setting, st.sampled_from(saved.places), st.sampled_from(VALUES))
    array = st.builds(
        saved.with_array, st.sampled_from(sorted(saved.tensors)), st.sampled_from(list(CHANGES))
    )

    @settings(SEEDED, max_examples=count)
    @given(setting | array)
    def check(content):
        saved.refused_or_working(content)

    check()


@settings(SEEDED, max_examples=300)
@given(at=st.integers(0, 3000), dropped=st.sampled_from([0, 1, 8, 10**6]), added=st.binary(max_size=8))
@example(at=0, dropped=8, added=b"\xff" * 8)
def test_any_damage_to_the_bytes(files, at, dropped, added):
    saved = files["window"]
    if (content := saved.content[:at] + added + saved.content[at + dropped :]) != saved.content:
        saved.refused_or_working(content)


@pytest.mark.parametrize(
    ("kind", "place", "value", "cause"),
    [
        ("window", ["plant"], GONE, "KeyError: 'plant'"),
        ("window", ["settings", "training", "method"], "tables", "KeyError: 'tables'"),
        ("window", ["settings", "training", "cost"], "low", "cost holds 'low'"),
        ("window", ["settings", "ports", "low"], [3.0], "an action with bounds"),
        ("window", ["settings", "depth"], 10**9, "depth is 1000000000"),
        ("cases", ["settings", "q", "levels"], 10**9, "levels is 1000000000"),
        ("cases", ["settings", "q", "levels"], 4, "shapes"),
        ("plant", ["settings", "survey", "substeps"], 10**15, "substeps is"),
    ],
)
def test_the_wrong_setting_is_named(files, kind, place, value, cause):
    with pytest.raises(dw.FileError, match=f"{kind} does not hold a controller.*{cause}"):
        files[kind].load(files[kind].with_setting(place, value))


@pytest.mark.parametrize(
    ("kind", "name", "change", "cause"),
    [
        ("window", "controller/centre", "empty and huge", "centre has the type float64 and the shape"),
        ("window", "controller/unit", "complex", "unit has the type complex64"),
        ("plant", "probe/x", "narrower", "the probes of x"),
    ],
)
def test_the_wrong_array_is_named(files, kind, name, change, cause):
    with pytest.raises(dw.FileError, match=cause):
        files[kind].load(files[kind].with_array(name, change))


def test_a_refusal_from_further_in_names_the_file_too(files):
    with pytest.raises(dw.InvalidValue, match="Cannot load .*window: .*the most is 1,024"):
        files["window"].load(files["window"].with_setting(["settings", "depth"], 1000))


@pytest.mark.parametrize("header", ["[" * 100_000, "[]", '{"format":"1"}', '{"format":1}'], ids=len)
def test_a_header_of_another_form_is_damage(files, header):
    with pytest.raises(dw.FileError, match="damaged"):
        files["window"].load(safetensors.numpy.save({}, {"dualwire": header}))


def test_the_bytes_in_memory_are_those_of_the_file(files):
    saved = files["plant"]
    assert to_bytes(from_bytes(saved.content, saved.plant)) == saved.content


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(dw.FileError, match="not a regular file"):
        dw.load(tmp_path / "pipe")
