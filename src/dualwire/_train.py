"""`train`: from a declared plant to a checked controller."""

from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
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

    console = Console(stderr=True, quiet=not progress, markup=False, highlight=False)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, disable=not progress, redirect_stdout=False)
    # The matrices are small, and idle BLAS threads would spin on the cores that the learner needs.
    with bar, threadpool_limits(1, user_api="blas"):
        task = bar.add_task("Studying the plant", total=None)
        world = study(plant)
        checker = None
        for stage in METHODS[method].learn(world, rng, effort, steps, **options):
            checker = checker or Checker(world.agent(stage.q), world.simulator, rng)
            if stage.contender:
                bar.update(task, description=f"Training: cost {checker.consider(stage.learned):.4g}")
            bar.update(task, completed=stage.done, total=1)
        assert checker is not None
        learned, training = checker.close(method, stage.steps)
        bar.update(task, description=f"Trained: {training}")
    return Controller(checker.agent, learned, training)


def study(plant: Plant) -> World:
    """Survey `plant`, and build its filter and its simulator."""
    model = Model(require_plant(plant))
    probe = Prober(model)
    findings = survey(probe)
    return World(Features(training_filter(model, findings)), Simulator(probe.chance, findings), probe)
