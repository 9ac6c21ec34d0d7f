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


def require_effort(effort: object) -> float:
    """`effort` as a float, if it is positive and within its limit."""
    result = positive_number("effort", effort)
    if result > _MOST_EFFORT:
        raise InvalidValue(f"effort must be at most {_MOST_EFFORT}, but got {result:g}.")
    return result
