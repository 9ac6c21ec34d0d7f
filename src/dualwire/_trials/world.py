"""Experience of a plant as plain transitions, for the methods that learn without its equations."""

from concurrent.futures import Executor, Future
from typing import NamedTuple

import jax
import jax.numpy as jnp

from dualwire._agent.agent import Agent
from dualwire._agent.observer import BeliefView, Observer
from dualwire._agent.q import Q, Transition
from dualwire._base.numerics import Array
from dualwire._belief.belief import Belief
from dualwire._belief.constraints import fixed_penalty
from dualwire._belief.features import Features
from dualwire._belief.point import training_filter
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.simulator import Simulator
from dualwire._model.survey import survey
from dualwire._plant.plant import Plant, require_plant
from dualwire._trials.trial import Trials


class Situation(NamedTuple):
    """Episodes in progress, each just after a reading. The last axis is the episode."""

    z: Array
    picks: Array
    belief: Belief
    t: Array


class World:
    """A plant and its filter, as pure functions that can be traced with float64 on."""

    def __init__(self, features: Features, simulator: Simulator, probe: Prober) -> None:
        self.features, self.simulator, self.view = features, simulator, BeliefView(features)
        self.plant, self.probe = simulator.model.plant, probe
        self._trials: Trials | None = None
        self._observer: Future[Observer] | None = None

    def prepare(self, worker: Executor) -> None:
        """Begin to build the controller's filter, which takes some compiling."""
        self._observer = worker.submit(Observer, self.simulator.model, self.simulator.survey)

    def trials(self, q: Q) -> Trials:
        """The controller with `q` on this plant. It is one object each time, so that it compiles once."""
        if self._trials is None or self._trials.agent.q is not q:
            model, survey = self.simulator.model, self.simulator.survey
            observer = self._observer.result() if self._observer else Observer(model, survey)
            self._trials = Trials(Agent(observer, q), self.simulator)
        return self._trials

    def agent(self, q: Q) -> Agent:
        """The controller's step with `q`."""
        return self.trials(q).agent

    def start(self, key: Array, episodes: int) -> Situation:
        """Fresh episodes."""
        chance, (first, second) = self.simulator.chance, jax.random.split(key)
        z, picks = chance.start(jax.random.uniform(first, (chance.model.size + 1, episodes)))
        prior = jax.tree.map(lambda p: jnp.repeat(p[..., None], episodes, -1), self.features.filter.prior)
        return self._read(Situation(z, picks, prior, jnp.zeros(episodes, int)), second)

    def observe(self, now: Situation) -> Array:
        """What a learner sees, as (episode, feature)."""
        return self.view(now.belief, now.t)

    def step(self, now: Situation, action: Array, key: Array) -> tuple[Situation, Transition]:
        """Apply `action` (episode, action). An episode that ends is replaced by a fresh one."""
        keys = jax.random.split(key, 3)
        normals = jax.random.normal(keys[0], (self.simulator.noises, len(action)))
        z, picks, taken, cost, broken, failed = self.simulator.advance(
            now.z, now.picks, action.T, normals, now.t
        )
        cost += fixed_penalty(self.simulator.survey, broken)
        predicted = self.features.filter.predict(now.belief, taken)
        after = self._read(Situation(z, picks, predicted, now.t + 1), keys[1])
        ended = failed | (after.t == self.plant.horizon)
        terminal = ended if self.plant.finite else failed
        # The learner is told the action that it asked for: a slew limit is part of the plant.
        asked = jnp.clip(action, self.view.low, self.view.high)
        transition = Transition(self.observe(now), asked, cost, self.observe(after), terminal, ended)
        fresh = self.start(keys[2], len(action))
        return jax.tree.map(lambda new, old: jnp.where(ended, new, old), fresh, after), transition

    def _read(self, now: Situation, key: Array) -> Situation:
        chance = self.simulator.chance
        told = chance.measure(now.z, now.picks, jax.random.normal(key, (chance.sensing, len(now.t))))
        return now._replace(belief=self.features.filter.correct(now.belief, told, complete=not chance.gaps))


def study(plant: Plant) -> World:
    """Survey `plant`, and build its filter and its simulator."""
    model = Model(require_plant(plant))
    probe = Prober(model)
    findings = survey(probe)
    return World(Features(training_filter(model, findings)), Simulator(probe.chance, findings), probe)
