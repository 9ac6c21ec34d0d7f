"""`sweep`: train many seeds of one plant or of several, and choose."""

import dataclasses
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dualwire._base.errors import InvalidValue, TrainingError, TrainingWarning, whole_number
from dualwire._base.files import StrPath, as_path, write_whole
from dualwire._base.progress import progress_bar
from dualwire._base.sizes import require_at_most
from dualwire._evaluate import episode_count
from dualwire._plant.plant import Plant
from dualwire._sweep import arguments
from dualwire._sweep.cluster import cluster
from dualwire._sweep.folder import claimed, file_of, resume
from dualwire._sweep.job import CONFIRMING_DRAWS, Job, Outcome
from dualwire._sweep.local import processes
from dualwire._sweep.parcel import pack
from dualwire._sweep.result import Run, Sweep, choose

_MOST_RUNS = 10_000


def sweep(
    plants: Plant | Mapping[str, Plant],
    seeds: int,
    *,
    folder: StrPath | None = None,
    on: Plant | None = None,
    episodes: int = 1000,
    workers: int | None = None,
    ray: str | None = None,
    effort: float = 1.0,
    method: str | None = None,
    steps: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Sweep:
    """Train a plant, or each of several by name, with the seeds 0 to `seeds` - 1, and choose the best runs.

    Runs are judged on the same fresh draws: keeping within the plant's `risk` comes first, and then cost.
    Each variant's winner is then scored on further draws. A run whose training fails is listed with its
    error, and `TrainingError` is raised only if all fail.

    Args:
        folder: Keeps each run as it finishes. A later sweep with the same plants and settings resumes.
        on: The plant to judge all runs on. Without it, each variant is judged on itself, and there is no best
            across variants.
        episodes: Of each judging.
        workers: How many local processes train at once. By default, one for every two cores.
        ray: The address of a Ray cluster to train on instead, as "HOST:PORT" or "auto".
        effort, method, steps, options: As for `train`.
    """
    variants = arguments.variants(plants)
    common = None if on is None else arguments.variant("on", on)
    seeds, episodes = whole_number("seeds", seeds, 1), episode_count(episodes)
    total = require_at_most("The number of runs", seeds * len(variants), _MOST_RUNS)
    settings = arguments.settings(sweep, effort, method, steps, options)
    place = None if folder is None else as_path(folder)
    workers = None if workers is None else whole_number("workers", workers, 1)
    if workers and ray is not None:
        raise InvalidValue("workers is for local processes. On Ray, the cluster's free cores decide.")
    for name, variant in variants.items():
        arguments.require_judge(name, variant.plant, (common or variant).plant, episodes)
    parcels = {name: pack(name, variant) for name, variant in variants.items()}
    judge = None if common is None else pack("on", common)

    with ExitStack() as stack:
        pool = stack.enter_context(processes(workers, total) if ray is None else cluster(ray))
        kept: dict[str, dict[int, bytes]] = {name: {} for name in variants}
        if place:
            stack.enter_context(claimed(place))
            kept = {name: resume(place, name, variant, settings, seeds) for name, variant in variants.items()}
        show = stack.enter_context(progress_bar(progress))

        # Every variant begins early, so that one which cannot be trained at all is soon found.
        jobs = [
            Job(parcel, seed, settings, kept[name].get(seed), judge, episodes)
            for seed in range(seeds)
            for name, parcel in parcels.items()
        ]
        runs: dict[tuple[str, int], Run] = {}
        show(f"Sweeping: 0 of {total} runs", 0.0)
        for job, outcome in pool(jobs):
            name = job.parcel.name
            runs[name, job.seed] = _keep(job, outcome, variants[name].plant, place)
            show(f"Sweeping: {len(runs)} of {total} runs", len(runs) / total)

        winners = [run for name in variants if (run := choose(runs[name, seed] for seed in range(seeds)))]
        if not winners:
            raise TrainingError(f"Every run failed. With seed 0: {runs[next(iter(variants)), 0].error}")
        show("Scoring the best on further draws", 1.0)
        jobs = [
            Job(parcels[run.variant], run.seed, settings, run._saved, judge, episodes, CONFIRMING_DRAWS)
            for run in winners
        ]
        for job, outcome in pool(jobs):
            key = job.parcel.name, job.seed
            runs[key] = dataclasses.replace(runs[key], confirmed=outcome.score)
        show(f"Swept {total} run{'s' * (total > 1)}", 1.0)

    ordered = tuple(runs[name, seed] for name in variants for seed in range(seeds))
    found = Sweep(ordered, comparable=len(variants) == 1 or on is not None)
    _warn(found)
    return found


def _keep(job: Job, outcome: Outcome, plant: Plant, folder: Path | None) -> Run:
    """The record of a finished job, whose controller is now in the folder."""
    name, resumed, file = job.parcel.name, job.saved is not None, None
    if folder and outcome.saved:
        file = file_of(folder, name, job.seed)
        if not resumed:
            write_whole(file, outcome.saved)
    return Run(
        name, job.seed, outcome.score, outcome.error, outcome.faults, file, resumed, outcome.saved, plant
    )


def _warn(found: Sweep) -> None:
    for name, run in found.winners.items():
        faults = list(run.faults)
        if run.confirmed and run.confirmed.excess:
            faults.append("it breaks a constraint more often than risk allows")
        if faults:
            message = f"Even the best run of {name!r} has faults: {'; '.join(faults)}."
            warnings.warn(message, TrainingWarning, stacklevel=3)
