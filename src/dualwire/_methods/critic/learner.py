"""The loop without a model: rounds of updates, while the next transitions are gathered."""

import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dualwire._agent.q import Learned, Stage
from dualwire._methods.critic.explorer import Explorer
from dualwire._methods.critic.fit import UPDATES
from dualwire._methods.critic.q import BASE, CriticQ
from dualwire._methods.critic.stretches import stretches, varied
from dualwire._methods.critic.trainer import SAMPLE, Trainer
from dualwire._methods.replay import Replay
from dualwire._sources.logged import Logged
from dualwire._sources.source import Source

_UPDATES = 4000
"""For 10,000 steps. They grow a little slower than the steps."""
_MOST_ROWS = 100_000
"""A longer log is used whole, but gets no more updates."""
_CAPACITY = 2**20
_RANDOM, _MOST_RANDOM = 0.1, 10_000
"""The share of the steps that are taken at random, before anything is learned."""
_WILD, _NOISE, _CAREFUL_NOISE, _FADE = 0.8, 0.4, 0.1, 0.2
_SLOW, _STRETCH = 0.15, 6
"""For this share of training the noise has slow parts. After it, stretches hold this many noisy actions.
With slow noise in them, they would teach a gain that is too high."""
_RECENT = 0.4
"""The share of the steps from which stretches are kept. Older ones would tell of a worse controller.
With many actions a stretch is one step long, and they then only make the latest steps count for more."""
_SHORTEST_OUTING = 12
_HOLD = 0.25
"""The share of training in which the critics learn what a start does, and the wires hold still."""


def learn(source: Source, rng: np.random.Generator, effort: float, discount: float | None) -> Iterator[Stage]:
    """The learner after each round."""
    start, logged = source.start, isinstance(source, Logged)
    discount = discount or 1 - 1 / np.clip(source.view.ports.horizon / 2, 20, 100)
    steps = min(source.allowance, _MOST_ROWS) if logged else source.allowance
    rounds = math.ceil(effort * _UPDATES * max((steps / 1e4) ** 0.9, 0.5) / UPDATES)
    q, kept, fixed = _form(source)
    trainer = Trainer(q, rounds, kept, fixed, rng)
    replay = Replay(source.allowance if logged else min(source.allowance, _CAPACITY))

    length = math.ceil(_STRETCH / len(source.view.low))
    replays, recent = [replay], Replay(math.ceil(_RECENT * min(source.allowance, _CAPACITY)))
    total = source.allowance // source.lanes
    first = math.ceil(_HOLD * total if start else min(_RANDOM * total, _MOST_RANDOM / source.lanes))
    if isinstance(source, Logged):
        opening = source.transitions(functools.partial(q.observe, fixed))
    else:
        explorer = Explorer(source, q, fixed, rng)
        opening = explorer(trainer.own, first, _CAREFUL_NOISE if start else _WILD, slow=True)
    replay.add(stretches(opening, discount))
    trainer.scale_to(replay.sample(rng, SAMPLE))
    if logged:
        trainer.imitate(replay, rng)

    with ThreadPoolExecutor(1) as worker:
        for turn in range(rounds):
            seen, acting, done = varied(replays, rng, SAMPLE), trainer.own, (turn + 1) / rounds
            blur = rng.standard_normal(seen.action.shape, np.float32).clip(-2, 2)
            pending = worker.submit(trainer.practise, seen, blur, turn, turn > _HOLD * rounds * bool(start))
            due = 0 if logged else first + int((total - first) * min(done / 0.95, 1)) - explorer.decisions
            if due >= _SHORTEST_OUTING:
                noise, slow = (_CAREFUL_NOISE if start else _NOISE) * _FADE**done, done < _SLOW
                outing = explorer(acting, due, noise, slow)
                replay.add(stretches(outing, discount))
                if not slow:
                    replays = [replay, recent]
                    recent.add(stretches(outing, discount, length))
            pending.result()
            yield Stage(q, trainer.learned, done, 0, done == 1)


def _form(source: Source) -> tuple[CriticQ, Learned, Learned]:
    """The Q, the weights that it goes on from, and the arrays that stay as they are."""
    start, logged = source.start, isinstance(source, Logged)
    if start is None:
        return CriticQ(source.view, logged), {}, {}
    if isinstance(q := start.agent.q, CriticQ) and not (logged or q.supported):
        return q, start.learned, {name: a for name, a in start.learned.items() if name.startswith(BASE)}
    return CriticQ(source.view, logged, q), {}, {BASE + n: a for n, a in start.learned.items()}
