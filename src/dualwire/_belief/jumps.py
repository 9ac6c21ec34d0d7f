"""Switches of continuous unknowns, judged after the reading (the generalised pseudo-Bayesian filter).

Allowing for a jump before the reading makes a filter forget at every decision, though it may be plain that
nothing has jumped. What it cannot then learn again, such as a converter's load at rest, wanders off.
"""

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array, column, wrap
from dualwire._belief.belief import Belief
from dualwire._belief.gaussian import FEW, cholesky, covariance, diagonal
from dualwire._belief.layout import Layout
from dualwire._model.model import Model

_DOUBT, _LEAST_UNSEEN = 4.0, 0.1


class Jumps:
    """Splits each hypothesis by which unknown jumps, if any, and joins the branches after the reading."""

    def __init__(self, model: Model, layout: Layout, angles: np.ndarray, least: np.ndarray) -> None:
        self._angles, self._least, self._count = angles, least, len(model.prior)
        chances = {row: d.switch for row, d in enumerate(model.unknowns.values()) if d.switch}
        self.branches = 1 + len(chances)
        jumping = np.arange(layout.count)[:, None] == [-1, *chances]
        self._jumping = np.repeat(layout.constant(1.0 * jumping, 0.0), self._count, axis=2)
        """(row, block, branch and hypothesis)"""
        quiet = max(1 - sum(chances.values()), 1e-9)
        self._log_chance = np.repeat(np.log([quiet, *chances.values()]), self._count)

    def copies(self, belief: Belief) -> Belief:
        """The belief in every branch."""
        axis = -belief.log_weight.ndim
        mean, root, log_weight = (jnp.concatenate([part] * self.branches, axis) for part in belief[:3])
        return Belief(mean, root, log_weight + column(self._log_chance, log_weight), belief.known)

    def split(self, belief: Belief) -> Belief:
        """The branches, each with its own unknown drawn anew."""
        if self.branches == 1:
            return belief
        belief = self.copies(belief)
        fresh = column(self._jumping, belief.mean)
        spread = covariance((1 - fresh)[:, :, None] * belief.root) + diagonal(fresh + 0 * belief.mean)
        return belief._replace(mean=(1 - fresh) * belief.mean, root=self._root(spread))

    def join(self, belief: Belief) -> Belief:
        """One Gaussian for each hypothesis, with the moments of its branches."""
        if len(belief.log_weight) == self._count:
            return belief
        # A Gaussian overstates how far a small jump may have gone, and that would add up over a quiet spell.
        # So the more a reading tells of an unknown, the plainer its jump must be. The next can still tell.
        fresh = column(self._jumping, belief.mean)
        unseen = 1 + (fresh * ((belief.root**2).sum(axis=2) - 1)).sum(axis=(0, 1))
        doubted = belief.log_weight + _DOUBT * jnp.log(jnp.clip(unseen, _LEAST_UNSEEN, 1.0))
        mean, spread, log_weight = (
            part.reshape(*part.shape[:axis], self.branches, self._count, *part.shape[axis + 1 :])
            for axis, part in ((2, belief.mean), (3, covariance(belief.root)), (0, doubted))
        )
        weight, apart = jax.nn.softmax(log_weight, axis=0), wrap(mean - mean[:, :, :1], self._angles)
        shift = (weight * apart).sum(axis=2)
        apart = apart - shift[:, :, None]
        spread = (weight * (spread + apart[:, :, None] * jnp.swapaxes(apart, 0, 1)[None])).sum(axis=3)
        return Belief(
            mean[:, :, 0] + shift,
            self._root(spread),
            jax.nn.log_softmax(jax.nn.logsumexp(log_weight, 0), axis=0),
            belief.known,
        )

    def _root(self, spread: Array) -> Array:
        return cholesky(spread, self._least, small=len(spread) < FEW)
