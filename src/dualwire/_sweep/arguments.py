"""The checks on a sweep's arguments, which would otherwise fail only after a training."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from dualwire._base.errors import (
    InvalidType,
    InvalidValue,
    brief,
    listing,
    positive_number,
    whole_number,
)
from dualwire._base.options import check_options
from dualwire._base.sizes import require_at_most
from dualwire._evaluate import _MOST_DECISIONS, _MOST_EPISODES
from dualwire._methods import METHODS, method_name
from dualwire._plant.plant import Plant
from dualwire._sweep.parcel import Variant

_NAME = re.compile(r"\w([\w .,=+-]{0,98}[\w+-])?")


def variant(what: str, given: object) -> Variant:
    """`given`, if it is a plant."""
    if not isinstance(given, Plant | Variant):
        advice = " Call it to get its plant." * callable(given)
        raise InvalidType(f"{what} must be a dw.Plant, but got {brief(given)}.{advice}")
    return given if isinstance(given, Variant) else Variant(given)


def variants(plants: object) -> dict[str, Variant]:
    """The plants, by names that will do as folders on any system."""
    if not isinstance(plants, Mapping):
        return {"plant": variant("What is swept, unless it is a mapping of names to plants,", plants)}
    if not plants:
        raise InvalidValue("There is nothing to sweep: the mapping of names to plants is empty.")
    for name in plants:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise InvalidValue(
                "A variant's name is also its folder's, so it must be a short text of letters and digits, "
                f"with spaces or any of _.,=+- among them, but got {brief(name)}."
            )
    if len({name.casefold() for name in plants}) < len(plants):
        raise InvalidValue(f"The variants' names must differ by more than case, but are {listing(plants)}.")
    return {name: variant(f"The variant {name!r}", plant) for name, plant in plants.items()}


def require_judge(name: str, plant: Plant, on: Plant, episodes: int) -> None:
    """Refuse unless a controller of `plant` can be run `on` that plant, for so many episodes."""
    most = min(_MOST_EPISODES, _MOST_DECISIONS // on.horizon)
    require_at_most(f"With a horizon of {on.horizon:,}, episodes", episodes, most)
    problem = f"{name!r} cannot be judged on that plant"
    for kind in ("readings", "setpoints"):
        if absent := [each for each in getattr(plant, kind) if each not in getattr(on, kind)]:
            raise InvalidValue(f"{problem}, which lacks the {kind} {listing(absent)}.")
    if set(plant.actions) != set(on.actions):
        raise InvalidValue(
            f"{problem}, whose actions are {listing(on.actions)}, not {listing(plant.actions)}."
        )
    if plant.finite and on.horizon > plant.horizon:
        raise InvalidValue(f"{problem}, whose horizon is {on.horizon}: its task ends at {plant.horizon}.")


def settings(
    public: Callable[..., Any],
    effort: float,
    method: str | None,
    steps: int | None,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """The arguments for `train` as JSON values, which a later sweep can compare with its own."""
    method = method_name(method)
    check_options(public, METHODS[method].learn, method, options)
    try:
        plain = json.loads(json.dumps(options, default=lambda array: array.tolist()))
    except AttributeError, TypeError, ValueError:
        raise InvalidType(
            f"A sweep's options must be numbers, text or lists of them, but got {brief(options)}."
        ) from None
    steps = None if steps is None else whole_number("steps", steps, 1)
    return {"effort": positive_number("effort", effort), "method": method, "steps": steps, **plain}
