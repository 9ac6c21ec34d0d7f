"""What each use imports, and the command's compilation cache. Each needs a process of its own."""

import ast
import json
import os
import pickle
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dualwire as dw
from dualwire.cli import app

NUMERIC = {"jax", "numpy", "scipy", "optax", "rich"}
UNNEEDED = {"pandas", "matplotlib", "jinja2", "onnx", "gymnasium", "pyarrow", "minari", "control", "ray"}
UNNEEDED |= {"scipy.signal", "scipy.stats", "scipy.optimize"}

TANK = """\
import dualwire as dw

plant = dw.Plant(
    states={"level": 1.0},
    actions={"flow": (-1.0, 1.0)},
    step=lambda x, u, p: {"level": x.level + u.flow},
    cost=lambda x, u, p: x.level**2 + u.flow**2,
    horizon=5,
    finite=True,
)
"""

# Runs the command, and then prints what it imported, and how JAX's cache was set and used.
WATCHED = """
import collections, json, sys
import jax.monitoring
from dualwire.cli import app

events = collections.Counter()
jax.monitoring.register_event_listener(lambda name, **_: events.update([name.rpartition("/")[2]]))
status = app(sys.argv[1:], standalone_mode=False)
cache = {"folder": jax.config.jax_compilation_cache_dir, "bound": jax.config.jax_compilation_cache_max_size}
print(json.dumps({"status": status, "modules": list(sys.modules), **cache, **events}))
"""


def python(*arguments, folder=None, **variables):
    others = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=others | variables)
    assert result.returncode == 0, result.stderr
    return result


def imported(*arguments):
    lines = python("-X", "importtime", *arguments).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def watched(folder, *arguments, **variables):
    result = python("-c", WATCHED, *arguments, folder=folder, **variables)
    return json.loads(result.stdout.splitlines()[-1]) | {"stderr": result.stderr}


COMMANDS = [command.name for command in app.registered_commands]


@pytest.mark.parametrize("arguments", ["--help", "--version", *(f"{name} --help" for name in COMMANDS)])
def test_help_imports_nothing_heavy(arguments):
    modules = imported("-m", "dualwire", *arguments.split())
    assert "typer" in modules
    assert not modules & (NUMERIC | UNNEEDED)


def test_help_is_whole_and_holds_no_python_notation():
    helps = {name: CliRunner().invoke(app, [*name.split(), "--help"]).stdout for name in ("", *COMMANDS)}
    assert "[OPTIONS] PLANT FILE\n" in helps["export"]
    assert "[OPTIONS] PLANT...\n" in helps["sweep"]
    assert "[default: 1000]" in helps["report"]
    assert "..." not in helps[""].partition("Commands:")[2]
    assert not any(mark in text for text in helps.values() for mark in ("{", "<", ">", "None"))


def test_the_package_and_its_errors_import_nothing_heavy():
    modules = imported("-c", "import dualwire as dw; dw.DualwireError, dir(dw)")
    assert "dualwire" in modules
    assert not modules & (NUMERIC | UNNEEDED)


def test_the_lazy_names_are_those_that_type_checkers_see():
    stub = ast.parse(Path(dw.__file__).with_suffix(".pyi").read_text())
    (listed,) = (ast.literal_eval(node.value) for node in stub.body if isinstance(node, ast.Assign))
    starred = {}
    exec("from dualwire import *", starred)
    assert set(listed) == set(starred) - {"__builtins__"} == {name for name in dir(dw) if name in dw.__all__}
    assert not hasattr(dw, "absent")


def test_any_name_may_be_the_first_that_is_used_and_none_changes_a_setting():
    code = """
import os, sys, jax, dualwire
before = dict(jax.config.values), dict(os.environ)
for name in sys.argv[1:]:
    for module in [module for module in sys.modules if module.partition(".")[0] == "dualwire"]:
        del sys.modules[module]
    getattr(__import__("dualwire"), name)
    print(name)
assert (dict(jax.config.values), dict(os.environ)) == before
"""
    one_of_each_module = {getattr(getattr(dw, name), "__module__", name): name for name in dw.__all__}
    names = list(one_of_each_module.values())
    assert python("-c", code, *names).stdout.split() == names


def test_errors_can_be_pickled():
    copy = pickle.loads(pickle.dumps(dw.UnknownName("No such state.")))
    assert (type(copy), str(copy)) == (dw.UnknownName, "No such state.")


@pytest.fixture(scope="module")
def trainings(tmp_path_factory):
    """The same training twice, from an empty cache."""
    folder = tmp_path_factory.mktemp("twice")
    (folder / "tank.py").write_text(TANK)
    arguments = "train", "tank.py", "--effort", 0.02
    return folder, *(watched(folder, *arguments, DUALWIRE_CACHE="cache") for _ in range(2))


def test_training_imports_only_what_it_needs(trainings):
    _, first, _ = trainings
    assert first["status"] is None
    assert not set(first["modules"]) & (UNNEEDED | {"dualwire._identify", "dualwire._export"})


def test_a_second_training_compiles_nothing_and_gives_the_same_controller(trainings):
    folder, first, second = trainings
    assert first["cache_misses"] > 0
    assert second["cache_hits"] == second["compile_requests_use_cache"] >= first["cache_misses"]
    assert (folder / "tank.safetensors").read_bytes() == (folder / "tank-2.safetensors").read_bytes()
    ours = ("Trained", "tank.safetensors exists")
    assert [line for line in second["stderr"].splitlines() if not line.startswith(ours)] == []


def test_the_cache_is_bounded_and_the_users_own(trainings):
    folder, first, _ = trainings
    assert Path(first["folder"]).samefile(folder / "cache" / "compiled")
    assert stat.S_IMODE(Path(first["folder"]).stat().st_mode) == 0o700
    assert first["bound"] > 0


def test_the_users_own_cache_for_jax_wins(tmp_path):
    run = watched(tmp_path, "train", "absent.py", DUALWIRE_CACHE="ours", JAX_COMPILATION_CACHE_DIR="theirs")
    assert (run["folder"], run["bound"]) == ("theirs", -1)
    assert not (tmp_path / "ours").exists()


def test_a_cache_that_cannot_be_written_costs_one_line(tmp_path):
    (tmp_path / "file").touch()
    run = watched(tmp_path, "train", "absent.py", DUALWIRE_CACHE="file/cache")
    notice, error = run["stderr"].splitlines()
    assert "Set DUALWIRE_CACHE" in notice
    assert (run["folder"], error) == (None, "Error: There is no file absent.py.")
