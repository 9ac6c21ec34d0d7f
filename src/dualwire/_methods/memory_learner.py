"""The loop of "memory-wires": store transitions with their estimates, and forget the oldest."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.q import Transition
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._methods.exploration import Exploration
from dualwire._methods.memory_equations import fit_frame
from dualwire._methods.memory_q import MemoryQ, Table
from dualwire._sources.source import Source
from dualwire._trials.world import Situation, World


class Points(NamedTuple):
    """Transitions in the plant's units, with an estimate for each. The first axis is the memory's row."""

    observation: Array
    action: Array
    reward: Array
    successor: Array
    terminal: Array
    estimate: Array


class Run(NamedTuple):
    """One learner between two rounds."""

    key: Array
    now: Situation | None
    points: Points
    seen: Array
    """How many points were ever stored. The next one replaces the oldest."""
    table: Table


@dataclasses.dataclass(frozen=True)
class Learner:
    """Q-learning from one stream of decisions. `runs` makes a batch of the pure functions below it."""

    world: World | Source
    q: MemoryQ
    explorer: Exploration
    steps: int
    every: int
    memory: int
    discount: float
    sweeps: int
    decorrelate: bool

    def runs(
        self, rngs: Sequence[np.random.Generator], points: Points | None = None
    ) -> Iterator[tuple[int, Run]]:
        """On a plant: after each round, the decisions so far and a batch of runs, one for each generator."""
        batch = self._first(rngs, points)
        advance = Compiled(jax.vmap(self._round, (0, None)))
        for made in range(0, self.steps, self.every):
            decisions = min(self.every, self.steps - made)
            batch = advance(batch, decisions)
            yield made + decisions, batch

    def streamed(self, rng: np.random.Generator, points: Points | None) -> Iterator[tuple[int, Run]]:
        """`runs` on an environment or a log, as a batch of one."""
        source = self.world
        assert isinstance(source, Source)

        def act(parameters: tuple[Table, Array], observations: Array, t: Array) -> Array:
            return self._act(parameters[0], observations, jax.random.fold_in(parameters[1], t))

        def absorb(run: Run, steps: Transition) -> Run:
            steps = Transition(*(part.reshape(-1, *part.shape[2:]) for part in steps))
            return self._update(jax.lax.scan(lambda run, step: (self._store(run, step), None), run, steps)[0])

        batch, gather = self._first([rng], points), source.gatherer(source.view, act)
        advance, total = Compiled(jax.vmap(absorb, (0, None))), self.steps // source.lanes
        for clock in np.split(np.arange(total), range(0, total, math.ceil(self.every / source.lanes)))[1:]:
            parameters = jax.tree.map(lambda part: part[0], (batch.table, batch.key))
            batch = advance(batch, gather(parameters, clock))
            yield self.steps * int(clock[-1] + 1) // total, batch

    def _first(self, rngs: Sequence[np.random.Generator], points: Points | None) -> Run:
        seeds = np.array([rng.integers(2**63) for rng in rngs])
        return Compiled(jax.vmap(self._start, (0, None)))(seeds, points)

    def _start(self, seed: Array, given: Points | None) -> Run:
        """A run with only the `given` points in its memory."""
        key, first = jax.random.split(jax.random.PRNGKey(seed))
        x, u = (jnp.zeros((self.memory, len(part))) for part in (self.world.view.names, self.world.view.low))
        points = Points(x, u, u[:, 0], x, jnp.zeros(self.memory, bool), u[:, 0])
        seen = jnp.array(min(len(given.reward), self.memory) if given else 0)
        if given:
            points = jax.tree.map(lambda new, old: new.at[: len(old)].set(old[: self.memory]), points, given)
            table = self._tabulate(points, seen)
        else:
            table = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._tabulate, points, seen))
        return Run(
            key, self.world.start(first, 1) if isinstance(self.world, World) else None, points, seen, table
        )

    def _round(self, run: Run, decisions: Array) -> Run:
        """Make some decisions and store them."""
        return self._update(jax.lax.fori_loop(0, decisions, lambda _, run: self._decide(run), run))

    def _update(self, run: Run) -> Run:
        """Bring the table up to date."""
        table = self._tabulate(run.points, run.seen)
        if self.sweeps:
            table = self._sweep(table, run.points)
        return run._replace(points=run.points._replace(estimate=table.estimates), table=table)

    def _act(self, table: Table, observations: Array, key: Array) -> Array:
        # With nothing stored there is no best action.
        share: Array = jnp.where(table.count > 0, self.explorer.explore, 1.0)
        best = jax.lax.map(lambda x: self.q.best(table, x), observations)
        return self.explorer._replace(explore=share)(self.world.view, best, key)

    def _decide(self, run: Run) -> Run:
        world, keys = self.world, jax.random.split(run.key, 3)
        assert isinstance(world, World) and run.now is not None
        now, batch = world.step(run.now, self._act(run.table, world.observe(run.now), keys[1]), keys[2])
        return self._store(run._replace(key=keys[0], now=now), jax.tree.map(lambda part: part[0], batch))

    def _store(self, run: Run, step: Transition) -> Run:
        table = run.table
        point = Points(step.observation, step.action, -step.cost, step.successor, step.terminal, 0.0)
        point = point._replace(estimate=self._backup(table, point, self.q.nearest(table, point.successor)))

        # A plant that has run away to infinity would spoil the frame, and so every other point.
        usable, row = jnp.isfinite(sum(jnp.sum(part**2) for part in point)), run.seen % self.memory
        points = jax.tree.map(
            lambda old, new: old.at[row].set(jnp.where(usable, new, old[row])), run.points, point
        )
        return run._replace(points=points, seen=run.seen + usable)

    def _backup(self, table: Table, point: Points, rows: Array) -> Array:
        """Q-learning's estimate for one transition, whose successor is nearest to `rows`."""
        future = self.discount * self.q.value(table, point.successor, rows)
        return point.reward + jnp.where(point.terminal | (table.count == 0), 0.0, future)

    def _tabulate(self, points: Points, seen: Array) -> Table:
        count = jnp.minimum(seen, self.memory)
        share = (jnp.arange(self.memory) < count) / jnp.maximum(count, 1)
        frame = fit_frame(points.observation, points.action, share, self.decorrelate)
        states = frame.state(points.observation)
        return Table(frame, states, frame.action(states, points.action), points.estimate, count)

    def _sweep(self, table: Table, points: Points) -> Table:
        """Back up every stored transition again, `sweeps` times."""
        rows = jax.lax.map(lambda x: self.q.nearest(table, x), points.successor)

        def sweep(_: Array, estimates: Array) -> Array:
            latest = table._replace(estimates=estimates)
            return jax.lax.map(lambda each: self._backup(latest, *each), (points, rows))

        return table._replace(estimates=jax.lax.fori_loop(0, self.sweeps, sweep, table.estimates))
