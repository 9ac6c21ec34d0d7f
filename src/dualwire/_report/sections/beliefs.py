"""What the filter believed, beside the truth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualwire._base.numerics import wrap
from dualwire._distributions import Distribution, support
from dualwire._report.evidence import Evidence
from dualwire._report.parts import (
    BLACK,
    BLUE,
    ORANGE,
    PALE_BLUE,
    Chart,
    Layer,
    Mark,
    Panel,
    Section,
    Table,
    drawable,
    extent,
    needs_log,
    quantiles,
)

_ESTIMATE, _TRUTH = Mark("estimate", BLUE), Mark("truth", BLACK, "dashed", above=True)
_DOUBT = Mark("± 2 standard deviations", PALE_BLUE, "band")
_ERROR = Mark("actual error (RMS)", BLUE)
_CLAIM = Mark("claimed standard deviation (RMS)", ORANGE, "dashed", above=True)
_NEGLIGIBLE = 1e-5
"""Of a signal's size: an error below this is none."""
_SHORTEST = 10
_SETTLING = 10
"""The most decisions that a filter is given to notice a jump."""
_CERTAIN = "Nothing is unknown and every state is read exactly, so the filter has nothing to estimate."


class _Track(NamedTuple):
    """One state or unknown that is not known exactly. The arrays are (episode, decision)."""

    name: str
    truth: np.ndarray
    error: np.ndarray
    sd: np.ndarray
    negligible: float
    shown: slice
    """The decisions to plot. What is found out at once would be a sliver of the whole horizon."""


def beliefs(evidence: Evidence) -> Section:
    """Each estimate in the typical episode."""
    panels = []
    for track in _tracks(evidence):
        truth, error, sd = (part[evidence.typical, track.shown] for part in track[1:4])
        times, mean = evidence.found.times[track.shown], truth + error
        edges = np.array([mean - 2 * sd, mean + 2 * sd])
        if track.name in evidence.trained_on.params:
            possible = np.array(support(evidence.trained_on.params[track.name]))
            edges = edges.clip(possible.min(), possible.max())
        layers = [Layer(_DOUBT, times, edges), Layer(_ESTIMATE, times, mean), Layer(_TRUTH, times, truth)]
        panels.append(Panel(_title(track), evidence.clock, layers))
    text = (
        "The filter estimates each unknown, and each state that is not read exactly. The band should close "
        "on the truth. One that stays wide is something that the controller could not find out, or had no "
        "need to."
    )
    chart = Chart("beliefs", "The beliefs in the typical episode.", panels)
    return Section("beliefs", "What it finds out", text if panels else _CERTAIN, chart)


def calibration(evidence: Evidence) -> Section:
    """Whether the errors are as large as the filter says."""
    rows, panels = [["", "truth within ± 2 sd", "actual error / claimed", "the filter is"]], []
    unsettled, settling = _after_jumps(evidence)
    for track in _tracks(evidence):
        truth, errors, sds = (np.where(unsettled, np.nan, part) for part in track[1:4])
        error, claim = _rms(errors), _rms(sds)
        covered = (abs(errors) <= 2 * sds + track.negligible).sum() / np.isfinite(truth).sum()
        ratios = np.hypot(error, track.negligible) / np.hypot(claim, track.negligible)
        (ratio,) = quantiles(ratios, 0.5)
        # The share alone would blame an honest belief that is far from Gaussian, as a Choice's is.
        overconfident = ratio > 2 or (covered < 0.9 and not ratio < 1.1)
        word = "overconfident" if overconfident else "cautious" if ratio < 0.5 else "about right"
        rows.append([track.name, f"{covered:.1%}", f"{ratio:.2f}", word])
        times, error, claim = (part[track.shown] for part in (evidence.found.times, error, claim))
        layers = [Layer(_ERROR, times, error), Layer(_CLAIM, times, claim)]
        log = needs_log(error, claim) and extent(error, claim)[0] > track.negligible
        panels.append(Panel(_title(track), evidence.clock, layers, log_y=log, from_zero=not log))
    alarms = evidence.found.surprised
    surprise = (
        f"The controller was surprised by its readings on {np.nanmean(alarms):.2%} of decisions, and at "
        f"least once in {(alarms > 0).any(axis=1).mean():.1%} of episodes."
    )
    left_out = f"the first {settling} decisions" if settling > 1 else "the first decision"
    if not panels:
        return Section("calibration", "The filter's calibration", _CERTAIN, surprise)
    return Section(
        "calibration",
        "The filter's calibration",
        "The controller acts on how sure the filter is. If that is honest, the truth is within two standard "
        "deviations about 95% of the time, and the ratio of the errors (its median over time) is near 1."
        + f" No filter can foresee a jump, so the figures and plots leave out {left_out} after an unknown "
        "switches." * bool(unsettled.any()),
        Table(rows),
        surprise,
        Chart("calibration", "Over all the episodes. The two lines should lie together.", panels),
    )


def _tracks(evidence: Evidence) -> Iterator[_Track]:
    """The unknowns first. A changed plant may have a number for one, or lack it altogether."""
    found, plant = evidence.found, evidence.plant
    running = 0 * found.surprised
    numbers = {name: value + running for name, value in plant.params.items() if isinstance(value, float)}
    for name, truth in {**numbers, **found.params, **found.states}.items():
        if name not in found.estimates:
            continue
        error = wrap(drawable(found.estimates[name] - truth), np.array(name in plant.angles))
        (size,) = quantiles(abs(truth[:, :: len(found.times) // 20 + 1]).ravel(), 0.9)
        negligible = _NEGLIGIBLE * (size or 1.0)
        doubtful = np.flatnonzero(np.fmax(_rms(error), _rms(found.sds[name])) > negligible)
        if len(doubtful):
            end = max(2 * int(doubtful[-1]), _SHORTEST) + 1
            shown = slice(end if 3 * end < len(found.times) else None)
            yield _Track(name, truth, error, found.sds[name], negligible, shown)


def _after_jumps(evidence: Evidence) -> tuple[np.ndarray, int]:
    """Which (episode, decision) come soon after a switch that the filter allows for, and how soon that is."""
    found, rate = evidence.found, 0.0
    jumps = np.zeros(found.surprised.shape, bool)
    for name, truth in found.params.items():
        prior = evidence.trained_on.params.get(name)
        if isinstance(prior, Distribution) and prior.switch:
            changes = abs(np.diff(truth, prepend=truth[:, :1]))
            # A drift moves it at every decision, but by little.
            jumps |= changes > 8 * quantiles(changes.T, 0.5).T
            rate += prior.switch
    # Most decisions stay in, however often it switches.
    settling = int(np.clip(0.3 / (rate or 1.0), 1, _SETTLING))
    so_far = jumps.cumsum(axis=1)
    return so_far > np.pad(so_far, ((0, 0), (settling, 0)))[:, :-settling], settling


def _title(track: _Track) -> str:
    return track.name if track.shown.stop is None else f"{track.name} (exact from then on)"


def _rms(values: np.ndarray) -> np.ndarray:
    """At each decision, over the episodes that are still running."""
    rms: np.ndarray = np.sqrt(np.nansum(values**2, axis=0) / (~np.isnan(values)).sum(axis=0))
    return rms
