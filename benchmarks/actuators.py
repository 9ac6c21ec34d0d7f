"""The reason for wires: time per decision and cost against the number of actuators, for a grid and for wires.

    python benchmarks/actuators.py [METHOD ...] [--seeds 1] [--results FOLDER]

The plant is a ring of lags, in which each actuator also pushes its neighbour. Its optimum is LQR's.
"""

import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from harness import each, heading, parser, row, timed_training
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import dualwire as dw

COUNTS, HORIZON, POLE = (1, 2, 4, 8, 16), 20, 0.9
LEVELS = {1: 25, 2: 25, 4: 5, 8: 2}
"""The grid's values for each action. At 16 actuators, even two values make too many candidates."""
LABELS = {"cases": "grid (cases)", "advantage-wires": "advantage wires", "wires": "wires (default)"}


def levers(count: int) -> np.ndarray:
    return 0.3 * np.eye(count) + 0.1 * np.roll(np.eye(count), 1, axis=1)


def ring(count: int) -> dw.Plant:
    return dw.Plant(
        states={f"x{i}": dw.Uniform(-1.0, 1.0) for i in range(count)},
        actions={f"u{i}": (-1.0, 1.0) for i in range(count)},
        step=lambda x, u, p: POLE * jnp.asarray(x) + levers(count) @ jnp.asarray(u),
        cost=lambda x, u, p: jnp.mean(jnp.asarray(x) ** 2 + jnp.asarray(u) ** 2),
        horizon=HORIZON,
    )


def ring_optimum(plant: dw.Plant, found: dw.Evaluation) -> float:
    """LQR's mean cost from the same starts."""
    count = len(plant.actions)
    b, value, eye = levers(count), np.zeros((count, count)), np.eye(count)
    for _ in range(HORIZON):
        value = eye + POLE**2 * value @ (eye - b @ np.linalg.solve(eye + b.T @ value @ b, b.T @ value))
    starts = np.array([states[:, 0] for states in found.trajectories.states.values()])
    return float((starts * (value @ starts)).mean())


def train(method: str, count: int, seed: int, path: Path) -> dict[str, float]:
    """Save a controller, and give its cost over the optimum."""
    options = {"levels": LEVELS[count]} if method == "cases" else {}
    controller, took = timed_training(ring(count), method=method, seed=seed, **options)
    controller.save(path)
    found = dw.evaluate(controller, controller.plant)
    return {"ratio": found.cost / ring_optimum(controller.plant, found), **took}


def microseconds(controller: dw.Controller) -> float:
    """The median time of `step`."""
    times = []
    for reading in np.random.default_rng(0).uniform(-1, 1, (1000, len(controller.plant.readings))):
        controller.reset()
        start = time.perf_counter()
        controller.step(reading)
        times.append(time.perf_counter() - start)
    return 1e6 * float(np.median(times))


def plot(curves: dict[str, list[tuple[int, float, float]]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2)
    for column, (axes, label) in enumerate(
        zip(panels, ("time per decision (µs)", "cost / optimum"), strict=True), 1
    ):
        for method, points in curves.items():
            axes.loglog(*np.transpose(points)[[0, column]], "o-", label=LABELS[method])
        for point in curves.get("cases", []):
            size = f"{LEVELS[point[0]]}$^{{{point[0]}}}$"
            axes.annotate(size, (point[0], point[column]), (0, 6), textcoords="offset points", ha="center")
        axes.set(xlabel="actuators", ylabel=label, ymargin=0.15)
        axes.set_xticks(COUNTS, map(str, COUNTS))
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter("")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    args, curves = parser(__doc__, LABELS, seeds=1).parse_args(), {}
    heading("method", "actuators", "cost / optimum", "µs per decision")
    for method in args.names:
        for count in LEVELS if method == "cases" else COUNTS:
            ratios = []
            for seed in range(args.seeds):
                path = args.results.folder / f"ring {method} {count} {seed}.safetensors"
                ratios.append(args.results.apart(path.stem, train, method, count, seed, path)["ratio"])
            speed = microseconds(dw.load(path, ring(count)))
            curves.setdefault(method, []).append((count, speed, np.mean(ratios)))
            row(method, count, each(ratios, ".3f"), f"{speed:.0f}")
    plot(curves, args.results.folder / "actuators.png")


if __name__ == "__main__":
    main()
