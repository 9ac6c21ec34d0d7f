"""The public functions that need an optional package, which is imported only when they are called."""

import importlib.util
from typing import TYPE_CHECKING

import numpy as np

from dualwire._errors import MissingExtra
from dualwire._plant import Plant

if TYPE_CHECKING:
    import gymnasium


def require(package: str) -> None:
    """Name the command that installs `package`, if it is missing."""
    if importlib.util.find_spec(package) is None:
        raise MissingExtra(f"This needs the package {package}. Install it: pip install {package}")


def to_gym(plant: Plant, belief: bool = False) -> gymnasium.Env[np.ndarray, np.ndarray]:
    """The plant as a Gymnasium environment, in its own units. The reward is minus the cost.

    It observes the sensors and then the setpoints or, with `belief`, the filter's estimates. The attribute
    `observation_names` says what each entry is.
    """
    require("gymnasium")
    from dualwire._gym import PlantEnv

    return PlantEnv(plant, belief)
