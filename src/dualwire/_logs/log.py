"""Logged decisions, ready to train from."""

import dataclasses

import numpy as np

from dualwire._base.errors import listing


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Log:
    """One decision a row, as `read_log` gives it. Each episode's rows are together and in order.

    Actions and costs are finite, except in a closing row: a `last` row that has NaN in both, and only
    supplies the reading that followed the row before.
    """

    reading_names: tuple[str, ...]
    """In the order of the columns of `readings`."""
    action_names: tuple[str, ...]
    """In the order of the columns of `actions`."""
    low: np.ndarray
    """(action,): the lower bounds."""
    high: np.ndarray
    """(action,): the upper bounds."""
    readings: np.ndarray
    """(row, reading), with NaN for a missing one."""
    actions: np.ndarray
    """(row, action)"""
    costs: np.ndarray
    """(row,)"""
    failed: np.ndarray
    """(row,): the action ended the episode for good. Such a row is also `last`."""
    last: np.ndarray
    """(row,): the episode ends here, so the next row is not this one's successor."""
    failure_cost: float | None = None
    """A failure's cost, beside its row's own. With None, training sets it so that failing never pays."""

    def __len__(self) -> int:
        return len(self.costs)

    def __repr__(self) -> str:
        first = np.roll(self.last, 1)
        episodes = np.count_nonzero(first & ~np.isnan(self.costs))
        return (
            f"Log({len(self):,} rows in {episodes:,} episode{'' if episodes == 1 else 's'}, "
            f"readings=[{listing(self.reading_names)}], actions=[{listing(self.action_names)}])"
        )
