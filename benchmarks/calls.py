"""The time of every public call and command, on a small and a large input from `rooms.py`.

    python benchmarks/calls.py [library | methods | commands ...] [--results FOLDER]

Each group of calls runs once, in order, in a fresh process with an empty cache. So a call's time includes
what it compiles, but not what an earlier one did. The clock is the CPU time of all threads and children.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rooms
from harness import heading, parser, row

import dualwire as dw
from dualwire._methods import METHODS

SIZES = ("small", "large")
STEPS, REPEATS, BRIEF = 4096, 1000, 0.1
LOG_ROWS = {"small": 100_000, "large": 1_000_000}
RUN_ROWS = {"small": 200, "large": 2000}
BATCH = {"small": 100, "large": 10_000}
EPISODES = {"small": 1000, "large": 10_000}


def _used() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Clock(dict[str, float]):
    """The CPU seconds of each call, by name."""

    def __call__[T](self, name: str, call: Callable[..., T], *args: Any, **options: Any) -> T:
        start = _used()
        found = call(*args, **options)
        self[name] = _used() - start
        print(name, self[name], file=sys.stderr)
        return found

    def repeated(self, name: str, call: Callable[[], Any], count: int = REPEATS) -> None:
        call()
        self(name, lambda: [call() for _ in range(count)])
        self[name] /= count


def logged(plant: dw.Plant, rows: int) -> pd.DataFrame:
    """One run under random actions."""
    env, rng = dw.to_gym(plant), np.random.default_rng(0)
    seen, found = env.reset(seed=0)[0], []
    for action in rng.uniform(0, 1.5, (rows, len(plant.actions))):
        after, reward, *_ = env.step(action)
        found.append([*seen, *action, -reward])
        seen = after
    return pd.DataFrame(found, columns=[*plant.readings, *plant.actions, "cost"])


def read(plant: dw.Plant, source: Any) -> dw.Log:
    return dw.read_log(source, list(plant.readings), dict(plant.actions), "cost")


def library(size: str, folder: Path, clock: Clock) -> None:
    clock("`import dualwire`", subprocess.run, [sys.executable, "-c", "import dualwire"], check=True)
    clock(
        "and with JAX, as `dw.train` needs",
        subprocess.run,
        [sys.executable, "-c", "from dualwire import train"],
    )
    plant = clock("`dw.Plant`", getattr(rooms, size))
    controller = clock("`train`", dw.train, plant, progress=False)
    reading, batch = np.full(len(plant.readings), 20.0), np.full((BATCH[size], len(plant.readings)), 20.0)
    clock.repeated("`step`", lambda: controller.step(reading))
    clock.repeated("`predict` of 100; 10,000 rows", lambda: controller.predict(batch), 10)
    clock("`save`", controller.save, folder / "saved")
    clock("`load`", dw.load, folder / "saved", plant)
    clock("`evaluate` of 1,000; 10,000 episodes", dw.evaluate, controller, plant, EPISODES[size])
    clock("`compare`, which trains the baselines", dw.compare, controller, plant, progress=False)
    clock("`report`", dw.report, controller, plant, folder / "report.html", progress=False)
    clock("`export_c`", dw.export_c, controller, folder / "c")
    clock("`export_onnx`", dw.export_onnx, controller, folder / "model.onnx")
    clock("`shrink` to width 16", dw.shrink, controller, 16, progress=False)
    clock("`to_control`", dw.to_control, controller)
    env, action = clock("`to_gym`", dw.to_gym, plant), np.ones(len(plant.actions))
    env.reset(seed=0)
    clock.repeated("its `step`", lambda: env.step(action))
    run = logged(plant, RUN_ROWS[size])
    clock("`identify` of 200; 2,000 rows", dw.identify, plant, run)
    pd.concat([run.round(6)] * (LOG_ROWS[size] // len(run))).to_csv(folder / "log.csv", index=False)
    clock("`read_log` of 10⁵; 10⁶ rows", read, plant, folder / "log.csv")


def methods(size: str, _: Path, clock: Clock) -> None:
    plant = getattr(rooms, size)()
    sources = {
        "a plant": plant,
        "an environment": dw.to_gym(plant),
        "a log": read(plant, logged(plant, STEPS)),
    }
    for method in METHODS:
        for kind, source in sources.items():
            options = {"method": method, "steps": STEPS, "effort": BRIEF, "progress": False}
            options |= {"levels": 9} if method == "cases" else {}
            clock(f"`train`, `{method}` on {kind}", _brief_training, source, options)


def _brief_training(source: Any, options: dict[str, Any]) -> None:
    """So little experience may give a controller that the closing check refuses. That takes as long."""
    try:
        dw.train(source, **options)
    except dw.TrainingError as error:
        print(error, file=sys.stderr)


def commands(size: str, folder: Path, clock: Clock) -> None:
    def command(name: str, *words: object) -> None:
        line = [sys.executable, "-m", "dualwire", *map(str, words)]
        clock(
            f"`dualwire {words[0]}`{name}", subprocess.run, line, cwd=folder, capture_output=True, check=True
        )

    plant = f"{rooms.__file__}:{size}"
    logged(getattr(rooms, size)(), RUN_ROWS[size]).to_csv(folder / "run.csv", index=False)
    command("", "--help")
    command("", "gallery")
    command(f" at effort {BRIEF}", "train", plant, "--effort", BRIEF, "-o", "saved")
    command(" again, with another bound", "train", f"{plant}_changed", "--effort", BRIEF, "-o", "changed")
    command(" of two seeds, likewise", "sweep", plant, "--seeds", 2, "--effort", BRIEF)
    command("", "evaluate", plant, "saved")
    command(" to C", "export", plant, "saved", "--c", "c")
    command("", "identify", plant, "run.csv")


GROUPS = {group.__name__: group for group in (library, methods, commands)}


def measure(group: str, size: str) -> dict[str, float]:
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        os.environ["DUALWIRE_CACHE"] = folder
        GROUPS[group](size, Path(folder), clock)
    return dict(clock)


def shown(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.2g}'):g} {unit}"


def main() -> None:
    args = parser(__doc__, GROUPS, seeds=None).parse_args()
    heading("call", *SIZES)
    for group in args.names:
        small, large = (args.results.apart(f"calls {group} {size}", measure, group, size) for size in SIZES)
        for name in small:
            row(name, shown(small[name]), shown(large[name]))


if __name__ == "__main__":
    main()
