"""The figures by which episodes are judged, and their summary in words."""

import dataclasses
import math


@dataclasses.dataclass(frozen=True)
class Figures:
    """What an evaluation, training's closing check and a sweep's score have in common."""

    cost: float
    """The mean over the episodes."""
    stderr: float
    """The standard error of that mean."""
    failure_rate: float
    """The share of episodes that failed."""
    violations: dict[str, float]
    """For each constraint, the share of decisions on which it is broken."""


def summary(found: Figures) -> str:
    """The cost, and any failures and broken constraints."""
    error = f" ± {found.stderr:.2g}" if math.isfinite(found.stderr) else ""
    failures = f", {100 * found.failure_rate:.3g}% of episodes fail" if found.failure_rate else ""
    broken = (f", {name!r} broken on {share:.2%}" for name, share in found.violations.items() if share)
    return f"cost {found.cost:.5g}{error}{failures}{''.join(broken)}"
