"""Checks on the settings of a saved controller. A right checksum shows only that they are as written.

These raise plain errors, which `_store.interpreting` reports as a fault of the file.
"""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from dualwire._agent.agent import Agent
from dualwire._base.process import own_settings
from dualwire._base.sizes import MOST_SUBSTEPS
from dualwire._base.typed import typed
from dualwire._model.survey import Survey


def survey_of(values: Mapping[str, Any]) -> Survey:
    """The survey, if a step with it would end."""
    survey = typed(Survey, values)
    if not 1 <= survey.substeps <= MOST_SUBSTEPS:
        raise ValueError(f"substeps is {survey.substeps}")
    return survey


def check_shapes(agent: Agent, arrays: Mapping[str, np.ndarray]) -> None:
    """Refuse arrays from which the Q gives something other than wires and their costs to go."""
    memory, count = agent.encoder.blank[None], len(agent.encoder.ports.actions)

    def both(learned: Mapping[str, np.ndarray], packed: np.ndarray) -> Any:
        seen = agent.encoder.seen(agent.encoder.unpack(packed))
        return *agent.q.offer(learned, *seen), agent.q.at(learned, *seen, np.zeros((1, count)))

    with own_settings():
        shapes = [each.shape for each in jax.eval_shape(both, arrays, memory)]
    wires = shapes[1][-1]
    if shapes != [(1, wires, count), (1, wires), (1,), (1,)]:
        raise ValueError(f"its arrays give wires of the shapes {shapes}")
