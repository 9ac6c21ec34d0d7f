"""The cost beside the baselines', and where it is highest."""

import numpy as np

from dualwire._distributions import Choice, Distribution, LogNormal
from dualwire._judging.comparison import ABOUT
from dualwire._report.evidence import Evidence
from dualwire._report.parts import (
    BAND,
    BLUE,
    CONTENDERS,
    Chart,
    Layer,
    Mark,
    Panel,
    Points,
    Section,
    Table,
    Terms,
    figure_text,
    middle,
    needs_log,
    quantiles,
)
from dualwire._report.sections.signals import episode_panels
from dualwire._report.widening import drawn, draws

_BINS, _WORST = 10, 3
_WORST_EPISODE = Mark("the worst episode", BLUE)


def comparison(evidence: Evidence) -> Section:
    """The findings, the table, and when and how often the cost is paid."""
    results, percents = evidence.comparison, np.linspace(5, 100, 191)
    paid = {
        name: np.where(np.isnan(each.trajectories.surprised), 0.0, each.trajectories.costs).mean(0).cumsum()
        for name, each in results.items()
    }
    ranked = {name: quantiles(each.costs, *percents / 100) for name, each in results.items()}
    panels = [
        Panel(
            "mean cost paid so far",
            evidence.clock,
            [Layer(CONTENDERS[name], evidence.found.times, costs) for name, costs in paid.items()],
            log_y=needs_log([costs[-1] for costs in paid.values()]),
        ),
        Panel(
            "cost of an episode, ranked",
            "percentile of episodes",
            [Layer(CONTENDERS[name], percents, costs) for name, costs in ranked.items()],
            log_y=needs_log(*ranked.values()),
        ),
    ]
    return Section(
        "comparison",
        "Beside the baselines",
        Points(results.findings),
        Table(results.table()),
        "The cost is the mean over the episodes, ± its standard error. All meet the same draws, so the "
        "differences are paired: + means dearer than the controller.",
        Terms({name: ABOUT[name] for name in results if name != "controller"}),
        Chart(
            "comparison",
            "When the cost is paid, and how much it varies.",
            panels,
        ),
    )


def hard_cases(evidence: Evidence) -> Section:
    """The cost against each unknown, and the dearest episodes."""
    priors, recorded = drawn(evidence.plant), evidence.result.costs[: len(evidence.found.costs)]
    # A plant without noise repeats its episodes, and one of each kind is enough.
    worst = np.unique(recorded, return_index=True)[1][::-1][:_WORST]
    rows = [["", *(f"episode {episode}" for episode in worst)]]
    rows += [
        ["cost" if name == "controller" else f"{name}'s cost", *map(figure_text, result.costs[worst])]
        for name, result in evidence.comparison.items()
        if name in ("controller", "adaptive", "oracle")
    ]
    lengths = (~np.isnan(evidence.found.surprised[worst])).sum(axis=1)
    if (lengths < evidence.plant.horizon).any():
        ends = (
            figure_text(n * evidence.plant.dt) if n < evidence.plant.horizon else "never" for n in lengths
        )
        rows.append([f"failed at {evidence.clock}", *ends])
    rows += [
        [label(evidence, name, prior), *map(figure_text, draws(evidence.result, name)[worst])]
        for name, prior in priors.items()
    ]
    kind = "unknown" if priors.keys() & evidence.plant.params else "random start, as no param is unknown"
    among = f" of the first {len(recorded):,}" if len(recorded) < evidence.result.episodes else ""
    return Section(
        "hard-cases",
        "Where it costs most",
        Chart(
            "unknowns",
            f"The mean cost of an episode against each {kind}.",
            [_against(evidence, name, prior) for name, prior in priors.items()],
        ),
        f"The worst episodes{among}. Where the oracle pays as much, the draw is hard and the controller is "
        "not to blame.",
        Table(rows),
        Chart(
            "worst",
            f"The states and actions of the worst one, episode {worst[0]}.",
            [
                panel
                for group in ("states", "actions")
                for panel in episode_panels(evidence, group, int(worst[0]), _WORST_EPISODE, "oracle")
            ],
        ),
    )


def label(evidence: Evidence, name: str, prior: Distribution) -> str:
    """What to call the drawn value of a param or a state."""
    return f"{name} at the start" if name in evidence.plant.states or prior.switch or prior.drift else name


def _against(evidence: Evidence, name: str, prior: Distribution) -> Panel:
    values = draws(evidence.result, name)
    discrete = isinstance(prior, Choice) and len(prior.values) <= _BINS
    if discrete:
        groups = [np.flatnonzero(values == value) for value in np.unique(values)]
    else:
        groups = np.array_split(np.argsort(values), min(_BINS, len(values)))
    x = [np.median(values[group]) for group in groups]
    edges = np.column_stack([middle(evidence.result.costs[group]) for group in groups])
    means = {
        each: [result.costs[group].mean() for group in groups] for each, result in evidence.comparison.items()
    }
    spread = BAND._replace(label="the controller's middle 90%", kind="bars" if discrete else "band")
    return Panel(
        f"cost against {name}",
        label(evidence, name, prior),
        [Layer(spread, x, edges), *(Layer(CONTENDERS[each], x, costs) for each, costs in means.items())],
        log_y=needs_log(edges, *means.values()),
        log_x=isinstance(prior, LogNormal) and needs_log(x),
        ticks=x if discrete else None,
    )
