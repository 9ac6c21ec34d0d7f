"""What a worker does. It takes and gives only values, so it needs no file system in common with the sweep."""

import dataclasses
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any

from dualwire._base.errors import InvalidValue, TrainingError, TrainingWarning
from dualwire._controller import from_bytes, to_bytes
from dualwire._evaluate import evaluate
from dualwire._sweep.parcel import Parcel
from dualwire._sweep.result import Score
from dualwire._train import train

CORES = 2
"""That one training keeps busy."""

CHOOSING_DRAWS, CONFIRMING_DRAWS = 1_000_000_001, 1_000_000_002
"""Seeds of `evaluate`, far from those of any run."""


@dataclasses.dataclass(frozen=True)
class Job:
    """Train a controller unless it is `saved` already, and score it `on` a plant."""

    parcel: Parcel
    seed: int
    settings: Mapping[str, Any]
    """The other arguments of `train`."""
    saved: bytes | None
    on: Parcel | None
    episodes: int
    draws: int = CHOOSING_DRAWS
    version: str = version("dualwire")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The controller's file and its score, or else why training failed."""

    saved: bytes | None = None
    score: Score | None = None
    faults: tuple[str, ...] = ()
    error: str | None = None


type Pool = Callable[[Sequence[Job]], Iterator[tuple[Job, Outcome]]]
"""Has workers `perform` jobs, and yields each as it ends."""


def perform(job: Job) -> Outcome:
    """Do the job in this process."""
    if job.version != Job.version:
        raise InvalidValue(f"A worker has dualwire {Job.version}, but the sweep has {job.version}.")
    # Standard output is for the command's result, and the faults travel in the outcome.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore", category=TrainingWarning):
        with job.parcel.open() as plant:
            try:
                controller = (
                    from_bytes(job.saved, plant)
                    if job.saved
                    else train(plant, seed=job.seed, progress=False, **job.settings)
                )
            except TrainingError as error:
                return Outcome(error=str(error))
            saved = job.saved or to_bytes(controller)
            if job.on is None:
                found = evaluate(controller, plant, job.episodes, job.draws)
            else:
                with job.on.open() as plant:
                    found = evaluate(controller, plant, job.episodes, job.draws)
        return Outcome(saved, Score.of(found, plant.risk), tuple(controller.training.faults))
