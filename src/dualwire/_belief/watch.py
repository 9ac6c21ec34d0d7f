"""The filter that runs on a real plant: it watches its own errors, and gives way when they don't fit.

While the readings fit the plant as declared, it is the plain filter. On an alarm it widens the belief, in
proportion to the error. In a task that goes on, that also frees offsets on the actions, and on the readings
that no cost, limit or constraint depends on. These settle where the errors vanish, which is the disturbance
model of offset-free control (Pannocchia and Rawlings, 2003). The Q sees the plant with the offsets taken out.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array, column, positions, stacked, take
from dualwire._belief.belief import Belief
from dualwire._belief.filter import Filter
from dualwire._model.model import Model
from dualwire._model.survey import Survey

_PACES = np.array([0.2, 0.02, 0.002])
"""Of the running means of each reading's errors. The slower one is, the smaller the bias that it finds."""
_CUT = 3.0
"""Errors count for this many standard deviations at most, so that one outlier raises no alarm."""
_ALARM = 5.0
"""The standard deviations of an error, or of a running mean, beyond which it does not fit."""
_POWER_PACE, _POWER_ALARM = 0.1, 4.5
"""The same for the running mean square, which finds errors of changing sign."""
_GLITCH, _WILD = 8.0, 10.0
"""A first misfit is ignored if it is this many standard deviations off or, from an exact sensor, scales."""
_STALE = 30
"""The readings in a row after which a sensor counts as frozen or lost."""
_UNKNOWN_SHARE, _OFFSET_SHARE = 3.0, 0.3
"""How much an alarm widens unknowns and offsets, beside the states."""
_LEAP = 3.0
"""The most that one reading moves an unknown of a nonlinear plant, in standard deviations of its prior.
So far off, a linear update can overshoot to where the controller never acts, and so never learns."""
_FARTHEST_OFFSET = 2.0
"""An action's offset is at most its whole range."""


class Watch(NamedTuple):
    """What the filter remembers of its errors. The last axis is the episode."""

    bias: Array
    """(pace, reading): running means of the normalised errors."""
    power: Array
    """(reading,): the running mean of their squares, less 1."""
    size: Array
    """(reading,): the size of the recent errors in scales, if they raised an alarm, and otherwise 0."""
    last: Array
    """(reading,): the latest that was not missing."""
    stale: Array
    """(reading,): the decisions for which it has been missing or, in spite of its noise, the same."""
    surprised: Array
    """1 for a misfit, and a half if a reading is only stale."""


