"""Everything that a report needs to simulate, gathered once."""

import dataclasses

import numpy as np

from dualwire._base.progress import progress_bar
from dualwire._compare import compare
from dualwire._controller import Controller
from dualwire._evaluate import check_run
from dualwire._judging.comparison import Comparison
from dualwire._plant.plant import Plant
from dualwire._report.references import bounds, targets
from dualwire._report.slices import Slice, slices
from dualwire._report.widening import Stress, stress
from dualwire._trials.results import Evaluation, Trajectories
from dualwire._trials.training import Training


@dataclasses.dataclass(frozen=True)
class Evidence:
    """The results from which the sections are drawn."""

    plant: Plant
    trained_on: Plant
    training: Training
    seed: int
    comparison: Comparison
    typical: int
    """The recorded episode of median cost."""
    targets: dict[str, str]
    """By state, its setpoint."""
    bounds: dict[tuple[str, str], list[float]]
    """By group and name, the values of a state or an action at which constraints begin."""
    slices: list[Slice]
    stress: Stress | str

    @property
    def result(self) -> Evaluation:
        return self.comparison["controller"]

    @property
    def found(self) -> Trajectories:
        return self.result.trajectories

    @property
    def changed(self) -> bool:
        """Whether the plant differs from the one trained on."""
        return not self.comparison._as_trained

    @property
    def clock(self) -> str:
        """The label of a time axis."""
        return "decision" if self.plant.dt == 1 else "time"


def gather(controller: Controller, plant: Plant, episodes: int, seed: int, progress: bool) -> Evidence:
    """Run the comparison, the widened plant and the slices of Q."""
    episodes, seed = check_run(controller, plant, episodes, seed)
    trained_on = controller.plant
    comparison = compare(controller, plant, episodes, seed, progress=progress)
    result = comparison["controller"]
    recorded = result.costs[: len(result.trajectories.costs)]
    typical = int(np.argsort(recorded, kind="stable")[len(recorded) // 2])
    with progress_bar(progress) as show:
        show("Trying a wider plant", None)
        evidence = Evidence(
            plant=plant,
            trained_on=trained_on,
            training=controller.training,
            seed=seed,
            comparison=comparison,
            typical=typical,
            targets=targets(plant, result),
            bounds=bounds(plant, result),
            slices=slices(controller, result, typical),
            stress=stress(controller, plant, episodes, seed),
        )
        show("Tried a wider plant", 1.0)
    return evidence
