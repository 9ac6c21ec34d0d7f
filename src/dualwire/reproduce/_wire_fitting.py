"""Baird and Klopf, "Reinforcement Learning with High-Dimensional, Continuous Actions" (1993)."""

import collections
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.colours import COLOURS
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._methods.memory_learner import Run
from dualwire._methods.memory_q import MemoryQ
from dualwire._methods.memory_wires import configure
from dualwire._trials.world import Situation, World, study
from dualwire.gallery import cart_pole
from dualwire.reproduce._output import GREY, Table, announce, figure, write_table
from dualwire.reproduce._wire_shapes import figure_1, figure_3

_LEARNING = 60.0
"""The simulated seconds of random forces."""
VARIANTS: dict[str, tuple[float | None, dict[str, Any]]] = {
    "endless track": (None, {}),
    "no decorrelation": (None, {"decorrelate": False}),
    "no sweeps": (None, {"sweeps": 0, "every": 10}),
    "finite track": (2.4, {}),
}
"""The track, and the options that differ from the method's defaults."""


class Outcome(NamedTuple):
    """One variant. The first axis is the seed."""

    q: MemoryQ
    runs: Run
    angles: np.ndarray
    """In degrees, after each decision of the test. They are NaN after a failure."""
    held: np.ndarray
    """Whether the test ended without a failure."""
    seconds: np.ndarray
    """How long it lasted."""
    dt: float


def run(
    folder: Path,
    seed: int,
    *,
    seeds: int = 10,
    minutes: float = 10,
    variants: Sequence[str] = tuple(VARIANTS),
) -> Table:
    """Draw figures 1 and 3, and balance the pole. The first of the `variants` is drawn too."""
    announce("Fitting figure 1, and drawing figure 3")
    write_table(figure_1(folder / "wire-fitting-figure-1.png", seed, seeds), folder / "figure-1")
    figure_3(folder / "wire-fitting-figure-3.png")

    numbers, outcomes = range(seed, seed + seeds), {}
    for name in variants:
        announce(f"Balancing the pole in {seeds} seeds: {name}")
        outcomes[name] = balance(numbers, minutes, *VARIANTS[name])
    _draw(folder / "wire-fitting-cart-pole.png", outcomes[variants[0]], seed)

    summary: Table = []
    each: Table = []
    for name, outcome in outcomes.items():
        rms = np.sqrt(np.nanmean(outcome.angles**2, axis=1))
        each += [
            {"experiment": name, "seed": number, "seconds held": seconds, "RMS angle (°)": angle}
            for number, seconds, angle in zip(numbers, outcome.seconds, rms, strict=True)
        ]
        summary.append(
            {
                "experiment": name,
                "seeds": seeds,
                f"held {minutes:g} min": int(outcome.held.sum()),
                "shortest (s)": outcome.seconds.min(),
                "median (s)": float(np.median(outcome.seconds)),
                "median RMS angle (°)": float(np.median(rms)),
            }
        )
    write_table(each, folder / "seeds")
    return summary


def balance(seeds: Sequence[int], minutes: float, track: float | None, options: dict[str, Any]) -> Outcome:
    """Learn from random forces as `train` does with each of `seeds`, then test with learning off."""
    plant = cart_pole(track)
    learner = configure(study(plant), round(_LEARNING / plant.dt), explore=1.0, **options)
    rngs = [np.random.default_rng(seed) for seed in seeds]
    _, runs = collections.deque(learner.runs(rngs), maxlen=1).pop()

    endurance = study(plant.replace(horizon=round(60 * minutes / plant.dt)))
    angles, failed = Compiled(functools.partial(_endure, endurance, learner.q))(runs)
    angles = until_failure(np.degrees(angles), failed)
    seconds = np.isfinite(angles).sum(axis=1) * plant.dt
    return Outcome(learner.q, runs, angles, ~failed.any(axis=1), seconds, plant.dt)


def until_failure(values: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """`values` (seed, decision), with NaN after each seed's first failure, where a new episode began."""
    return np.where(np.cumsum(failed, axis=1) > failed, np.nan, values)


def _endure(world: World, q: MemoryQ, runs: Run) -> tuple[Array, Array]:
    """The angle after each decision of a fresh episode, and whether it failed, as (seed, decision)."""

    @functools.partial(jax.vmap, in_axes=(0, 0, None))
    def decide(run: Run, now: Situation, t: Array) -> tuple[Situation, Array, Array]:
        action = q.best(run.table, world.observe(now)[0])
        now, step = world.step(now, action[None], jax.random.fold_in(run.key, t))
        return now, step.successor[0, world.view.names.index("angle")], step.terminal[0]

    def advance(before: tuple[Situation, Array], t: Array) -> tuple[Any, tuple[Array, Array]]:
        now, over = before
        # Once every seed has failed, nothing is left to simulate.
        now, angle, failed = jax.lax.cond(
            over.all(), lambda: (now, jnp.zeros(len(over)), over), lambda: decide(runs, now, t)
        )
        return (now, over | failed), (angle, failed)

    start = jax.vmap(lambda key: world.start(key, 1))(runs.key), jnp.zeros(len(runs.key), bool)
    angles, failed = jax.lax.scan(advance, start, jnp.arange(world.plant.horizon))[1]
    return angles.T, failed.T


def _draw(path: Path, outcome: Outcome, seed: int) -> None:
    """The first seed's data and policy, and every seed's test."""
    first = jax.tree.map(lambda part: part[0], outcome.runs)
    columns = [outcome.q.view.names.index(name) for name in ("angle", "rate")]
    mesh = np.stack(np.meshgrid(np.linspace(-12, 12, 81), np.linspace(-120, 120, 81)), axis=-1)
    observations = np.zeros((*mesh.shape[:2], len(outcome.q.view.names)))
    observations[..., columns] = np.radians(mesh)
    best = jax.vmap(outcome.q.best, (None, 0))
    force = Compiled(lambda table, x: jax.lax.map(functools.partial(best, table), x))(
        first.table, observations
    )

    with figure(path, "Memory wires on the cart-pole", 3) as (data, policy, test):
        colours = {"cmap": "RdBu_r", "vmin": -10, "vmax": 10}
        stored = np.degrees(first.points.observation[:, columns])
        data.scatter(*stored.T, c=first.points.action[:, 0], s=4, linewidths=0, **colours)
        image = policy.pcolormesh(mesh[..., 0], mesh[..., 1], force[..., 0], **colours)
        policy.figure.colorbar(image, ax=policy, label="force (N)")
        titles = f"{_LEARNING:g} s of random forces (seed {seed})", "The best wire's force"
        for axes, title in zip((data, policy), titles, strict=True):
            axes.set(title=title, xlabel="angle (°)", ylabel="rate (°/s)", xlim=(-12, 12), ylim=(-120, 120))

        seconds = np.arange(1, outcome.angles.shape[1] + 1) * outcome.dt
        for index, angles in enumerate(outcome.angles):
            test.semilogx(seconds, angles, color=COLOURS[index % len(COLOURS)], linewidth=0.6)
        for limit in (-12, 12):
            test.axhline(limit, color=GREY, linestyle="--", linewidth=1)
        title = f"Learning off: {outcome.held.sum()} of {len(outcome.held)} seeds hold"
        test.set(title=title, xlabel="time (s)", ylabel="angle (°)")
