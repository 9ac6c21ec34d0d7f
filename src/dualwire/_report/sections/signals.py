"""States, readings and actions over time."""

import math
from collections.abc import Iterable

import numpy as np

from dualwire._report.evidence import Evidence
from dualwire._report.parts import (
    AMBER,
    BAND,
    BLACK,
    BLUE,
    CONTENDERS,
    GREY,
    RED,
    Chart,
    Layer,
    Mark,
    Panel,
    Section,
    extent,
    figure_text,
    middle,
)

TYPICAL = Mark("a typical episode", BLUE)
CONSTRAINT = Mark("constraint", AMBER)
_READ = Mark("read in the typical episode", BLUE, "dots")
_SETPOINT = Mark("its setpoint", BLACK, "dashed", above=True)
_LIMIT, _BOUND = Mark("limit", RED), Mark("bound", GREY)
_MOST_TIMES = 600
_NEAR = 2.0
"""A limit is drawn if it is within this many of the signal's ranges. A farther one would flatten the plot."""


def signals(evidence: Evidence) -> Section:
    """The spread of all the episodes, and one of them in full."""
    found, plant, typical = evidence.found, evidence.plant, evidence.typical
    states, actions = (
        episode_panels(evidence, group, typical, TYPICAL, "adaptive") for group in ("states", "actions")
    )
    readings = [
        _spread_panel(evidence, name, values, _READ)
        for name, values in found.readings.items()
        if not np.array_equal(values, found.states.get(name, ()), equal_nan=True)
    ]
    errors = [
        _spread_panel(evidence, f"{state} − {name}", found.states[state] - found.setpoints[name], TYPICAL)
        for state, name in evidence.targets.items()
    ]
    unpaired = [
        _spread_panel(evidence, f"setpoint {name}", values, TYPICAL)
        for name, values in found.setpoints.items()
        if name not in evidence.targets.values()
    ]
    cost = figure_text(evidence.result.costs[typical])
    exact = "" if len(readings) == len(plant.readings) else " A state that is read exactly is not repeated."
    return Section(
        "signals",
        "Over time",
        f"The typical episode, number {typical}, has the median cost: {cost}. "
        "The adaptive baseline meets the same unknowns, start and noise there."
        + (" An episode leaves the bands when it fails." if evidence.result.failure_rate else ""),
        Chart("states", "The true states." + ("" if readings else " Each is read exactly."), states),
        Chart("setpoints", "Tracking errors, and any setpoint that no state follows.", errors + unpaired),
        Chart("readings", f"The readings, as the controller got them.{exact}", readings),
        Chart("actions", "The actions, as commanded.", actions),
    )


def episode_panels(evidence: Evidence, group: str, episode: int, mark: Mark, rival: str) -> list[Panel]:
    """The "states" or "actions" of one episode over their band, beside a `rival` on the same draw."""
    found, plant, held = evidence.found, evidence.plant, group == "actions"
    beside = CONTENDERS[rival]._replace(label=f"{rival}, on the same draw")
    panels = []
    for name, values in getattr(found, group).items():
        other = getattr(evidence.comparison[rival].trajectories, group)[name][episode]
        layers = [
            band(found.times, values, held),
            Layer(mark, found.times, values[episode], held),
            Layer(beside, found.times, other, held),
        ]
        if not held and name in evidence.targets:
            layers.append(
                Layer(_SETPOINT, found.times, found.setpoints[evidence.targets[name]][episode], True)
            )
        edges: Iterable[float] = plant.actions[name] if held else plant.limits.get(name, ())
        lines = [(_BOUND if held else _LIMIT, edge) for edge in edges if math.isfinite(edge)]
        lines += [(CONSTRAINT, level) for level in evidence.bounds.get((group, name), ())]
        panels.append(_with_lines(Panel(name, evidence.clock, layers), lines))
    return panels


def band(times: np.ndarray, values: np.ndarray, held: bool = False) -> Layer:
    """The middle of the episodes, at as many of the times as a plot can resolve."""
    # A slow sensor has no value at most decisions.
    read = np.flatnonzero(~np.isnan(values).all(axis=0))
    shown = read[:: len(read) // _MOST_TIMES + 1]
    return Layer(BAND, times[shown], middle(values[:, shown]), held)


def _spread_panel(evidence: Evidence, title: str, values: np.ndarray, mark: Mark) -> Panel:
    times = evidence.found.times
    return Panel(title, evidence.clock, [band(times, values), Layer(mark, times, values[evidence.typical])])


def _with_lines(panel: Panel, lines: list[tuple[Mark, float]]) -> Panel:
    """The panel with the levels that are near its data, and the others in its title."""
    low, high = extent(*(layer.y for layer in panel.layers if layer.y is not None))
    margin = _NEAR * (high - low) or math.inf
    near = [(mark, level) for mark, level in lines if low - margin <= level <= high + margin]
    far = ", ".join(
        f"{mark.label} {figure_text(level)}" for mark, level in lines if (mark, level) not in near
    )
    return panel._replace(
        title=f"{panel.title} (off the scale: {far})" if far else panel.title,
        layers=[*panel.layers, *(Layer(mark, None, level) for mark, level in near)],
    )
