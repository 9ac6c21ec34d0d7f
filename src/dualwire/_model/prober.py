"""A plant's functions at many points at once, for the code that studies it before training."""

from typing import NamedTuple

import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._model.chance import Chance
from dualwire._model.model import Model

BATCH = 512


class Outputs(NamedTuple):
    """Everything that the plant's functions give at some points."""

    moved: Array
    reading: Array
    reading_sd: Array
    cost: Array
    final_cost: Array
    constraints: Array


class Prober:
    """The plant's functions at any number of points and any number of substeps, compiled once."""

    def __init__(self, model: Model) -> None:
        def outputs(z: Array, picks: Array, u: Array, substeps: Array) -> Outputs:
            sensed = model.read(z, picks), model.reading_sd(z, picks)
            costs = model.cost(z, picks, u), model.final_cost(z, picks), model.constraints(z, picks, u)
            return Outputs(model.move(z, picks, u, substeps), *sensed, *costs)

        self.model, self.chance, self.substeps = model, Chance(model), model.plant.substeps or 1
        self._outputs = Compiled(outputs)

    def __call__(self, z: Array, picks: Array, u: Array, substeps: int | None = None) -> Outputs:
        count = z.shape[1]
        batches = [
            self._outputs(z[:, at], picks[:, at], u[:, at], substeps or self.substeps)
            for at in np.resize(np.arange(count), (-(-count // BATCH), BATCH))
        ]
        return Outputs(*(np.concatenate(parts, axis=-1)[..., :count] for parts in zip(*batches, strict=True)))


def size_of(values: Array) -> Array:
    """The root mean square of each row's finite values."""
    finite = np.isfinite(values)
    return np.sqrt((np.where(finite, values, 0.0) ** 2).sum(axis=1) / np.maximum(finite.sum(axis=1), 1))
