"""The loop without a model: rounds of updates, while the next transitions are gathered."""

import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from dualwire import _soap
from dualwire._errors import TrainingError
from dualwire._methods.critic.explorer import Explorer
from dualwire._methods.critic.fit import UPDATES, Pace, State, fit, imitate
from dualwire._methods.critic.q import BASE, CRITICS, CriticQ, layers
from dualwire._methods.replay import Replay
from dualwire._methods.scales import Scales, measure
from dualwire._network import Weights
from dualwire._numerics import compiled
from dualwire._q import Learned, Stage, Transition
from dualwire._sources.logged import Logged
from dualwire._sources.source import Source

_STEP, _BATCH = 1e-2, 128
_UPDATES = 4000
"""For 10,000 steps. They grow a little slower than the steps."""
_MOST_ROWS = 100_000
"""A longer log is used whole, but gets no more updates."""
_FOLLOWING = 250
"""How many times the lagging critics catch up in a training, which is how far a value can travel."""
_REFRESH = 4
_CAPACITY = 2**20
_RANDOM, _MOST_RANDOM = 0.1, 10_000
"""The share of the steps that are taken at random, before anything is learned."""
_NOISE, _CAREFUL_NOISE = 0.4, 0.1
_SHORTEST_OUTING = 8
_HOLD = 0.25
"""The share of training in which the critics learn what a start does, and the wires hold still."""
_TETHER = 0.3


def learn(source: Source, rng: np.random.Generator, effort: float, discount: float | None) -> Iterator[Stage]:
    """The learner after each round."""
    view, start, logged = source.view, source.start, isinstance(source, Logged)
    discount = discount or 1 - 1 / np.clip(view.ports.horizon / 2, 20, 100)
    steps = min(source.allowance, _MOST_ROWS) if logged else source.allowance
    rounds = math.ceil(effort * max(_UPDATES * (steps / 1e4) ** 0.9, _UPDATES / 2) / UPDATES)
    size = len(view.names) + len(view.low)
    width = 64 if size <= 8 else 128 if size <= 48 else 256

    q, kept, fixed = _form(source)
    weights = {name: kept.get(name, new) for name, new in q.initial(rng, width).items()}
    replay = Replay(source.allowance if logged else min(source.allowance, _CAPACITY))
    ones = np.ones(len(weights["wires 0"]) - 1)
    scales = (
        Scales(*(kept[name] for name in Scales._fields)) if kept else Scales(0 * ones, ones, *np.eye(2)[1])
    )
    total = source.allowance // source.lanes
    first = math.ceil(_HOLD * total if start else min(_RANDOM * total, _MOST_RANDOM / source.lanes))
    if isinstance(source, Logged):
        replay.add(source.transitions(functools.partial(q.observe, fixed)))
    else:
        explorer = Explorer(source, q, fixed, rng)
        opening = explorer(weights | scales._asdict(), first, _CAREFUL_NOISE if start else 1.0)
        replay.add(opening)

    if not kept:
        scales = _first_scales(replay.sample(rng, 4096), discount)
    if logged:
        fixed = {**fixed, **_habit(q, replay, scales, rng, width, rounds)}
    critics = {name: matrix for name, matrix in weights.items() if name.startswith(CRITICS)}
    state = jax.device_put(State(weights, critics, _soap.start(weights)))
    habit = {name: matrix for name, matrix in fixed.items() if name.startswith("habit")}
    update = compiled(functools.partial(fit, q, discount), fetch=False)

    def practise(
        state: State, scales: Scales, seen: Transition, blur: np.ndarray, turn: int
    ) -> tuple[State, Scales]:
        done = turn / rounds
        following = np.clip(_FOLLOWING / (rounds * UPDATES), 0.01, 0.1)
        pace = _pace(
            turn, rounds, following, turn > 0 and (not start or done > _HOLD), _TETHER * bool(q.base)
        )
        state, level, unit = update(state, habit, scales, seen, blur, pace)
        return _refreshed(state, turn), scales._replace(floor=np.asarray(level), unit=np.asarray(unit))

    with ThreadPoolExecutor(1) as worker:
        for turn in range(rounds):
            seen, done = _varied(replay, rng), (turn + 1) / rounds
            acting = state.weights | scales._asdict()
            if done < 0.5 and not (kept or logged):
                scales = _nearer(scales, seen, min(0.1, 3 / (turn + 1)))
            blur = rng.standard_normal(seen.action.shape, np.float32).clip(-2, 2)
            pending = worker.submit(practise, state, scales, seen, blur, turn)
            due = 0 if logged else first + int((total - first) * min(done / 0.95, 1)) - explorer.decisions
            if due >= _SHORTEST_OUTING:
                noise = (_CAREFUL_NOISE if start else _NOISE) * 0.2**done
                replay.add(explorer(acting, due, noise))
            state, scales = pending.result()
            if not np.isfinite(scales.unit + scales.floor):
                raise TrainingError("Training diverged: the critics' values are NaN or infinite.")
            learned = {name: np.asarray(a) for name, a in (state.weights | scales._asdict()).items()}
            yield Stage(q, {**fixed, **learned}, done, 0, done == 1)


