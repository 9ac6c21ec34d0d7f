"""The command, run in this process. Only the `trained` fixture and its baselines really train."""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

import dualwire as dw
from dualwire import _baselines
from dualwire._base.errors import TrainingError
from dualwire._methods import METHODS
from dualwire.cli import app

SOURCE = """\
import dualwire as dw
from constants import HORIZON

print("declaring")

def make(start=1.0):
    return dw.Plant(
        states={"level": start},
        actions={"flow": (-1.0, 1.0)},
        step=lambda x, u, p: {"level": x.level + u.flow},
        cost=lambda x, u, p: x.level**2 + u.flow**2,
        horizon=HORIZON,
        finite=True,
    )

plant = make()
fuller = make(1.5)

if __name__ == "__main__":
    raise SystemExit("run as a script")
"""


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def strict_json(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def refusal(result):
    """The message of a command that met bad input."""
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr
    return result.stderr


def write_plant(folder, horizon=5):
    folder.mkdir(exist_ok=True)
    (folder / "constants.py").write_text(f"HORIZON = {horizon}\n")
    (folder / "tank.py").write_text(SOURCE)
    return folder / "tank.py"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_baselines, "EFFORT", 0.02)


@pytest.fixture
def trainings(monkeypatch):
    """Replaces training, and lists the calls made to it."""
    calls = []

    def train(plant, **options):
        calls.append(SimpleNamespace(plant=plant, **options))
        training = dw.Training(1.5, float("nan"), 0.25, {}, "wires", 10, 1.0, [])
        return SimpleNamespace(training=training, save=lambda path: Path(path).write_text("controller"))

    monkeypatch.setattr(dw, "train", train)
    return calls


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    source = write_plant(tmp_path_factory.mktemp("trained"))
    file = source.with_name("controller.safetensors")
    result = run("train", source, "-o", file, "--effort", 0.05, "--json")
    return SimpleNamespace(source=source, file=file, report=strict_json(result))


def test_version():
    assert run("--version").stdout == f"dualwire {version('dualwire')}\n"


def test_help_names_every_method():
    words = run("train", "--help").stdout.replace(",", " ").replace(".", " ")
    assert set(METHODS) <= set("-".join(part.strip() for part in words.split("-\n")).split())


def test_gallery_lists_each_plant_with_one_line_about_it():
    listed = strict_json(run("gallery", "--json"))
    assert [entry["name"] for entry in listed] == list(dw.gallery.PLANTS)
    assert listed[0]["description"] == "Park a car whose mass is either 1 or 5."
    lines = run("gallery").stdout.splitlines()
    assert [line.split(maxsplit=1) for line in lines] == [[e["name"], e["description"]] for e in listed]


def test_train_passes_its_options_on_and_prints_strict_json(trainings):
    report = strict_json(run("train", "car", "--seed", 3, "--effort", 0.5, "--json"))
    assert [(call.seed, call.effort) for call in trainings] == [(3, 0.5)]
    assert report == {
        "plant": "car",
        "file": "car.safetensors",
        "seed": 3,
        "steps": 10,
        "cost": 1.5,
        "stderr": None,
        "failure_rate": 0.25,
        "violations": {},
    }


def test_train_passes_on_the_method_and_its_options(trainings):
    options = [
        "--option",
        "levels=9",
        "--option",
        "trace-decay=0.5",
        "--option",
        "a=false",
        "--option",
        "b=x=y",
    ]
    strict_json(run("train", "car", "--method", "cases", "--steps", "2e4", *options, "--json"))
    given = vars(trainings[0])
    expected = {"method": "cases", "steps": 20000, "levels": 9, "trace_decay": 0.5, "a": False, "b": "x=y"}
    assert {name: given[name] for name in expected} == expected
    assert type(given["levels"]) is type(given["steps"]) is int


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "case"], "Did you mean 'cases'?"),
        (["--method", "cases", "--option", "level=9"], "Did you mean 'levels'?"),
        (["--option", "levels"], "NAME=VALUE"),
        (["--option", "seed=1"], "seed is not one of them"),
        (["--steps", "1.5"], "steps must be a whole number"),
    ],
)
def test_a_bad_method_or_option_is_explained(arguments, message):
    assert message in refusal(run("train", "car", *arguments))


@pytest.fixture
def experiments(monkeypatch):
    """Replaces the dual-control experiment, and lists the calls made to it."""
    calls = []

    def experiment(folder, seed):
        calls.append((folder, seed))
        print("working")
        return [
            {"name": "a|b", "cost": np.float64(1 / 3)},
            {"name": "c", "cost": np.nan, "held": np.int64(9)},
        ]

    monkeypatch.setattr("dualwire.reproduce._dual_control.run", experiment)
    return calls


