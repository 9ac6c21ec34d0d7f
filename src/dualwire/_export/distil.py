"""Fits a narrow network to the wires of a trained one, at the beliefs that either leads to (DAgger)."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.agent import Agent
from dualwire._agent.observer import Observer
from dualwire._agent.q import Learned
from dualwire._base import soap
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._learner.network import Weights
from dualwire._learner.network_q import NetworkQ, unpack
from dualwire._model.chance import Chance
from dualwire._model.simulator import Simulator
from dualwire._trials.trial import LONGEST

_STAGES, _ROUNDS, _UPDATES, _BATCH = 4, 100, 16, 256
"""Each stage gathers beliefs, and then has so many rounds of so many updates."""
_EPISODES, _MOMENTS = 256, 100
"""A stage's episodes, and the beliefs that are kept of each."""
_STEP = 4e-3
_UPSET_SHARE, _UPSET = 0.3, 0.2
"""The share of episodes with gaps, overrides and a load, and the size of those in the actions' spreads."""
_FINE = 0.02
"""Errors above this count by their size, and not their square. Wires saturate this far beyond a bound."""
_IDLE, _RANK = 0.02, 0.1
"""The weights of a wire that neither network takes, and of the ranks."""


def distil(
    agent: Agent, teacher: Learned, width: int, effort: float, rng: np.random.Generator
) -> Iterator[tuple[float, Learned]]:
    """After each round, the share that is done, and `teacher` with the narrow network in place of its own."""
    encoder, q = agent.encoder, agent.q
    assert isinstance(encoder, Observer) and isinstance(q, NetworkQ)
    simulator, spread = (
        Simulator(Chance(encoder.model), encoder.filter.survey),
        unpack(teacher)[1].action_spread,
    )
    weights = _initial(teacher, width, q.network.spreads, rng)
    optimiser, rounds = soap.start(weights), max(round(_ROUNDS * effort), 1)
    fit = Compiled(functools.partial(_fit, agent, teacher, spread), fetch=False)
    learned, memories = teacher, np.zeros((0, len(encoder.blank)))
    for turn in range(_STAGES * rounds):
        if turn % rounds == 0:
            memories = np.vstack([memories, _gather(agent, learned, simulator, spread, rng)])
        batches = memories[rng.integers(len(memories), size=(_UPDATES, _BATCH))]
        done = (turn + 1) / (_STAGES * rounds)
        step = _STEP * min(20 * done, 1.01 - done)
        weights, optimiser = fit(weights, optimiser, batches, np.float32(step))
        optimiser = soap.refreshed(optimiser)
        learned = {**teacher, **jax.device_get(weights)}
        yield done, learned


def _initial(teacher: Learned, width: int, spreads: np.ndarray, rng: np.random.Generator) -> Weights:
    """As in training, the wires start on the linear law, and blind to the belief's spreads."""
    weights = {}
    for name in sorted(name for name in teacher if name.startswith("wires")):
        rows, columns = teacher[name].shape
        shape, size = {"wires entry": ((rows, width), 1.0), "wires exit": ((width, columns), 0.0)}.get(
            name, ((width, width), 0.5)
        )
        weights[name] = (size * rng.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)
    weights["wires entry"][np.flatnonzero(spreads)] = 0.0
    return weights


def _gather(
    agent: Agent, learned: Learned, simulator: Simulator, spread: Array, rng: np.random.Generator
) -> np.ndarray:
    """Memories from the closed loop. Some episodes are upset, as those of a real plant will be."""
    encoder, ports, kept = agent.encoder, agent.encoder.ports, [np.zeros((0, len(agent.encoder.blank)))]
    decisions = ports.horizon if ports.finite else min(2 * ports.horizon, LONGEST)
    moments = set(rng.permutation(decisions)[:_MOMENTS].tolist()) | {0}
    upset = rng.random((_EPISODES, 1)) < _UPSET_SHARE
    load = upset * rng.standard_normal((_EPISODES, len(spread))) * (rng.random(upset.shape) < 0.5)
    running, clock = np.ones(_EPISODES, bool), iter(range(decisions))

    def policy(readings: np.ndarray, memory: Any) -> tuple[np.ndarray, np.ndarray]:
        readings, sensors = readings.copy(), len(ports.readings)
        readings[:, :sensors][upset & (rng.random((_EPISODES, sensors)) < 0.05)] = np.nan
        actions, memory = agent.act(learned, readings, memory)
        if next(clock) in moments:
            kept.append(memory[running])
        actions = np.clip(
            actions + upset * _UPSET * spread * rng.standard_normal(load.shape), ports.low, ports.high
        )
        return actions + _UPSET * spread * load, encoder.overridden(memory, actions)

    def watch(_: int, decision: Any) -> None:
        running[:] = ~decision.failed

    simulator.run(policy, _EPISODES, rng, decisions, watch)
    return np.vstack(kept)


def _fit(
    agent: Agent,
    teacher: Learned,
    spread: Array,
    weights: Weights,
    optimiser: soap.Soap,
    batches: Array,
    step: Array,
) -> tuple[Weights, soap.Soap]:
    def update(carry: tuple[Weights, soap.Soap], packed: Array) -> tuple[tuple[Weights, soap.Soap], None]:
        gradients = jax.grad(_loss)(carry[0], agent, teacher, spread, agent.encoder.unpack(packed))
        finite = {name: jnp.where(jnp.isfinite(part), part, 0) for name, part in gradients.items()}
        direction, optimiser = soap.direction(carry[1], finite)
        return (jax.tree.map(lambda w, d: w - step * d, carry[0], direction), optimiser), None

    return jax.lax.scan(update, (weights, optimiser), batches)[0]


def _loss(weights: Weights, agent: Agent, teacher: Learned, spread: Array, memory: Any) -> Array:
    """The errors of the wires that either network takes, and of each wire's rank above the teacher's best."""
    encoder = agent.encoder
    wanted, found = (agent.q.offer(each, *encoder.seen(memory)) for each in (teacher, {**teacher, **weights}))
    offset = encoder.offset(memory)[:, None]
    allowed = encoder.allowed(memory, wanted.actions + offset) - offset
    beyond = jnp.clip((wanted.actions - allowed) / spread, -_FINE, _FINE)
    error = (found.actions - allowed) / spread - beyond
    error = jnp.where(error * beyond > 0, 0, error)

    best, taken = (jax.nn.one_hot(each.rank.argmin(axis=1), each.rank.shape[1]) for each in (wanted, found))
    gap, fitted = (each.rank - (best * each.rank).sum(axis=1, keepdims=True) for each in (wanted, found))
    misranked = (fitted - gap) / (gap + gap.mean() / 10 + 1e-30)
    actions = (best + taken + _IDLE) * jnp.sqrt((error**2).mean(axis=2) + _FINE**2)
    return (actions + _RANK * jnp.sqrt(misranked**2 + 0.25)).mean()