def _form(source: Source) -> tuple[CriticQ, Learned, Learned]:
    """The Q, the weights that it goes on from, and the arrays that stay as they are."""
    start, logged = source.start, isinstance(source, Logged)
    if start is None:
        return CriticQ(source.view, logged), {}, {}
    if isinstance(q := start.agent.q, CriticQ) and not (logged or q.supported):
        return q, start.learned, {name: a for name, a in start.learned.items() if name.startswith(BASE)}
    return CriticQ(source.view, logged, q), {}, {BASE + n: a for n, a in start.learned.items()}


def _first_scales(seen: Transition, discount: float) -> Scales:
    """Here the floor is the level of the values: what paying the mean cost would come to."""
    discounts = np.where(seen.terminal, 0.0, discount)
    level = seen.cost.mean() / (1 - discounts.mean())
    unit = 3 * np.std(seen.cost + (discounts - 1) * level)
    scales = measure(None, seen, 1, 1.0)
    return scales._replace(floor=np.asarray(level), unit=np.asarray(max(unit, 1e-9 * abs(level)) or 1.0))


def _varied(replay: Replay, rng: np.random.Generator) -> Transition:
    """A round's sample. Unusual observations count for more, as most of a good episode is spent at rest."""
    pool = replay.sample(rng, 2 * UPDATES * _BATCH)
    squares = (pool.observation - pool.observation[:256].mean(axis=0)) ** 2
    weight = 0.1 + np.minimum(squares @ (1 / (squares[:256].mean(axis=0) + 1e-200)) / squares.shape[1], 4)
    rows = rng.choice(len(weight), UPDATES * _BATCH, p=weight / weight.sum())
    return Transition(*(part.take(rows, axis=0) for part in pool))


def _nearer(scales: Scales, seen: Transition, rate: float) -> Scales:
    """`scales`, with those of the observations moved towards `seen`."""
    moved = measure(scales, Transition(*(part[:512] for part in seen)), 1, rate)
    return scales._replace(centre=moved.centre, spread=moved.spread)


def _pace(turn: int, rounds: int, following: float = 0.0, climbing: bool = True, tether: float = 0.0) -> Pace:
    step = _STEP * min(1, (125 / rounds) ** 0.3) * min((turn + 1) / 3, 1 - turn / rounds)
    return Pace(*np.array([step, following, climbing, tether], np.float32))


def _refreshed(state: State, turn: int) -> State:
    due = turn < _REFRESH or turn % _REFRESH == 0
    return state._replace(optimiser=_soap.refreshed(state.optimiser)) if due else state


def _habit(
    q: CriticQ, replay: Replay, scales: Scales, rng: np.random.Generator, width: int, rounds: int
) -> Weights:
    """The model of the log's own actions."""
    weights = layers(rng, "habit", len(scales.centre), width, 2 * len(q.view.low))
    state, update = (
        State(weights, {}, _soap.start(weights)),
        compiled(functools.partial(imitate, q), fetch=False),
    )
    for turn in range(rounds):
        state = _refreshed(
            update(state, scales, replay.sample(rng, UPDATES * _BATCH), _pace(turn, rounds)), turn
        )
    return {name: np.asarray(matrix) for name, matrix in state.weights.items()}
