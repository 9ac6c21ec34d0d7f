"""The plot of a fit."""

import numpy as np

from dualwire._base.numerics import wrap
from dualwire._identify.record import Record
from dualwire._identify.replay import Replay
from dualwire._plant.plant import Plant
from dualwire._report.parts import BLUE, GREEN, GREY, ORANGE, Chart, Layer, Mark, Panel

_LOG, _ACTION = Mark("log", GREY, "dots"), Mark("action", GREEN)
_FREE, _AHEAD = Mark("free run", BLUE), Mark("one row ahead", ORANGE)


def chart(plant: Plant, record: Record, run: Replay) -> Chart:
    """Each reading with its fit, and its errors; then the actions. A run that diverged is left out."""
    mark, fitted, rms = (_AHEAD, run.ahead, run.rms_ahead) if run.diverged else (_FREE, run.free, run.rms)
    times, fits, errors = record.times, [], []
    for at, name in enumerate(plant.readings):
        if (seen := ~np.isnan(record.readings[:, at])).any():
            angle = np.array(name in plant.angles)
            logged, line = record.readings[seen, at], fitted[:, at]
            if angle:
                centre = np.angle(np.exp(1j * logged).mean())
                logged, line = (centre + wrap(values - centre, angle) for values in (logged, line))
            missed = wrap(logged - line[seen], angle)
            # An angle's line breaks where it wraps, which is opposite its mean.
            line = np.where(angle & (abs(np.diff(line, prepend=line[0])) > np.pi), np.nan, line)
            fits.append(Panel(name, "time", [Layer(_LOG, times[seen], logged), Layer(mark, times, line)]))
            errors.append(
                Panel(f"error of {name}, RMS {rms[at]:.3g}", "time", [Layer(mark, times[seen], missed)])
            )
    actions = [
        Panel(name, "time", [Layer(_ACTION, times, values, held=True)])
        for name, values in zip(plant.actions, record.actions.T, strict=True)
    ]
    # Each row of three has a reading, its errors and an action, for as long as there are both.
    rows = [panel for row in zip(fits, errors, actions, strict=False) for panel in row]
    rest = [panel for pair in list(zip(fits, errors, strict=True))[len(actions) :] for panel in pair]
    return Chart("fit", "The fit beside the log", [*rows, *rest, *actions[len(fits) :]])
