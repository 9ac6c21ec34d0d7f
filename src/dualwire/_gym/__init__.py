"""`to_gym`. Gymnasium is imported only when it is called."""

from typing import TYPE_CHECKING

import numpy as np

from dualwire._base.extras import require
from dualwire._plant.plant import Plant

if TYPE_CHECKING:
    import gymnasium


def to_gym(plant: Plant, belief: bool = False) -> "gymnasium.Env[np.ndarray, np.ndarray]":  # noqa: UP037
    """The plant as a Gymnasium environment, in its own units. The reward is minus the cost.

    It observes the sensors and then the setpoints or, with `belief`, the filter's estimates. The attribute
    `observation_names` says what each entry is.
    """
    require("gymnasium")
    from dualwire._gym.env import PlantEnv

    return PlantEnv(plant, belief)
