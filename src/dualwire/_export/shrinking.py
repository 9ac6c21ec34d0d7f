"""`shrink`: a controller for a small chip, and what that costs."""

import dataclasses

import numpy as np

from dualwire._base.errors import InvalidValue, whole_number
from dualwire._base.process import one_blas_thread
from dualwire._base.progress import progress_bar
from dualwire._base.sizes import require_effort
from dualwire._controller import Controller, require_controller
from dualwire._evaluate import check_run, contender
from dualwire._export.distil import distil
from dualwire._export.interpreter import translate
from dualwire._export.step import Step
from dualwire._judging.bench import Bench
from dualwire._judging.comparison import Gap
from dualwire._learner.network_q import NetworkQ
from dualwire._trials.results import Evaluation


@dataclasses.dataclass(frozen=True)
class Shrunk:
    """The smaller controller, and how it and the original did on the same draws."""

    controller: Controller
    """The smaller one."""
    before: Evaluation
    """Of the original."""
    after: Evaluation
    """Of the smaller one."""

    @property
    def gap(self) -> Gap:
        """How much more an episode costs, and the standard error of the paired differences."""
        return Gap.between(self.after, self.before)

    def __str__(self) -> str:
        before, after = self.before, self.after
        share = f", {self.gap.mean / abs(before.cost):+.2%}" if before.cost else ""
        changes = [f"cost {before.cost:.5g} -> {after.cost:.5g} ({self.gap}{share})"]
        if before.failure_rate or after.failure_rate:
            changes.append(f"failure rate {before.failure_rate:.2%} -> {after.failure_rate:.2%}")
        for name, broken in before.violations.items():
            changes.append(f"{name!r} broken on {broken:.2%} -> {after.violations[name]:.2%}")
        return f"{', '.join(changes)}, on the same {after.episodes:,} episodes"


def shrink(
    controller: Controller,
    width: int | None = None,
    *,
    seed: int = 0,
    effort: float = 1.0,
    episodes: int = 1000,
    progress: bool = True,
) -> Shrunk:
    """Teach a network of this `width` to act as `controller` does, and try both on the same fresh `episodes`.

    Left out, `width` is half of the controller's. Most of an export's flash goes with its square. The filter
    stays as it is, and so does `controller`. `effort` scales the teaching. What could not be exported is
    refused first.
    """
    if not isinstance(require_controller("controller", controller)._agent.q, NetworkQ):
        raise InvalidValue("Only a controller that the default method trained on a plant can be shrunk.")
    present = controller._learned["wires entry"].shape[1]
    width = whole_number("width", max(present // 2, 1) if width is None else width, 1)
    if width >= present:
        raise InvalidValue(f"width must be less than this controller's, {present}, but got {width}.")
    require_effort(effort)
    episodes, seed = check_run(controller, controller.plant, episodes, seed)
    step = Step(controller, np.float32)
    translate(step.decide, step.inputs)

    agent, rng = controller._agent, np.random.default_rng([seed, 1])
    with progress_bar(progress) as show, one_blas_thread:
        for done, learned in distil(agent, controller._learned, width, effort, rng):  # noqa: B007
            show("Shrinking", done)
        bench, original = Bench(controller.plant), contender(controller)
        before, after = (
            bench.run(each, episodes, seed) for each in (original, original._replace(learned=learned))
        )
    figures = {name: getattr(after, name) for name in ("cost", "stderr", "failure_rate", "violations")}
    return Shrunk(
        Controller(agent, learned, dataclasses.replace(controller.training, **figures)), before, after
    )
