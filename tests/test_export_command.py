"""`dualwire export` and the smaller controller, on a finite task."""

import dataclasses
import importlib.util
import json
import re
import runpy
import sys

import numpy as np
import pytest
import untrained
from targets import Runtime
from typer.testing import CliRunner

import dualwire as dw
from dualwire._export import c, distil
from dualwire._export.step import Flag
from dualwire.cli import app

SOURCE = """\
import dualwire as dw

plant = dw.Plant(
    states={"level": dw.Uniform(-1.0, 1.0)},
    actions={"flow": (-1.0, 1.0)},
    step=lambda x, u, p: {"level": x.level + u.flow},
    cost=lambda x, u, p: x.level**2 + (1 + p.t) * u.flow**2,
    final_cost=lambda x, p: 9 * x.level**2,
    horizon=4,
)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    (folder / "tank.py").write_text(SOURCE)
    return folder


@pytest.fixture(scope="module")
def controller(home):
    made = untrained.on_plant(runpy.run_path(home / "tank.py")["plant"])
    made.save(home / "tank.safetensors")
    return made


@pytest.fixture
def command(home, controller, monkeypatch):
    monkeypatch.chdir(home)
    return lambda *options: CliRunner().invoke(app, ["export", "tank.py", "tank.safetensors", *options])


def test_a_narrow_export_is_smaller_and_reports_what_it_costs(command, controller, home, monkeypatch):
    monkeypatch.setattr(distil, "_ROUNDS", 8)
    printed = command("--c", "out", "--width", "8", "--save", "small.safetensors", "--episodes", "16").stdout
    assert int(re.search(r"(\d+) KB of flash", printed)[1]) < 40
    assert set(c.check_destination(home / "out", "controller")) == set((home / "out").iterdir())

    both = controller, dw.load(home / "small.safetensors", controller.plant)
    before, after = (dw.evaluate(each, controller.plant, episodes=16).cost for each in both)
    assert f"cost {before:.5g} -> {after:.5g}" in printed
    readings = np.linspace(-0.9, 0.9, 7)[:, None]
    wanted, found = (each.predict(readings)[0] for each in both)
    assert abs(found - wanted).max() < 0.2 * abs(wanted).max()


def test_past_the_end_of_a_finite_task_the_last_action_is_held(command, controller, home):
    assert command("--onnx", "tank.onnx").exit_code == 0
    assert json.loads(command("--onnx", "tank.onnx", "--json").stdout)["onnx"] == "tank.onnx"
    step = Runtime(home / "tank.onnx").start()
    controller.reset()
    for level in (0.8, 0.5, 0.3, 0.1):
        last = controller.step([level])
        assert step([level])["action"] == pytest.approx(last, abs=1e-5)
    found = step([-1.0])
    assert found["flags"] & Flag.FINISHED
    assert found["action"] == pytest.approx(last, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "--c FOLDER or --onnx FILE"),
        (("--onnx", "tank.safetensors"), "not written by an export"),
        (("--c", "new", "--onnx", "tank.py"), "not written by an export"),
        (("--c", "new", "--onnx", "new"), "the same path"),
        (("--c", "new", "--width", "64"), "less than this controller's, 32"),
        (("--c", "new", "--save", "other.safetensors"), "--width"),
        (("--c", "new", "--width", "8", "--save", "tank.safetensors"), "exists already"),
    ],
)
def test_bad_options_exit_2_and_change_nothing(command, home, options, words):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in home.glob("[!_]*")}

    before, done = files(), command(*options)
    assert done.exit_code == 2
    assert words in done.stderr
    assert files() == before


def test_what_cannot_be_exported_or_shrunk_is_refused_by_name(controller, tmp_path):
    cases = dw.Controller(
        controller._agent, controller._learned, dataclasses.replace(controller.training, method="cases")
    )
    with pytest.raises(dw.InvalidValue, match="'cases' cannot be exported"):
        dw.export_onnx(cases, tmp_path / "model.onnx")
    with pytest.raises(dw.InvalidType, match="dw.train or dw.load"):
        dw.shrink(controller.plant)


def test_a_model_may_go_into_the_new_folder_for_c(command, home, monkeypatch):
    for name in ("export_c", "export_onnx"):
        monkeypatch.setattr(dw, name, lambda *_: None)
    assert command("--c", "new", "--onnx", "new/model.onnx").exit_code == 0

    monkeypatch.setattr(dw, "export_c", lambda *_: pytest.fail("The work began."))
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in command("--c", "new", "--onnx", "new/model.onnx").stderr


def test_a_missing_package_is_named(controller, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(dw.MissingExtra, match="pip install .*onnx"):
        dw.export_onnx(controller, tmp_path / "model.onnx")
