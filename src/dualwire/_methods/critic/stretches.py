"""Transitions joined into stretches of a few decisions, and the samples of them that a round learns from."""

from typing import NamedTuple

import numpy as np

from dualwire._agent.q import Transition
from dualwire._base.numerics import Array
from dualwire._methods.replay import Replay


class Stretch(NamedTuple):
    """A few decisions in a row, as one."""

    observation: Array
    action: Array
    cost: Array
    successor: Array
    terminal: Array
    discount: Array
    """Of the successor's value. It is 0 if the stretch is terminal."""


def stretches(seen: Transition, discount: float, length: int = 1) -> Stretch:
    """From each of the transitions (decision, ...), the next `length`, or those up to the episode's end."""
    whole = Stretch(*seen[:5], np.where(seen.terminal, 0.0, discount))
    going, count = ~seen.ended, len(seen.cost)
    for ahead in range(1, length):
        rows = np.minimum(np.arange(count) + ahead, count - 1)
        going[max(count - ahead, 0) :] = False
        whole = whole._replace(
            cost=np.where(going, whole.cost + whole.discount * seen.cost[rows], whole.cost),
            successor=np.where(going[..., None], seen.successor[rows], whole.successor),
            terminal=np.where(going, seen.terminal[rows], whole.terminal),
            discount=np.where(going, whole.discount * discount * ~seen.terminal[rows], whole.discount),
        )
        going = going & ~seen.ended[rows]
    return whole


def varied(replays: list[Replay], rng: np.random.Generator, count: int) -> Stretch:
    """A sample in which unusual observations count for more, as most of a good episode is spent at rest."""
    drawn = [replay.sample(rng, 2 * count // len(replays)) for replay in replays]
    pool = Stretch(
        *(np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:]) for parts in zip(*drawn, strict=True))
    )
    squares = (pool.observation - pool.observation[:256].mean(axis=0)) ** 2
    weight = 0.1 + np.minimum(squares @ (1 / (squares[:256].mean(axis=0) + 1e-200)) / squares.shape[1], 4)
    rows = rng.choice(len(weight), count, p=weight / weight.sum())
    return Stretch(*(part.take(rows, axis=0) for part in pool))
