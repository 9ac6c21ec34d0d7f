"""The dual-control paper's figure 2: act, observe, update the belief and learn, at every decision."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.q import Learned, Transition
from dualwire._base.compiling import Compiled
from dualwire._base.errors import InvalidValue, TrainingError
from dualwire._base.numerics import Array
from dualwire._methods.cases_q import CaseQ, Frame, distances, likeness, retrace, td_update, weights
from dualwire._methods.exploration import Exploration
from dualwire._sources.source import Source
from dualwire._trials.world import Situation, World

PILOT = 2000
"""The random decisions that set an agent's scales, before it begins to learn."""
_UNIT = 2.5
"""The standard deviations of a feature, under random actions, that count as a length of 1."""
_OPTIMISM = 0.5
"""The share of its neighbour's cost to go that a new case hopes to save."""
_ROUND = 500


class Cases(NamedTuple):
    """One agent's memory. The last axis is the case."""

    points: Array
    """(feature, case), and infinite in a free slot."""
    values: Array
    """(candidate, case)."""
    traces: Array
    used: Array
    """When each case was last the nearest, or -1 in a free slot."""


class Agents(NamedTuple):
    """Independent agents. The first axis is the replication."""

    cases: Cases
    frame: Frame
    t: Array
    """The decisions of the present trial."""
    steps: Array
    trials: Array
    """How many have ended."""

    def learned(self, replication: int) -> Learned:
        """What one of them has learned, as `CaseQ` takes it."""
        parts = {"points": self.cases.points, "values": self.cases.values, **self.frame._asdict()}
        return {name: np.array(part[replication]) for name, part in parts.items()}


