"""One backup: G = E[cost + discount * V(b')], where b' is the belief after the next reading.

The noise is drawn first, so the slope of G passes through the Bayes update. That is where the value of
information comes from. Values are relative: the cost to go is the network's value plus `rate` for each
remaining decision.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jax.lax import stop_gradient

from dualwire._base.compiling import held
from dualwire._base.numerics import Array, column, normal_cdf, stacked, take, wrap
from dualwire._belief.belief import Belief
from dualwire._belief.point import PointFilter
from dualwire._learner.network import Network, Scales, Weights
from dualwire._learner.prices import Prices, penalties
from dualwire._model.chance import Chance

TANGENT = "tangent"
"""The name under which the value's tangent planes can be kept for the backward pass."""
ENUMERATED = 3
"""Up to this many hypotheses are each backed up. Of more, two are sampled."""


class Noise(NamedTuple):
    """The random numbers of one backup. The last axis is the walker."""

    truth: Array
    jump: Array
    process: Array
    sensor: Array
    """Standard normals for the variables, their switches, their noise and the readings' noise."""
    hypothesis: Array
    """Uniform."""


class Knobs(NamedTuple):
    """The numbers that change during training."""

    rate: Array
    """The average cost of a decision."""
    floor: Array
    """The least value that is possible. Below it, a dip would draw the walkers on and feed on itself."""
    trace: Array
    """The lambda of TD(lambda)."""
    foresight: Array
    """A further discount. Until the wires hold an unstable plant, its value is finite only with one."""
    stake: Array
    """The most that a failure counts, in units of the value. Its full cost would drown the early lessons."""
    blur: Array
    """The width of the edges of limits and constraints, in spreads. A sharp edge would have no slope."""
    prices: Prices


class Branches(NamedTuple):
    """What may follow, with the last axes (hypothesis, sign, wire, walker)."""

    successors: Belief
    survival: Array
    chance: Array
    """(hypothesis, walker)"""
    cost: Array


