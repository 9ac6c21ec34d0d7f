"""What the benchmarks share: results that are saved as they come, and trainings timed in a fresh process."""

import argparse
import json
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import dualwire as dw
from dualwire._model.simulator import Policy, Simulator


class Results:
    """A folder with one file for each result, so that a run goes on where the last one ended."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def known(self, key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)`, unless it has been saved under `key`."""
        path = self.folder / f"{key}.json"
        if path.exists():
            print(f"Reusing {path}. Delete it to measure again.", file=sys.stderr)
        else:
            path.write_text(json.dumps(function(*arguments), indent=1))
        return json.loads(path.read_text())

    def apart(self, key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """`known`, in a fresh process."""
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            return self.known(key, lambda: pool.submit(function, *arguments).result())


def parser(doc: str, names: Iterable[str] = (), seeds: int | None = 3) -> argparse.ArgumentParser:
    """The arguments that every benchmark takes."""
    made = argparse.ArgumentParser(description=doc.splitlines()[0])
    if names:
        made.add_argument("names", nargs="*", metavar="NAME", default=list(names), help=", ".join(names))
    made.add_argument("--seeds", type=int, default=seeds)
    made.add_argument("--results", type=lambda text: Results(Path(text)), default="benchmarks/results")
    return made


def measured[T](call: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, dict[str, float]]:
    """A call's result, with its seconds on the wall and of CPU, and the peak memory of this process."""
    start, used = time.perf_counter(), time.process_time()
    found = call(*arguments, **options)
    seconds, cpu = time.perf_counter() - start, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return found, {"seconds": seconds, "cpu": cpu, "gigabytes": peak / 1e9}


def timed_training(source: Any, **options: Any) -> tuple[dw.Controller, dict[str, float]]:
    """A controller, and what it took."""
    return measured(dw.train, source, progress=False, **options)


def gallery_controller(results: Results, name: str, seed: int) -> tuple[dw.Controller, dict[str, float]]:
    """The default controller of a gallery plant, trained once for all benchmarks, and what that took."""
    path = results.folder / f"{name} {seed}.safetensors"
    took = results.apart(f"training {name} {seed}", _train_and_save, name, seed, path)
    return dw.load(path, dw.gallery.PLANTS[name]()), took


def _train_and_save(name: str, seed: int, path: Path) -> dict[str, float]:
    controller, took = timed_training(dw.gallery.PLANTS[name](), seed=seed)
    controller.save(path)
    return took


def common_cost(simulator: Simulator, policy: Policy) -> float:
    """The mean cost on the 1,000 draws that every learner in the race meets."""
    return float(simulator.run(policy, 1000, 2027, simulator.model.plant.horizon, lambda *_: None).mean())


def heading(*titles: str) -> None:
    """Begin a Markdown table."""
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def each(values: Iterable[float], form: str) -> str:
    """One cell with a value for each seed."""
    return ", ".join(format(value, form) for value in values)