@dataclasses.dataclass(frozen=True)
class Loop:
    """The paper's agent on one plant."""

    world: World | Source
    q: CaseQ
    explorer: Exploration
    density: float
    trace_decay: float
    learning_rate: float
    memory: int

    def run(
        self,
        rng: np.random.Generator,
        replications: int,
        steps: int,
        trials: float = np.inf,
        pilot: int = PILOT,
        first: Agents | None = None,
    ) -> Iterator[tuple[Agents, Transition]]:
        """The agents after each round, and its transitions (decision, replication).

        Each agent stops learning after `steps` decisions or `trials` trials, and then only acts. Unless
        `first` gives the agents to begin with, a pilot sets their scales.
        """
        world = self.world
        assert isinstance(world, World)
        start = Compiled(lambda seed: world.start(jax.random.key(seed), replications), fetch=False)
        advance = Compiled(self._round)

        def rounds(agents: Agents, explorer: Exploration, steps: int) -> Iterator[tuple[Agents, Transition]]:
            now = jax.tree.map(np.asarray, start(rng.integers(2**63)))
            while True:
                agents, now, record = advance(agents, now, rng.integers(2**63), explorer, steps, trials)
                yield agents, record

        if first is None:
            wandering = rounds(self.unscaled(replications), Exploration(1.0, 0.0), 0)
            records = [next(wandering)[1] for _ in range(math.ceil(pilot / _ROUND))]
            seen = Transition(*(np.concatenate(part)[:pilot] for part in zip(*records, strict=True)))
            first = self.blank(fit_frames(seen))
        for agents, record in rounds(first, self.explorer, steps):
            yield agents, record
            if ((agents.steps >= steps) | (agents.trials >= trials)).all():
                return

    def blank(self, frames: Frame) -> Agents:
        """An agent without cases for each frame."""
        count, features = frames.centre.shape
        table = np.zeros((count, len(self.q.grid), self.memory), np.float32)
        points = np.full((count, features, self.memory), np.inf, np.float32)
        cases = Cases(points, table, table, np.full((count, self.memory), -1, np.int32))
        return Agents(cases, frames, *np.zeros((3, count), np.int32))

    def unscaled(self, count: int) -> Agents:
        """Agents for a pilot."""
        zeros = np.zeros((count, len(self.world.view.names)))
        return self.blank(Frame(zeros, zeros, zeros[:, 0]))

    def resume(self, learned: Learned) -> Agents:
        """One agent that has `learned` this."""
        if (slots := learned["points"].shape[1]) != self.memory:
            raise InvalidValue(f"memory must be {slots}, as in start, but got {self.memory}.")
        agents = self.blank(Frame(*(learned[name][None] for name in Frame._fields)))
        points, values = learned["points"][None], learned["values"][None]
        used = np.where(np.isfinite(points[:, 0]), 0, -1).astype(np.int32)
        return agents._replace(cases=agents.cases._replace(points=points, values=values, used=used))

    def nearest(self, wanted: Array) -> Array:
        """The candidates that are nearest to actions (..., action)."""
        view = self.world.view
        return (
            (((self.q.actions - wanted[..., None, :]) / (view.high - view.low)) ** 2)
            .sum(axis=-1)
            .argmin(axis=-1)
        )

    def _round(
        self, agents: Agents, now: Situation, seed: Array, explorer: Exploration, steps: Array, trials: Array
    ) -> tuple[Agents, Situation, Transition]:
        world, view, actions = self.world, self.world.view, jnp.asarray(self.q.actions)
        assert isinstance(world, World)

        def decide(
            state: tuple[Agents, Situation], key: Array
        ) -> tuple[tuple[Agents, Situation], Transition]:
            (agents, now), (first, second) = state, jax.random.split(key)
            learning = (agents.steps < steps) & (agents.trials < trials)
            agents, shares, excess = jax.vmap(self.recall)(agents, world.observe(now), learning)
            taken = self.nearest(explorer(view, actions[excess.argmin(axis=1)], first))
            now, transition = world.step(now, actions[taken], second)
            agents = jax.vmap(self.learn)(agents, shares, excess, taken, transition, learning)
            return (agents, now), transition

        state, record = jax.lax.scan(decide, (agents, now), jax.random.split(jax.random.key(seed), _ROUND))
        return *state, record

    def recall(self, agent: Agents, observation: Array, learning: Array) -> tuple[Agents, Array, Array]:
        """One agent's shares of its cases at a belief, and its Q there above the floor, for each candidate.

        If no case is within τ_d, one is added first. It takes a free slot, or that of the case that has gone
        unused the longest.
        """
        points, values, traces, used = agent.cases
        point = agent.frame.point(observation)
        squared = distances(points, point)
        nearest, slot = squared.argmin(), used.argmin()
        adding = learning & (squared[nearest] >= self.density**2) & jnp.isfinite(point).all()
        known = values[:, nearest].min()

        def place(array: Array, new: Array) -> Array:
            return array.at[..., jnp.where(adding, slot, self.memory)].set(new, mode="drop")

        used = used.at[jnp.where(adding, slot, nearest)].set(agent.steps)
        values = place(values, known - _OPTIMISM * abs(known))
        shares = weights(place(squared, 0.0), self.q.smoothing)
        cases = Cases(place(points, point), values, place(traces, 0.0), used)
        return agent._replace(cases=cases), shares, values @ shares

    def learn(
        self, agent: Agents, shares: Array, excess: Array, taken: Array, step: Transition, learning: Array
    ) -> Agents:
        """Equation 8 for one agent, which had recalled `shares` and `excess`, and took candidate `taken`."""
        q, frame, t = self.q, agent.frame, agent.t
        alike = likeness(q.grid, jnp.asarray(q.grid)[taken], q.smoothing)
        # Earlier decisions are not to blame for an action that strays from the best one.
        decay = (t > 0) * alike[excess.argmin()] * q.discount * self.trace_decay
        traces = retrace(agent.cases.traces, shares, alike, decay)
        agent = agent._replace(cases=agent.cases._replace(traces=traces))

        agent, _, ahead = self.recall(agent, step.successor, learning & ~step.terminal)
        future = jnp.where(step.terminal, 0.0, q.floor(frame, t + 1) + ahead.min())
        error = step.cost + q.discount * future - (q.floor(frame, t) + excess[taken])
        error = jnp.where(learning & jnp.isfinite(error.astype(np.float32)), error, 0.0)
        values = td_update(agent.cases.values, agent.cases.traces, self.learning_rate, error)
        return agent._replace(
            cases=agent.cases._replace(values=values),
            t=jnp.where(step.ended, 0, t + 1),
            steps=agent.steps + learning,
            trials=agent.trials + (step.ended & learning),
        )


def fit_frames(pilot: Transition) -> Frame:
    """A frame for each replication, from its transitions (decision, replication) under random actions."""
    seen = np.ma.masked_invalid(pilot.observation)
    if seen.count(axis=0).min() == 0 or not np.isfinite(pilot.cost).any(axis=0).all():
        raise TrainingError(
            "Training cannot start: under random actions, the belief or the cost is always NaN."
        )
    centre, sd = seen.mean(axis=0).data, seen.std(axis=0).data
    varies = sd > 1e-9 * abs(centre)
    gain = np.divide(1, _UNIT * sd, out=np.zeros_like(sd), where=varies)
    ordinary = np.ma.masked_where(pilot.terminal | ~np.isfinite(pilot.cost), pilot.cost)
    return Frame(centre, gain, ordinary.min(axis=0).filled(0.0))
