"""The saved file gives back what it was given, and refuses damage and other plants."""

import json
import os
import stat

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import dualwire as dw
from dualwire._base.files import check_writable
from dualwire._store import FORMAT, read, write

ARRAYS = {"weights": np.arange(6, dtype=np.float32).reshape(2, 3), "count": np.array(7)}
SETTINGS = {"discount": 0.99, "layers": [64, 64]}


def spring(scale=1.0, shift=0.0, stiffness=2.0, gain=0.5, cubic=0.01, price=0.1, rewritten=False):
    """A mass at rest on a spring, whose position is measured in units of 1 / scale from -shift."""

    def position(x):
        return x.position / scale - shift / scale if rewritten else (x.position - shift) / scale

    def ode(x, u, p):
        z = position(x)
        pull = z * (stiffness + cubic * z * z) if rewritten else stiffness * z + cubic * z**3
        return {"position": scale * x.velocity, "velocity": gain * u.force - pull - p.damping * x.velocity}

    return dw.Plant(
        states={"position": shift, "velocity": 0.0},
        actions={"force": (-1.0, 1.0)},
        params={"damping": dw.Uniform(0.1, 0.3)},
        ode=ode,
        dt=0.3 / 3 if rewritten else 0.1,
        cost=lambda x, u, p: position(x) ** 2 + price * u.force**2,
        horizon=100,
    )


@pytest.fixture(scope="module")
def plant():
    return spring()


@pytest.fixture(scope="module")
def content(plant, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "spring.safetensors"
    write(path, plant, ARRAYS, SETTINGS)
    return path.read_bytes()


@pytest.fixture
def saved(content, tmp_path):
    path = tmp_path / "spring.safetensors"
    path.write_bytes(content)
    return path


def test_arrays_come_back_whatever_their_layout(plant, tmp_path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = {
        "transposed": grid.T,
        "strided": grid[::-1, ::2],
        "broadcast": np.broadcast_to(np.float32(3), (2, 2)),
        "scalar": np.array(1.5, np.float32),
        "empty": np.zeros((0, 3)),
        "flags": np.array([True, False]),
        "x": jnp.arange(3),
    }
    write(tmp_path / "file", plant, arrays, {**SETTINGS, "scale": np.float32(0.5)})
    loaded, settings = read(str(tmp_path / "file"), plant)
    assert settings == {**SETTINGS, "scale": 0.5}
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


def test_equal_controllers_give_equal_bytes(content, tmp_path):
    write(tmp_path / "again", spring(), dict(reversed(ARRAYS.items())), dict(reversed(SETTINGS.items())))
    assert (tmp_path / "again").read_bytes() == content


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(28, "No space left on device"), dw.DualwireError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_save_leaves_only_the_old_file(plant, saved, content, monkeypatch, call, fault, raised):
    def fail(*_):
        raise fault

    monkeypatch.setattr(os, call, fail)
    with pytest.raises(raised):
        write(saved, plant, {}, {})
    assert saved.read_bytes() == content
    assert list(saved.parent.iterdir()) == [saved]


def test_a_new_file_has_ordinary_permissions(plant, tmp_path):
    (tmp_path / "ordinary").touch()
    write(tmp_path / "new", plant, {}, {})
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_saving_through_a_link_keeps_the_link_and_the_permissions(plant, saved):
    link = saved.with_name("latest")
    link.symlink_to(saved.name)
    saved.chmod(0o640)
    write(link, plant, {}, {"second": True})
    assert link.is_symlink()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o640
    assert read(saved, plant) == ({}, {"second": True})


def test_check_writable_changes_nothing(saved, content):
    check_writable(saved)
    check_writable(saved.with_name("new"))
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == content


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent/file", "no folder"), (".", "is a folder"), ("pipe", "not a regular file"), ("x" * 300, "long")],
)
def test_a_path_that_cannot_be_written_is_refused(plant, tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(dw.DualwireError, match=message):
        check_writable(tmp_path / name)
    with pytest.raises(dw.DualwireError, match=message):
        write(tmp_path / name, plant, {}, {})


def test_a_missing_file_is_named(plant, tmp_path):
    with pytest.raises(dw.DualwireError, match="absent.*No such file") as caught:
        read(tmp_path / "absent", plant)
    assert isinstance(caught.value, OSError)


def test_arguments_of_the_wrong_type_are_named(plant, saved):
    with pytest.raises(TypeError, match="path must be"):
        read(plant, saved)
    with pytest.raises(TypeError, match="plant must be"):
        read(saved, dw.gallery.car)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: b"position,force\n1,0\n", "not a saved controller"),
        (lambda data: safetensors.numpy.save(ARRAYS, {"format": "pt"}), "not a saved controller"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b"0.99", b"0.98", 1), "checksum"),
        (lambda data: data.replace(b"F32", b"I32", 1), "checksum"),
        (lambda data: data.replace(b"[2,3]", b"[3,2]", 1), "checksum"),
    ],
)
def test_a_spoilt_file_is_refused(plant, saved, content, spoil, message):
    saved.write_bytes(spoil(content))
    with pytest.raises(dw.DualwireError, match=message):
        read(saved, plant)


