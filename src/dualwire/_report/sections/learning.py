"""How training went, and the Q that came of it."""

import numpy as np

from dualwire._report.evidence import Evidence
from dualwire._report.parts import (
    BLUE,
    CONTENDERS,
    GREY,
    ORANGE,
    PALE_BLUE,
    Chart,
    Layer,
    Mark,
    Panel,
    Section,
    extent,
    needs_log,
)

_ERROR = Mark("± 2 standard errors", PALE_BLUE, "bars")
_Q, _CHOSEN = Mark("Q", BLUE), Mark("the action taken", ORANGE, "points")
_FLAT = 0.01
"""Where the wires agree, the plot is at least this share of Q high, so that rounding is not magnified."""


def learning(evidence: Evidence) -> Section:
    """The cost of the trials during training."""
    training = evidence.training
    steps, costs, errors = np.array(training.curve, float).T
    unit, word = (1e6, "millions") if training.steps >= 2e6 else (1e3, "thousands")
    layers = [
        Layer(_ERROR, steps / unit, [costs - 2 * errors, costs + 2 * errors]),
        Layer(CONTENDERS["controller"], steps / unit, costs),
    ]
    caption = "The cost of training's own trials."
    if evidence.trained_on.constraints and len(costs) > 1:
        caption += " It may rise as the constraints take hold: early trials are cheap if they break them."
    trials = (
        "Training tried the controller several times, always on the same draws, which are not this report's. "
        "A curve that is still falling at its end calls for a larger effort."
        if len(costs) > 1
        else "This method tries its controller only when training ends, so the curve is one point."
    )
    return Section(
        "learning",
        "The learning curve",
        f"The method {training.method!r} learned from {training.steps:,} simulated decisions, at an effort "
        f"of {training.effort:g}.",
        trials,
        Chart(
            "learning",
            caption,
            [Panel("mean cost", f"decisions learned from, in {word}", layers, needs_log(costs))],
        ),
    )


def q(evidence: Evidence) -> Section:
    """Why the controller chose what it did, at a few decisions."""
    word = "grid point" if evidence.training.method == "cases" else "wire"
    panels = [
        Panel(
            f"Q against {each.action}, at decision {each.decision}" + f" (the {word}s agree)" * each.agreed,
            each.action,
            [
                Layer(_Q, *each.curve),
                Layer(Mark(f"a {word}", GREY, "points"), *each.wires),
                Layer(_CHOSEN, *each.chosen),
            ],
            least_height=_FLAT * max(map(abs, extent(each.wires[1]))) if each.agreed else 0.0,
        )
        for each in evidence.slices
    ]
    caption = (
        "Q is the learned cost to go, discounted and with any penalties, here in the typical episode. It is "
        f"learned at a few candidate actions, the {word}s, and the controller takes the lowest. Between them "
        "Q is only an interpolation. Far from them it says nothing, so each plot stays close to them."
    )
    if any(each.agreed for each in evidence.slices):
        caption += " Where they agree, as they do at a bound or a slew limit, there is no slope to show."
    if len(evidence.plant.actions) > 1:
        caption += f" The other actions stay as taken, so a {word} that differs in them is off the curve."
    return Section("q", "Q against the action", Chart("q", caption, panels))
