"""Constraints that were broken, and episodes that left the limits."""

import numpy as np

from dualwire._report.evidence import Evidence
from dualwire._report.parts import (
    BLUE,
    CONTENDERS,
    Block,
    Chart,
    Layer,
    Mark,
    Panel,
    Section,
    Table,
    extent,
    figure_text,
)
from dualwire._report.sections.signals import CONSTRAINT, band

_HIGHEST = Mark("the highest of all episodes", BLUE)


def safety(evidence: Evidence) -> Section:
    """How often, how far and when."""
    return Section("safety", "Breaches and failures", *_breaches(evidence), *_failures(evidence))


def _breaches(evidence: Evidence) -> list[Block]:
    found, risk = evidence.found, evidence.plant.risk
    if not found.constraints:
        return ["The plant declares no constraints."]
    rows, panels = [["constraint", "decisions broken", "episodes with a breach", "highest value"]], []
    for name, values in found.constraints.items():
        share, highest = evidence.result.violations[name], np.fmax.reduce(values)
        episodes = (values > 0).any(axis=1).mean()
        rows.append([name, f"{share:.2%}", f"{episodes:.1%}", figure_text(np.fmax.reduce(highest))])
        layers = [
            band(found.times, values),
            Layer(_HIGHEST, found.times, highest),
            Layer(CONSTRAINT, None, 0),
        ]
        panels.append(Panel(name, evidence.clock, layers))
    return [
        f"A constraint is broken where its value is above 0. The plant's risk allows that on {100 * risk:g}% "
        "of decisions.",
        Table(rows),
        Chart("constraints", "The value of each constraint.", panels),
    ]


def _failures(evidence: Evidence) -> list[Block]:
    result, found = evidence.result, evidence.found
    if not evidence.plant.limits:
        return ["The plant declares no limits, so no episode can fail."]
    rows = [["state", "lower limit", "lowest seen", "highest seen", "upper limit"]]
    for name, limits in evidence.plant.limits.items():
        low, high = (figure_text(limit) if np.isfinite(limit) else "none" for limit in limits)
        rows.append([name, low, *map(figure_text, extent(found.states[name])), high])
    failed = round(result.failure_rate * result.episodes)
    shares = {
        name: 100 * np.isnan(each.trajectories.surprised).mean(axis=0)
        for name, each in evidence.comparison.items()
    }
    layers = [Layer(CONTENDERS[name], found.times, share, True) for name, share in shares.items()]
    panel = Panel("episodes that have failed, in %", evidence.clock, layers)
    return [
        f"{failed or 'None'} of the {result.episodes:,} episodes left the limits."
        + (" The table holds the states up to the last decision before that." if failed else ""),
        Table(rows),
        Chart("failures", "When episodes fail.", [panel] if np.any([*shares.values()]) else []),
    ]
