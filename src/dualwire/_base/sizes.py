"""The limits on size that several modules share, and the check that refuses what is past a limit."""

from dualwire._base.errors import InvalidValue, positive_number

LONGEST_HORIZON = 100_000
MOST_SUBSTEPS = 10_000
_MOST_EFFORT = 1000
MOST_SIGNALS = 256
"""Of each kind: actions, readings, constraints, and states together with unknowns and setpoints."""


def require_at_most(what: str, count: int, most: int, advice: str = "") -> int:
    """`count`, unless it is more than `most`."""
    if count > most:
        raise InvalidValue(f"{what} must be at most {most:,}, but got {count:,}. {advice}".rstrip())
    return count


def require_effort(effort: float) -> None:
    """Refuse an `effort` that is not positive, or is past its limit."""
    if positive_number("effort", effort) > _MOST_EFFORT:
        raise InvalidValue(f"effort must be at most {_MOST_EFFORT}, but got {effort:g}.")
