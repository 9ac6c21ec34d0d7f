"""What is exported: the controller's own step, with flags where Python would raise an error."""

import enum

import jax.numpy as jnp
import numpy as np

from dualwire._agent.observer import Observer
from dualwire._base.errors import InvalidValue
from dualwire._base.numerics import Array
from dualwire._belief.estimates import chances, moments, names_in_belief
from dualwire._controller import Controller, require_controller

_TABULAR = ("memory-wires", "cases")


class Flag(enum.IntFlag):
    """What a step has to say."""

    SURPRISED = 1
    MISSING_READING = 2
    OUT_OF_RANGE = 4
    BAD_APPLIED = 8
    NO_SETPOINT = 16
    FINISHED = 32


MEANINGS = {
    Flag.SURPRISED: "The readings don't fit the plant as declared, or as training met it.",
    Flag.MISSING_READING: "A sensor's reading was NaN or infinite, and the step went on without it.",
    Flag.OUT_OF_RANGE: "A setpoint is outside its declared range. It is followed a little way beyond.",
    Flag.BAD_APPLIED: "An applied action was infinite, and was taken as not overridden.",
    Flag.NO_SETPOINT: "No step was made: the first one needs every setpoint.",
    Flag.FINISHED: "No step was made: the task is finite, and has ended.",
}


class Step:
    """A controller as pure functions of one episode's vectors. Actions come out as numbers of type `real`."""

    def __init__(self, controller: Controller, real: type[np.floating]) -> None:
        if (method := require_controller("controller", controller).training.method) in _TABULAR:
            raise InvalidValue(
                f"A controller trained by {method!r} cannot be exported: it searches a table of its "
                "experience at every decision. Train one with network wires, such as the default 'wires'."
            )
        self.agent, self.learned, self.real = controller._agent, controller._learned, real
        self.encoder, self.ports = self.agent.encoder, self.agent.encoder.ports
        self.observer = self.encoder if isinstance(self.encoder, Observer) else None
        self.estimates = names_in_belief(self.observer.model) if self.observer else ()
        choices = self.observer.model.choices if self.observer else {}
        self.outcomes = [(name, value) for name, choice in choices.items() for value in choice.values]
        """What each of the probabilities is of."""
        self.inputs = {
            "memory": self.encoder.blank,
            "reading": np.zeros(len(self.ports.inputs), real),
            "applied": np.zeros(len(self.ports.actions), real),
        }

    def decide(self, memory: Array, reading: Array, applied: Array) -> dict[str, Array]:
        """The next memory, the actions and the flags. A step that cannot be made repeats the last actions."""
        encoder, ports = self.encoder, self.ports
        sensors, setpoints = jnp.split(reading, [len(ports.readings)])
        steps = encoder.steps(memory[None])[0]
        unset, ended = (steps == 0) & jnp.isnan(setpoints).any(), ports.finite & (steps >= ports.horizon)

        before = encoder.overridden(memory[None], jnp.where(jnp.isinf(applied), np.nan, applied)[None])
        after = self.agent.decide(self.learned, before, reading[None].astype(float))
        action = jnp.where(unset | ended, encoder.actions(before), encoder.actions(after))[0]
        memory = jnp.where(unset | ended, memory, after[0])

        now = encoder.unpack(memory[None])
        raised = {
            Flag.SURPRISED: encoder.surprised(now)[0] > 0,
            Flag.MISSING_READING: ~jnp.isfinite(sensors).all(),
            Flag.BAD_APPLIED: jnp.isinf(applied).any(),
            Flag.NO_SETPOINT: unset,
            Flag.FINISHED: ended,
        }
        if self.observer and ports.setpoints:
            followed = now.belief.known[: len(ports.setpoints), 0].astype(self.real)
            low, high = self.observer.model.known.usual.astype(self.real)
            raised[Flag.OUT_OF_RANGE] = ((followed < low) | (followed > high)).any()
        return {
            "memory": memory,
            "action": jnp.clip(action.astype(self.real), *self._bounds()),
            "flags": sum(jnp.where(on, float(flag), 0.0) for flag, on in raised.items()),
        }

    def belief(self, memory: Array) -> dict[str, Array]:
        """The mean and the standard deviation of each of the `estimates`."""
        assert self.observer is not None
        bank = self.observer.filter
        found = moments(bank, bank.reported(self.observer.unpack(memory[None]).belief))
        mean, sd = (jnp.concatenate(parts).astype(self.real) for parts in zip(*found.values(), strict=True))
        return {"mean": mean, "sd": sd}

    def probs(self, memory: Array) -> dict[str, Array]:
        """The probability of each of the `outcomes`."""
        assert self.observer is not None
        found = chances(self.observer.model, self.observer.unpack(memory[None]).belief.log_weight[:, 0])
        return {"probs": jnp.concatenate(list(found.values())).astype(self.real)}

    def _bounds(self) -> tuple[Array, Array]:
        """The actions' bounds, rounded inwards."""
        low, high = np.array(self.ports.low), np.array(self.ports.high)
        least, most = low.astype(self.real), high.astype(self.real)
        return (
            np.where(least < low, np.nextafter(least, most), least),
            np.where(most > high, np.nextafter(most, least), most),
        )