def test_reproduce_prints_and_writes_its_table(experiments):
    result = run("reproduce", "dual-control", "--seed", 4)
    assert experiments == [(Path("dual-control"), 4)]
    table = Path("dual-control/results.md").read_text()
    assert table.splitlines() == [
        "| name | cost    | held |",
        "| ---- | ------- | ---- |",
        "| a\\|b | 0.33333 |      |",
        "| c    |         | 9    |",
    ]
    assert result.stdout.startswith(table)
    assert Path("dual-control/results.csv").read_text() == f"name,cost,held\na|b,{1 / 3},\nc,,9\n"


def test_reproduce_prints_strict_json(experiments):
    assert strict_json(run("reproduce", "dual-control", "-o", "new/folder", "--json")) == {
        "paper": "dual-control",
        "folder": "new/folder",
        "seed": 0,
        "results": [{"name": "a|b", "cost": 1 / 3}, {"name": "c", "cost": None, "held": 9}],
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dual"], "Known names: 'dual-control', 'wire-fitting'"),
        (["dual-control", "-o", "file"], "Cannot make the folder file"),
        (["dual-control", "-o", "file/inside"], "Cannot make the folder file/inside"),
        (["dual-control", "-o", "taken"], "results.csv: it is a folder"),
    ],
)
def test_reproduce_refuses_before_any_work(experiments, arguments, message):
    Path("file").touch()
    Path("taken/results.csv").mkdir(parents=True)
    assert message in refusal(run("reproduce", *arguments))
    assert experiments == []
    assert not Path("dual").exists()


@pytest.mark.parametrize(
    ("suffix", "start", "name"), [("", 1.0, "tank"), (":make", 1.0, "make"), (":fuller", 1.5, "fuller")]
)
def test_a_file_gives_a_plant_and_what_it_prints_stays_out_of_the_json(trainings, suffix, start, name):
    import_path = list(sys.path)
    result = run("train", f"{write_plant(Path('plants'))}{suffix}", "--json")
    assert strict_json(result)["file"] == f"{name}.safetensors"
    assert "declaring" in result.stderr
    assert trainings[0].plant.states["level"] == start
    assert sys.path == import_path


def test_each_file_imports_its_own_siblings(monkeypatch):
    def evaluate(controller, plant, episodes, seed):
        return SimpleNamespace(
            cost=plant.horizon - controller, stderr=0, failure_rate=0, violations={}, episodes=episodes
        )

    monkeypatch.setattr(dw, "load", lambda file, plant: plant.horizon)
    monkeypatch.setattr(dw, "evaluate", evaluate)
    old, new = write_plant(Path("old"), horizon=5), write_plant(Path("new"), horizon=8)
    assert strict_json(run("evaluate", old, "file", "--on", new, "--no-baselines", "--json"))["cost"] == 8 - 5


def test_the_default_output_never_overwrites(trainings):
    for name in ("car.safetensors", "car-2.safetensors"):
        Path(name).write_text("older")
    result = run("train", "car")
    assert result.stdout == "car: cost 1.5, 25% of episodes fail\nSaved to car-3.safetensors\n"
    assert "car.safetensors exists already" in result.stderr
    assert [Path(f"car{n}.safetensors").read_text() for n in ("", "-2", "-3")] == [
        "older",
        "older",
        "controller",
    ]


def test_a_named_output_is_overwritten_and_shown_as_plain_text(trainings):
    Path("[bold]car").write_text("older")
    assert "Saved to [bold]car" in run("train", "car", "-o", "[bold]car").stdout
    assert Path("[bold]car").read_text() == "controller"


@pytest.mark.parametrize(
    ("output", "message"),
    [("absent/file", "no folder"), (".", "is a folder"), ("tank.py", "own source"), ("link", "own source")],
)
def test_a_bad_output_is_refused_before_training(trainings, output, message):
    source = write_plant(Path())
    Path("link").symlink_to(source)
    assert message in refusal(run("train", source, "-o", output))
    assert trainings == []
    assert source.read_text() == SOURCE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "becon"], "Did you mean 'beacon'?"),
        (["train", "[red]plant.png"], "file.py:name, not '[red]plant.png'"),
        (["train", "absent.py"], "no file absent.py"),
        (["train", "tank.py:ful"], "Try tank.py:plant or tank.py:fuller"),
        (["train", "tank.py:HORIZON"], "type int"),
        (["train", "car", "--seed", "-1"], "--seed"),
        (["evaluate", "car", "absent"], "Cannot read absent"),
        (["evaluate", "car", "tank.py"], "not a saved controller"),
        (["evaluate", "car", "file", "--episodes", "0"], "--episodes"),
        (["evaluate", "car", "file", "--csv", "absent/runs.csv"], "no folder"),
        (["evaluate", "car", "constants.py", "--csv", "constants.py"], "the controller's own file"),
        (["report", "car", "absent"], "Cannot read absent"),
        (["report", "car", "file", "-o", "."], "is a folder"),
        (["report", "car", "file", "--on", "tank.py", "-o", "tank.py"], "own source"),
    ],
)
def test_bad_arguments_are_explained(trainings, arguments, message):
    write_plant(Path())
    assert message in refusal(run(*arguments))


