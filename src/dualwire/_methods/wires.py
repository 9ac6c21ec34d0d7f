"""The default method, "wires". They climb a plant's own backups or, without a plant, a learned critic."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualwire._agent.encoder import View
from dualwire._agent.observer import BeliefView
from dualwire._agent.q import Q, Stage, Start
from dualwire._base.errors import InvalidValue, share
from dualwire._learner import learner as on_plant
from dualwire._methods.critic import learner
from dualwire._methods.critic.q import CriticQ
from dualwire._sources.source import Source
from dualwire._trials.world import World


def learn(
    world: World | Source,
    rng: np.random.Generator,
    effort: float,
    steps: int | None,
    start: Start | None = None,
    *,
    discount: float | None = None,
) -> Iterator[Stage]:
    """The learner after each round."""
    if isinstance(world, World):
        if discount is not None:
            raise InvalidValue("discount is for an environment or a log. A plant's follows from its horizon.")
        return on_plant.learn(world, rng, effort, steps, start)
    if discount is not None and share("discount", discount) in (0, 1):
        raise InvalidValue(f"discount must be above 0 and below 1, but got {discount:g}.")
    return learner.learn(world, rng, effort, discount)


def restore(view: View, settings: dict[str, Any]) -> Q:
    """The Q of a saved controller."""
    if "supported" not in settings:
        assert isinstance(view, BeliefView)
        return on_plant.restore(view, settings)
    base = settings["base"]
    return CriticQ(view, settings["supported"], None if base is None else restore(view, base))
