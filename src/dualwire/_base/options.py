"""The keywords that a public function passes on to a method."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from dualwire._base.errors import InvalidType, suggestion


def check_options(
    public: Callable[..., Any], receiver: Callable[..., Any], method: str, given: Iterable[str]
) -> None:
    """Refuse an option that is no keyword-only argument of `receiver`."""
    arguments = inspect.signature(public).parameters.values()
    common = [each.name for each in arguments if each.kind is not each.VAR_KEYWORD]
    arguments = inspect.signature(receiver).parameters.values()
    own = [each.name for each in arguments if each.kind is each.KEYWORD_ONLY]
    for name in given:
        if name not in own:
            raise InvalidType(
                f"{public.__name__} has no argument {name!r} for the method {method!r}."
                f"{suggestion(name, common + own)} It takes {', '.join(common + own)}."
            )
