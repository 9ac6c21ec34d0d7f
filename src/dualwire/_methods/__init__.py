"""The methods of training, by name. Each is a module with two functions.

`learn(world, rng, effort, steps, start, **options)` yields `Stage`s, where `world` is a plant's `World`, or a
`Source`. `restore(view, settings)` gives the `Q` of a saved controller. The keyword-only arguments of `learn`
are the method's options.
"""

from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from dualwire._agent.q import Stage, Start
from dualwire._base.errors import unknown_name
from dualwire._methods import advantage_wires, backprop_wires, cases, memory_wires, wires
from dualwire._sources.live import Live
from dualwire._sources.source import Source
from dualwire._trials.world import World

METHODS: dict[str, ModuleType] = {
    "wires": wires,
    "backprop-wires": backprop_wires,
    "memory-wires": memory_wires,
    "advantage-wires": advantage_wires,
    "cases": cases,
}
_CAREFUL = {"explore": 0.0, "jitter": 0.05}
"""How the papers' methods explore when they go on from a start, on what may be a live rig."""


def method_name(given: object, default: str = "wires") -> str:
    """`given` if it names a method, or `default` if it is None."""
    if given is None:
        return default
    if not isinstance(given, str) or given not in METHODS:
        raise unknown_name("method", given, METHODS)
    return given


def stages(
    method: str,
    world: World | Source,
    rng: np.random.Generator,
    effort: float,
    steps: int | None,
    start: Start | None,
    options: Mapping[str, Any],
) -> Iterator[Stage]:
    """Those of the method's `learn`. On a plant, what `start` had learned is the first contender."""
    careful = _CAREFUL if start and method != "wires" and isinstance(world, Live) else {}
    learning = METHODS[method].learn(world, rng, effort, steps, start, **{**careful, **options})
    for index, stage in enumerate(learning):
        if start and index == 0 and stage.steps and isinstance(world, World):
            yield stage._replace(learned=start.learned, steps=0, contender=True)
        yield stage
