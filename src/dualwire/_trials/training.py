"""How a training ended."""

import dataclasses
import math

from dualwire._base.figures import Figures, summary

UNCHECKED = "training was interrupted before its closing check"


@dataclasses.dataclass(frozen=True)
class Training(Figures):
    """The closing check on fresh draws, and the work that came before it. A log allows no check: NaN."""

    method: str
    """The name of the method that trained it."""
    steps: int
    """The decisions that it learned from."""
    effort: float
    """As a share of the default budget, after any cap on the steps."""
    curve: list[list[float]]
    """For each trial during training, the steps so far, the cost and its standard error."""
    faults: list[str] = dataclasses.field(default_factory=list)
    """What the check warned of."""
    coverage: float | None = None
    """From a log, the share of its situations in which it also tried what the controller does there."""

    def __str__(self) -> str:
        if self.coverage is not None:
            return f"{self.steps:,} logged decisions, which cover {self.coverage:.0%} of its actions"
        if math.isnan(self.cost) and UNCHECKED in self.faults:
            return f"{self.steps:,} steps, and then interrupted"
        if math.isnan(self.cost):
            return f"{self.steps:,} steps, too few to try a whole episode"
        return summary(self)