@pytest.mark.parametrize("effort", ["0", "-1", "nan", "inf"])
def test_effort_must_be_positive_and_finite(effort):
    assert "effort" in refusal(run("train", "car", "--effort", effort))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\n1 / 0\n", "bad.py, line 2: ZeroDivisionError"),
        ("x = 1\nplant = (\n", "bad.py, line 2: SyntaxError"),
        ("import sys\nsys.exit(0)\n", "bad.py, line 2: SystemExit"),
        ("import sibling\n", "sibling.py, line 3: NameError"),
        ("import dualwire as dw\n\ndef plant():\n    dw.Uniform(2, 1)\n", "bad.py, line 4: Uniform needs"),
        ("def plant(size):\n    pass\n", "calling plant() with no arguments"),
        ("def plant():\n    pass\n", "returns a value of type NoneType"),
        ("", "does not define 'plant'"),
    ],
)
def test_a_mistake_in_the_file_is_located(source, message):
    Path("bad.py").write_text(source)
    Path("sibling.py").write_text("\n\nundefined\n")
    assert message in refusal(run("train", "bad.py", "--json"))


def test_failed_training_exits_1_and_saves_nothing(monkeypatch):
    def diverge(plant, **options):
        raise TrainingError("Training diverged.")

    monkeypatch.setattr(dw, "train", diverge)
    result = run("train", "car", "--json")
    assert (result.exit_code, result.stdout, result.stderr) == (1, "", "Error: Training diverged.\n")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("arguments", [[], ["-o", "car.safetensors"]])
def test_an_interrupted_training_saves_its_best_but_never_over_a_file(monkeypatch, arguments):
    def interrupted(plant, **options):
        raise dw.Interrupted(SimpleNamespace(save=lambda path: path.write_text("so far")))

    monkeypatch.setattr(dw, "train", interrupted)
    Path("car.safetensors").write_text("finished")
    result = run("train", "car", "--json", *arguments)
    assert (result.exit_code, result.stdout) == (130, "")
    assert "so far is in car-2.safetensors" in result.stderr
    assert [path.read_text() for path in sorted(Path().iterdir())] == ["so far", "finished"]


def test_a_training_interrupted_at_once_saves_nothing(monkeypatch):
    def interrupted(plant, **options):
        raise dw.Interrupted(None)

    monkeypatch.setattr(dw, "train", interrupted)
    result = run("train", "car")
    assert (result.exit_code, list(Path().iterdir())) == (130, [])
    assert "nothing is saved" in result.stderr


def test_a_trained_controller_scores_the_same_when_loaded(trained):
    report = strict_json(run("evaluate", trained.source, trained.file, "--episodes", 4, "--json"))
    assert report["episodes"] == 4
    assert report["cost"] == pytest.approx(trained.report["cost"], rel=1e-3)
    # Doing nothing costs 5, and the optimum is 55/34.
    assert 55 / 34 - 1e-3 < report["cost"] < 2.5
    lqg = report["baselines"]["lqg"]
    assert lqg["cost"] == pytest.approx(55 / 34, rel=1e-2)
    assert lqg["gap"] == pytest.approx(lqg["cost"] - report["cost"])
    assert "undertrained" in " ".join(report["verdict"]["reasons"])


def test_evaluate_prints_the_comparison_and_writes_the_trajectories(trained):
    result = run("evaluate", trained.source, trained.file, "--episodes", 4, "--csv", "runs.csv")
    rows = {line.split()[0] for line in result.stdout.splitlines() if line}
    assert rows >= {"controller", "fixed", "adaptive", "oracle"}
    frame = pandas.read_csv("runs.csv")
    assert len(frame) == 4 * 5
    assert frame.cost.to_numpy() == pytest.approx(frame["state.level"] ** 2 + frame["action.flow"] ** 2)


def test_report_works_without_unknowns_and_never_overwrites_by_default(trained):
    Path("tank.html").write_text("older")
    report = strict_json(run("report", trained.source, trained.file, "--episodes", 1, "--json"))
    assert (report["report"], Path("tank.html").read_text()) == ("tank-2.html", "older")
    page = Path("tank-2.html").read_text()
    assert "<h1>controller.safetensors on tank</h1>" in page
    assert report["verdict"]["headline"] in page
    assert "the filter has nothing to estimate" in page
    assert "there is no prior to widen" in page


def test_a_trained_controller_meets_another_plant_only_through_on(trained):
    fuller = f"{trained.source}:fuller"
    assert "states['level'] was 1.0 and is now 1.5" in refusal(run("evaluate", fuller, trained.file))
    arguments = trained.source, trained.file, "--on", fuller, "--no-baselines"
    report = strict_json(run("evaluate", *arguments, "--json"))
    assert "baselines" not in report
    assert report["cost"] > 1.5**2 * 55 / 34 - 1e-3
