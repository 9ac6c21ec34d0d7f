"""Load steps on the converter and rotor faults on the quadrotor: in episodes, and in one very long run.

    python benchmarks/faults.py [NAME ...] [--seeds 3] [--results FOLDER]

In the long run, the parameter jumps once in 10,000 decisions on average, so there are long quiet spells.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from harness import each, gallery_controller, heading, parser, row

import dualwire as dw
from dualwire._base.compiling import Compiled
from dualwire._trials.world import study

EPISODES, LONG, RARE = 1000, 1_000_000, 1e-4
JUMPING = {"buck": "load", "quadrotor": "health"}
DEADLINE = {"buck": 100, "quadrotor": 50}
"""1 ms and 1 s, in decisions."""


class Record(NamedTuple):
    """Arrays (episode, decision)."""

    param: np.ndarray
    error: np.ndarray
    """The distance from the target."""
    well: np.ndarray
    """Whether the voltage is within 2%, or the true rotor level has a probability above 0.9."""
    move: np.ndarray
    broken: np.ndarray
    surprised: np.ndarray
    failed: np.ndarray


def record(name: str, controller: dw.Controller, plant: dw.Plant, episodes: int, decisions: int) -> Record:
    """The closed loop, compiled whole."""
    simulator, agent = study(plant).simulator, controller._agent
    model, chance = simulator.model, simulator.chance

    def decide(carry: Any, t: jax.Array) -> tuple[Any, Record]:
        z, picks, packed = carry
        noise = jax.random.normal(jax.random.key(t), (chance.sensing + simulator.noises, episodes))
        readings = chance.measure(z, picks, noise[: chance.sensing])
        before, packed = agent.encoder.unpack(packed), agent.decide(controller._learned, packed, readings.T)
        memory, x = agent.encoder.unpack(packed), dict(zip(model.variables, z, strict=False))
        after = simulator.advance(z, picks, memory.action, noise[chance.sensing :], t)
        param = model.params(z, picks)[list(plant.params).index(JUMPING[name])]
        if name == "buck":
            error = abs(x["voltage"] - 5)
            well = error <= 0.1
        else:
            error = jnp.hypot(x["x"], x["z"])
            well = (jax.nn.softmax(memory.belief.log_weight, axis=0) * (param == model.picks.T)).sum(0) > 0.9
        move, broken = abs(memory.action - before.action).max(axis=0), (after.constraints > 0).any(axis=0)
        found = Record(param, error, well, move, broken, memory.watch.surprised > 0, after.failing)
        return (after.z, after.picks, packed), found

    start = *chance.draw(np.random.default_rng(0), episodes), np.tile(agent.encoder.blank, (episodes, 1))
    found = Compiled(lambda start: jax.lax.scan(decide, start, jnp.arange(decisions))[1])(start)
    return Record(*(part.T for part in found))


def recovery(name: str, run: Record) -> dict[str, float]:
    """The jumps that outlast the deadline, how many are dealt with by then, and the error after it."""
    deadline, met, later = DEADLINE[name], [], [0.0]
    for param, well, error in zip(run.param, run.well, run.error, strict=True):
        for start, end in itertools.pairwise([*np.flatnonzero(np.diff(param)) + 1, len(param)]):
            if end - start > deadline:
                met.append(well[start + deadline])
                later.append(error[start + 4 * deadline : end].max(initial=0.0))
    return {"jumps": len(met), "in time": np.mean(met), "worst when quiet": np.max(later)}


def episodes(name: str, controller: dw.Controller) -> dict[str, float]:
    run = record(name, controller, controller.plant, EPISODES, controller.plant.horizon)
    found = recovery(name, run)
    return {
        "jumps": found["jumps"],
        "in time": found["in time"],
        "episodes failed": run.failed.any(axis=1).mean(),
        "constraint broken": run.broken.mean(),
        "largest move": run.move.max(),
        "surprised": run.surprised.mean(),
    }


def long_run(name: str, controller: dw.Controller) -> dict[str, float]:
    params = dict(controller.plant.params)
    prior = params[JUMPING[name]]
    given = (prior.values, prior.probs) if isinstance(prior, dw.Choice) else (prior.low, prior.high)
    params[JUMPING[name]] = type(prior)(*given, switch=RARE)
    run = record(name, controller, controller.plant.replace(params=params), 1, LONG)
    tenths = np.sqrt((run.error**2).reshape(10, -1).mean(axis=1))
    return recovery(name, run) | {
        "RMS error, first tenth": tenths[0],
        "RMS error, last tenth": tenths[-1],
        "NaN or out of limits": int((run.failed | np.isnan(run.error + run.move)).sum()),
    }


def main() -> None:
    args = parser(__doc__, JUMPING).parse_args()
    heading("plant", "run", "figure", "by seed")
    for name, kind in itertools.product(args.names, (episodes, long_run)):
        label, runs = kind.__name__.replace("_", " "), []
        for seed in range(args.seeds):
            controller, _ = gallery_controller(args.results, name, seed)
            runs.append(args.results.known(f"{label} {name} {seed}", kind, name, controller))
        for figure in runs[0]:
            row(name, label, figure, each((run[figure] for run in runs), ".4g"))


if __name__ == "__main__":
    main()
