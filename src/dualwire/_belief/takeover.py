"""The prior for taking over a plant that is already running, and so is not at its declared start."""

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief
from dualwire._belief.filter import Filter

_DRAWS, _LONGEST = 256, 1000
_STILL, _MOST = 0.02, 0.7
"""A draw is at rest if it moves by less than this share of the states' spread in the last tenth of its run.
A plant comes to rest if this share of the draws do."""
_UNREST = 0.5, 0.02
"""The plant may not be at rest. So it may be off by this share of the spread along the places where it rests,
and by this share of each state's scale across them."""


class Takeover:
    """Where the states come to rest under a held action, as a Gaussian whose mean is linear in that action.

    A reading then also places the hidden states. A plant that comes to no rest gets a wide prior.
    """

    @np.errstate(all="ignore")
    def __init__(self, bank: Filter) -> None:
        model, layout = bank.model, bank.layout
        rows, self._layout = slice(len(model.unknowns), model.count), layout
        scale, mean = np.array(bank.survey.scale)[rows], model.start_mean[rows] @ model.prior
        line, spread = np.column_stack([mean, np.zeros((len(mean), len(model.low)))]), np.diag(scale**2)
        self._middle, self._half = (model.low + model.high) / 2, (model.high - model.low) / 2

        held = np.random.default_rng(0).uniform(-1, 1, (len(model.low), _DRAWS))
        before, after = (z[rows] for z in _run(bank, self._middle[:, None] + self._half[:, None] * held))
        size = np.fmax(np.nanstd(np.where(np.isfinite(after), after, np.nan), axis=1), scale)[:, None]
        resting = (
            (abs(after - before) < _STILL * size) & (abs(after - mean[:, None]) < 1e6 * scale[:, None])
        ).all(0)
        if resting.mean() > _MOST:
            inputs, after = np.vstack([np.ones(_DRAWS), held])[:, resting], after[:, resting]
            line = np.linalg.lstsq(inputs.T, after.T)[0].T
            along = np.atleast_2d(np.cov(after - line @ inputs) + _UNREST[0] ** 2 * np.cov(after))
            spread = along + np.diag((_UNREST[1] * np.maximum(scale, np.sqrt(np.diag(along)))) ** 2)

        self._line = np.zeros((layout.count, line.shape[1]))
        self._line[rows], self._root = line, bank.prior.root.copy()
        for block, entries in enumerate(np.reshape(layout.entries, layout.shape).T):
            own = np.flatnonzero((rows.start <= entries) & (entries < rows.stop))
            root = np.linalg.cholesky(spread[np.ix_(entries[own] - rows.start, entries[own] - rows.start)])
            self._root[own[:, None], block, own] = root[..., None]

    def __call__(self, prior: Belief, applied: Array) -> Belief:
        """`prior`, with the states of a plant that has been running under `applied` (action, episode)."""
        held = (applied - self._middle[:, None]) / self._half[:, None]
        mean = self._layout.split(self._line[:, :1] + self._line[:, 1:] @ held)[:, :, None]
        return prior._replace(mean=mean + 0 * prior.mean, root=self._root[..., None])


def _run(bank: Filter, actions: np.ndarray) -> np.ndarray:
    """Draws from the prior under held `actions`: `z` shortly before the end of a long run, and at its end."""
    model, rng = bank.model, np.random.default_rng(1)
    hypotheses = rng.choice(len(model.prior), _DRAWS, p=model.prior)
    z = model.start_mean[:, hypotheses] + model.start_sd[:, None] * rng.uniform(
        -1.7, 1.7, (model.size, _DRAWS)
    )
    tenth = -(-min(2 * model.plant.horizon, _LONGEST) // 10)

    def move(_: Array, z: Array) -> Array:
        return model.move(z, model.picks[:, hypotheses], jnp.asarray(actions), bank.survey.substeps)

    def run(z: Array) -> Array:
        return jax.lax.scan(lambda z, _: (jax.lax.fori_loop(0, tenth, move, z),) * 2, z, length=10)[1][-2:]

    return np.asarray(Compiled(run)(z))
