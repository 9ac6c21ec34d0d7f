"""The checks on a sweep's arguments, which would otherwise fail only after a training."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from dualwire._agent.encoder import Ports
from dualwire._base.errors import InvalidType, InvalidValue, brief, listing, whole_number
from dualwire._base.options import check_options
from dualwire._base.sizes import require_effort
from dualwire._evaluate import require_runnable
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
    try:
        require_runnable(Ports.of(plant), on, episodes)
    except InvalidValue as error:
        raise InvalidValue(f"{name!r} cannot be judged. {error}") from None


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
    return {"effort": require_effort(effort), "method": method, "steps": steps, **plain}
