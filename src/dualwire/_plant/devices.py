"""Actuators and sensors that are less than ideal."""

from collections.abc import Iterator
from dataclasses import dataclass

from dualwire._base.errors import InvalidType, InvalidValue, number, positive_number, share, whole_number
from dualwire._base.sizes import LONGEST_HORIZON, require_at_most
from dualwire._distributions import Distribution

_LONGEST_DELAY = 100
"""Each decision of dead time is one more input of the controller."""
_UNKNOWN_DELAY = (
    "For an unknown dead time, give the shortest as delay, and make the rest a param, such as late in the "
    "units of dt. Add a state transit whose derivative is 2 * (u.NAME - x.transit) / p.late, and let the "
    "dynamics use 2 * x.transit - u.NAME in place of the action. That is a Padé approximation."
)
_UNKNOWN = "To make it unknown, put the distribution in params, and use that in the plant's functions."


@dataclass(frozen=True)
class Action:
    """An action with its bounds, and how it starts, how fast it may move and how late it acts.

    Args:
        low: The lower bound.
        high: The upper bound.
        start: The action before the first decision. Left out, it is the allowed value nearest 0.
        max_change: The largest change in one decision, from the action that was really applied.
        delay: The dead time, in decisions. `cost` sees the action at once, and the dynamics this much later.
            It must be known.
    """

    low: float
    high: float
    start: float | None = None
    max_change: float | None = None
    delay: int = 0

    def __post_init__(self) -> None:
        _require_known(self)
        low, high = number("Action's low", self.low), number("Action's high", self.high)
        if low >= high:
            raise InvalidValue(f"Action needs low < high, but got low={low:g} and high={high:g}.")
        start = min(max(0.0, low), high) if self.start is None else number("Action's start", self.start)
        if not low <= start <= high:
            raise InvalidValue(f"Action's start of {start:g} is outside its bounds ({low:g}, {high:g}).")
        slew = None if self.max_change is None else positive_number("Action's max_change", self.max_change)
        delay = whole_number("Action's delay (in decisions)", self.delay, 0)
        if delay > _LONGEST_DELAY:
            raise InvalidValue(
                f"Action's delay must be at most {_LONGEST_DELAY} decisions, not {delay}. Decide less often."
            )
        checked = {"low": low, "high": high, "start": start, "max_change": slew, "delay": delay}
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __iter__(self) -> Iterator[float]:
        """The bounds, so that it unpacks like a plain `(low, high)`."""
        return iter((self.low, self.high))


@dataclass(frozen=True)
class Sensor:
    """A sensor that is slow or unreliable. A reading that it does not give is NaN.

    Args:
        sd: The standard deviation of its noise.
        every: It reads at decisions 0, `every`, 2 * `every` and so on.
        dropout: The chance that one of those readings is lost.
    """

    sd: float
    every: int = 1
    dropout: float = 0.0

    def __post_init__(self) -> None:
        _require_known(self)
        object.__setattr__(self, "sd", number("Sensor's sd", self.sd))
        if self.sd < 0:
            raise InvalidValue(f"Sensor's sd cannot be negative, but got {self.sd:g}.")
        object.__setattr__(self, "every", whole_number("Sensor's every (in decisions)", self.every, 1))
        require_at_most("Sensor's every (in decisions)", self.every, LONGEST_HORIZON)
        object.__setattr__(self, "dropout", share("Sensor's dropout", self.dropout))
        if self.dropout == 1:
            raise InvalidValue("A Sensor with a dropout of 1 never reads. Leave it out of sensors.")


def _require_known(device: Action | Sensor) -> None:
    for name, value in vars(device).items():
        if isinstance(value, Distribution):
            raise InvalidType(
                f"{type(device).__name__}'s {name} must be a known number, but got a {type(value).__name__}. "
                + (_UNKNOWN_DELAY if name == "delay" else _UNKNOWN)
            )
