"""The belief: a bank of Gaussian filters, one for each hypothesis, weighted by Bayes' rule."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.numerics import Array, column, stacked, wrap
from dualwire._belief.belief import Belief
from dualwire._belief.changes import Changes
from dualwire._belief.gaussian import FEW, cholesky, covariance, diagonal, transform
from dualwire._belief.jumps import Jumps
from dualwire._belief.layout import Layout, pack_blocks
from dualwire._distributions import Uniform
from dualwire._model.model import Model
from dualwire._model.survey import Survey

# Zero noise is replaced by these shares of a signal's scale. The first is far above the second, so that an
# exact reading overrules the prediction. The third only keeps a root from being singular.
_PROCESS_FLOOR, _SENSOR_FLOOR, _ROOT_FLOOR = 1e-4, 1e-6, 1e-7
_LEAST_LOG_WEIGHT = -25.0
"""A hypothesis that was ruled out can come back from here."""
_FARTHEST_UNIFORM, _FARTHEST = 3.5, 8.0
"""The bounds on an unknown's standard normal. Far out, a `Uniform` has no slope that could bring it back."""
_WILDEST = 1e9
"""A reading this many scales from its prediction is a gap: rounding would lose the root beside it."""
_GAP = 1e30
"""The noise of a missing reading, in scales."""
_MISFIT = 25.0
"""The squared normalised error, per reading, beyond which a hypothesis does not fit."""


class Errors(NamedTuple):
    """How far readings were from their predictions, as (reading, hypothesis, *batch). A gap has 0."""

    raw: Array
    normalised: Array
    skipped: Array
    """1 for a gap, or a reading too wild to compute with."""


