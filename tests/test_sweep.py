"""Choosing, keeping and refusing. The jobs run in this process, with stand-ins for training and scoring."""

import json
import math
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest
from typer.testing import CliRunner

import dualwire as dw
from dualwire import _store
from dualwire._sweep import job, parcel
from dualwire._sweep.folder import claimed
from dualwire.cli import app


def declare(**changes):
    declared = {
        "states": {"x": 1.0},
        "actions": {"u": (-1.0, 1.0)},
        "step": lambda x, u, p: x.x + u.u,
        "cost": lambda x, u, p: x.x**2,
        "horizon": 5,
    }
    return dw.Plant(**declared | changes)


PLANT = declare()
LONGER = declare(horizon=50)


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    """A run costs `costs[seed]` for each decision, and the confirming draws add 100."""
    lab = SimpleNamespace(costs=[3.0, 1.0, 2.0], broken=[0.0] * 3, raises={}, trained=[], scored=[])

    def controller(seed, plant):
        return SimpleNamespace(seed=seed, plant=plant, training=SimpleNamespace(faults=[]))

    def from_bytes(content, plant):
        return controller(_store.decode(content, plant, "run")[1]["seed"], plant)

    def train(plant, seed, progress, **settings):
        if seed in lab.raises:
            raise lab.raises[seed]
        lab.trained.append(SimpleNamespace(plant=plant, seed=seed, settings=settings))
        print("training")
        return controller(seed, plant)

    def evaluate(controller, plant, episodes, draws):
        lab.scored.append((controller.seed, episodes, draws))
        cost = lab.costs[controller.seed] * plant.horizon + 100 * (draws == job.CONFIRMING_DRAWS)
        broken = {"hot": lab.broken[controller.seed]}
        return SimpleNamespace(cost=cost, stderr=0.1, failure_rate=0.0, violations=broken)

    @contextmanager
    def inline(workers, jobs):
        yield lambda jobs: ((each, job.perform(each)) for each in jobs)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job, "train", train)
    monkeypatch.setattr(job, "evaluate", evaluate)
    monkeypatch.setattr("dualwire._sweep.sweep.processes", inline)
    monkeypatch.setattr(job, "to_bytes", lambda each: _store.encode(each.plant, {}, {"seed": each.seed}))
    monkeypatch.setattr(job, "from_bytes", from_bytes)
    monkeypatch.setattr("dualwire._sweep.result.from_bytes", from_bytes)
    return lab


def sweep(plants=PLANT, seeds=3, **options):
    return dw.sweep(plants, seeds, progress=False, **options)


def run(*arguments):
    return CliRunner().invoke(app, ["sweep", *map(str, arguments)], catch_exceptions=False)


def test_the_cheapest_on_common_draws_wins_and_is_scored_on_others(lab):
    found = sweep(episodes=7, effort=0.5)
    assert [run.score.cost for run in found.runs] == [15, 5, 10]
    assert (found.best.seed, found.best.confirmed.cost, found.best.controller.seed) == (1, 105, 1)
    assert lab.scored == [*((seed, 7, job.CHOOSING_DRAWS) for seed in range(3)), (1, 7, job.CONFIRMING_DRAWS)]
    assert lab.trained[0].settings == {"effort": 0.5, "method": "wires", "steps": None}
    assert "Best: seed 1. On further draws, cost 105" in str(found)
    assert list(Path().iterdir()) == []


def test_risk_comes_before_cost_and_a_cost_that_is_no_number_comes_last(lab):
    lab.costs, lab.broken = [math.nan, 1.0, 2.0], [0.0, 0.011, 0.01]
    assert sweep().best.seed == 2


def test_if_no_run_keeps_within_risk_the_nearest_wins_with_a_warning(lab):
    lab.broken = [0.02, 0.5, 0.03]
    with pytest.warns(dw.TrainingWarning, match="more often than risk allows"):
        assert sweep().best.seed == 0


def test_variants_are_ranked_against_each_other_only_on_one_plant():
    variants = {"long": LONGER, "short": PLANT}
    apart = sweep(variants, 2)
    assert {name: run.score.cost for name, run in apart.winners.items()} == {"long": 50, "short": 5}
    with pytest.raises(dw.InvalidValue, match="no best of all"):
        _ = apart.best
    together = sweep(variants, 2, on=LONGER)
    assert [run.score.cost for run in together.winners.values()] == [50, 50]
    assert "Best of all: long, seed 1" in str(together)


