"""What simulated episodes gave."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from dualwire._base.errors import listing
from dualwire._base.figures import Figures

if TYPE_CHECKING:
    import pandas

_MOST_DECISIONS, _MOST_VALUES = 1_000_000, 50_000_000
"""What trajectories may hold, over all their episodes."""


@dataclasses.dataclass(frozen=True, repr=False)
class Trajectories:
    """Arrays (episode, decision) by name. They are NaN once an episode has failed."""

    states: dict[str, np.ndarray]
    """The true states."""
    readings: dict[str, np.ndarray]
    """What the sensors gave. A missing reading is NaN."""
    setpoints: dict[str, np.ndarray]
    """What came with each reading."""
    actions: dict[str, np.ndarray]
    """As they were applied."""
    params: dict[str, np.ndarray]
    """The true values of the unknowns."""
    constraints: dict[str, np.ndarray]
    """Their values, each of which should be at most 0."""
    estimates: dict[str, np.ndarray]
    """The means of the controller's belief about each state and unknown. A baseline has none."""
    sds: dict[str, np.ndarray]
    """The standard deviations of that belief."""
    costs: np.ndarray
    """With the failure cost or the final cost in the decision after which it fell due."""
    surprised: np.ndarray
    """1 where the readings did not fit the plant as declared, and otherwise 0."""
    times: np.ndarray
    """(decision,), in the units of `dt`."""

    def to_frame(self) -> "pandas.DataFrame":  # noqa: UP037 (inspect.signature would evaluate it)
        """One row for each decision that was made, with columns such as "state.position"."""
        import pandas

        made = ~np.isnan(self.surprised)
        episode, decision = np.nonzero(made)
        columns = {"episode": episode, "decision": decision, "time": self.times[decision]}
        for group, arrays in self._groups().items():
            columns |= {f"{group.removesuffix('s')}.{name}": array[made] for name, array in arrays.items()}
        return pandas.DataFrame(columns | {"cost": self.costs[made], "surprised": self.surprised[made] > 0})

    def __repr__(self) -> str:
        groups = (f"{group}=[{listing(arrays)}]" for group, arrays in self._groups().items() if arrays)
        return f"Trajectories({len(self.costs)} episodes of {len(self.times)} decisions, {', '.join(groups)})"

    def _groups(self) -> dict[str, dict[str, np.ndarray]]:
        return {group: arrays for group, arrays in vars(self).items() if isinstance(arrays, dict)}


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation(Figures):
    """What `evaluate` found."""

    episodes: int
    """How many were run."""
    costs: np.ndarray
    """Of each episode."""
    params: dict[str, np.ndarray]
    """The true values at the start of each episode."""
    trajectories: Trajectories
    """The signals at each decision. If there are very many episodes, only the first are kept."""

    def __repr__(self) -> str:
        shares = ", ".join(f"{name!r}: {share:.3g}" for name, share in self.violations.items())
        broken = f"violations={{{shares}}}, " if shares else ""
        return (
            f"Evaluation(cost={self.cost:.5g}, stderr={self.stderr:.2g}, "
            f"failure_rate={self.failure_rate:.3g}, {broken}episodes={self.episodes})"
        )


def recordable(horizon: int, signals: int) -> int:
    """How many of the first episodes have their trajectories kept. It is at least one."""
    return max(min(_MOST_DECISIONS, _MOST_VALUES // signals) // horizon, 1)


def standard_error(totals: np.ndarray) -> float:
    """Of the mean of independent episodes' costs. One episode has none."""
    return float(totals.std(ddof=1) / np.sqrt(len(totals))) if len(totals) > 1 else np.nan
