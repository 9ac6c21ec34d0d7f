"""A short run under simple laws, which tells the learner the sizes of everything."""

from typing import Any, NamedTuple

import jax
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array, wrap
from dualwire._belief.belief import Belief
from dualwire._belief.features import Features
from dualwire._learner.network import WIRES, Scales
from dualwire._model.regulator import Regulator
from dualwire._model.simulator import Decision, Simulator

EPISODES = 512
_LONGEST = 1000
_SNAPSHOTS = 48
_NOISES = np.array([0.0, 0.001, 0.004, 0.015, 0.06, 0.15, 0.4, 1.0])
"""The random part of the pilot's actions, as shares of half their range."""


class Pilot(NamedTuple):
    """What the pilot found."""

    used: list[int]
    """The coordinates that vary."""
    scales: Scales
    rate: float
    """The typical cost of a decision."""
    runaway: bool
    """Whether the plant ran away from the pilot, or mostly failed."""
    starts: Belief
    """Beliefs after the first reading."""


class _Flight(NamedTuple):
    """Arrays whose first axis is the snapshot and last the episode, and the costs of every decision."""

    times: np.ndarray
    coordinates: np.ndarray
    actions: np.ndarray
    running: np.ndarray
    costs: np.ndarray
    totals: np.ndarray


