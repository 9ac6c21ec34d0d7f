"""A controller tried on its plant during training."""

import functools
from typing import NamedTuple

import numpy as np

from dualwire._agent import Agent
from dualwire._compiling import on_device
from dualwire._observer import Observer
from dualwire._q import Learned
from dualwire._simulator import Decision, Simulator

LONGEST = 2000
"""The decisions in a trial, unless it needs the whole horizon."""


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


def trial(agent: Agent, simulator: Simulator, learned: Learned, seed: int, decisions: int) -> Trial:
    """Run as many episodes as are affordable."""
    plant, encoder = simulator.model.plant, agent.encoder
    assert isinstance(encoder, Observer)
    cheap = plant.horizon <= 100 and encoder.filter.work < 300
    episodes = getattr(agent.q, "check_episodes", 1024 if cheap else 256)
    count = len(plant.equations.constraint_names)
    found = Trial(
        np.zeros((decisions, episodes)), np.zeros((decisions, count, episodes)), np.zeros(episodes, int)
    )

    def watch(t: int, decision: Decision) -> None:
        found.costs[t], found.constraints[t] = decision.cost, decision.constraints
        found.survived[~decision.failed] = t + 1

    simulator.run(functools.partial(agent.act, on_device(learned)), episodes, seed, decisions, watch)
    return found
