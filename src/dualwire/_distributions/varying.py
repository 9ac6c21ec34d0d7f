"""What all distributions share."""

from dataclasses import dataclass, fields

from dualwire._base.errors import InvalidValue, number, share


@dataclass(frozen=True, kw_only=True, repr=False)
class Varying:
    """How a param or a setpoint changes during an episode."""

    switch: float | None = None
    """The chance per decision of a new draw."""
    drift: float | None = None
    """The standard deviation per decision of a random walk."""

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if self.switch is not None:
            object.__setattr__(self, "switch", share(f"{kind}'s switch", self.switch))
        if self.drift is not None:
            object.__setattr__(self, "drift", number(f"{kind}'s drift", self.drift))
            if self.drift < 0:
                raise InvalidValue(f"{kind}'s drift cannot be negative, but got {self.drift:g}.")

    def arguments(self) -> dict[str, object]:
        """The arguments that were given, by name."""
        ordered = sorted(fields(self), key=lambda field: bool(field.kw_only))
        return {f.name: getattr(self, f.name) for f in ordered if getattr(self, f.name) is not None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.arguments().items())})"
