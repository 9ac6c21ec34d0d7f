"""The method "memory-wires": Q-learning with the memory-based wires of Baird and Klopf (1993)."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from dualwire._agent.encoder import View
from dualwire._agent.q import Stage, Start
from dualwire._base.errors import InvalidValue, number, positive_number, share, whole_number
from dualwire._base.sizes import require_at_most
from dualwire._methods.exploration import exploration
from dualwire._methods.memory_learner import Learner, Points
from dualwire._methods.memory_q import Constants, MemoryQ
from dualwire._plant.arguments import flag
from dualwire._sources.source import Source
from dualwire._trials.world import World

_MOST_SWEEPS = 1000
_STEPS, _FEWEST_STEPS = 12_000, 500
"""The default budget, and the least that a small `effort` makes of it."""
_LARGEST_MEMORY = 100_000
_POINTS = "points/"
"""They are saved beside the table, so that training can go on from them."""


def restore(view: View, settings: dict[str, Any]) -> MemoryQ:
    """The Q of a saved controller."""
    return MemoryQ(view, Constants(**settings))


def configure(
    world: World | Source,
    steps: int,
    stored: int = 0,
    *,
    explore: float = 0.2,
    jitter: float = 0.1,
    memory: int = 4000,
    wires: int = 8,
    neighbours: int = 32,
    alpha: float = 0.5,
    beta: float = 0.1,
    discount: float = 0.95,
    decorrelate: bool = True,
    every: int = 500,
    sweeps: int = 5,
) -> Learner:
    """The learner with these options, checked. It has room for the points that a start has `stored`.

    Args:
        explore: The share of decisions that are uniformly random.
        jitter: The noise on the other decisions, as a share of each action's range.
        memory: The most points that are kept. A new one then replaces the oldest.
        wires: How many of the nearest points have a wire.
        neighbours: How many of the nearest points enter equations 4 to 8.
        alpha: Equation 9's step uphill, per standard deviation of the neighbours' estimates.
        beta: Equation 4's softening, where states and actions have unit variance.
        discount: Q-learning's γ, per decision.
        decorrelate: Whether to map states and actions to zero covariance, or only to scale them.
        every: The decisions in a round. New points take effect when it ends.
        sweeps: How often all estimates are backed up again after a round. At 0 each is computed once.
    """
    constants = Constants(
        whole_number("wires", wires, 1),
        whole_number("neighbours", neighbours, 2),
        number("alpha", alpha),
        positive_number("beta", beta),
    )
    memory, discount = whole_number("memory", memory, 1), share("discount", discount)
    if constants.alpha < 0:
        raise InvalidValue(f"alpha is a step uphill and cannot be negative, but got {constants.alpha:g}.")
    if constants.wires > constants.neighbours:
        raise InvalidValue(
            f"wires must be at most neighbours ({constants.neighbours}), since each wire belongs to one of "
            f"them, but got {constants.wires}."
        )
    for name, size in (("memory", memory), ("steps", steps)):
        if size < constants.neighbours:
            raise InvalidValue(
                f"{name} must be at least neighbours ({constants.neighbours}), but got {size}."
            )
    if min(memory, steps + stored) > _LARGEST_MEMORY:
        raise InvalidValue(
            f"memory must be at most {_LARGEST_MEMORY:,}, since every decision searches all of it, but got "
            f"{memory:,}. The other methods can learn from more."
        )
    return Learner(
        world=world,
        q=MemoryQ(world.view, constants),
        explorer=exploration(explore, jitter),
        steps=steps,
        every=whole_number("every", every, 1),
        memory=min(memory, steps + stored),
        discount=discount,
        sweeps=require_at_most("sweeps", whole_number("sweeps", sweeps, 0), _MOST_SWEEPS),
        decorrelate=flag("decorrelate", decorrelate),
    )


# This lends `learn` the keywords of `configure`, which is where `train` looks for a method's options.
@functools.wraps(configure, assigned=())
def learn(
    world: World | Source,
    rng: np.random.Generator,
    effort: float,
    steps: int | None,
    start: Start | None = None,
    **options: Any,
) -> Iterator[Stage]:
    """The learner after each round."""
    budget = max(math.ceil(effort * _STEPS), _FEWEST_STEPS)
    stored = int(start.learned["count"]) if start else 0
    learner = configure(world, budget if steps is None else min(budget, steps), stored, **options)
    points = start and Points(
        *(start.resumed(learner.q, world.view)[_POINTS + n][:stored] for n in Points._fields)
    )
    runs = learner.streamed(rng, points) if isinstance(world, Source) else learner.runs([rng], points)
    for made, batch in runs:
        table, kept = jax.tree.map(operator.itemgetter(0), (batch.table, batch.points))
        learned = {**table.pack(), **{_POINTS + name: part for name, part in kept._asdict().items()}}
        yield Stage(
            learner.q, learned, made / learner.steps, made, made == learner.steps, learner.steps / budget
        )