class _Pilot:
    def __init__(self, features: Features, simulator: Simulator, rng: np.random.Generator) -> None:
        bank = features.filter
        self.features, self.simulator, self.rng, self.model = features, simulator, rng, bank.model
        self.prior = jax.tree.map(lambda part: np.repeat(part[..., None], EPISODES, axis=-1), bank.prior)

        def correct(belief: Belief, reading: Array) -> tuple[Belief, Array]:
            belief = bank.correct(belief, reading, complete=not simulator.chance.gaps)
            return belief, features.encode(belief)

        def predict(belief: Belief, action: Array) -> Belief:
            return bank.predict(belief, bank.model.known.allowed(belief.known, action))

        self._predict, self._correct = Compiled(predict), Compiled(correct)

    def starts(self, batches: int) -> Belief:
        found = []

        def first(readings: np.ndarray, _: Any) -> tuple[np.ndarray, None]:
            found.append(self._correct(self.prior, readings.T)[0])
            return np.tile(self.model.low, (EPISODES, 1)), None

        for _ in range(batches):
            self.simulator.run(first, EPISODES, self.rng, 1, lambda *_: None)
        starts: Belief = jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *found)
        return starts

    def fly(self, law: Regulator, feedback: Array, noise: Array, decisions: int) -> _Flight:
        """Episodes under `law`, or the middle action where not `feedback`, plus random actions."""
        model, places = self.model, self.features.places
        # Early decisions count for more, as they do for the learner's walkers.
        times = np.unique(np.linspace(0, np.sqrt(decisions - 1), _SNAPSHOTS) ** 2 // 1).astype(int)
        middle, half = (model.low + model.high)[:, None] / 2, (model.high - model.low)[:, None] / 2
        holding = self.rng.uniform(0, 1, EPISODES) ** 2
        snapshots, costs = [], []
        coordinates, random = np.zeros(0), self.rng.uniform(-1, 1, (len(middle), EPISODES))

        def policy(readings: np.ndarray, belief: Belief | None) -> tuple[np.ndarray, Belief]:
            nonlocal coordinates, random
            belief, coordinates = self._correct(belief or self.prior, readings.T)
            random = np.where(
                self.rng.random(EPISODES) < holding, random, self.rng.uniform(-1, 1, random.shape)
            )
            steered = law.action[:, None] + law.gain @ wrap(
                coordinates[places] - law.point[:, None], model.angles
            )
            action = np.nan_to_num(np.where(feedback, steered, middle)) + noise * half * random
            return action.T, self._predict(belief, action)

        def watch(t: int, decision: Decision) -> None:
            costs.append(np.where(decision.failed, np.nan, decision.cost))
            if t in times:
                snapshots.append((coordinates, decision.action, decision.running))

        totals = self.simulator.run(policy, EPISODES, self.rng, decisions, watch)
        seen, actions, running = map(np.array, zip(*snapshots, strict=True))
        return _Flight(times, seen, actions, running & np.isfinite(seen).all(axis=1), np.array(costs), totals)


@np.errstate(all="ignore")
def fly_pilot(
    features: Features, simulator: Simulator, law: Regulator | None, rng: np.random.Generator
) -> Pilot:
    """Find whether the linear law helps and how much random action the plant bears, and measure a run."""
    model, survey = simulator.model, simulator.survey
    idle = Regulator(
        model.start_mean[:, 0], (model.low + model.high) / 2, np.zeros((len(model.low), model.size))
    )
    runner, decisions = _Pilot(features, simulator, rng), min(model.plant.horizon, _LONGEST)

    feedback, noise = np.arange(EPISODES) >= EPISODES // 2, np.tile(np.repeat(_NOISES, EPISODES // 16), 2)
    trial = runner.fly(law or idle, feedback, noise, decisions)
    least = decisions * min(survey.least_cost, np.nanmin(trial.costs, initial=np.inf))
    excess = np.quantile(
        np.nan_to_num(trial.totals - least, nan=1e300).reshape(2, len(_NOISES), -1), 0.6, axis=2
    )
    steer = law is not None and excess[1].min() < 0.8 * excess[0].min()
    law, excess = (law if steer and law else idle), excess[int(steer)]
    bearable = max(_NOISES[excess <= 5 * excess.min() + 1e-300].max(initial=0.0), _NOISES[1])
    flight = runner.fly(law, True, bearable * np.linspace(0, 1, EPISODES), decisions)
    calm = _before_runaway(flight)
    used, scales, rate = _measure(features, calm, law, bearable, rng)
    return Pilot(used, scales, rate, len(calm.times) < len(flight.times), runner.starts(16))


def _before_runaway(flight: _Flight) -> _Flight:
    """The first part of a flight, in which nothing grows exponentially."""
    spread = np.array(
        [_spread(seen[:, alive]) for seen, alive in zip(flight.coordinates, flight.running, strict=True)]
    )

    def calm(end: int, growth: float) -> bool:
        earlier = spread[: np.searchsorted(flight.times, flight.times[end - 1] / 2, side="right")].max(axis=0)
        slow = np.all((spread[end - 1] <= growth * earlier) | (earlier == 0))
        return bool(slow and flight.running[end - 1].mean() > 0.1)

    # In a batch process or a chain of integrators, spreads grow as a power of the time.
    end = len(flight.times)
    if not calm(end, 20):
        while end > 3 and not calm(end, 3):
            end -= 1
    times, coordinates, actions, running = (part[:end] for part in flight[:4])
    return _Flight(times, coordinates, actions, running, flight.costs[: times[-1] + 1], flight.totals)


def _spread(values: np.ndarray) -> np.ndarray:
    """Each row's standard deviation, with its outer 1% at each end drawn in."""
    if not values.size:
        return np.zeros(len(values))
    low, high = np.quantile(values, [0.01, 0.99], axis=1, keepdims=True)
    spread: np.ndarray = np.clip(values, low, high).std(axis=1)
    return spread


def _measure(
    features: Features, flight: _Flight, law: Regulator, bearable: float, rng: np.random.Generator
) -> tuple[list[int], Scales, float]:
    bank = features.filter
    model, places, own = bank.model, features.places, bank.layout.places
    seen, actions = (
        np.moveaxis(part, 1, 0)[:, flight.running] for part in (flight.coordinates, flight.actions)
    )
    centre = np.median(seen, axis=1)
    angles = np.zeros(features.count, bool)
    features.split(angles).mean[:] = bank.angles
    centre[angles] = np.angle(np.exp(1j * seen[angles]).mean(axis=1))
    varies = _spread(wrap(seen - centre[:, None], angles))

    parts, spread = features.split(seen), np.zeros(features.count)
    sd = np.sqrt((parts.root**2).sum(axis=2).mean(axis=-1))
    size = np.hypot(features.split(varies).mean, sd)
    # A variable that the pilot left still may yet move under the wires.
    scale, known_scale = np.split(np.array(bank.survey.scale), [model.count])
    size = np.maximum(size, bank.layout.constant(1e-2 * scale * (size.ravel()[own] < 1e-3 * scale), 1.0))
    units = features.split(spread)
    units.mean[:], units.amplitude[:] = size, 0.3
    units.root[:] = np.maximum(sd, 0.01 * size)[..., None]
    units.lean[:] = np.maximum(features.split(varies).lean, 0.1 * size[..., None])
    units.known[:] = np.maximum(features.split(varies).known, 0.1 * known_scale)
    wanted = varies > 0.01 * spread
    features.split(wanted).amplitude[:] = len(model.prior) > 1
    wanted[places] = True
    features.split(wanted).known[model.known.visible :] = False
    used = np.flatnonzero(wanted).tolist()

    slewed = np.flatnonzero(np.isfinite(model.known.slew))
    if not law.gain.any():
        # With no law to follow, an action that moves slowly starts from staying where it is.
        rows = model.count + np.array(model.known.last)[slewed]
        law = Regulator(*(part.copy() for part in law))
        law.gain[slewed, rows], law.point[rows] = 1.0, law.action[slewed]
    action_centre = law.action + law.gain @ wrap(centre[places] - law.point, model.angles)
    felt = 1 / np.maximum((np.array(bank.survey.reach) / spread[own]).max(axis=1), 1)
    action_spread = np.maximum(_spread(actions), np.maximum(bearable, felt) * (model.high - model.low) / 4)
    action_spread = np.minimum(action_spread, model.known.slew)
    feedback = np.zeros((features.count, len(action_centre)))
    feedback[places] = (law.gain * spread[places] / action_spread[:, None]).T
    signs = rng.choice([-1.0, 1.0], len(action_centre))
    offsets = np.array([0 * signs, signs, -signs, 0.5 * rng.choice([-1.0, 1.0], len(signs))])[:WIRES]

    rate = float(np.nanmedian(flight.costs)) if np.isfinite(flight.costs).any() else bank.survey.least_cost
    to_go = np.cumsum(np.nan_to_num(flight.costs - rate)[::-1], axis=0)[::-1][flight.times]
    value = (
        max(float(_spread(to_go[flight.running][None])[0]), 3 * (rate - bank.survey.least_cost))
        or abs(bank.survey.failure_cost)
        or 1.0
    )
    scales = Scales(
        centre[used],
        spread[used],
        action_centre,
        action_spread,
        feedback[used].astype(np.float32),
        offsets.astype(np.float32),
        np.array(value),
        np.zeros((2, len(used)), np.float32),
    )
    return used, scales, rate
