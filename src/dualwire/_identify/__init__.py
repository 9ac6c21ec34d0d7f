"""`identify`: a posterior over a plant's unknowns, from a logged run."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from dualwire._base.process import one_blas_thread
from dualwire._identify import findings
from dualwire._identify.dynamics import Dynamics
from dualwire._identify.narrowing import narrow
from dualwire._identify.posterior import infer
from dualwire._identify.predictor import Predictor
from dualwire._identify.record import read_record
from dualwire._identify.replay import replay
from dualwire._identify.result import Identification
from dualwire._identify.schedule import schedule
from dualwire._identify.scoring import Problem
from dualwire._identify.unknowns import Unknowns
from dualwire._logs.sheet import Column
from dualwire._plant.plant import Plant, require_plant

__all__ = ["Identification", "identify"]


def identify(
    plant: Plant, source: Any, columns: Mapping[str, Column | None] | None = None, time: Column | None = None
) -> Identification:
    """Fit the unknown params of `plant` to one logged run, which may begin in any state.

    A row holds the readings at its time, and the actions that are applied from then until the next row.

    Args:
        plant: Its params that are distributions are fitted.
        source: A CSV or Parquet file, or a data frame.
        columns: The plant's name for a reading, an action or a setpoint, to its column: a name or, with no
            header, a number from 0. One that is left out has the plant's own name. A reading that was not
            logged has None.
        time: The column of times, in the units of `dt`. Left out, rows are one decision apart.
    """
    with np.errstate(all="ignore"), one_blas_thread:
        predictor = _predictor(require_plant(plant))
        record = read_record(predictor.dynamics, source, columns, time)
        problem = Problem(predictor, record, schedule(predictor.dynamics, record))
        posterior = infer(problem)
        estimates, narrowed = narrow(problem.unknowns, posterior)
        run = replay(problem, posterior.modes[0].fit)
        logged = [(at, name) for at, name in enumerate(plant.readings) if problem.seen[:, at].any()]
        return Identification(
            params=estimates,
            rms={name: float(run.rms[at]) for at, name in logged},
            rms_ahead={name: float(run.rms_ahead[at]) for at, name in logged},
            confounded=tuple(findings.unresolved(problem, posterior)[0]),
            contradicted=tuple(findings.contradicted(problem, posterior)),
            widening=float(posterior.modes[0].widening.max(initial=1.0)),
            notes=tuple(findings.notes(problem, posterior, run, estimates)),
            _before=plant,
            _changes=narrowed,
            _record=record,
            _replay=run,
        )


@functools.lru_cache(maxsize=4)
def _predictor(plant: Plant) -> Predictor:
    """It is kept, so that further logs of the same plant need no compiling."""
    dynamics = Dynamics(plant)
    return Predictor(dynamics, Unknowns(dynamics))
