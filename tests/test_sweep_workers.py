"""Real trainings by the command: on local processes, on a Ray cluster of two nodes, and with Ctrl-C."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import dualwire as dw
from dualwire._sweep.job import CONFIRMING_DRAWS
from dualwire.cli.resolve import resolve

# One sibling is imported at the top, and one only when the plant is called.
FILES = {
    "tank.py": """
import dualwire as dw
from physics import step

plant = dw.Plant(
    states={"level": dw.Uniform(0.5, 1.5)},
    actions={"flow": (-1.0, 1.0)},
    step=step,
    cost=lambda x, u, p: x.level**2 + u.flow**2,
    horizon=5,
    finite=True,
)
""",
    "physics.py": """
def step(x, u, p):
    import witness

    witness.mark()
    return x.level + u.flow
""",
    "witness.py": """
import os
import pathlib

def mark():
    print("called")
    pathlib.Path(os.environ["MARKS"], f"{os.getppid()}-{os.getpid()}").touch()
""",
}
SWEEP = "sweep", "plant/tank.py", "--seeds", 2, "--effort", 0.02, "--episodes", 50, "--json"


def prepare(folder, patch):
    """Each process that calls the plant leaves a file in `marks`, named after its parent and itself."""
    for name in ("plant", "marks"):
        (folder / name).mkdir()
    for name, source in FILES.items():
        (folder / "plant" / name).write_text(source)
    patch.setenv("MARKS", str(folder / "marks"))


def children(folder, parent):
    return [int(mark.name.partition("-")[2]) for mark in (folder / "marks").glob(f"{parent}-*")]


@contextmanager
def command(folder, *arguments):
    """The command in a process group of its own, as a shell would start it."""
    # A test run in the background ignores Ctrl-C, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        [sys.executable, "-m", "dualwire", *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finish(process):
    """It returns only when the workers, which share the pipes, have ended too."""
    stdout, stderr = process.communicate(timeout=300)
    assert "Traceback" not in stderr
    return SimpleNamespace(status=process.returncode, stdout=stdout, stderr=stderr)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A local sweep that is interrupted after its first run, and then resumed."""
    folder = tmp_path_factory.mktemp("local")
    with pytest.MonkeyPatch.context() as patch:
        prepare(folder, patch)
        with command(folder, *SWEEP, "--workers", 1) as process:
            wait_until((folder / "sweep/tank/seed-0.safetensors").exists, process)
            os.killpg(process.pid, signal.SIGINT)
            interrupted = finish(process)
        with command(folder, *SWEEP, "--workers", 2) as process:
            resumed = finish(process)
        assert resumed.status == 0, resumed.stderr
        yield SimpleNamespace(folder=folder, interrupted=interrupted, result=json.loads(resumed.stdout))


def test_ctrl_c_keeps_the_finished_run_and_the_same_command_goes_on(local):
    assert (local.interrupted.status, local.interrupted.stdout) == (130, "")
    assert "Finished runs are kept in sweep" in local.interrupted.stderr
    assert [run["resumed"] for run in local.result["runs"]] == [True, False]


def test_the_winner_is_a_saved_controller_whose_cost_can_be_checked(local):
    best, runs = local.result["best"], local.result["runs"]
    assert runs[0]["cost"] != runs[1]["cost"]
    assert best["seed"] == min(runs, key=lambda run: run["cost"])["seed"]
    assert best["cost"] != runs[best["seed"]]["cost"]
    with resolve(str(local.folder / "plant/tank.py")) as found:
        controller = dw.load(local.folder / best["file"], found.plant)
        assert dw.evaluate(controller, found.plant, 50, CONFIRMING_DRAWS).cost == pytest.approx(best["cost"])
    del sys.modules["witness"]


@pytest.mark.parametrize("victim", ["worker", "sweep"])
def test_nothing_is_left_running_when_a_process_is_killed(tmp_path, monkeypatch, victim):
    prepare(tmp_path, monkeypatch)
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # A sweep that is killed cannot tidy up.
    with command(tmp_path, *SWEEP, "--workers", 1, "--effort", 100) as process:
        wait_until(lambda: children(tmp_path, process.pid), process)
        os.kill(process.pid if victim == "sweep" else children(tmp_path, process.pid)[0], signal.SIGKILL)
        ended = finish(process)
    assert ended.status == (-signal.SIGKILL if victim == "sweep" else 1)
    assert ("A worker died" in ended.stderr) == (victim == "worker")


def test_ctrl_c_in_train_saves_the_best_so_far(tmp_path, monkeypatch):
    prepare(tmp_path, monkeypatch)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")  # so that the progress bar is drawn
    monkeypatch.setenv("TERM", "xterm")
    (tmp_path / "tank.safetensors").write_text("finished")
    with command(tmp_path, "train", "plant/tank.py", "--effort", 3) as process:
        shown = ""
        while not re.search(r"Training: cost.* [1-9]\d?%", shown):
            more = os.read(process.stderr.fileno(), 4096)
            assert more, shown
            shown += more.decode(errors="ignore")
        os.killpg(process.pid, signal.SIGINT)
        ended = finish(process)
    assert (ended.status, ended.stdout) == (130, "")
    assert "so far is in tank-2.safetensors" in ended.stderr
    assert (tmp_path / "tank.safetensors").read_text() == "finished"
    with resolve(str(tmp_path / "plant/tank.py")) as found:
        assert dw.load(tmp_path / "tank-2.safetensors", found.plant).step([1.0]) < 0
    del sys.modules["witness"]


@contextmanager
def two_nodes(patch):
    """A Ray cluster that stays on the loopback interface, and writes only in a folder of its own."""
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as scratch:
        patch.setenv("RAY_TMPDIR", scratch)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        # Otherwise Ray swaps 127.0.0.1 for the machine's outward address, on Linux too.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        from ray.cluster_utils import Cluster

        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # Even with the dashboard and usage statistics off, this server would ask which cloud it is in.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        node = {"num_cpus": 2, "node_ip_address": "127.0.0.1", "resources": {"TPU": 0}}
        checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        config = {**checks, "enable_worker_prestart": False, "prestart_worker_first_driver": False}
        cluster = Cluster()
        try:
            cluster.add_node(**node, include_dashboard=False, no_monitor=True, _system_config=config)
            yield cluster, cluster.add_node(**node)
        finally:
            cluster.shutdown()


def test_a_ray_cluster_that_loses_a_node_gives_the_local_result(local, tmp_path, monkeypatch):
    prepare(tmp_path, monkeypatch)
    with two_nodes(monkeypatch) as (cluster, second):
        raylet = second.all_processes["raylet"][0].process.pid
        with command(tmp_path, *SWEEP, "--ray", cluster.address) as process:
            # The workers never see the plant's files.
            wait_until((tmp_path / "sweep").exists, process)
            shutil.rmtree(tmp_path / "plant")
            wait_until(lambda: children(tmp_path, raylet), process)
            cluster.remove_node(second, allow_graceful=False)
            assert len(list(tmp_path.glob("sweep/tank/seed-*"))) < 2
            ended = finish(process)
    assert ended.status == 0, ended.stderr

    result = json.loads(ended.stdout)
    pairs = zip([*result["runs"], result["best"]], [*local.result["runs"], local.result["best"]], strict=True)
    for remote, here in pairs:
        assert remote == here | {"resumed": False}
        assert Path(tmp_path, remote["file"]).read_bytes() == Path(local.folder, here["file"]).read_bytes()
