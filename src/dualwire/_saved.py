"""Checks on the settings of a saved controller. A right checksum shows only that they are as written.

These raise plain errors, which `_store.interpreting` reports as a fault of the file.
"""

import types
import typing
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from dualwire._agent import Agent
from dualwire._encoder import Encoder
from dualwire._errors import brief
from dualwire._process import own_settings
from dualwire._sizes import MOST_SUBSTEPS
from dualwire._survey import Survey


def typed[T](record: type[T], values: Mapping[str, Any]) -> T:
    """A dataclass or a named tuple from JSON values, if they have the types of its fields."""
    kinds = typing.get_type_hints(record)
    return record(**{name: as_kind(name, kinds[name], value) for name, value in values.items()})


def as_kind(name: str, kind: Any, value: Any) -> Any:
    """`value` as that `kind`: a plain one, one that may be None, or a list, a tuple or a dict of such."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else as_kind(name, parts[0], value)
    if origin in (list, tuple) and isinstance(value, list):
        return origin(as_kind(name, parts[0], each) for each in value)
    if origin is dict and isinstance(value, dict):
        return {key: as_kind(name, parts[1], each) for key, each in value.items()}
    if (kind in (int, float) and abs(value) < 2**63) if type(value) is int else type(value) is kind:
        return value
    raise TypeError(f"{name} holds {brief(value)}")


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


def check_grid(encoder: Encoder, q: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Refuse a grid of actions that the file has no values for, before it is built."""
    if "levels" in q and as_kind("levels", int, q["levels"]) ** len(encoder.ports.actions) != len(
        arrays["values"]
    ):
        raise ValueError(f"levels is {q['levels']}")
