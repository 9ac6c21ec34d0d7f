"""The exported controllers: their agreement with Python, their size on a Cortex-M4F, and their speed.

    python benchmarks/export.py [agreement | chip | speed ...] [--plants NAME ...] [--results FOLDER]

It needs gcc, arm-none-eabi-gcc and qemu-system-arm, and for the speed, benchmarks/requirements.txt.
"""

import copy
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import each, gallery_controller, heading, parser, row

import dualwire as dw
from dualwire._trials.world import study

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from targets import Native, Runtime, on_cortex, run, sanitized_selftest

RECORDED, DRAWS, TIMED = 8, 24, 7
"""The episodes that are replayed, that are run for the cost, and that are timed."""
MORE_DRAWS = {"tanks": 200}
"""A rare episode in which the tank keeps overflowing is chaotic, and would outweigh a few draws."""
GAPS, OVERRIDES, TIE = 0.05, 0.05, 1e-4
REPEATS = 20
TIMER = r"""
#include <stdio.h>
#include <time.h>
#include "controller.h"
int main(int count, char **words) {
    static float readings[EPISODES][HORIZON][CONTROLLER_READINGS], action[CONTROLLER_ACTIONS];
    static double seconds[REPEATS][EPISODES][HORIZON];
    static controller_state state;
    struct timespec start, end;
    if (!fread(readings, sizeof readings, 1, fopen(words[1], "rb"))) return 1;
    for (int r = 0; r < REPEATS; ++r) for (int e = 0; e < EPISODES; ++e) {
        controller_reset(&state);
        for (int t = 0; t < HORIZON; ++t) {
            clock_gettime(CLOCK_MONOTONIC, &start);
            controller_step(&state, readings[e][t], NULL, action);
            clock_gettime(CLOCK_MONOTONIC, &end);
            seconds[r][e][t] = (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
        }
    }
    return !fwrite(seconds, sizeof seconds, 1, fopen(words[2], "wb"));
}
"""


def closed_loop(simulator: Any, episodes: int, start: Callable[[], Callable[..., Any]]) -> float:
    """The mean cost, with a new function from reading to action for each episode."""
    steps = [start() for _ in range(episodes)]

    def policy(readings: np.ndarray, _: None) -> tuple[np.ndarray, None]:
        return np.array([step(reading) for step, reading in zip(steps, readings, strict=True)], float), None

    return simulator.run(policy, episodes, 0, simulator.model.plant.horizon, lambda *_: None).mean()


def replay(controller: dw.Controller, simulator: Any, targets: list[Any], told: bool) -> dict[str, Any]:
    """Python drives the plant through gaps and overrides, and each export reads along.

    Unless it is `told` every action that the plant got, an export takes its own rounded ones as applied.
    """
    low, high, sensors = simulator.model.low, simulator.model.high, len(controller.plant.readings)
    rng, errors, ties = np.random.default_rng(0), [], []

    def start() -> Callable[..., Any]:
        python, steps, applied = copy.copy(controller), [target.start() for target in targets], None

        def step(reading: np.ndarray) -> np.ndarray:
            nonlocal applied
            reading = reading.astype(np.float32)
            reading[:sensors][rng.random(sensors) < GAPS] = np.nan
            action = python.step(reading, applied)
            found = np.array([one(reading, applied)["action"] for one in steps])
            error, tied = (abs(found - action) / (high - low)).max(axis=1), False
            if error.max() > 1e-3:
                ranks = python._agent.offer(python._learned, python._memory).rank[0]
                tied = bool(np.diff(np.sort(ranks))[0] < TIE * abs(ranks).max())
            ties.append(tied)
            errors.append(0 * error if tied else error)
            if overridden := rng.random() < OVERRIDES:
                action = 0.8 * action + 0.2 * rng.uniform(low, high)
            applied = action.astype(np.float32) if told or overridden or tied else None
            return action

        return step

    closed_loop(simulator, RECORDED, start)
    return {"errors": np.max(errors, axis=0).tolist(), "ties": sum(ties), "decisions": len(ties)}


def agreement(controller: dw.Controller, folder: Path, name: str) -> dict[str, Any]:
    footprint, simulator = dw.export_c(controller, folder), study(controller.plant).simulator
    dw.export_onnx(controller, folder / "model.onnx")
    sanitized_selftest(folder)
    targets = [Native(folder, "-O3"), Runtime(folder / "model.onnx")]

    def alone(target: Any) -> Callable[..., Any]:
        step = target.start()
        return lambda reading: step(reading)["action"]

    draws = MORE_DRAWS.get(name, DRAWS)
    cost = closed_loop(simulator, draws, lambda: copy.copy(controller).step)
    return {
        "told": replay(controller, simulator, targets, True),
        "untold": replay(controller, simulator, targets, False),
        "costs": [closed_loop(simulator, draws, partial(alone, one)) / cost - 1 for one in targets],
        "stated": {"flash": footprint.flash, "ram": footprint.ram},
        **on_cortex(folder),
    }


