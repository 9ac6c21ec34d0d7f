"""The default learner, "wires": rounds of backups, each followed by updates of the weights."""

import collections
import functools
import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, cast

import jax
import numpy as np

from dualwire._agent.observer import BeliefView
from dualwire._agent.q import Stage, Start
from dualwire._base import soap
from dualwire._base.compiling import Compiled
from dualwire._base.errors import InvalidValue, TrainingError
from dualwire._learner.backup import Targets, backup
from dualwire._learner.expectation import ENUMERATED, Knobs
from dualwire._learner.fit import UPDATES, Pace, fit
from dualwire._learner.network import Network
from dualwire._learner.network_q import NetworkQ, pack
from dualwire._learner.pilot import Pilot, fly_pilot
from dualwire._learner.prices import Prices, adjust, first_prices
from dualwire._learner.rescale import Costs, least_value, next_rate, rescale, widen
from dualwire._learner.transfer import carried_over
from dualwire._learner.walkers import Draws, Walkers, draw, first_walkers
from dualwire._model.regulator import regulator
from dualwire._trials.trial import LONGEST
from dualwire._trials.world import World

_STEP, _SMALL_BATCH_STEP = 0.096, 0.064
"""The largest step, times the networks' width."""
_BATCH = 256
"""The samples in an update, unless the plant is so dear that half must do."""
_ACCELERATED = 16
"""How many times more walkers a GPU gets. With as few as a CPU has, it would only wait for its kernels."""
_WARM_UP = 0.03
"""The share of training in which the value learns and the wires hold still."""
_SETTLED = 0.6
"""The share of training after which the scales are fixed."""
_FLOCKS = 2
_REFRESH = 8
_CHECKS = np.array([0, 1, 2, 4, 8, 12]) / 12
"""The shares of training at which the weights are tried on the plant."""
_PRICINGS = np.linspace(0.12, 0.92, 12)
"""The shares of training at which the constraints' weights are adjusted."""


def restore(view: BeliefView, settings: dict[str, Any]) -> NetworkQ:
    """The Q of a saved controller."""
    return NetworkQ(Network(view.features, settings["used"]))


