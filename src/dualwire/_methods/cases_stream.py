"""The dual-control paper's agent on an environment or a log: it makes a few decisions, then learns them."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._agent.q import Learned, Transition
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._methods.cases_loop import Agents, Loop, fit_frames
from dualwire._methods.exploration import Exploration
from dualwire._sources.source import Source

_OUTING = 10


def streamed(
    loop: Loop, source: Source, rng: np.random.Generator, steps: int, pilot: int, first: Agents | None
) -> Iterator[Agents]:
    """One agent after each outing. Lanes are learned one after another, each with fresh traces."""
    q, lanes, seed = loop.q, source.lanes, int(rng.integers(2**31))

    def act(parameters: tuple[Learned, Exploration], observations: Array, t: Array) -> Array:
        best = q.offer_at(parameters[0], observations, jnp.zeros(lanes)).best()
        wanted = parameters[1](q.view, best, jax.random.fold_in(jax.random.key(seed), t))
        return jnp.asarray(q.actions)[loop.nearest(wanted)]

    def absorb(agent: Agents, seen: Transition) -> Agents:
        def one(agent: Agents, step: Transition) -> tuple[Agents, None]:
            real = jnp.isfinite(step.cost)
            agent, shares, excess = loop.recall(agent, step.observation, real)
            return loop.learn(agent, shares, excess, loop.nearest(step.action), step, real), None

        seen = seen._replace(ended=seen.ended.at[-1].set(True) if lanes > 1 else seen.ended)
        return jax.lax.scan(one, agent, _in_a_row(seen))[0]

    gather, advance = source.gatherer(source.view, act), Compiled(jax.vmap(absorb, (0, None)))
    if (agents := first) is None:
        seen = gather((loop.unscaled(1).learned(0), Exploration(1.0, 0.0)), np.arange(pilot // lanes))
        agents = loop.blank(fit_frames(Transition(*(part[:, None] for part in _in_a_row(seen)))))
    clock = np.arange(steps // lanes)
    for outing in np.array_split(clock, math.ceil(len(clock) / _OUTING)):
        agents = advance(agents, gather((agents.learned(0), loop.explorer), pilot + outing))
        yield agents


def _in_a_row(seen: Transition) -> Transition:
    """From (decision, lane) to one lane after another."""
    return Transition(*(part.swapaxes(0, 1).reshape(-1, *part.shape[2:]) for part in seen))
