"""The training loop: act in the world, store the transitions, and learn from a sample of them."""

import math
from collections.abc import Iterator

import numpy as np

from dualwire._agent.q import Stage, Start
from dualwire._base.errors import InvalidValue
from dualwire._methods.exploration import exploration
from dualwire._methods.gradient.fit import BATCH, UPDATES, Fitter
from dualwire._methods.gradient.gather import DECISIONS, Gatherer, Streamer
from dualwire._methods.gradient.q import SMOOTHING, GradientQ
from dualwire._methods.replay import Replay
from dualwire._sources.source import Source
from dualwire._trials.world import World

_ROUNDS = 400
_EPISODES = 64
"""The most that run side by side. The default budget has one outing of them all in each round."""
_FEWEST_OUTINGS = 100
"""A small budget runs fewer episodes at a time, so that acting and learning still take this many turns."""
_RANDOM = 0.05
"""The share of the experience that is gathered at random, before anything is learned."""
_CAPACITY = 2**20


def learn(
    form: type[GradientQ],
    world: World | Source,
    rng: np.random.Generator,
    effort: float,
    steps: int | None,
    start: Start | None = None,
    *,
    explore: object = 0.2,
    jitter: object = 0.2,
    wires: object = 5,
    smoothing: object = SMOOTHING,
    approximator: object = None,
) -> Iterator[Stage]:
    """The learner after each round. `effort` scales updates and experience, and `steps` caps experience."""
    if steps is not None and steps < DECISIONS:
        raise InvalidValue(f"steps must be at least {DECISIONS} for this method, but got {steps}.")
    straying, ports = exploration(explore, jitter), world.view.ports
    q = form(world.view, ports.horizon, ports.finite, wires, smoothing, approximator)

    rounds = math.ceil(effort * _ROUNDS)
    wanted = rounds * _EPISODES * DECISIONS
    budget = min(wanted, steps or wanted)
    episodes = min(max(budget // max(2 * ports.horizon, _FEWEST_OUTINGS * DECISIONS), 1), _EPISODES)
    episodes = world.lanes if isinstance(world, Source) else episodes
    outings = budget // (episodes * DECISIONS)
    random = math.ceil(_RANDOM * outings)

    fitter, replay = (
        Fitter(q, rng, start and start.resumed(q, world.view)),
        Replay(min(budget, _CAPACITY)),
    )
    gather = Streamer(world, q, rng) if isinstance(world, Source) else Gatherer(world, q, episodes, rng)
    learned, opening = fitter.learned, straying if start else straying._replace(explore=1.0)
    for count in range(1, rounds + 1):
        while gather.outings < random + (outings - random) * count // rounds:
            replay.add(gather(learned, opening if gather.outings < random else straying))
        fitter.fit(replay.sample(rng, UPDATES * BATCH), (count - 1) / rounds)
        learned = fitter.learned
        yield Stage(
            q,
            learned,
            count / rounds,
            gather.outings * episodes * DECISIONS,
            count == rounds,
            budget / wanted,
        )
