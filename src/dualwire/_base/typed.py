"""Records from JSON values, checked against their annotations."""

import types
import typing
from collections.abc import Mapping
from typing import Any

from dualwire._base.errors import brief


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
