"""What drifts, and the switches of a `Choice`, do to a belief between two decisions."""

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array, column, wrap
from dualwire._belief.gaussian import diagonal
from dualwire._belief.layout import Layout
from dualwire._distributions import Uniform
from dualwire._model.model import Model


class Changes:
    """Moment matching for unknowns that drift, and mixing between hypotheses (Blom and Bar-Shalom's IMM)."""

    def __init__(self, model: Model, layout: Layout, angles: np.ndarray, branches: int) -> None:
        self._angles = angles
        keep, noise, most = (np.full(layout.count, value) for value in (1.0, 0.0, np.inf))
        for row, unknown in enumerate(model.unknowns.values()):
            noise[row] = unknown.latent_drift() ** 2
            if isinstance(unknown, Uniform):
                # A walk between walls forgets where it was, and tends to the prior.
                keep[row], noise[row] = np.exp(-noise[row] / 2), -np.expm1(-noise[row])
            else:
                # Unchecked, the variance would wind up in a quiet spell, and the next reading cause a burst.
                most[row] = 1 + noise[row] * model.plant.horizon
        self._varies, self._noise = bool(noise.any()), layout.constant(noise, 0.0)
        self._keep, self._most = layout.constant(keep, 1.0), layout.constant(most, np.inf)

        self._chain: Array = np.eye(branches)
        """(from, to): the chances of the hypotheses' changes."""
        for choice in model.choices.values():
            chance, probs = choice.switch or 0.0, np.array(choice.probs)
            self._chain = np.kron(self._chain, (1 - chance) * np.eye(len(probs)) + chance * probs)

    def __call__(self, mean: Array, spread: Array, log_weight: Array) -> tuple[Array, Array, Array]:
        """The means, covariances and log weights after one decision's changes."""
        if self._varies:
            mean, spread = self._vary(mean, spread)
        if np.diag(self._chain).min() == 1:
            return mean, spread, log_weight

        flow = column(self._chain, log_weight[None]) * jax.nn.softmax(log_weight, axis=0)[:, None]
        weight = flow.sum(axis=0)
        origin = flow / weight
        apart = wrap(mean[:, :, :, None] - mean[:, :, None], self._angles)
        shift = (origin * apart).sum(axis=2)
        apart = apart - shift[:, :, None]
        outer = apart[:, :, None] * jnp.swapaxes(apart, 0, 1)[None]
        return mean + shift, (origin * (spread[:, :, :, :, None] + outer)).sum(axis=3), jnp.log(weight)

    def _vary(self, mean: Array, spread: Array) -> tuple[Array, Array]:
        variance = (spread * column(np.eye(len(mean))[:, None], spread)).sum(axis=2)
        keep, noise, most = (column(c, mean) for c in (self._keep, self._noise, self._most))
        spread = spread * keep[:, :, None] * np.swapaxes(keep, 0, 1)[None]
        return keep * mean, spread + diagonal(jnp.where(variance < most, noise, 0.0))