def chip(controller: dw.Controller, folder: Path, _: str) -> dict[str, Any]:
    shrunk = dw.shrink(controller, progress=False)
    dw.export_c(shrunk.controller, folder)
    return {"report": str(shrunk), **on_cortex(folder)}


def speed(controller: dw.Controller, folder: Path, name: str) -> dict[str, list[float]]:
    """The median and the 99.9th percentile of each contender's seconds per decision."""
    from peer_mpc import TASKS, Mpc

    plant, times = controller.plant, {"do-mpc": []}

    def peer() -> Callable[..., Any]:
        observer, mpc, last = copy.copy(controller), Mpc(plant, TASKS[name], False, 0.0), [None]

        def step(reading: np.ndarray) -> np.ndarray:
            observer.step(reading, last[0])
            belief, start = dict(observer.belief), time.perf_counter()
            last[0] = mpc.step(belief, reading[len(plant.readings) :])
            times["do-mpc"].append(time.perf_counter() - start)
            return last[0]

        return step

    closed_loop(study(plant).simulator, TIMED, peer)
    found = dw.evaluate(controller, plant, TIMED).trajectories
    readings = np.stack([*found.readings.values(), *found.setpoints.values()], axis=-1)

    dw.export_c(controller, folder)
    (folder / "timer.c").write_text(TIMER)
    readings.astype(np.float32).tofile(folder / "readings")
    sizes = f"-DEPISODES={TIMED}", f"-DHORIZON={plant.horizon}", f"-DREPEATS={REPEATS}"
    for level in ("-O2", "-O3"):
        run("gcc", level, *sizes, "timer.c", "controller.c", "-lm", "-o", "timer", folder=folder)
        run("./timer", "readings", "seconds", folder=folder)
        times[f"C, {level}"] = np.fromfile(folder / "seconds")

    taken = np.zeros((REPEATS * TIMED, plant.horizon))
    for episode, seconds in enumerate(taken):
        controller.reset()
        for t, reading in enumerate(readings[episode % TIMED]):
            start = time.perf_counter()
            controller.step(reading)
            seconds[t] = time.perf_counter() - start
    times |= {"`step`": taken, "`step`, first after `reset`": taken[:, 0]}
    return {who: np.quantile(seconds, [0.5, 0.999]).tolist() for who, seconds in times.items()}


def main() -> None:
    arguments = parser(__doc__, ("agreement", "chip", "speed"))
    arguments.add_argument("--plants", nargs="+", default=list(dw.gallery.PLANTS), metavar="NAME")
    args = arguments.parse_args()

    def measure(function: Callable[..., Any], name: str) -> Any:
        def found() -> Any:
            with tempfile.TemporaryDirectory() as folder:
                return function(gallery_controller(args.results, name, 0)[0], Path(folder), name)

        return args.results.known(f"export {function.__name__} {name}", found)

    def sizes(found: dict[str, Any]) -> str:
        return f"{found['flash'] / 1024:.0f}, {found['ram'] / 1024:.1f}"

    if "agreement" in args.names:
        heading("plant", "action, told", "action, untold", "ties", "cost", "KB of flash, RAM", "as stated")
        for name in args.plants:
            found = measure(agreement, name)
            runs = found["told"], found["untold"]
            errors = (each(one["errors"], ".1e") for one in runs)
            ties = "{} in {:,}".format(*(sum(one[key] for one in runs) for key in ("ties", "decisions")))
            row(
                name, *errors, ties, each(np.abs(found["costs"]), ".0e"), sizes(found), sizes(found["stated"])
            )
    if "chip" in args.names:
        heading("plant, at width 32", "KB of flash, RAM", "against the default")
        found = measure(chip, "heaters")
        row("heaters", sizes(found), found["report"])
    if "speed" in args.names:
        heading("plant", "decision by", "median, µs", "99.9th percentile, µs", "do-mpc's median over this")
        for name in (name for name in ("tanks", "bioreactor") if name in args.plants):
            found = measure(speed, name)
            for who, (median, rare) in found.items():
                row(
                    name,
                    who,
                    f"{1e6 * median:,.1f}",
                    f"{1e6 * rare:,.0f}",
                    f"{found['do-mpc'][0] / median:,.0f}",
                )


if __name__ == "__main__":
    main()
