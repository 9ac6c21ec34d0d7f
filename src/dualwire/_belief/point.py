"""The filter of a plant whose every variable is read exactly. Only the hypotheses' weights are in doubt."""

import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array, column, wrap
from dualwire._belief.belief import Belief
from dualwire._belief.filter import Filter, weigh
from dualwire._belief.gaussian import diagonal
from dualwire._model.model import Model
from dualwire._model.survey import Survey


def training_filter(model: Model, survey: Survey) -> Filter:
    """The cheapest filter that serves for simulated readings."""
    mixing = any(choice.switch for choice in model.choices.values())
    return PointFilter(model, survey) if survey.certain and not mixing else Filter(model, survey)


class PointFilter(Filter):
    """What `Filter` gives there, with no covariance to carry. No reading may be missing."""

    def __init__(self, model: Model, survey: Survey) -> None:
        super().__init__(model, survey)
        self.work = len(model.prior) * model.count * (2 * model.count + 40) + self._integration(3)

    def predict(self, belief: Belief, action: Array, widening: Array = 0.0) -> Belief:
        acting = self.model.known.acting(belief.known, action)[:, None, None]
        mean = self.layout.split(
            self._flow(self.layout.join(belief.mean)[:, None], belief.known, acting)[:, 0]
        )
        root = _root(np.hypot(self._process_sd, self._least), mean)
        return Belief(mean, root, belief.log_weight, self.model.known.advance(belief.known, action))

    def correct(self, belief: Belief, told: Array, *, complete: bool = False) -> Belief:
        reading = self.layout.split(told[: self.model.count])[:, :, None]
        errors, sd = wrap(reading - belief.mean, self.angles), jnp.sqrt((belief.root**2).sum(axis=2))
        log_weight = weigh(belief.log_weight, errors / sd, sd, self.model.count)
        known = self.model.known.told(belief.known, told[self.model.count :])
        return Belief(
            jnp.broadcast_to(reading, errors.shape), _root(self._least, belief.mean), log_weight, known
        )


def _root(sd: np.ndarray, mean: Array) -> Array:
    return diagonal(jnp.broadcast_to(column(sd, mean), mean.shape))