class Expectation:
    """Backups under one set of weights, scales and knobs."""

    def __init__(
        self, network: Network, chance: Chance, weights: Weights, scales: Scales, knobs: Knobs
    ) -> None:
        self.network, self.chance, self.model = network, chance, network.model
        self.weights, self.scales, self.knobs = weights, scales, knobs
        self.filter = network.features.filter
        drifting = any(setpoint.drift for setpoint in self.model.plant.setpoints.values())
        noiseless = isinstance(self.filter, PointFilter) and not (self.model.process_sd.any() or drifting)
        self._drifting, self._signs = drifting, 1 if noiseless else 2

    def __call__(
        self, belief: Belief, t: Array, action: Array, noise: Noise, value: Array
    ) -> tuple[Array, Branches]:
        """The backups (wire, walker). The wires meet the same noise, in pairs of opposite sign."""
        model, network, layout, scales = self.model, self.network, self.filter.layout, self.scales
        chosen, chance = _hypotheses(belief.log_weight, noise.hypothesis)

        def pick(part: Array) -> Array:
            return part if chosen is None else (part[..., None, :, :, :] * chosen).sum(axis=-3)

        def signed(normals: Array) -> Array:
            return jnp.stack([normals, -normals][: self._signs], axis=1)[:, None, :, None]

        normals = jnp.swapaxes(layout.split(noise.truth), 0, 1)[:, :, None, None]
        centre, offset = (
            layout.join(pick(belief.mean)),
            layout.join((pick(belief.root) * normals).sum(axis=2)),
        )
        sides = [centre + offset, centre - offset][: self._signs]
        truth = stacked(jnp.stack(sides, axis=2), belief.known[:, None, None])
        truth = self.chance.jump(wrap(truth, model.angles), signed(noise.jump))
        picks, acting = pick(model.picks[..., None, None])[:, :, None], action[:, None, None]
        moved = model.move(truth, picks, acting, self.filter.survey.substeps)
        moved = self.chance.disturb(moved, signed(noise.process))

        predicted = self.filter.predict(belief, action)
        branching = jax.tree.map(lambda part: part[..., None, None, :, :], predicted)
        told = self.chance.measure(moved, picks, signed(noise.sensor))
        if not self._drifting:
            # With the same setpoints, every branch shares one covariance.
            told = told[: len(model.plant.readings)]
        successors = self.filter.correct(branching, told, complete=not self.chance.gaps)
        predicted = self.filter.jumps.join(predicted)
        x = network.standardise(scales, network.features.encode(successors))
        later = jnp.maximum(self.tangent(x, t + 1)[0].astype(jnp.float64), self.knobs.floor)
        later *= network.discount * self.knobs.foresight
        last = model.plant.finite & (t + 1 == model.plant.horizon)
        if model.plant.finite:
            later = jnp.where(last, model.final_cost(moved, picks) / scales.value, later)

        # Measuring from the present value leaves the sampled probabilities nothing large to multiply.
        base = stop_gradient(value).astype(jnp.float64)
        change, survival = later - base, jnp.ones_like(later)
        if model.plant.limits:
            mean, variance = (layout.join(pick(p)) for p in (predicted.mean, (predicted.root**2).sum(axis=2)))
            survival = self._inside(moved, 0 * moved)[0]
            change = survival * change + self._failure(mean, variance, t, base)[:, None]
        cost = model.cost(truth, picks, acting)
        total = (cost - self.knobs.rate) / scales.value + change
        penalty = self._penalty(belief, predicted, action, last) / scales.value
        backups = base + penalty + (chance * total.mean(axis=1)).sum(axis=0)
        return backups, Branches(successors, survival, stop_gradient(chance[:, 0]), cost)

    def tangent(self, x: Array, t: Array) -> tuple[Array, Array]:
        """The value, as its tangent plane, and its slope. The backward pass then needs no activations."""
        both = self.network.value_and_slope(self.weights, self.scales, stop_gradient(x), t)
        value, slope = (checkpoint_name(part, TANGENT) for part in both)
        return value + (slope * (x - stop_gradient(x))).sum(axis=-1), slope

    def _failure(self, mean: Array, variance: Array, t: Array, base: Array) -> Array:
        """What the chance of leaving the limits adds to the value `base`."""
        survey, knobs, left = self.filter.survey, self.knobs, self.network.remaining(t)
        cost, least = held(survey.failure_cost), held(survey.least_cost)
        failure = (cost - knobs.rate * (left - 1)) / self.scales.value
        inside, overshoot = self._inside(mean, variance)
        # A certain failure has no slope of its own, so it is given one that leads back inside.
        stake = jnp.maximum(cost - least * left, 0) / self.scales.value
        guide = (overshoot - stop_gradient(overshoot)) * jnp.minimum(stake, knobs.stake)
        return (1 - inside) * jnp.minimum(failure - base, knobs.stake) + guide

    def _inside(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The chance that Gaussian variables are within the blurred limits, and their mean's overshoot."""
        limits = np.stack([self.model.floor, self.model.ceiling])
        ends, rows = np.nonzero(np.isfinite(limits))
        used = [self.network.used.index(self.filter.layout.places[row]) for row in rows]
        spread, rows = column(take(self.scales.spread, used), mean), rows.tolist()
        margin = column(2.0 * ends - 1, mean) * (column(limits[ends, rows], mean) - take(mean, rows))
        inside = normal_cdf(margin / jnp.sqrt(take(variance, rows) + (self.knobs.blur * spread) ** 2))
        return functools.reduce(jnp.multiply, inside), jnp.maximum(-margin / spread, 0).sum(axis=0)

    def _penalty(self, belief: Belief, predicted: Belief, action: Array, last: Array) -> Array:
        """A constraint on the states alone is charged a decision early, where the action feels it."""
        direct, total = np.array(self.filter.survey.direct, bool)[:, None, None], jnp.zeros(())
        charge = functools.partial(penalties, self.filter, self.knobs.prices, self.knobs.blur, action=action)
        if direct.any():
            total += jnp.where(direct, charge(belief), 0.0).sum(axis=0)
        if not direct.all():
            total += jnp.where(direct | last, 0.0, charge(predicted)).sum(axis=0)
        return total


def _hypotheses(log_weight: Array, uniform: Array) -> tuple[Array | None, Array]:
    """Which hypotheses to back up (branch, hypothesis, 1, walker), or None for all, and their weights."""
    count = len(log_weight)
    weight = jax.nn.softmax(log_weight, axis=0)
    if count <= ENUMERATED:
        return None, weight
    proposal = stop_gradient(0.8 * weight[:, :1] + 0.2 / count)
    quantiles = jnp.stack([uniform, uniform + 1])[:, None, None] / 2
    index = (jnp.cumsum(proposal, axis=0)[:-1] < quantiles).sum(axis=1, keepdims=True)
    chosen = index == np.arange(count)[:, None, None]
    return chosen, (chosen * weight / proposal).sum(axis=1) / 2