class WatchfulFilter(Filter):
    """The filter with its offsets. They are in units of an action's half range, or of a reading's scale."""

    def __init__(self, model: Model, survey: Survey) -> None:
        count, lasting = model.count, not model.plant.finite
        group, tracked = np.array(survey.group), np.array(survey.tracked)
        driving = np.flatnonzero(lasting & (np.array(survey.action_group) >= 0))
        # With nothing tracked, offsets of the readings could not be told from those of the actions.
        anchored = np.isin(group[count:], group[count:][tracked])
        loose = np.flatnonzero(lasting & anchored & ~tracked)
        labels = np.concatenate([group[:count], np.array(survey.action_group)[driving], group[count:][loose]])
        super().__init__(model, survey, labels[count:].tolist())
        self._defined = _defined(model)
        self._actions = [count + at if at >= 0 else -1 for at in positions(driving.tolist(), len(model.low))]
        first = count + len(driving)
        self._readings = [first + at if at >= 0 else -1 for at in positions(loose.tolist(), len(tracked))]
        self._reading_scale = np.array(survey.reading_scale)

        scale, unknowns = np.array(survey.scale[:count]), len(model.unknowns)
        strength = (np.array(survey.reach)[driving] / scale).max(axis=1, initial=0.0)
        offsets = _OFFSET_SHARE / np.concatenate([strength, np.ones(len(loose))])
        unit = np.concatenate([np.full(unknowns, _UNKNOWN_SHARE), scale[unknowns:], offsets])
        self._unit = unit[:, None] * (labels[:, None] == group[count:])
        """(variable, reading): the standard deviation that an error of one scale adds."""
        self._widest = np.ones(len(labels))
        self._widest[unknowns:count], self._widest[first:] = np.inf, _WILD**2
        self._farthest.flat[self.layout.places[count:first]] = _FARTHEST_OFFSET

        self._leap = np.full(self.layout.shape, np.inf)
        if survey.curved_move or survey.curved_read:
            self._leap.flat[self.layout.places[:unknowns]] = _LEAP

        self._exact = np.array(survey.exact)[:, None]
        self._patience = np.array(
            [[_STALE * each.every / (1 - each.dropout)] for each in model.plant.devices]
        )
        zeros = np.zeros(len(tracked))
        self.calm = Watch(np.zeros((len(_PACES), len(tracked))), zeros, zeros, zeros, zeros, np.zeros(()))

    def foresee(self, belief: Belief, watch: Watch, action: Array) -> Belief:
        """`predict`, widened by the last reading's alarms."""
        wanted = (self._unit[..., None] * watch.size).max(axis=1)[:, None] ** 2
        room = self._widest[:, None, None] - self.layout.join((belief.root**2).sum(axis=2))
        return self.predict(
            belief, action, jnp.tile(self.layout.split(jnp.clip(room, 0.0, wanted)), (self.jumps.branches, 1))
        )

    def attend(self, belief: Belief, watch: Watch, told: Array, begun: Array = True) -> tuple[Belief, Watch]:
        """`correct`, with the watch on its errors. Until an episode has `begun`, its start may be far off."""
        after, errors = self.assess(belief, told)
        leap = column(self._leap, belief.mean)
        # A block that is held back keeps its spread, so that the next readings take it the rest of the way.
        held = (abs(after.mean - belief.mean) > leap).any(axis=0, keepdims=True)
        after = after._replace(
            mean=jnp.clip(after.mean, belief.mean - leap, belief.mean + leap),
            root=jnp.where(held[:, :, None], belief.root, after.root),
        )
        weight = jax.nn.softmax(after.log_weight, axis=0)
        raw, error, skipped = ((weight * part).sum(axis=1) for part in errors)
        size, seen = abs(raw) / self._reading_scale[:, None], ~jnp.isnan(told[: len(raw)])
        outlier = (abs(error) > _ALARM) | (seen & (skipped > 0.5))
        glitch = (size > _WILD) | (begun & ~self._exact & (abs(error) > _GLITCH))
        ignored = (outlier & glitch).any(axis=0) & (watch.surprised < 1)
        unchanged = belief._replace(known=after.known)
        after = jax.tree.map(lambda old, new: jnp.where(ignored, old, new), unchanged, after)

        cut, paces = jnp.clip(error, -_CUT, _CUT), _PACES[:, None, None]
        bias = watch.bias + seen * paces * (cut - watch.bias)
        power = watch.power + seen * _POWER_PACE * (cut**2 - 1 - watch.power)
        biased = abs(bias) > _ALARM * np.sqrt(paces / (2 - paces))
        noisy = 1 + power > _POWER_ALARM
        # A bias is measured by its running mean, and a lasting misfit by the error itself.
        typical = size * jnp.where(biased, abs(bias), 0.0).max(axis=0) / jnp.maximum(abs(cut), 1e-9)
        wild = outlier & (size > _WILD) & ~ignored
        alarm = seen * jnp.where(noisy | wild, size, typical)
        surprised = (outlier | noisy | biased.any(axis=0)).any(axis=0)
        last = jnp.where(seen, told[: len(raw)], watch.last)
        stale = jnp.where(seen & (self._exact | (last != watch.last)), 0.0, watch.stale + 1)
        level = jnp.where(surprised, 1.0, 0.5 * (stale > self._patience).any(axis=0))
        return self.jumps.join(after), Watch(
            jnp.where(biased, bias / 2, bias), power, alarm, last, stale, level
        )

    def action_offset(self, belief: Belief) -> Array:
        """How much more than declared each action must be, to have its declared effect."""
        return (
            self._shortfall(self.layout.join(belief.mean)) * jax.nn.softmax(belief.log_weight, axis=0)
        ).sum(1)

    def plain(self, belief: Belief) -> Belief:
        """The belief of the plain filter, about the plant without its offsets."""
        known = belief.known - self.model.known.history(self.action_offset(belief))
        return Belief(
            belief.mean[: self.rows], belief.root[: self.rows, :, : self.rows], belief.log_weight, known
        )

    def reported(self, belief: Belief) -> Belief:
        """The belief for the user. A state that is read as it is takes its offset, to follow its reading."""
        if self.model.plant.sensors is None:
            variables, unknowns = self.layout.join(belief.mean), len(self.model.unknowns)
            shifted = variables.at[unknowns : self.model.count].add(self._misreading(variables))
            belief = belief._replace(mean=self.layout.split(shifted))
        return belief

    def _shortfall(self, variables: Array) -> Array:
        return column((self.model.high - self.model.low) / 2, variables) * take(variables, self._actions)

    def _misreading(self, variables: Array) -> Array:
        return column(self._reading_scale, variables) * take(variables, self._readings)

    def _flow(self, variables: Array, known: Array, acting: Array) -> Array:
        acting = acting - self._shortfall(variables)
        if np.isfinite(self._defined).any():
            acting = jnp.clip(acting, *(column(end, acting) for end in self._defined))
        moved = super()._flow(variables, known, acting)
        return stacked(moved, variables[self.model.count :])

    def _read(self, variables: Array, known: Array) -> Array:
        return super()._read(variables, known) + self._misreading(variables)


def _defined(model: Model) -> np.ndarray:
    """(low or high, action): each bound beyond which the dynamics are not finite, or else an infinity."""
    count, span = len(model.low), model.high - model.low
    beyond = np.hstack([-np.diag(span), np.diag(span)])
    actions = (model.low + span / 2)[:, None] + np.hstack([0.501 * beyond, 1.5 * beyond])
    moved = Compiled(
        lambda actions: model.flow(model.start_mean[:, :1], model.picks[:, :1], actions, 1), hasty=True
    )(actions)
    finite = np.isfinite(moved).all(axis=0).reshape(2, 2, count).all(axis=0)
    return np.where(finite, [[-np.inf], [np.inf]], [model.low, model.high])
