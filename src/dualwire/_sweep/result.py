"""What a sweep found, and the order in which its runs rank."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from pathlib import Path

from dualwire._base.errors import InvalidValue, TrainingError, listing
from dualwire._base.figures import Figures, summary
from dualwire._base.text import aligned
from dualwire._controller import Controller, from_bytes
from dualwire._plant.plant import Plant
from dualwire._trials.results import Evaluation


@dataclasses.dataclass(frozen=True)
class Score(Figures):
    """The figures of an `Evaluation`."""

    excess: float
    """The sum of the violations' shares beyond the plant's `risk`."""

    @classmethod
    def of(cls, found: Evaluation, risk: float) -> Score:
        excess = math.fsum(max(share - risk, 0.0) for share in found.violations.values())
        return cls(found.cost, found.stderr, found.failure_rate, found.violations, excess)

    def __str__(self) -> str:
        return summary(self) + " (over risk)" * (self.excess > 0)


@dataclasses.dataclass(frozen=True)
class Run:
    """One seed of one variant."""

    variant: str
    """The name of its plant."""
    seed: int
    """The one that `train` was given."""
    score: Score | None
    """On the draws that choose among the runs, which flatter the winner. None if training failed."""
    error: str | None
    """Why training failed."""
    faults: tuple[str, ...]
    """What training's own check warned of."""
    file: Path | None
    """Where the controller is kept, if the sweep has a folder and training did not fail."""
    resumed: bool
    """Whether an earlier sweep trained it."""
    _saved: bytes | None = dataclasses.field(repr=False)
    _plant: Plant = dataclasses.field(repr=False, compare=False)
    confirmed: Score | None = None
    """For a winner, its score on further draws, which chose nothing."""

    @functools.cached_property
    def controller(self) -> Controller:
        """The trained controller. If training failed, this raises its error."""
        if self._saved is None:
            raise TrainingError(self.error)
        return from_bytes(self._saved, self._plant)


@dataclasses.dataclass(frozen=True, repr=False)
class Sweep:
    """What `sweep` found."""

    runs: tuple[Run, ...]
    """By variant, and then by seed."""
    comparable: bool
    """Whether all the runs were judged on the same plant."""

    @property
    def winners(self) -> dict[str, Run]:
        """The best run of each variant. One whose runs all failed is left out."""
        return {run.variant: run for run in self.runs if run.confirmed}

    @property
    def best(self) -> Run:
        """The best run of all."""
        if not self.comparable:
            raise InvalidValue(
                "Each variant was judged by its own cost, so there is no best of all. See winners for "
                f"{listing(self.winners)}, or judge them on one plant with on=."
            )
        return min(self.winners.values(), key=_rank)

    def __repr__(self) -> str:
        several = len({run.variant for run in self.runs}) > 1
        lines = aligned(
            [
                (f"{run.variant}, " * several + f"seed {run.seed}", str(run.score or f"failed: {run.error}"))
                for run in self.runs
            ]
        )
        lines.append("")
        for name, run in self.winners.items():
            lines.append(f"Best{f' of {name}' * several}: seed {run.seed}. On further draws, {run.confirmed}")
            lines += [f"    {run.file}"] * bool(run.file)
        if several and self.comparable:
            lines.append(f"Best of all: {self.best.variant}, seed {self.best.seed}")
        elif several:
            lines.append(
                "Each variant was judged by its own cost, so they are not ranked against each other."
            )
        return "\n".join(lines)


def choose(runs: Iterable[Run]) -> Run | None:
    """The cheapest of the runs that keep within the risk or, if none does, the one that comes nearest."""
    return min((run for run in runs if run.score), key=_rank, default=None)


def _rank(run: Run) -> tuple[float, float]:
    assert run.score is not None
    return (run.score.excess, run.score.cost) if math.isfinite(run.score.cost) else (math.inf, math.inf)
