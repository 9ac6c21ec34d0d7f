"""`train`: from a plant, an environment or a log to a checked controller."""

import dataclasses
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

from dualwire._agent.q import Stage, Start
from dualwire._base.errors import Interrupted, InvalidType, InvalidValue, brief, listing, whole_number
from dualwire._base.options import check_options
from dualwire._base.process import one_blas_thread
from dualwire._base.progress import Show, progress_bar
from dualwire._base.sizes import require_effort
from dualwire._controller import Controller, require_controller
from dualwire._logs.log import Log
from dualwire._methods import METHODS, method_name, stages
from dualwire._plant.plant import Plant
from dualwire._sources.lanes import is_environment, lanes_of
from dualwire._sources.live import Live
from dualwire._sources.logged import Logged
from dualwire._sources.source import Source
from dualwire._trials.check import Checker
from dualwire._trials.training import UNCHECKED
from dualwire._trials.world import study

_KEEPING = "Keeping the best so far. Ctrl-C again stops at once"


def train(
    source: Any,
    *,
    seed: int = 0,
    effort: float = 1.0,
    method: str | None = None,
    steps: int | None = None,
    start: Controller | None = None,
    window: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Controller:
    """Learn a controller from a plant, a Gymnasium environment or its id, or a log. There is nothing to tune.

    The same seed gives the same controller. `effort` scales the default budget, and `steps` caps the
    decisions of experience. `start` is a controller to go on from, which is left as it was. `method` is
    "wires", or that of `start`, unless given; other keywords are its options. Without a plant, `window` is
    the number of earlier decisions to remember. Progress goes to standard error unless `progress` is false.

    Training ends with a check on fresh draws, kept as `controller.training`, and raises `TrainingError`
    if the controller cannot hold the plant. Ctrl-C raises `Interrupted`, which holds the best so far.
    """
    if not isinstance(source, Plant | Log) and not is_environment(source):
        raise InvalidType(
            f"train needs a dw.Plant, a Gymnasium environment or a dw.Log, but got {brief(source)}."
            + " Call it to get its plant." * callable(source)
        )
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    require_effort(effort)
    steps = None if steps is None else whole_number("steps", steps, 1)
    method = _method(method, start)
    check_options(train, METHODS[method].learn, method, options)
    first = None if start is None else Start(start._agent, start._learned)

    with ExitStack() as stack:
        # The bar starts once the source is accepted, or an empty one would come before the error.
        if isinstance(source, Plant):
            _require_going_on(source, start, window)
            show = stack.enter_context(progress_bar(progress))
            show("Studying the plant", None)
            world = study(source)
            checker = Checker(world, rng, bool(start))
            learning = stages(method, world, rng, effort, steps, first, options)
            controller = _on_plant(checker, learning, show, method, effort)
        else:
            stream = (
                Logged(source, steps, first, window)
                if isinstance(source, Log)
                else Live(stack.enter_context(lanes_of(source)), rng, steps, first, window)
            )
            learning = stages(method, stream, rng, effort, stream.allowance, first, options)
            show = stack.enter_context(progress_bar(progress))
            show("Training", None)
            controller = _on_stream(stream, learning, show, method, float(effort))
        show(f"Trained: {controller.training}", 1.0)
    return controller


def _on_plant(
    checker: Checker, learning: Iterable[Stage], show: Show, method: str, effort: float
) -> Controller:
    try:
        checker.follow(learning, show, "Training")
        learned, training = checker.best(method, effort)
        with ThreadPoolExecutor(1) as worker:
            # Its step compiles during the closing check.
            ready = worker.submit(Controller, checker.agent, learned, training)
            training = checker.close(learned, training)
        ready.result().training = training
        return ready.result()
    except KeyboardInterrupt:
        if checker.last is None or not checker.last.steps:
            raise Interrupted from None
    show(_KEEPING, None)
    learned, training = checker.best(method, effort)
    raise Interrupted(Controller(checker.agent, learned, dataclasses.replace(training, faults=[UNCHECKED])))


def _on_stream(
    stream: Source, learning: Iterable[Stage], show: Show, method: str, effort: float
) -> Controller:
    last = None
    try:
        with one_blas_thread:
            for last in learning:
                show("Training", last.done)
        assert last is not None
        return Controller(*stream.close(last, method, effort))
    except KeyboardInterrupt:
        if last is None or not last.done:
            raise Interrupted from None
    show(_KEEPING, None)
    raise Interrupted(Controller(*stream.interrupted(last, method, effort)))


def _method(method: str | None, start: Controller | None) -> str:
    inherited = "wires" if start is None else require_controller("start", start).training.method
    method = method_name(method, inherited)
    if start and method != inherited:
        raise InvalidValue(f"start was trained by {inherited!r}, and cannot go on by {method!r}.")
    return method


def _require_going_on(plant: Plant, start: Controller | None, window: int | None) -> None:
    if window is not None:
        raise InvalidValue("window is for an environment or a log. A plant's controller has a filter.")
    if start is None:
        return
    if start._plant is None:
        raise InvalidValue("start has no filter, so it can go on only from an environment or a log.")
    for kind in ("readings", "setpoints", "actions"):
        if (theirs := getattr(start._ports, kind)) != (own := tuple(getattr(plant, kind))):
            raise InvalidValue(
                f"The {kind} of start are [{listing(theirs)}], but this plant's are [{listing(own)}]."
            )
