"""The default controller beside do-mpc, on the same draws of the tanks and the bioreactor.

    python benchmarks/mpc.py [NAME ...] [--seeds 3] [--all] [--results FOLDER]

do-mpc gets its estimates from our filter. Without --all, it runs only in its cheapest form that meets `risk`.
It needs the packages in benchmarks/requirements.txt.
"""

import copy
import time
from typing import Any

import numpy as np
from harness import each, gallery_controller, heading, parser, row
from peer_mpc import TASKS, Mpc

import dualwire as dw
from dualwire._model.simulator import Decision, Policy
from dualwire._trials.results import standard_error
from dualwire._trials.world import study

EPISODES = {"tanks": 64, "bioreactor": 9}
"""Draws are stratified, so nine episodes meet each of the bioreactor's nine cases once."""
PEERS = {
    "do-mpc, robust": (True, 0.0),
    "do-mpc on the estimate": (False, 0.0),
    "do-mpc on the estimate, 2 sd inside the bound": (False, 2.0),
}
BEST = {"tanks": list(PEERS)[2], "bioreactor": list(PEERS)[1]}


def score(plant: dw.Plant, policy: Policy, episodes: int) -> dict[str, Any]:
    """Each episode's cost, and how often and how far the constraints are broken."""
    values = []

    def watch(_: int, now: Decision) -> None:
        values.append(now.constraints)

    costs = study(plant).simulator.run(policy, episodes, 0, plant.horizon, watch)
    broken = np.mean(np.array(values) > 0, axis=(0, 2)).max()
    return {"costs": costs.tolist(), "broken": broken, "farthest": max(np.max(values), 0.0)}


def score_peer(name: str, controller: dw.Controller, peer: str) -> dict[str, Any]:
    plant, times = controller.plant, []
    pairs = [(copy.copy(controller), Mpc(plant, TASKS[name], *PEERS[peer])) for _ in range(EPISODES[name])]

    def policy(readings: np.ndarray, last: Any) -> tuple[np.ndarray, Any]:
        actions = []
        for index, (observer, mpc) in enumerate(pairs):
            observer.step(readings[index], applied=None if last is None else last[index])
            belief, start = dict(observer.belief), time.perf_counter()
            actions.append(mpc.step(belief, readings[index, len(plant.readings) :]))
            times.append(time.perf_counter() - start)
        return np.array(actions), actions

    return score(plant, policy, len(pairs)) | {"milliseconds": 1e3 * np.median(times)}


def main() -> None:
    arguments = parser(__doc__, TASKS)
    arguments.add_argument("--all", action="store_true")
    args = arguments.parse_args()
    heading("plant", "controller", "cost", "ours less this", "broken on", "farthest")
    for name in args.names:
        controllers = [gallery_controller(args.results, name, seed)[0] for seed in range(args.seeds)]
        ours = [score(one.plant, one.predict, EPISODES[name]) for one in controllers]
        row(
            name,
            "dualwire, by seed",
            each((np.mean(one["costs"]) for one in ours), ".2f"),
            "",
            each((one["broken"] for one in ours), ".2%"),
            each((one["farthest"] for one in ours), ".2g"),
        )
        for peer in PEERS if args.all else [BEST[name]]:
            if name == "bioreactor" and PEERS[peer][1]:
                continue  # Its states are read exactly.
            found = args.results.known(f"{name} {peer}", score_peer, name, controllers[0], peer)
            gap = np.mean([one["costs"] for one in ours], axis=0) - found["costs"]
            error = f" ± {standard_error(gap):.2f}" if name == "tanks" else ""
            breaches = f"{found['broken']:.2%}", f"{found['farthest']:.2g}"
            row(name, peer, f"{np.mean(found['costs']):.2f}", f"{gap.mean():.2f}{error}", *breaches)


if __name__ == "__main__":
    main()
