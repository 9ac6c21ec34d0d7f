"""The method "cases": the agent of Santamaría and Ram, "A New Heuristic Approach for Dual Control"."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dualwire._agent.encoder import View
from dualwire._agent.q import Stage, Start
from dualwire._base.errors import InvalidValue, positive_number, share, whole_number
from dualwire._base.typed import as_kind
from dualwire._methods.cases_loop import PILOT, Loop
from dualwire._methods.cases_q import CaseQ
from dualwire._methods.cases_stream import streamed
from dualwire._methods.exploration import exploration
from dualwire._sources.source import Source
from dualwire._trials.world import World

_STEPS = 40_000
"""The default budget: the paper's 200 trials of 200 decisions."""
_FEWEST_STEPS = 100
_MOST_CANDIDATES = 4096
_MOST_VALUES = 2**24


def restore(view: View, settings: dict[str, Any]) -> CaseQ:
    """The Q of a saved controller. A grid that training would have refused is not built."""
    levels = as_kind("levels", int, settings["levels"])
    if levels < 2 or levels ** len(view.low) > _MOST_CANDIDATES:
        raise ValueError(f"levels is {levels}")
    return CaseQ(view, **settings)


def learn(
    world: World | Source,
    rng: np.random.Generator,
    effort: float,
    steps: int | None,
    start: Start | None = None,
    *,
    levels: int = 25,
    density: float = 0.1,
    smoothing: float = 0.1,
    discount: float = 0.99,
    trace_decay: float = 0.8,
    learning_rate: float = 0.5,
    explore: float = 0.0,
    jitter: float = 0.0,
    memory: int = 1024,
) -> Iterator[Stage]:
    """The agent after each round. The defaults are the paper's, which sets no bound on `memory`."""
    loop = configure(
        world,
        levels=levels,
        density=density,
        smoothing=smoothing,
        discount=discount,
        trace_decay=trace_decay,
        learning_rate=learning_rate,
        explore=explore,
        jitter=jitter,
        memory=memory,
    )
    if steps is not None and steps < _FEWEST_STEPS:
        raise InvalidValue(f"steps must be at least {_FEWEST_STEPS} for cases, but got {steps}.")
    wanted = max(math.ceil(effort * _STEPS), _FEWEST_STEPS)
    budget = min(wanted, steps or wanted)
    pilot, first = (
        (0, loop.resume(start.resumed(loop.q, world.view))) if start else (min(PILOT, budget // 4), None)
    )
    if isinstance(world, Source):
        rounds = streamed(loop, world, rng, budget - pilot, pilot, first)
    else:
        rounds = (agents for agents, _ in loop.run(rng, 1, budget - pilot, pilot=pilot, first=first))
    for agents in rounds:
        used = pilot + int(agents.steps[0])
        yield Stage(loop.q, agents.learned(0), used / budget, used, used == budget, budget / wanted)


def configure(world: World | Source, **given: Any) -> Loop:
    """The loop with these options of `learn`, checked, and with its defaults for the rest."""
    options, ports = (learn.__kwdefaults__ or {}) | given, world.view.ports
    levels, memory = (whole_number(name, options[name], 2) for name in ("levels", "memory"))
    _require_small_grid(levels, len(world.view.low), memory)
    density, smoothing = (positive_number(name, options[name]) for name in ("density", "smoothing"))
    discount, decay, rate = (
        share(name, options[name]) for name in ("discount", "trace_decay", "learning_rate")
    )
    if discount == 1 and not ports.finite:
        raise InvalidValue(
            "discount must be below 1 for a task that goes on, or its costs would have no sum."
        )
    if rate == 0:
        raise InvalidValue("learning_rate must be above 0, or nothing would be learned.")
    q = CaseQ(world.view, ports.horizon if ports.finite else None, levels, smoothing, discount)
    return Loop(world, q, exploration(options["explore"], options["jitter"]), density, decay, rate, memory)


def _require_small_grid(levels: int, actions: int, memory: int) -> None:
    candidates = levels**actions
    if candidates > _MOST_CANDIDATES:
        fitting = int(_MOST_CANDIDATES ** (1 / actions) + 1e-9)
        raise InvalidValue(
            f"The grid is too large: {levels} levels for each of {actions} action{'s' * (actions > 1)} make "
            f"{levels}^{actions} candidates, and cases can search {_MOST_CANDIDATES:,} at most. Use "
            f"method='wires', which needs no grid{f', or levels={fitting}' * (fitting >= 2)}."
        )
    if candidates * memory > _MOST_VALUES:
        raise InvalidValue(
            f"memory must be at most {_MOST_VALUES // candidates:,} cases for a grid of {candidates:,} "
            f"candidates, but got {memory:,}."
        )
