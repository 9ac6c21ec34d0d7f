"""Simulated episodes in belief space, and the random numbers that steer them."""

from typing import NamedTuple

import jax
import numpy as np

from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief
from dualwire._learner.expectation import Noise
from dualwire._learner.network import WIRES
from dualwire._model.chance import Chance

_EXPLORING = 0.6
"""The share of rounds in which an explorer makes a detour."""
_LONGEST_DETOUR = 8
_OVERRIDDEN = 0.1
"""The share of walkers that start from a random last action, as after a manual override."""


class Walkers(NamedTuple):
    """The episodes. The last axis of each array is the walker."""

    belief: Belief
    t: Array
    lifetime: Array


class Draws(NamedTuple):
    """The random numbers for a round. The first axis is the decision, the last the walker."""

    noise: Noise
    branch: Array
    """Uniform, to pick the hypothesis to follow."""
    rival: Array
    """How many wires on from the best its rival is, or 0 for the best plus `scout`."""
    scout: Array
    explore: Array
    """Whether the walker follows the rival."""
    start: Belief
    """Where a walker starts afresh."""
    retarget: Array
    """For each known row, whether it takes the value in `start`."""


def first_walkers(chance: Chance, starts: Belief, count: int, rng: np.random.Generator) -> Walkers:
    """Walkers with lifetimes from a few decisions to 20 horizons, so that young and old beliefs are seen."""
    plant = chance.model.plant
    lifetime = np.geomspace(4, 20 * plant.horizon, count).astype(np.int32)
    if plant.finite:
        lifetime = np.minimum(lifetime, plant.horizon)
    index = rng.integers(starts.mean.shape[-1], size=count)
    belief: Belief = jax.tree.map(lambda part: part[..., index], starts)
    t = rng.integers(lifetime, dtype=np.int32)
    belief.known[chance.model.known.visible :] = t
    return Walkers(belief, t, lifetime)


def draw(chance: Chance, starts: Belief, count: int, decisions: int, rng: np.random.Generator) -> Draws:
    """The next round's draws."""
    model, known = chance.model, chance.model.known

    def normals(rows: int) -> np.ndarray:
        return rng.standard_normal((decisions, rows, count), np.float32)

    # Every other walker is an explorer, which follows one rival for the first few decisions of a round.
    # The rest never stray: detours also teach the filter, and the beliefs of a quiet plant must be met too.
    straying = (np.arange(count) % 2 == 0) & (rng.random(count) < _EXPLORING)
    lasting = rng.integers(_LONGEST_DETOUR, size=count) * rng.random(count)
    explore = straying & (np.arange(decisions)[:, None] <= lasting)
    followed = rng.integers(1, WIRES, count) * (rng.random(count) < 0.3)
    scout = (normals(len(model.low))[:1] + 0.5 * normals(len(model.low))) * rng.uniform(0, 1.5, count)

    index = rng.integers(starts.mean.shape[-1], size=explore.shape)
    start: Belief = jax.tree.map(lambda part: np.moveaxis(part[..., index], -2, 0), starts)
    targets, history = start.known[:, : known.setpoints], start.known[:, known.setpoints : known.visible]
    usual, safe = known.usual[..., None], known.safe[..., None]
    stretch = np.where(
        rng.random(count) < 0.5, np.ptp(safe, axis=0) / np.maximum(np.ptp(usual, axis=0), 1e-300), 1
    )
    targets[:] = np.clip(usual.mean(axis=0) + stretch * (targets - usual.mean(axis=0)), *safe)
    overrides = rng.uniform(model.low, model.high, (count, len(model.low))).T
    history[:] = np.where(
        rng.random(count) < _OVERRIDDEN, overrides[known.source[known.setpoints : known.visible]], history
    )
    rates = np.pad(chance.retarget, (0, len(known.names) - known.setpoints))

    noises = map(normals, (model.count, chance.jumps, model.size, chance.sensing))
    return Draws(
        noise=Noise._make([*noises, rng.random(explore.shape)]),
        branch=rng.random(explore.shape),
        rival=np.where(explore, followed, rng.integers(1, WIRES, explore.shape)),
        scout=scout.astype(np.float32),
        explore=explore,
        start=start,
        retarget=rng.random(start.known.shape) < rates[:, None],
    )
