"""Gymnasium's action spaces, as bounds."""

from typing import Any

import numpy as np

from dualwire._base.errors import InvalidType, InvalidValue


def action_bounds(space: Any, owner: str) -> tuple[np.ndarray, np.ndarray]:
    """The lows and the highs, flattened. Any space but a bounded `Box` of floats is refused."""
    from gymnasium import spaces

    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
        raise InvalidType(f"dualwire needs continuous actions, a Box of floats, but {owner} has {space}.")
    low, high = (bound.astype(float).ravel() for bound in (space.low, space.high))
    if not np.all(np.isfinite(low) & np.isfinite(high) & (low < high)):
        raise InvalidValue(
            f"Every action needs finite bounds with low < high, but those of {owner} are unbounded or "
            f"fixed: {space}."
        )
    return low, high
