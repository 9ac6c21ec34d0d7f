"""Q-learning and advantage updating, both with wires, on the cart-pole's finite track as the step shrinks.

    python benchmarks/finite_track.py [METHOD ...] [--dt 0.02 ...] [--seeds N] [--results FOLDER]

Each training has the default budget and the default discount, which is the same per second at every time
step. Its controller then runs once for ten simulated minutes, with learning off. There are 10 seeds at 50 Hz,
and 4 elsewhere.
"""

import functools
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from harness import each, heading, parser, row
from matplotlib.figure import Figure

import dualwire as dw
from dualwire._agent.agent import Agent
from dualwire._agent.q import Learned
from dualwire._base.compiling import Compiled
from dualwire._methods import METHODS
from dualwire._trials.world import World, study

TRACK, SECONDS, REPORTED = 2.4, 600, 0.02
SEEDS = {0.1: 4, REPORTED: 10, 0.005: 4, 0.002: 4}
"""By time step."""
COLOURS = {"backprop-wires": "tab:orange", "advantage-wires": "tab:blue"}
Run = dict[str, float]


def endurance(agent: Agent, world: World, learned: Learned, seed: int) -> tuple[jax.Array, ...]:
    """One unbroken run: the decisions survived, their sum of squared angles, and the cart's farthest."""
    simulator, chance = world.simulator, world.simulator.chance
    position, angle = (simulator.model.variables.index(name) for name in ("position", "angle"))
    start, picks = chance.start(jax.random.uniform(jax.random.key(seed), (simulator.model.size + 1, 1)))

    def decide(carry, _):
        state, memory, running = carry
        memory = agent.decide(learned, memory, chance.measure(state, picks, 0 * state).T)
        after = simulator.advance(state, picks, agent.encoder.unpack(memory).action, 0 * state, 0)
        running &= ~after.failing
        state = jnp.where(running, after.z, state)
        return (state, memory, running), (running, running * state[angle] ** 2, abs(state[position]))

    first = start, agent.encoder.blank[None], jnp.ones(1, bool)
    running, squares, distance = jax.lax.scan(decide, first, length=round(SECONDS / world.plant.dt))[1]
    return running.sum(), squares.sum(), distance.max()


@functools.cache
def world_at(dt: float) -> World:
    return study(dw.gallery.cart_pole(TRACK, dt))


def trial(method: str, dt: float) -> Callable[[int], Run]:
    """A function that trains with a seed, as `dw.train` does but for its closing check, and then tests."""
    test = None

    def run(seed: int) -> Run:
        nonlocal test
        world = world_at(dt)
        for stage in METHODS[method].learn(world, np.random.default_rng(seed), 1.0, None):
            test = test or Compiled(functools.partial(endurance, world.agent(stage.q), world))
        survived, squares, farthest = test(stage.learned, seed)
        return {
            "seconds": round(int(survived) * dt, 6),
            "degrees": float(np.degrees(np.sqrt(squares / max(survived, 1)))),
            "metres": float(farthest),
        }

    return run


def plot(table: dict[tuple[str, float], list[Run]], path: Path) -> None:
    """A dot for each seed, and a line through the medians."""
    figure = Figure(figsize=(9.6, 3.2), layout="constrained")
    steps = sorted({dt for _, dt in table}, reverse=True)
    panels = {
        "seconds": f"time in bounds (s, of {SECONDS})",
        "degrees": "pole's RMS angle (°)",
        "metres": f"cart's farthest point (m, of {TRACK})",
    }
    for axes, (name, label) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for side, (method, colour) in zip((-0.17, 0.17), COLOURS.items(), strict=True):
            groups = {
                place + side: [run[name] for run in table[method, dt]]
                for place, dt in enumerate(steps)
                if (method, dt) in table
            }
            for place, values in groups.items():
                axes.scatter(place + np.linspace(-0.1, 0.1, len(values)), values, 12, colour, alpha=0.6, lw=0)
            axes.plot(list(groups), [np.median(v) for v in groups.values()], color=colour, label=method)
        axes.set(xlabel="time step (s)", ylabel=label, yscale="linear" if name == "metres" else "log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_xticks(range(len(steps)), [f"{dt:g}" for dt in steps])
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    arguments = parser(__doc__, COLOURS, seeds=None)
    arguments.add_argument("--dt", type=float, nargs="+", default=list(SEEDS))
    args, table = arguments.parse_args(), {}
    heading("step (s)", "method", "held", "seconds in bounds, by seed", "RMS angle (°)", "farthest (m)")
    for dt, method in itertools.product(args.dt, args.names):
        run, seeds = trial(method, dt), range(args.seeds or SEEDS.get(dt, min(SEEDS.values())))
        runs = table[method, dt] = [args.results.known(f"track {method} {dt:g} {n}", run, n) for n in seeds]
        lasted = [one["seconds"] for one in runs]
        medians = (f"{np.median([one[name] for one in runs]):.2f}" for name in ("degrees", "metres"))
        row(dt, method, f"{lasted.count(SECONDS)} of {len(runs)}", each(lasted, ".0f"), *medians)
    plot(table, args.results.folder / "finite-track.png")
    held = [run["seconds"] >= SECONDS for run in table.get(("advantage-wires", REPORTED), [])]
    sys.exit(int(sum(held) < 0.9 * len(held)))


if __name__ == "__main__":
    main()
