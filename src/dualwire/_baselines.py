"""What an engineer would do without dual control, derived from the plant.

One network is trained with every state and unknown told to it. The baselines differ in what stands in for
that knowledge: the prior's mean, the running estimate, or the truth.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from dualwire import _cache, _store
from dualwire._agent.agent import Agent
from dualwire._agent.observer import BeliefView, Observer
from dualwire._agent.q import Learned
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._base.progress import progress_bar
from dualwire._belief.features import Features
from dualwire._belief.filter import Filter
from dualwire._judging.bench import Bench, Contender
from dualwire._judging.point_q import PointQ
from dualwire._judging.told import Unknowns
from dualwire._learner import learner
from dualwire._learner.network_q import NetworkQ
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.regulator import Regulator, is_lqr, regulator
from dualwire._model.survey import Survey, survey
from dualwire._plant.plant import Plant
from dualwire._trials.check import Checker
from dualwire._trials.world import study

EFFORT = 1.0
_EPISODES = 1000
"""On the nominal plant, to choose the fixed controller."""


class _Designs:
    """The copies of a plant, and the agents that run one network on them."""

    def __init__(self, plant: Plant) -> None:
        self.unknowns = unknowns = Unknowns(plant)
        self.plants = {
            "certain": unknowns.told(certain=True),
            "fixed": unknowns.nominal(),
            "adaptive": plant,
            "oracle": unknowns.told(certain=False),
        }
        self._tell: dict[str, Callable[[Array, Array], Array]] = {
            "fixed": lambda variables, _: jnp.outer(unknowns.means, jnp.ones(variables.shape[1])),
            "adaptive": lambda variables, picks: unknowns.nudged(unknowns.rows(variables, picks)),
            "oracle": lambda variables, _: variables[:0],
        }

    def features(self, name: str, findings: Survey) -> Features:
        return Features(Filter(Model(self.plants[name]), findings))

    def agent(self, name: str, findings: Survey, q: NetworkQ) -> Agent:
        features = self.features(name, findings)
        return Agent(Observer(features.filter.model, findings), PointQ(q, features, self._tell[name]))


def baselines(plant: Plant, progress: bool) -> dict[str, Contender]:
    """The baselines by name. They are trained once for each plant, and kept."""
    return _cache.kept(plant, lambda: _train(plant, progress), lambda *saved: _restore(plant, *saved))


def _train(plant: Plant, progress: bool) -> tuple[Learned, dict[str, Any]]:
    designs = _Designs(plant)
    with progress_bar(progress) as show:
        show("Studying the plant for its baselines", None)
        world, rng = study(designs.plants["certain"]), np.random.default_rng(0)
        checker = Checker(world, rng)
        stage = checker.follow(learner.learn(world, rng, EFFORT, None), show, "Training baselines")
        assert isinstance(stage.q, NetworkQ)
        wires, nominal = checker.best()[0], Bench(designs.plants["fixed"])
        surveys = {name: survey(Prober(Model(designs.plants[name]))) for name in ("adaptive", "oracle")}
        surveys |= {"certain": world.simulator.survey, "fixed": nominal.survey}
        laws = {"adaptive": wires, "oracle": wires, "fixed": wires}

        if law := regulator(nominal.probe, nominal.survey):
            linear = stage.q.following(wires, _with_told_rows(law, nominal.model, designs.unknowns))
            # On a linear plant, the law is exact and the network only close.
            agent = designs.agent("fixed", nominal.survey, stage.q)
            learned, derived = (
                nominal.run(Contender(agent, each, agent.encoder.ports), _EPISODES, 0)
                for each in (wires, linear)
            )
            if derived.cost < learned.cost and max(derived.violations.values(), default=0) <= plant.risk:
                laws["fixed"] = linear
            if is_lqr(nominal.probe, nominal.survey, law):
                laws["lqg"] = linear
        show("Trained baselines", 1.0)
    arrays = {f"{name}/{key}": array for name, each in laws.items() for key, array in each.items()}
    return arrays, {"q": stage.q.settings, "surveys": {k: dataclasses.asdict(v) for k, v in surveys.items()}}


def _restore(plant: Plant, arrays: Learned, settings: dict[str, Any]) -> dict[str, Contender]:
    designs, surveys = _Designs(plant), {name: Survey(**found) for name, found in settings["surveys"].items()}
    q = learner.restore(BeliefView(designs.features("certain", surveys["certain"])), settings["q"])
    agents = {name: designs.agent(name, surveys[name], q) for name in ("fixed", "adaptive", "oracle")}
    truth = Compiled(designs.unknowns.rows)
    return {
        name: Contender(agent, learned, agents["adaptive"].encoder.ports, truth if name == "oracle" else None)
        for name, agent in {**agents, "lqg": agents["fixed"]}.items()
        if (learned := _store.under(f"{name}/", arrays))
    }


def _with_told_rows(law: Regulator, nominal: Model, unknowns: Unknowns) -> Regulator:
    """The nominal plant's law, for a `z` that also holds the unknowns."""
    at = [nominal.count + nominal.known.setpoints] * len(unknowns.means)
    return Regulator(np.insert(law.point, at, unknowns.means), law.action, np.insert(law.gain, at, 0, axis=1))
