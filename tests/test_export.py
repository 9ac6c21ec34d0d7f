"""Exported controllers against the Python ones. Their weights are random: only agreement matters."""

import json
import subprocess
import sys

import jax.numpy as jnp
import lag
import numpy as np
import onnx
import pytest
import untrained
from jax.scipy import special
from targets import (
    ARM_TOOLS,
    STRICT,
    Native,
    Runtime,
    lacking,
    on_cortex,
    run,
    sanitized_selftest,
)

import dualwire as dw
from dualwire._export import onnx_model, shrinking
from dualwire._export.step import Flag

pytestmark = pytest.mark.skipif(lacking("gcc", "g++"), reason="needs gcc and g++")

SPEED, TORQUE, AIM = "*/ speed ??/\n#error /*", "int", "θ-aim"
SPRING = [jnp.sin]


def declare():
    """Nearly every feature of a plant, under names that C would not take."""
    return dw.Plant(
        states={"angle": dw.Uniform(-3.0, 3.0), SPEED: 0.0},
        actions={
            TORQUE: dw.Action(-0.3, 0.2, max_change=0.2, delay=1),
            "int ": dw.Action(0.1, 0.7, start=0.5),
        },
        params={
            "drag": dw.LogNormal(1.0, 0.2, drift=0.01),
            "gain": dw.Uniform(1.0, 2.0, switch=0.01),
            "sign": dw.Choice([-1.0, 1.0], switch=0.01),
        },
        setpoints={AIM: dw.Uniform(-0.5, 0.3)},
        ode=lambda x, u, p: [
            x[SPEED],
            p.sign * p.gain * u[TORQUE] - p.drag * u["int "] * x[SPEED] - SPRING[0](x.angle),
        ],
        step=lambda x, u, p: [x.angle, jnp.clip(x[SPEED], -3.0, 3.0)],
        dt=0.3,
        substeps=2,
        process_noise={SPEED: 0.01},
        sensors=lambda x, p: {"angle": x.angle, SPEED: x[SPEED]},
        sensor_noise={"angle": dw.Sensor(0.02, dropout=0.1), SPEED: dw.Sensor(0.05, every=2)},
        cost=lambda x, u, p: (u[TORQUE] - p.last[TORQUE]) ** 2 - jnp.cos(x.angle - p[AIM]),
        angles=["angle"],
        horizon=30,
    )


@pytest.fixture(scope="module")
def swing():
    return untrained.on_plant(declare())


@pytest.fixture(scope="module")
def exported(swing, tmp_path_factory):
    folder = tmp_path_factory.mktemp("swing") / "made" / "here"
    footprint = dw.export_c(swing, folder)
    dw.export_onnx(swing, folder / "model.onnx")
    return folder, footprint


@pytest.fixture(scope="module", params=["C", "ONNX"])
def target(request, exported):
    return Native(exported[0]) if request.param == "C" else Runtime(exported[0] / "model.onnx")


@pytest.fixture(scope="module")
def readings(swing):
    found = dw.evaluate(swing, swing.plant, episodes=1).trajectories
    readings = np.array([*found.readings.values(), *found.setpoints.values()])[:, 0].T
    readings[5:9, 2], readings[20:, 2], readings[24, 1] = np.nan, 0.9, 5.0
    return readings.astype(np.float32)


def test_it_follows_python_through_gaps_overrides_and_setpoint_changes(swing, target, readings):
    step, raised = target.start(), 0
    swing.reset()
    for t, reading in enumerate(readings):
        applied = {0: [0.125, 0.25], 7: [np.nan, 0.5], 12: [-0.5, np.nan]}.get(t)
        found = step(reading, applied)
        assert found["action"] == pytest.approx(swing.step(reading, applied), abs=1e-5)
        belief = swing.belief
        assert found["mean"] == pytest.approx([each.mean for each in belief.values()], abs=1e-5)
        assert found["sd"] == pytest.approx([each.sd for each in belief.values()], abs=1e-5)
        assert found["probs"] == pytest.approx(belief["sign"].probs, abs=1e-5)
        states = swing.surprised, np.isnan(reading[:2]).any(), bool(swing.out_of_range)
        assert found["flags"] == np.dot(states, [Flag.SURPRISED, Flag.MISSING_READING, Flag.OUT_OF_RANGE])
        raised |= found["flags"]
    assert raised == Flag.SURPRISED | Flag.MISSING_READING | Flag.OUT_OF_RANGE


