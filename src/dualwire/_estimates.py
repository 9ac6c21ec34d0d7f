"""A belief in the plant's own names and units."""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import softmax

from dualwire._errors import unknown_name
from dualwire._filter import Belief, Filter
from dualwire._numerics import column, wrap


@dataclasses.dataclass(frozen=True)
class Estimate:
    """What the controller believes about one state or unknown."""

    mean: float
    sd: float
    probs: np.ndarray | None = None
    """For a `Choice`, the probabilities of its values, in their order."""

    def __repr__(self) -> str:
        probs = "" if self.probs is None else f", probs=[{', '.join(f'{p:.3g}' for p in self.probs)}]"
        return f"Estimate(mean={self.mean:.6g}, sd={self.sd:.3g}{probs})"


def moments(bank: Filter, belief: Belief) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The mean and the standard deviation of each state and unknown, with the belief's batch axes."""
    model, found = bank.model, {}
    weights = softmax(belief.log_weight, axis=0)
    tables = belief.mean, (belief.root**2).sum(axis=2)
    all_means, all_variances = (table.reshape(-1, *weights.shape)[bank.layout.places] for table in tables)
    for name in dict.fromkeys([*model.plant.states, *model.unknowns, *model.choices]):
        if name in model.variables:
            row = model.variables.index(name)
            means, variances, angle = all_means[row], all_variances[row], np.array(model.angles[row])
        else:
            picks = column(model.picks[list(model.choices).index(name)], weights)
            means, variances, angle = picks + 0 * weights, 0 * weights, np.array(False)
        if name in model.unknowns:
            means, variances = model.unknowns[name].mapped_moments(means, variances)
        likeliest = np.take_along_axis(means, weights.argmax(axis=0)[None], axis=0)[0]
        apart = wrap(means - likeliest, angle)
        shift = (weights * apart).sum(axis=0)
        sd = np.sqrt((weights * (variances + (apart - shift) ** 2)).sum(axis=0))
        found[name] = wrap(likeliest + shift, angle), sd
    return found


class Estimates(Mapping[str, Estimate]):
    """The estimates of a plant's states and unknowns, by name. `belief` has no batch axes."""

    def __init__(self, bank: Filter, belief: Belief) -> None:
        weights, model = softmax(belief.log_weight), bank.model
        probs = {name: np.bincount(model.outcomes[row], weights) for row, name in enumerate(model.choices)}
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
