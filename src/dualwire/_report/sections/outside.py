"""What happens when the truth is not within the prior."""

import numpy as np

from dualwire._distributions import Choice, Distribution, LogNormal
from dualwire._judging.comparison import with_error
from dualwire._report.evidence import Evidence
from dualwire._report.parts import (
    AMBER,
    BLUE,
    PALE_GREY,
    RED,
    Chart,
    Layer,
    Mark,
    Panel,
    Section,
    Table,
    figure_text,
    needs_log,
)
from dualwire._report.sections.costs import label
from dualwire._report.widening import Stress, draws, span
from dualwire._trials.results import Evaluation

_HEADING = "Outside the prior"
_TRAINED = Mark("trained on", PALE_GREY, "band")
_CALM, _SURPRISED = Mark("an episode", BLUE, "dots"), Mark("one that surprised it", AMBER, "dots")
_FAILED = Mark("one that failed", RED, "dots")


def outside(evidence: Evidence) -> Section:
    """The widened plant beside the declared one."""
    stress = evidence.stress
    if isinstance(stress, str):
        return Section("outside", _HEADING, stress)
    declared, wide = (_figures(evidence, result) for result in (evidence.result, stress.result))
    rows = [
        ["", "as changed" if evidence.changed else "as declared", "widened"],
        *([name, text, wide[name]] for name, text in declared.items()),
    ]
    kind = "unknown" if stress.priors.keys() & evidence.plant.params else "random start"
    between = any(isinstance(prior, Choice) for prior in stress.priors.values())
    return Section(
        "outside",
        _HEADING,
        f"The same controller, with every {kind} drawn from a range up to twice as wide as in training."
        + (" A Choice also takes the values between its own." if between else "")
        + " A higher cost may only mean a harder plant. What matters is whether it fails, and whether it "
        "notices: controller.surprised is true while the readings don't fit the plant as declared.",
        Table(rows),
        Chart(
            "outside",
            "The cost of each episode on the widened plant."
            + (f" In each plot, every other {kind} is widened too." if len(stress.priors) > 1 else ""),
            [_scatter(evidence, stress, name, prior) for name, prior in stress.priors.items()],
        ),
    )


def _figures(evidence: Evidence, result: Evaluation) -> dict[str, str]:
    figures = {
        "mean cost": with_error(result.cost, result.stderr),
        "median cost": figure_text(np.sort(result.costs)[result.episodes // 2]),
        "highest cost": figure_text(result.costs.max()),
    }
    if evidence.plant.limits:
        figures["episodes failed"] = f"{result.failure_rate:.1%}"
    figures |= {f"{name!r} broken": f"{share:.2%}" for name, share in result.violations.items()}
    return figures | {"episodes that surprised it": f"{_surprised(result).mean():.1%}"}


def _surprised(result: Evaluation) -> np.ndarray:
    return np.asarray((result.trajectories.surprised > 0).any(axis=1))


def _scatter(evidence: Evidence, stress: Stress, name: str, prior: Distribution) -> Panel:
    values, surprised = draws(stress.result, name), _surprised(stress.result)
    costs, failed = stress.result.costs[: len(values)], np.isnan(stress.result.trajectories.surprised[:, -1])
    ranges = [(value, value) for value in prior.values] if isinstance(prior, Choice) else [span(prior)]
    kinds = {_CALM: ~surprised & ~failed, _SURPRISED: surprised & ~failed, _FAILED: failed}
    return Panel(
        f"cost against {name}",
        label(evidence, name, prior),
        [
            *(Layer(_TRAINED, edges, None) for edges in ranges),
            *(Layer(mark, values[chosen], costs[chosen]) for mark, chosen in kinds.items() if chosen.any()),
        ],
        log_y=needs_log(costs),
        log_x=isinstance(prior, LogNormal) and needs_log(values),
    )
