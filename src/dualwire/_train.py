"""`train`: from a declared plant to a checked controller."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dualwire._check import Checker
from dualwire._controller import Controller
from dualwire._errors import InvalidValue, positive_number, unknown_name, whole_number
from dualwire._features import Features
from dualwire._methods import METHODS
from dualwire._model import Model
from dualwire._options import check_options
from dualwire._plant import Plant, require_plant
from dualwire._point import training_filter
from dualwire._prober import Prober
from dualwire._progress import Show, progress_bar
from dualwire._q import Stage
from dualwire._simulator import Simulator
from dualwire._survey import survey
from dualwire._world import World

_MOST_EFFORT = 1000


def train(
    plant: Plant,
    *,
    seed: int = 0,
    effort: float = 1.0,
    method: str = "wires",
    steps: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Controller:
    """Learn a controller for `plant`. There is nothing to tune, and the same seed gives the same controller.

    `effort` scales the default budget, and `steps` caps the decisions of experience. Other keywords are
    options of the `method`. Progress goes to standard error unless `progress` is false.
    Training ends with a check on fresh draws, kept as `controller.training`, and raises `TrainingError`
    if the controller cannot hold the plant.
    """
    require_plant(plant)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    if positive_number("effort", effort) > _MOST_EFFORT:
        raise InvalidValue(f"effort must be at most {_MOST_EFFORT}, but got {effort:g}.")
    steps = None if steps is None else whole_number("steps", steps, 1)
    if not isinstance(method, str) or method not in METHODS:
        raise unknown_name("method", method, METHODS)
    check_options(train, METHODS[method].learn, method, options)

    with progress_bar(progress) as show:
        show("Studying the plant", None)
        world = study(plant)
        stages = METHODS[method].learn(world, rng, effort, steps, **options)
        checker, last = practise(world, stages, rng, show, "Training")
        learned, training = checker.close(method, last.steps, float(effort))
        show(f"Trained: {training}", 1.0)
    return Controller(checker.agent, learned, training)


def practise(
    world: World, stages: Iterator[Stage], rng: np.random.Generator, show: Show, title: str
) -> tuple[Checker, Stage]:
    """Run a learner to its last stage, and try its contenders on the way."""
    checker, text = None, title
    # The matrices are small, and idle BLAS threads would spin on the cores that the learner needs.
    with threadpool_limits(1, user_api="blas"):
        for stage in stages:
            checker = checker or Checker(world.agent(stage.q), world.simulator, rng)
            if stage.contender:
                text = f"{title}: cost {checker.consider(stage.learned, stage.steps):.4g}"
            show(text, stage.done)
    assert checker is not None
    return checker, stage


def study(plant: Plant) -> World:
    """Survey `plant`, and build its filter and its simulator."""
    model = Model(require_plant(plant))
    probe = Prober(model)
    findings = survey(probe)
    return World(Features(training_filter(model, findings)), Simulator(probe.chance, findings), probe)