class Filter:
    """Predicts and corrects beliefs about one plant.

    Variables that never affect one another are filtered in separate blocks, all at once, so that the work
    for independent channels grows with their number and not with its cube. A subclass may add variables, by
    their `extra` group labels. They start at 0, have the unit 1, and fill rows below the model's.
    """

    def __init__(self, model: Model, survey: Survey, extra: Sequence[int] = ()) -> None:
        self.model, self.survey, count = model, survey, model.count
        group = np.array(survey.group)
        # A reading that depends on no variable may still tell the hypotheses apart.
        group = np.where(np.isin(group, group[:count]), group, group[0])
        blocks = pack_blocks(group[:count])
        own = [np.flatnonzero(np.isin(group[:count], block)).tolist() for block in blocks]
        self.rows = max(map(len, own))
        added = [(count + np.flatnonzero(np.isin(extra, block))).tolist() for block in blocks]
        padded = [[*a, *[-1] * (self.rows - len(a)), *b] for a, b in zip(own, added, strict=True)]
        self.layout = Layout(padded, count + len(extra))

        rows = self.layout.shape[0]
        columns = 2 * rows + 3 if survey.curved_move else rows
        rivals = (len(model.prior) - 1) * count * len(survey.exact)
        self.work = len(model.prior) * len(blocks) * rows**2 * (columns + 4 * rows) + 25 * rivals
        """About the number of multiplications in one step."""
        self.work += self._integration(columns + 3)

        # Noise may depend on a state that another sensor reads exactly, so that one is taken in first.
        first = np.array(survey.exact) & callable(model.plant.sensor_noise)
        members = [np.isin(group[count:], block) for block in blocks]
        self._passes = [
            Layout([np.flatnonzero(member & chosen).tolist() for member in members], len(first))
            for chosen in (first, ~first)
            if (chosen & np.any(members, axis=0)).any()
        ]

        def table(values: Array, padding: float) -> np.ndarray:
            rest = np.full((len(extra), *values.shape[1:]), padding)
            return self.layout.constant(np.concatenate([values[:count], rest]), padding)

        scale, is_state = np.array(survey.scale), np.arange(model.size) >= len(model.unknowns)
        noise = np.where(model.process_sd > 0, model.process_sd, _PROCESS_FLOOR * scale * is_state)
        self._process_sd, self._least = table(noise, 0.0), table(_ROOT_FLOOR * scale, _ROOT_FLOOR)
        self.angles = table(model.angles, 0.0)
        farthest = np.full(count, np.inf)
        for row, d in enumerate(model.unknowns.values()):
            farthest[row] = _FARTHEST_UNIFORM if isinstance(d, Uniform) else np.inf if d.drift else _FARTHEST
        self._farthest = table(farthest, np.inf)
        self.jumps = Jumps(model, self.layout, self.angles, self._least)
        self._changes = Changes(model, self.layout, self.angles, self.jumps.branches)
        # Splitting and joining cost twice as much as the branches themselves.
        self.work *= 1 if self.jumps.branches == 1 else 3 * self.jumps.branches

        start_sd = table(np.where(model.start_sd > 0, model.start_sd, _PROCESS_FLOOR * scale), _ROOT_FLOOR)
        root = start_sd[:, :, None] * np.eye(self.layout.shape[0])[:, None]
        for at, mine in enumerate(own):
            root[: len(mine), at, : len(mine)] = (
                start_sd[: len(mine), [at]] * model.mixing[np.ix_(mine, mine)]
            )
        self.prior = Belief(
            table(model.start_mean, 0.0),
            np.repeat(root[..., None], len(model.prior), axis=-1),
            np.log(np.maximum(model.prior, np.exp(_LEAST_LOG_WEIGHT))),
            model.known.start_mean,
        )
        """The belief before the first reading, with no batch axes."""

    def predict(self, belief: Belief, action: Array, widening: Array = 0.0) -> Belief:
        """The belief one decision later, before the reading. `widening` is a table of variances to add.

        It is split by the unknowns that may have jumped, until `correct` or `jumps.join` joins it.
        """
        belief = self.jumps.split(belief)
        acting = self.model.known.acting(belief.known, action)[:, None, None]

        def move(points: Array) -> Array:
            return self.layout.split(self._flow(self.layout.join(points), belief.known, acting))

        mean, root = transform(move, *belief[:2], curved=self.survey.curved_move, angles=self.angles)
        spread = covariance(root) + diagonal(column(self._process_sd**2, mean) + widening)
        mean, spread, log_weight = self._changes(mean, spread, belief.log_weight)
        known = self.model.known.advance(belief.known, action)
        return Belief(mean, cholesky(spread, self._least, small=len(mean) < FEW), log_weight, known)

    def correct(self, belief: Belief, told: Array, *, complete: bool = False) -> Belief:
        """The belief after the readings and setpoints in `told`. Unless `complete`, NaN is a gap."""
        return self.jumps.join(self.assess(belief, told, complete=complete)[0])

    def assess(self, belief: Belief, told: Array, *, complete: bool = False) -> tuple[Belief, Errors]:
        """`correct`, but still split, and with the errors of the predicted readings."""
        count, errors = len(self.survey.exact), Errors(0.0, 0.0, 0.0)
        belief = belief._replace(known=self.model.known.told(belief.known, told[count:]))
        for layout in self._passes:
            belief, found = self._take_in(belief, told[:count], layout, complete)
            errors = jax.tree.map(jnp.add, errors, found)
        bound = column(self._farthest, belief.mean)
        return belief._replace(mean=jnp.clip(belief.mean, -bound, bound)), errors

    def _integration(self, points: int) -> int:
        """The work that substeps after the first add, for so many points of each hypothesis."""
        return 6 * (self.survey.substeps - 1) * points * len(self.model.prior) * len(self.model.plant.states)

    def _flow(self, variables: Array, known: Array, acting: Array) -> Array:
        """The next values of points (variable, column, hypothesis, *batch)."""
        return self.model.flow(*self._whole(variables, known), acting, self.survey.substeps)

    def _read(self, variables: Array, known: Array) -> Array:
        """The readings at points."""
        return self.model.read(*self._whole(variables, known))

    def _whole(self, variables: Array, known: Array) -> tuple[Array, Array]:
        """The model's `z` and picks at points."""
        z = stacked(variables[: self.model.count], known[:, None, None])
        return z, column(np.tile(self.model.picks, variables.shape[2] // len(self.model.prior))[:, None], z)

    def _take_in(
        self, belief: Belief, reading: Array, layout: Layout, complete: bool
    ) -> tuple[Belief, Errors]:
        """Condition on the readings of one table.

        The root of the readings' and variables' joint covariance holds it all: the readings' standard
        deviations, each given those before it, the gains below them, and the variables' new root.
        """
        model, rows = self.model, layout.shape[0]
        angles = layout.constant(model.reading_angles, 0.0)

        def sense(points: Array) -> Array:
            variables = self.layout.join(points)
            noise = model.reading_sd(*self._whole(variables, belief.known)) ** 2
            return stacked(layout.split(self._read(variables, belief.known)), layout.split(noise))

        both = np.concatenate([angles, 0 * angles])
        sensed, slopes = transform(sense, *belief[:2], curved=self.survey.curved_read, angles=both)
        scale = column(layout.constant(np.array(self.survey.reading_scale), 1.0), sensed)
        noise = jnp.maximum(sensed[rows:], (_SENSOR_FLOOR * scale) ** 2)

        padding = [(0, 0)] * belief.root.ndim
        padding[2] = (0, slopes.shape[2] - belief.root.shape[2])
        joint = covariance(stacked(slopes[:rows], jnp.pad(belief.root, padding)))
        mean, table = stacked(sensed[:rows], belief.mean), layout.split(reading)[:, :, None]
        seen = abs(table - sensed[:rows]) < _WILDEST * scale
        if not complete:
            noise = jnp.where(seen, noise, (_GAP * scale) ** 2)
        joint = joint + diagonal(stacked(noise, jnp.zeros_like(belief.mean)))
        least = np.vstack([_SENSOR_FLOOR * scale.reshape(layout.shape), self._least])
        root = cholesky(joint, least, small=len(belief.mean) < FEW)

        left, root = jnp.split(root, [rows], axis=2)
        gains, raw = jnp.unstack(left, axis=2), []
        for row in range(rows):
            error = wrap(table[row] - mean[0], angles[row])
            raw.append(error if complete else jnp.where(seen[row], error, 0.0))
            mean = mean[1:] + gains[row][row + 1 :] * (raw[-1] / gains[row][row])
        errors, sd = jnp.stack(raw), jnp.stack([gains[row][row] for row in range(rows)])
        # Variance that comes from the floors alone is no evidence.
        honest = jnp.maximum(sd, 10 * _PROCESS_FLOOR * scale)
        log_weight = weigh(
            belief.log_weight, errors / sd, jnp.where(complete | seen, honest, 1.0), len(reading)
        )
        after = Belief(wrap(mean, self.angles), root[rows:], log_weight, belief.known)
        return after, Errors(*map(layout.join, (errors, errors / honest, 1.0 - seen)))


def weigh(log_weight: Array, errors: Array, sd: Array, readings: int) -> Array:
    """Bayes' rule, from normalised errors and standard deviations as (row, block, hypothesis, *batch)."""
    if len(log_weight) == 1:
        return log_weight
    misfit, volume = (errors**2).sum(axis=(0, 1)), jnp.log(sd).sum(axis=(0, 1))
    # When no hypothesis fits, the noise is larger than declared, and the evidence counts for less.
    excess = jnp.maximum(misfit.min(axis=0) / (_MISFIT * readings), 1.0)
    log_weight = jax.nn.log_softmax(log_weight - misfit / excess / 2 - volume, axis=0)
    return jnp.maximum(log_weight, _LEAST_LOG_WEIGHT)
