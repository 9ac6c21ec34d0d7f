"""Whether a controller holds its plant, judged from one trial."""

import numpy as np

from dualwire._base.errors import TrainingError
from dualwire._plant.plant import Plant
from dualwire._trials.trial import Trial

ADVICE = (
    "The actions may be too weak to hold the plant for some starts or unknowns, or the sensors may not see "
    "enough. If it can be held, try a larger effort."
)
_TOLERATED = 0.1
"""The share of episodes that may run away, or fail when failing should never pay."""


@np.errstate(all="ignore")
def judge(plant: Plant, least_cost: float, run: Trial) -> list[str]:
    """Refuse a controller under which many episodes run away or fail, and list its lesser faults."""
    if not np.isfinite(run.costs[: plant.horizon].sum(axis=0).var()):
        raise TrainingError(f"Training diverged: on fresh draws, the cost is NaN or overflows. {ADVICE}")
    decisions, lasted = len(run.costs), run.survived == len(run.costs)
    # The last decision may hold the final cost.
    quarters = np.array([part.sum(axis=0) for part in np.array_split(abs(run.costs[:-1] - least_cost), 4)])
    growing = (quarters[3] > 1000 * np.median(quarters[0])) & (quarters[3] > 30 * quarters[:2].max(axis=0))
    if plant.finite:
        # Its cost may fall due late, which is a step and no growth.
        growing &= _rising(quarters, 3)
    runaway = np.mean(~np.isfinite(run.costs).all(axis=0) | (growing & lasted))
    failing = _failure_rate(run, plant.horizon)
    leaving = f"{failing:.1%} of episodes leave the limits within a horizon's time"

    faults = []
    for share, fault in (
        (runaway, f"the cost runs away or is NaN in {runaway:.1%} of episodes of {decisions} decisions"),
        (failing if plant.failure_cost is None else 0.0, leaving),
    ):
        if share > _TOLERATED:
            raise TrainingError(f"Training diverged: on fresh draws, {fault}. {ADVICE}")
        faults += [fault] * bool(share)
    if plant.failure_cost is not None and failing > 0.5:
        faults.append(leaving)
    if decisions > plant.horizon and not runaway and _rising(quarters[:, lasted].sum(axis=1), 1.25):
        faults.append(f"the cost of a decision keeps rising over {decisions} decisions")
    return faults + [
        f"the constraint {name!r} is broken on {share:.1%} of decisions, and risk is {plant.risk:g}"
        for name, share in zip(plant.equations.constraint_names, run.violations(plant.horizon), strict=True)
        if share > plant.risk
    ]


def _rising(quarters: np.ndarray, factor: float) -> np.ndarray:
    return np.asarray((quarters[1:] > factor * quarters[:-1]).all(axis=0))


def _failure_rate(run: Trial, horizon: int) -> float:
    """The chance of failing in the first horizon or, if that is higher, in an average later one."""
    later = run.survived[run.survived >= horizon]
    exposure = (later - horizon).sum() / horizon + 1e-9
    return max(
        1 - len(later) / len(run.survived),
        float(-np.expm1(-np.count_nonzero(later < len(run.costs)) / exposure)),
    )