def learn(
    world: World, rng: np.random.Generator, effort: float, steps: int | None, start: Start | None = None
) -> Iterator[Stage]:
    """The learner before its first round, and after each.

    Flocks of walkers take turns. Each is backed up in its own thread while the others' targets are fitted,
    with the weights from when it set out, so the result does not depend on which thread is quicker.
    """
    pilot = fly_pilot(world.features, world.simulator, regulator(world.probe, world.simulator.survey), rng)
    if start:
        network, weights, scales, rate = carried_over(start, world, pilot, rng)
    else:
        network = Network(world.features, pilot.used)
        weights, scales, rate = network.initial(rng), pilot.scales, pilot.rate
    count, decisions, rounds, largest = _budget(network)
    rounds = wanted = math.ceil(effort * rounds)
    if steps is None and jax.default_backend() != "cpu":
        count *= _ACCELERATED
    if steps is not None:
        if steps < count * decisions:
            raise InvalidValue(f"steps must be at least {count * decisions} for wires, but got {steps}.")
        rounds = min(rounds, steps // (count * decisions))
    checks = set((_CHECKS * rounds).astype(int))

    plant, chance = world.plant, world.simulator.chance
    sizes = np.array(world.simulator.survey.constraint_scale)
    prices = first_prices(sizes, float(pilot.scales.value), plant.horizon, plant.risk)
    pricings = set((_PRICINGS * rounds).astype(int)) if len(sizes) else set()
    checks |= set(sorted(pricings)[-2:])

    back_up = Compiled(functools.partial(backup, network, chance))
    update = Compiled(functools.partial(fit, network), fetch=False)
    q, optimiser = NetworkQ(network), soap.start(weights)
    costs = Costs(world.simulator.survey.least_cost, np.inf)

    def stage(turn: int) -> Stage:
        learned, steps = pack(weights, scales, rate), turn * count * decisions
        return Stage(q, learned, turn / rounds, steps, turn in checks, rounds / wanted)

    def knobs(done: float) -> Knobs:
        return _knobs(network, pilot, rate, least_value(network, scales, costs, rate), prices, done)

    with ThreadPoolExecutor(_FLOCKS) as worker:

        def begin(walkers: Walkers, draws: Draws, done: float) -> Future[tuple[Walkers, Targets]]:
            return worker.submit(back_up, weights, scales, knobs(done), walkers, draws)

        fresh = functools.partial(draw, chance, pilot.starts, count, decisions, rng)
        flocks = [first_walkers(chance, pilot.starts, count, rng) for _ in range(_FLOCKS)]
        pending = collections.deque(begin(walkers, fresh(), 0.0) for walkers in flocks)
        yield stage(0)
        # Both programs compile at once.
        targets = back_up.shapes(weights, scales, knobs(0.0), flocks[0], fresh())[1]
        update.prepare(weights, optimiser, scales, targets, _pace(0.0, 0.0, False))
        soap.refreshed.prepare(optimiser)
        for turn in range(rounds):
            done, draws = turn / rounds, fresh()
            walkers, targets = pending.popleft().result()
            if turn == 0:
                _require_slopes(targets)
            pending.append(begin(walkers, draws, done))
            pace = _pace(largest * min((turn + 1) / 10, 1 - done), done, pilot.runaway)
            weights, optimiser = update(weights, optimiser, scales, targets, pace)
            if turn < 4 or turn % _REFRESH == 0:
                optimiser = soap.refreshed(optimiser)
            costs, rate = costs.after(targets), next_rate(network, scales, targets, rate, 1 - done)
            if done < _SETTLED:
                scales = rescale(network, scales, pilot.scales, targets)
            weights, scales = jax.tree.map(np.asarray, weights), widen(scales, targets)
            if turn in pricings:
                seed, length = int(rng.integers(2**63)), min(plant.horizon, LONGEST)
                run = world.trials(q)(stage(turn).learned, seed, length)
                prices = adjust(prices, sizes, run, plant.risk, 1.2 - done)
            yield stage(turn + 1)


def _budget(network: Network) -> tuple[int, int, int, float]:
    """The walkers, their decisions in a round, the rounds, and the largest step.

    There are more rounds for more inputs, and fewer for a dear filter. That follows from sizes and never from
    a clock, so that a seed gives one controller on a fast or a slow day.
    """
    model = network.model
    # The work of one walker's eight decisions, in units of about half a microsecond.
    enumerated = len(model.prior) if len(model.prior) <= ENUMERATED else 1
    price = 200 + (0.16 + 0.04 * enumerated) * network.features.filter.work
    wanted = np.clip(330 * math.sqrt(len(network.used)), 640, 1600)
    count = _BATCH if price * wanted < 11_250 * network.width else _BATCH // 2
    # A plant that is slow beside its decisions needs long traces: with short ones, the value's slopes drift.
    stretch = 4 if model.plant.horizon >= 150 else 2 if model.plant.horizon >= 60 else 1
    walkers = count // stretch
    affordable = 1.25e8 / (stretch * (price * walkers + 10_000))
    step = (_STEP if count == _BATCH else _SMALL_BATCH_STEP) / network.width
    return walkers, UPDATES * stretch, int(min(wanted, max(affordable, 300))), step


def _pace(step: float, done: float, runaway: bool) -> Pace:
    """The wires are kept apart at first, and then left to settle."""
    repulsion = 3 * max(1 - done / _SETTLED, 0)
    return Pace(*np.array([step, done >= _WARM_UP or runaway, repulsion], np.float32))


def _knobs(network: Network, pilot: Pilot, rate: float, floor: float, prices: Prices, done: float) -> Knobs:
    """The knobs once the share `done` of training is over."""
    if network.model.plant.finite:
        # Its constraints bind late. Charged from the start, they would teach it to spoil the run early on.
        prices = prices._replace(weight=prices.weight * min(done / 0.3, 1) ** 2)
    knobs = Knobs(
        rate=rate,
        floor=floor,
        trace=np.clip(1 - 15 / network.model.plant.horizon, 0.5, 0.97),
        foresight=1 - 0.7 * max(1 - done / 0.25, 0) ** 2 * pilot.runaway,
        stake=1000**done,
        blur=0.2 * 0.01 ** min(done / 0.7, 1),
        prices=prices,
    )
    return cast(Knobs, jax.tree.map(lambda knob: np.asarray(knob, float), knobs))


def _require_slopes(targets: Targets) -> None:
    """Refuse a plant whose functions have no slope in most places: nothing would be learned."""
    if np.mean(~np.isfinite(targets.action_slope).all(axis=(2, 3))) > 0.8:
        raise TrainingError(
            "Training cannot start: the slopes of the plant's functions are NaN almost everywhere. Look for "
            "a root, a norm or a division at 0, also in the branch of a jnp.where that is not taken, and "
            "keep it away from 0, as in jnp.sqrt(jnp.maximum(x, 1e-12))."
        )