def test_a_newer_format_asks_for_an_upgrade(plant, saved):
    with safetensors.safe_open(saved, framework="numpy") as file:
        assert json.loads(file.metadata()["dualwire"])["format"] == FORMAT == 1
    saved.write_bytes(safetensors.numpy.save(ARRAYS, {"dualwire": json.dumps({"format": 2})}))
    with pytest.raises(dw.DualwireError, match="format 2.*Upgrade"):
        read(saved, plant)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"states": {"velocity": 0.0, "position": 0.0}}, "the states were.*order"),
        ({"sensors": lambda x, p: {"position": x.position}}, "the readings were"),
        ({"states": {"position": 1e-9, "velocity": 0.0}}, r"states\['position'\] was 0.0 and is now 1e-09"),
        ({"params": {"damping": dw.Normal(0.1, 0.3)}}, r"was Uniform\(0.1, 0.3\) and is now Normal"),
        ({"actions": {"force": (-1.0, 2.0)}}, r"actions\['force'\]"),
        ({"dt": 0.1001}, "dt was 0.1 and is now 0.1001"),
        ({"substeps": 3}, "substeps was left out and is now 3"),
        ({"process_noise": {"velocity": 0.1}}, r"process_noise\['velocity'\]"),
        ({"sensor_noise": {"velocity": 1e-9}}, "sensor_noise gave 0 for 'velocity'"),
        ({"horizon": 101}, "horizon was 100"),
        ({"finite": True}, "finite was False"),
        ({"limits": {"position": (-np.inf, 2.0)}}, "the upper limit of 'position'"),
        ({"limits": {"position": (-2.0, 2.0)}, "failure_cost": 5.0}, "failure_cost"),
        ({"angles": ["position"]}, "angles was"),
        ({"step": lambda x, u, p: [jnp.minimum(x.position, 5.0), x.velocity]}, "step gave .* for 'position'"),
    ],
)
def test_another_plant_is_refused_with_the_difference(plant, saved, change, message):
    with pytest.raises(dw.DualwireError, match=f"different plant: .*{message}"):
        read(saved, plant.replace(**change))


def test_neutral_values_are_the_same_as_none(plant, saved):
    spelt_out = plant.replace(
        process_noise={"position": 0.0},
        sensors=lambda x, p: {"position": x.position, "velocity": x.velocity},
        sensor_noise=lambda x, p: {"velocity": 0.0},
    )
    assert read(saved, spelt_out)[1] == SETTINGS


@pytest.mark.parametrize(("scale", "shift"), [(1.0, 0.0), (1e-5, 0.0), (1e5, 1e9), (-1.0, 1e4)])
def test_rounding_passes_and_a_small_change_fails_in_any_units(tmp_path, scale, shift):
    path = tmp_path / "file"
    write(path, spring(scale, shift), {}, SETTINGS)
    assert read(path, spring(scale, shift, rewritten=True))[1] == SETTINGS
    for change in ({"stiffness": 2.002}, {"gain": 0.5005}, {"cubic": 0.01001}, {"price": 0.1001}):
        with pytest.raises(dw.DualwireError, match="cost gave" if "price" in change else "ode gave"):
            read(path, spring(scale, shift, **change))


@pytest.mark.parametrize(("scale", "shift"), [(1e-5, 0.0), (1e5, 1e9)])
def test_a_small_change_shows_beside_the_state_that_a_step_passes_on(tmp_path, scale, shift):
    def tank(leak=0.005, gain=0.02):
        return dw.Plant(
            states={"level": shift},
            actions={"flow": (0.0, 1.0)},
            step=lambda x, u, p: [x.level - leak * (x.level - shift) + scale * gain * u.flow],
            cost=lambda x, u, p: u.flow,
            horizon=500,
        )

    write(tmp_path / "file", tank(), {}, {})
    for changed in (tank(leak=0.005005), tank(gain=0.02002)):
        with pytest.raises(dw.DualwireError, match="step gave"):
            read(tmp_path / "file", changed)


def test_constants_rounded_to_float32_pass(saved):
    rounded = spring(stiffness=np.float32(2.0), cubic=np.float32(0.01), price=np.float32(0.1))
    assert read(saved, rounded)[1] == SETTINGS


def test_nan_and_infinity_far_from_the_start_equal_themselves(tmp_path):
    def tank(outflow):
        return dw.Plant(
            states={"level": 4.0},
            actions={"flow": (0.0, 1.0)},
            ode=lambda x, u, p: [u.flow - outflow * jnp.sqrt(x.level)],
            dt=1.0,
            cost=lambda x, u, p: jnp.exp(x.level),
            horizon=50,
        )

    write(tmp_path / "file", tank(0.5), {}, SETTINGS)
    probes = safetensors.numpy.load_file(tmp_path / "file")
    assert np.isnan(probes["probe/ode"]).any()
    assert np.isinf(probes["probe/cost"]).any()
    assert read(tmp_path / "file", tank(0.5))[1] == SETTINGS
    with pytest.raises(dw.DualwireError, match="ode gave"):
        read(tmp_path / "file", tank(0.5005))
