"""A controller tried on its plant during training."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.agent import Agent
from dualwire._agent.observer import Observer
from dualwire._agent.q import Learned
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._model.simulator import Simulator

LONGEST = 2000
"""The decisions in a trial, unless it needs the whole horizon."""
_STRETCH = 10


class Trial(NamedTuple):
    """The last axis is the episode."""

    costs: np.ndarray
    """(decision,)"""
    constraints: np.ndarray
    """(decision, constraint), and NaN once the episode has failed."""
    survived: np.ndarray
    """The number of decisions before the one that failed."""

    def violations(self, decisions: int) -> np.ndarray:
        """The share of the first decisions on which each constraint was broken."""
        made = np.minimum(self.survived + 1, decisions).sum()
        shares: np.ndarray = (self.constraints[:decisions] > 0).sum(axis=(0, 2)) / made
        return shares


class Trials:
    """Runs one agent on its plant, on the draws that `Simulator.run` would make.

    A stretch of decisions is one compiled call, so that a trial can run beside the learner.
    """

    def __init__(self, agent: Agent, simulator: Simulator) -> None:
        self.agent, self.simulator = agent, simulator
        assert isinstance(agent.encoder, Observer)
        cheap = simulator.model.plant.horizon <= 100 and agent.encoder.filter.work < 300
        self.episodes: int = getattr(agent.q, "check_episodes", 1024 if cheap else 256)
        self._stretch = Compiled(self._decisions)

    def __call__(self, learned: Learned, seed: int, decisions: int) -> Trial:
        chance, rng, count = self.simulator.chance, np.random.default_rng(seed), self.episodes
        now = *chance.draw(rng, count), np.tile(self.agent.encoder.blank, (count, 1)), np.ones(count, bool)
        parts = []
        for first in range(0, decisions, _STRETCH):
            normals = rng.standard_normal((_STRETCH, chance.sensing + self.simulator.noises, count))
            now, part = self._stretch(learned, now, (first + np.arange(_STRETCH), normals))
            parts.append(part)
        costs, constraints, running = (np.concatenate(each)[:decisions] for each in zip(*parts, strict=True))
        return Trial(costs, constraints, running.sum(axis=0))

    def _decisions(self, learned: Learned, now: Any, draws: tuple[Array, Array]) -> Any:
        simulator, agent = self.simulator, self.agent

        def decision(now: Any, draw: tuple[Array, Array]) -> Any:
            (z, picks, memory, running), (t, normals), sensing = now, draw, simulator.chance.sensing
            memory = agent.decide(learned, memory, simulator.chance.measure(z, picks, normals[:sensing]).T)
            after = simulator.advance(z, picks, agent.encoder.actions(memory).T, normals[sensing:], t)
            paid = jnp.where(running, after.cost, 0.0), jnp.where(running, after.constraints, jnp.nan)
            running &= ~after.failing
            return (jnp.where(running, after.z, z), after.picks, memory, running), (*paid, running)

        return jax.lax.scan(decision, now, draws)
