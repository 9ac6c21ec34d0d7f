"""What depends on what in a plant, and whether it does so smoothly, found by trying."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from dualwire._base.numerics import Array, wrap
from dualwire._model.prober import BATCH, Prober, size_of


class Structure(NamedTuple):
    """The fields are explained in `Survey`."""

    group: list[int]
    action_group: list[int]
    tracked: list[bool]
    direct: list[bool]
    reach: list[list[float]]


def structure(probe: Prober, z: Array, picks: Array, u: Array, step: Array) -> Structure:
    """Change one variable or action at a time. A NaN shows through `max`, and a step through `where`."""
    model, here = probe.model, probe(z, picks, u)
    count, readings = model.count, len(here.reading)

    def changed(a: Array, b: Array) -> Array:
        return ((a != b) & np.isfinite(a)).any(axis=-1)

    links = np.zeros((count + readings,) * 2, bool)
    links[:count, :count] = model.mixing != 0
    sensed, valued = np.zeros((count, readings), bool), np.isfinite(model.floor) | np.isfinite(model.ceiling)
    for row in range(count):
        for value in (z[row] + step[row], np.nan):
            other = z.copy()
            other[row] = value
            moves, reads, blurs, costs, _, breaks = map(changed, here, probe(other, picks, u), strict=True)
            links[row] |= np.concatenate([moves[:count], reads | blurs])
            sensed[row] |= reads
            valued[row] |= costs | breaks.any()

    reach, direct = np.zeros((len(u), count)), np.zeros(len(here.constraints), bool)
    for row, half in enumerate((model.high - model.low) / 2):
        shift = np.zeros_like(u)
        shift[row] = np.where(u[row] < model.low[row] + half, half, -half)
        direct |= changed(here.constraints, probe(z, picks, u + shift).constraints)
        # Through a dead time, it is the action of some decisions ago that moves the plant.
        held = z.copy()
        held[count:][np.array(model.known.source, int) == row] = u[row]
        other = held.copy()
        other[count:][np.array(model.known.source, int) == row] += shift[row]
        change = probe(other, picks, u + shift).moved - probe(held, picks, u).moved
        reach[row] = size_of(wrap(change, model.angles))[:count]
        if not model.plant.finite:
            # An unknown offset of this action joins all that it moves.
            links[:count, :count] |= np.outer(reach[row] > 0, reach[row] > 0)

    labels = connected_components(links, directed=False)[1]
    return Structure(
        group=labels.tolist(),
        action_group=np.where(reach.any(axis=1), labels[reach.argmax(axis=1)], -1).tolist(),
        tracked=(sensed & valued[:count, None]).any(axis=0).tolist(),
        direct=direct.tolist(),
        reach=reach.tolist(),
    )


def is_smooth(probe: Prober, z: Array, picks: Array, u: Array) -> bool:
    """Whether no output jumps between one point and another: halving the gap must shrink the change."""
    model = probe.model
    angles = np.concatenate([model.angles, [False, False]])
    across = wrap(np.roll(z, 1, axis=1) - z, model.angles)
    across[model.count + model.known.visible :] = 0.0

    def outputs(share: Array) -> Array:
        there = probe(wrap(z + share * across, model.angles), picks, u + share * (np.roll(u, 1, axis=1) - u))
        return np.vstack([there.moved, there.cost, there.final_cost])

    low, high = np.zeros(BATCH), np.ones(BATCH)
    first, last = outputs(low), outputs(high)
    size = np.maximum(size_of(wrap(last - first, angles)), 1e-300)[:, None]
    for _ in range(16):
        middle = (low + high) / 2
        between = outputs(middle)
        left, right = (np.max(abs(wrap(end - between, angles)) / size, axis=0) for end in (first, last))
        low, first = np.where(left > right, low, middle), np.where(left > right, first, between)
        high, last = np.where(left > right, middle, high), np.where(left > right, between, last)
    return bool(np.mean((abs(wrap(last - first, angles)) / size > 0.01).any(axis=0)) < 0.005)
