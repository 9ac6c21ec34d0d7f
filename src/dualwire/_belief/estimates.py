"""A belief in the plant's own names and units."""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from dualwire._base.errors import unknown_name
from dualwire._base.numerics import Array, column, wrap
from dualwire._belief.belief import Belief
from dualwire._belief.filter import Filter
from dualwire._model.model import Model


@dataclasses.dataclass(frozen=True)
class Estimate:
    """What the controller believes about one state or unknown."""

    mean: float
    """In the plant's own units."""
    sd: float
    """The standard deviation, likewise."""
    probs: np.ndarray | None = None
    """For a `Choice`, the probabilities of its values, in their order."""

    def __repr__(self) -> str:
        probs = "" if self.probs is None else f", probs=[{', '.join(f'{p:.3g}' for p in self.probs)}]"
        return f"Estimate(mean={self.mean:.6g}, sd={self.sd:.3g}{probs})"


def names_in_belief(model: Model) -> tuple[str, ...]:
    """The states, and then the unknowns."""
    return tuple(dict.fromkeys([*model.plant.states, *model.unknowns, *model.choices]))


def moments(bank: Filter, belief: Belief) -> dict[str, tuple[Array, Array]]:
    """The mean and the standard deviation of each state and unknown, with the belief's batch axes.

    Like `chances`, it works in NumPy or traced.
    """
    model, found, xp = bank.model, {}, belief.mean.__array_namespace__()
    weights = _weights(belief.log_weight)
    likeliest = column(np.arange(len(weights)), weights) == weights.argmax(axis=0)
    tables = belief.mean, (belief.root**2).sum(axis=2)
    all_means, all_variances = (table.reshape(-1, *weights.shape) for table in tables)
    for name in names_in_belief(model):
        if name in model.variables:
            row = model.variables.index(name)
            place, angle = bank.layout.places[row], np.array(model.angles[row])
            means, variances = all_means[place], all_variances[place]
        else:
            picks = column(model.picks[list(model.choices).index(name)], weights)
            means, variances, angle = picks + 0 * weights, 0 * weights, np.array(False)
        if name in model.unknowns:
            means, variances = model.unknowns[name].mapped_moments(means, variances)
        centre = xp.where(likeliest, means, 0.0).sum(axis=0)
        apart = wrap(means - centre, angle)
        shift = (weights * apart).sum(axis=0)
        sd = xp.sqrt((weights * (variances + (apart - shift) ** 2)).sum(axis=0))
        found[name] = wrap(centre + shift, angle), sd
    return found


def chances(model: Model, log_weight: Array) -> dict[str, Array]:
    """For each `Choice`, the probabilities of its values. `log_weight` has no batch axes."""
    weights = _weights(log_weight)
    return {
        name: weights @ np.eye(len(choice.values))[outcomes]
        for (name, choice), outcomes in zip(model.choices.items(), model.outcomes, strict=True)
    }


def _weights(log_weight: Array) -> Array:
    weights = log_weight.__array_namespace__().exp(log_weight - log_weight.max(axis=0))
    return weights / weights.sum(axis=0)


class Estimates(Mapping[str, Estimate]):
    """The estimates of a plant's states and unknowns, by name. `belief` has no batch axes."""

    def __init__(self, bank: Filter, belief: Belief) -> None:
        probs = chances(bank.model, belief.log_weight)
        self._found = {
            name: Estimate(float(mean), float(sd), probs.get(name))
            for name, (mean, sd) in moments(bank, belief).items()
        }

    def __getitem__(self, name: str) -> Estimate:
        if name not in self._found:
            raise unknown_name("state or unknown", name, self._found)
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __repr__(self) -> str:
        return repr(dict(self))