def test_one_failed_training_is_listed_and_the_rest_go_on(lab):
    lab.raises[1] = dw.TrainingError("Training diverged.")
    found = sweep(folder="runs")
    assert (found.best.seed, found.runs[1].error, found.runs[1].file) == (2, "Training diverged.", None)
    with pytest.raises(dw.TrainingError, match="diverged"):
        _ = found.runs[1].controller


def test_it_fails_if_every_run_does(lab):
    lab.raises[0] = dw.TrainingError("Training diverged.")
    result = run("car", "--seeds", 1)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Every run failed. With seed 0: Training diverged." in result.stderr


def test_kept_runs_are_not_trained_again_but_are_judged_again(lab):
    lab.raises[2] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        sweep(folder="runs")
    lab.raises.clear()
    found = sweep(folder="runs", on=LONGER)
    assert [each.seed for each in lab.trained] == [0, 1, 2]
    assert [(run.resumed, run.score.cost) for run in found.runs] == [(True, 150), (True, 50), (False, 100)]
    assert found.best.file == Path("runs/plant/seed-1.safetensors")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"effort": 2}, "effort was 1.0 and is now 2.0"),
        ({"steps": 100}, "steps was left out and is now 100"),
        ({"method": "cases", "levels": 3}, "method was 'wires' and is now 'cases'; levels was left out"),
        ({"plants": LONGER}, "different plant: horizon"),
        ({"plants": declare(cost=lambda x, u, p: x.x**4)}, "different plant"),
    ],
)
def test_runs_of_another_plant_or_other_settings_are_refused(lab, changes, message):
    kept = sweep(seeds=1, folder="runs").best.file
    before = kept.read_bytes()
    with pytest.raises(dw.InvalidValue, match=f"{message}.*choose another folder"):
        sweep(folder="runs", **changes)
    assert (len(lab.trained), kept.read_bytes()) == (1, before)


@pytest.mark.parametrize("name", ["settings.json", "seed-0.safetensors"])
def test_a_damaged_folder_is_refused(lab, name):
    sweep(seeds=1, folder="runs")
    path = Path("runs/plant", name)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(dw.FileError, match=f"{name}.*damaged"):
        sweep(folder="runs")
    assert len(lab.trained) == 1


def test_settings_that_gave_no_run_do_not_bind_the_folder(lab):
    lab.raises[0] = dw.InvalidValue("steps are too few.")
    with pytest.raises(dw.InvalidValue, match="too few"):
        sweep(folder="runs", steps=1)
    lab.raises.clear()
    assert sweep(seeds=1, folder="runs").best.file.exists()


def test_two_sweeps_cannot_share_a_folder():
    with claimed(Path("runs")), pytest.raises(dw.FileError, match="another sweep is using it"):
        sweep(folder="runs")


def locked_plant():
    lock = threading.Lock()
    return declare(cost=lambda x, u, p: x.x**2 + lock.locked())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"plants": dw.gallery.car}, "Call it"),
        ({"plants": {}}, "nothing to sweep"),
        ({"plants": {"a": "car"}}, "variant 'a' must be a dw.Plant"),
        ({"plants": {"../up": PLANT}}, "also its folder's"),
        ({"plants": {2.0: PLANT}}, "also its folder's"),
        ({"plants": {"a": PLANT, "A": PLANT}}, "more than case"),
        ({"plants": locked_plant()}, "cannot be sent to a worker"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"seeds": 10**6}, "runs must be at most"),
        ({"episodes": 10**7}, "episodes must be at most"),
        ({"effort": -1}, "effort must be positive"),
        ({"effort": 1001}, "effort must be at most 1000"),
        ({"method": "case"}, "Did you mean 'cases'"),
        ({"seed": 1}, "Did you mean 'seeds'"),
        ({"method": "cases", "levels": len}, "must be numbers"),
        ({"on": dw.gallery.car()}, "'plant' cannot be judged.* needs the readings 'x'"),
        ({"on": declare(actions={"u": (0, 1), "v": (0, 1)})}, "this plant's are 'u', 'v'"),
        ({"plants": declare(finite=True), "on": LONGER}, "ends after 5 decisions"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"workers": 2, "ray": "127.0.0.1:1"}, "workers is for local"),
        ({"ray": True}, "ray must be an address"),
        ({"ray": "local"}, "HOST:PORT"),
        ({"ray": "127.0.0.1:port"}, "HOST:PORT"),
        ({"folder": "file/runs"}, "Cannot make the folder"),
        ({"folder": "taken"}, "Cannot make the folder taken/plant"),
    ],
)
def test_bad_input_is_refused_before_any_training(lab, arguments, message):
    Path("taken").mkdir()
    Path("taken/plant").touch()
    Path("file").touch()
    with pytest.raises(dw.DualwireError, match=message):
        sweep(**{"folder": "runs"} | arguments)
    assert lab.trained == []
    assert not Path("runs").exists()


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(dw.InvalidValue, match="Cannot join a Ray cluster"):
            sweep(ray=f"127.0.0.1:{silent.getsockname()[1]}")


