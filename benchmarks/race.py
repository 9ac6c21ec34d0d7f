"""Cost against time, beside SBX's SAC and sb3-contrib's RecurrentPPO.

    python benchmarks/race.py [NAME ...] [--peers PEER ...] [--results FOLDER]

Every run has one core and a fresh process, and its clock is that process's CPU time. Each of our points is a
whole `dw.train` from a cold start, with a larger `effort` than the one before.
"""

import functools
import json
import os
import subprocess
import time
import venv
from pathlib import Path
from typing import Any

import numpy as np
from harness import Results, common_cost, gallery_controller, heading, parser, row
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

import dualwire as dw
from dualwire._trials.world import study

HERE = Path(__file__).parent
PLANTS = ("car", "unknown_gain", "beacon", "heaters", "quadrotor")
PEERS, EFFORTS = ("SAC", "RecurrentPPO"), (0.03, 0.1, 0.3, 1.0)


def one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


@functools.cache
def peers_python(results: Results) -> Path:
    """SBX needs an older JAX than dualwire asks for, so the peers have an environment of their own."""
    folder = results.folder / "peers"
    venv.create(folder, with_pip=True)
    subprocess.run(
        [folder / "bin/pip", "install", "-q", "-r", HERE / "requirements-learners.txt"], check=True
    )
    return folder / "bin/python"


def run_peer(results: Results, peer: str, name: str) -> dict[str, Any]:
    command = [peers_python(results), HERE / "peer_learners.py", peer, name]
    source = os.environ | {"PYTHONPATH": str(HERE.parent / "src")}
    return json.loads(subprocess.check_output(command, env=source, preexec_fn=one_core))


def cost_of(controller: dw.Controller) -> float:
    return common_cost(study(controller.plant).simulator, controller.predict)


def run_ours(name: str, effort: float) -> dict[str, float]:
    one_core()
    train, start = functools.partial(dw.train, progress=False), time.process_time()
    try:
        controller = train(dw.gallery.PLANTS[name](), effort=effort)
    except dw.TrainingError:
        return {"seconds": time.process_time() - start, "cost": np.inf}
    return {"seconds": time.process_time() - start, "cost": cost_of(controller)}


def run_default(results: Results, name: str) -> dict[str, float]:
    controller, took = gallery_controller(results, name, 0)
    return {"seconds": took["cpu"], "cost": cost_of(controller)}


def draw(curves: dict[str, dict[str, list[dict[str, float]]]], path: Path) -> None:
    figure = Figure((10, 5.6), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for axes, (name, runs) in zip(panels, curves.items(), strict=False):
        for who, points in runs.items():
            style = "o-" if who == "dualwire" else "-"
            axes.loglog(*([point[key] for point in points] for key in ("seconds", "cost")), style, label=who)
        best = runs["dualwire"][-1]["cost"]
        worst = max(run[len(run) // 2]["cost"] for run in runs.values())
        axes.set(title=name, xlabel="CPU seconds", ylabel="cost", xlim=(5, 700))
        axes.set_ylim(best * (best / worst) ** 0.1 / 1.02, 1.3 * worst)
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.yaxis.set_minor_formatter(FormatStrFormatter("%g") if worst < 4 * best else NullFormatter())
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center")
    figure.savefig(path, dpi=100)


def main() -> None:
    arguments = parser(__doc__, PLANTS, seeds=None)
    arguments.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    args, curves = arguments.parse_args(), {}
    results = args.results
    heading("plant", *args.peers, "our default", "the best peer got there in", "we did in", "times sooner")
    for name in args.names:
        peers = {
            peer: results.known(f"race {peer} {name}", run_peer, results, peer, name) for peer in args.peers
        }
        bests = [min(run["curve"], key=lambda point: point["cost"]) for run in peers.values()]
        goal, ours = min(bests, key=lambda point: point["cost"]), []
        default = results.known(f"race default {name}", run_default, results, name)
        for effort in EFFORTS:
            ours.append(
                default if effort == 1 else results.apart(f"race {name} {effort}", run_ours, name, effort)
            )
            if ours[-1]["cost"] <= goal["cost"]:
                seconds = ours[-1]["seconds"]
                reached = f"{seconds:.0f} s, at effort {effort:g}", f"{goal['seconds'] / seconds:.1f}"
                break
        else:
            reached = "not reached", ""
        costs = (f"{point['cost']:.4g}" for point in (*bests, default))
        row(f"`{name}`", *costs, f"{goal['seconds']:.0f} s", *reached)
        curves[name] = {peer: run["curve"] for peer, run in peers.items()} | {
            "dualwire": ours + [default] * (effort < 1)
        }
    print("\nThe peers ran with", ", ".join(map(" ".join, peers[args.peers[0]]["versions"].items())) + ".")
    draw(curves, HERE.parent / "docs" / "figures" / "race.png")


if __name__ == "__main__":
    main()