def test_wild_readings_give_pythons_actions_within_the_exact_bounds(swing, target):
    step, rng = target.start(), np.random.default_rng(0)
    swing.reset()
    for t in range(60):
        reading = (
            rng.choice(np.float32([np.nan, np.inf, -np.inf, 3e38, 0.0, 0.5]), 3) if t else [np.nan, 0, 0]
        )
        action = step(reading)["action"].astype(float)
        assert ((action >= [-0.3, 0.1]) & (action <= [0.2, 0.7])).all()
        assert action == pytest.approx(swing.step(reading), abs=5e-4)


def test_where_python_raises_a_flag_says_why_and_the_belief_is_kept(target):
    step, fresh = target.start(), target.start()
    refused = step([1.0, 0.0, np.nan], [9.0, np.nan])
    assert refused["flags"] == Flag.NO_SETPOINT
    assert refused["action"] == pytest.approx([0.2, 0.5])
    assert float(refused["action"][0]) <= 0.2
    found = step([0.5, 0.0, 0.0], [np.inf, np.nan])
    assert found["flags"] == Flag.BAD_APPLIED
    assert (found["action"] == fresh([0.5, 0.0, 0.0])["action"]).all()


def test_the_model_is_valid_and_names_its_entries(exported):
    model = onnx.load(exported[0] / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    labels = {each.key: json.loads(each.value) for each in model.metadata_props}
    assert labels["readings"] == ["angle", SPEED, AIM]
    assert labels["outcomes"] == [["sign", -1.0], ["sign", 1.0]]


def test_the_self_test_is_clean_under_sanitizers_and_fails_on_a_wrong_action(exported, tmp_path):
    folder, _ = exported
    assert sanitized_selftest(folder).startswith("Passed")
    text = (folder / "controller.c").read_text()
    (tmp_path / "wrong.c").write_text(
        text.replace("return (int)flags;", "action[1] += 0.001f; return (int)flags;")
    )
    run(
        "gcc",
        f"-I{folder}",
        "wrong.c",
        folder / "controller_selftest.c",
        "-lm",
        "-o",
        "wrong",
        folder=tmp_path,
    )
    done = subprocess.run([tmp_path / "wrong"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "FAILED: step 1 differs from Python's.\n")


def test_the_example_links_from_cpp_and_the_c_has_no_variables_of_its_own(exported):
    folder, _ = exported
    run("gcc", *STRICT, "-c", "controller.c", folder=folder)
    run("g++", *STRICT[1:], "controller_example.c", "controller.o", "-o", "example", folder=folder)
    assert run("./example", folder=folder).count("int_2 = ") == 5
    symbols = [line.split()[-2:] for line in run("nm", "controller.o", folder=folder).splitlines()]
    assert {kind for kind, _ in symbols} <= set("tTrU")
    assert "malloc" not in {name for _, name in symbols}


def test_fast_math_is_refused(exported):
    done = subprocess.run(
        ["gcc", "-ffast-math", "-E", exported[0] / "controller.c"], capture_output=True, text=True
    )
    assert done.returncode and "without -ffast-math" in done.stderr


@pytest.mark.skipif(lacking(*ARM_TOOLS), reason="needs arm-none-eabi-gcc and qemu-system-arm")
def test_it_passes_on_a_cortex_within_the_footprint_that_it_states(exported):
    folder, footprint = exported
    found = on_cortex(folder)
    assert footprint.constants + 0.7 * footprint.code < found["flash"] <= footprint.flash
    assert 0.7 * footprint.ram < found["ram"] <= footprint.ram


def test_a_controller_without_a_plant_exports(tmp_path):
    trained = dw.train(lag.env(), steps=300, window=2, effort=0.02, progress=False)
    controller = dw.Controller(trained._agent, untrained.lively(trained._learned), trained.training)
    dw.export_c(controller, tmp_path, name="int")
    dw.export_onnx(controller, tmp_path / "model.onnx")
    steps = Native(tmp_path, name="int").start(), Runtime(tmp_path / "model.onnx").start()
    for reading, applied in [(0.5, None), (np.nan, None), (-0.25, [1.0]), (0.0, None), (50.0, None)]:
        wanted = controller.step([reading], applied)
        for found in (step([reading], applied) for step in steps):
            assert found["action"] == pytest.approx(wanted, abs=1e-5)
            assert bool(found["flags"] & Flag.SURPRISED) == (reading == 50.0)
    run("gcc", *STRICT, "int_selftest.c", "./int.so", "-lm", "-o", "selftest", folder=tmp_path)
    assert run("./selftest", folder=tmp_path).startswith("Passed")


@pytest.mark.parametrize("export", [dw.export_c, dw.export_onnx])
def test_a_plant_that_cannot_be_exported_is_refused_before_anything_is_written(swing, export, tmp_path):
    SPRING[0] = lambda angle: special.i1e(angle)
    try:
        with pytest.raises(dw.InvalidValue, match=r"(?s)bessel_i1e.*test_export.py.*special.i1e\(angle\)"):
            export(swing, tmp_path / "out")
    finally:
        SPRING[0] = jnp.sin
    assert not list(tmp_path.iterdir())


def test_a_plant_that_cannot_be_exported_is_not_shrunk_first(monkeypatch):
    controller = untrained.on_plant(
        lag.declare(step=lambda x, u, p: special.i1e(x.x) + u.u, sensor_noise={"x": 1})
    )
    monkeypatch.setattr(shrinking, "distil", lambda *_: pytest.fail("The work began."))
    with pytest.raises(dw.InvalidValue, match="cannot be exported.*bessel_i1e"):
        dw.shrink(controller, progress=False)


@pytest.mark.parametrize("name", ["", "2fast", "a b", "../up", "x*/", "math", "x\n", None])
def test_a_name_that_would_break_the_c_is_refused(swing, name, tmp_path):
    with pytest.raises(dw.DualwireError, match="name"):
        dw.export_c(swing, tmp_path, name)
    assert not list(tmp_path.iterdir())


def test_a_file_of_the_users_or_an_edited_one_is_never_replaced(swing, exported, tmp_path):
    mine, edited = (
        tmp_path / "controller_example.c",
        (exported[0] / "controller_example.c").read_text() + "//",
    )
    for text, words in (("mine", "not written by an export"), (edited, "has been edited")):
        mine.write_text(text)
        with pytest.raises(dw.FileError, match=words):
            dw.export_c(swing, tmp_path)
        with pytest.raises(dw.FileError, match="not written by an export"):
            dw.export_onnx(swing, mine)
        with pytest.raises(dw.FileError, match="not a folder"):
            dw.export_c(swing, mine)
        assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_an_edited_onnx_model_is_never_replaced(swing, exported, tmp_path):
    model = onnx.load(exported[0] / "model.onnx")
    onnx.save(model, tmp_path / "model.onnx")
    onnx_model.check_destination(tmp_path / "model.onnx")
    model.graph.name = "mine"
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(dw.FileError, match="has been edited"):
        dw.export_onnx(swing, tmp_path / "model.onnx")


def test_numbers_that_a_float_cannot_hold_act_as_in_python(tmp_path):
    plant = lag.declare(
        states={"x": 0.0},
        actions={"u": (0.1, 0.9)},
        setpoints={"mode": dw.Choice([0.1, 0.3])},
        step=lambda x, u, p: 0.5 * x.x + jnp.where(p.mode == 0.3, u.u, -u.u),
        sensor_noise={"x": 0.5},
    )
    controller = untrained.on_plant(plant)
    dw.export_c(controller, tmp_path)
    step = Native(tmp_path).start()
    for applied in ([0.1], None, None):
        assert step([0.2, 0.3], applied)["action"] == pytest.approx(
            controller.step([0.2, 0.3], applied), abs=1e-5
        )
    assert "double table[4096]" not in (tmp_path / "controller.c").read_text()


def test_importing_the_library_imports_no_optional_package():
    code = "import sys, dualwire.cli; print({'onnx', 'control', 'casadi'} & set(sys.modules))"
    assert run(sys.executable, "-c", code) == "set()\n"