def test_a_missing_ray_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(dw.MissingExtra, match="pip install ray"):
        sweep(ray="127.0.0.1:1")


def test_the_users_own_modules_travel_with_the_plant_as_they_now_are(monkeypatch):
    Path("own_physics.py").write_text("GAIN = 1.0\ndef step(x, u, p):\n    return x.x + GAIN * u.u\n")
    monkeypatch.syspath_prepend(Path.cwd())
    import own_physics

    own_physics.GAIN = 2.0
    packed = parcel.pack("plant", parcel.Variant(declare(step=own_physics.step)))
    del sys.modules["own_physics"]
    Path("own_physics.py").unlink()
    with packed.open() as plant:
        assert plant.step(SimpleNamespace(x=0.0), SimpleNamespace(u=1.0), None) == 2.0


def test_float64_constants_travel_whole():
    with jax.enable_x64(True):
        third = jnp.asarray(1 / 3)
        packed = parcel.pack("plant", parcel.Variant(declare(cost=lambda x, u, p: third)))
    with packed.open() as plant:
        assert float(plant.cost(None, None, None)) == 1 / 3


def test_a_plant_that_computes_something_else_on_the_worker_is_refused(monkeypatch):
    monkeypatch.setattr(math, "tau", 6.0)
    packed = parcel.pack("plant", parcel.Variant(declare(cost=lambda x, u, p: math.tau * x.x**2)))
    monkeypatch.setattr(math, "tau", 7.0)
    with pytest.raises(dw.InvalidValue, match="On a worker, 'plant' is a different plant"), packed.open():
        pass


SOURCE = """\
import dualwire as dw

def step(x, u, p):
    import gains
    return x.x + gains.GAIN * u.u

plant = dw.Plant(states={"x": 1.0}, actions={"u": (-1, 1)}, step=step, cost=lambda x, u, p: x.x**2, horizon=5)
"""


def test_the_command_gives_each_variant_its_own_name_and_siblings(lab):
    for folder, gain in (("old", 1.0), ("new", 2.0)):
        Path(folder).mkdir()
        Path(folder, "tank.py").write_text(SOURCE)
        Path(folder, "gains.py").write_text(f"GAIN = {gain}\n")
    lab.raises[0] = dw.TrainingError("Training diverged.")
    arguments = "old/tank.py", "new/tank.py", "--seeds", 2, "--json"
    result = json.loads(run(*arguments).stdout)
    assert (result["plants"], result["best"]) == ({"tank": "old/tank.py", "tank-2": "new/tank.py"}, None)
    assert result["runs"][0] == {"variant": "tank", "seed": 0, "error": "Training diverged."}
    assert (result["runs"][1]["cost"], result["winners"]["tank"]["cost"]) == (5, 105)

    again = run(*arguments, "--on", "new/tank.py")
    assert "2 of the 4 runs came from an earlier sweep" in again.stderr
    assert json.loads(again.stdout)["best"]["file"] == "sweep/tank/seed-1.safetensors"
    assert "different plant" in run("new/tank.py", "old/tank.py", "--seeds", 2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gym:Pendulum-v1"], "needs a declared plant"),
        (["car", "car"], "given twice"),
        (["car", "--option", "folder=x"], "folder is not one of them"),
    ],
)
def test_the_command_explains_bad_input(arguments, message):
    result = run(*arguments, "--seeds", 2)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_an_address_from_the_environment_is_checked_too(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started."))
    with pytest.raises(dw.InvalidValue, match="got 'local'"):
        sweep(ray="auto")
