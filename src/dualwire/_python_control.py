"""The border with python-control: a plant from a state-space model, and a controller as an I/O system."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dualwire._base.errors import InvalidType, InvalidValue, brief, listing, positive_number, unknown_name
from dualwire._base.extras import require
from dualwire._controller import Controller, require_controller
from dualwire._plant.arguments import by_name
from dualwire._plant.plant import Plant


def from_control(system: Any, **declared: Any) -> Plant:
    """A plant with the dynamics and the outputs of a python-control `StateSpace`, under its signals' names.

    The keywords are `Plant`'s. Each input of the system must be named in `actions`, or else in `params` (an
    unknown load) or `setpoints` (a measured one). States start at 0 unless `states` says otherwise. A
    continuous-time system needs `dt`. `sensors` replaces the system's outputs.
    """
    require("control")
    import control  # type: ignore[import-untyped, unused-ignore]

    if not isinstance(system, control.StateSpace):
        hint = " Convert it with control.ss(system)." * isinstance(system, control.TransferFunction)
        raise InvalidType(f"system must be a control.StateSpace, but got {brief(system)}.{hint}")
    states, inputs, outputs = system.state_labels, system.input_labels, system.output_labels
    if not states or (len(states), len(inputs), len(outputs)) != (system.nstates, *system.D.shape[::-1]):
        raise InvalidValue("system must have at least one state, and a different name for each signal.")
    if not all(np.isfinite(matrix).all() for matrix in (system.A, system.B, system.C, system.D)):
        raise InvalidValue("The matrices of system must be finite.")
    groups = {
        group: by_name(group, declared.get(group), lambda _, value: value)
        for group in ("states", "actions", "params", "setpoints")
    }
    _require_names(system, groups)
    actions = [name in groups["actions"] for name in inputs]
    if "sensors" not in declared and system.D[:, actions].any():
        raise InvalidValue(
            "An action feeds straight through to an output (D is not 0), but sensors are read before the "
            "action is chosen. Add the actuator's lag to the system, or give sensors."
        )
    if (kind := "ode" if system.dt == 0 else "step") in declared:
        raise InvalidType(f"system gives the plant's {kind}, so leave that argument out.")
    moving, sensing = np.hstack([system.A, system.B]), np.hstack([system.C, system.D])

    def product(matrix: np.ndarray, x: Any, u: Mapping[str, Any], p: Any) -> list[Any]:
        # Term by term, so that the filter can see which signals are independent.
        values = [*x, *(u[name] if acts else p[name] for name, acts in zip(inputs, actions, strict=True))]
        return [
            sum((gain * v for gain, v in zip(row, values, strict=True) if gain), 0.0)
            for row in matrix.tolist()
        ]

    def sensors(x: Any, p: Any) -> dict[str, Any]:
        return dict(zip(outputs, product(sensing, x, dict.fromkeys(inputs, 0.0), p), strict=True))

    derived = {
        "states": dict.fromkeys(states, 0.0) | dict(groups["states"]),
        "dt": _period(system, declared.get("dt")),
    }
    return Plant(**{"sensors": sensors, **declared, **derived, kind: functools.partial(product, moving)})


def _require_names(system: Any, groups: Mapping[str, Mapping[str, Any]]) -> None:
    for group, kind, labels in (
        ("states", "state", system.state_labels),
        ("actions", "input", system.input_labels),
    ):
        for name in groups[group]:
            if name not in labels:
                raise unknown_name(f"{kind} of the system", name, labels)
    known = {*groups["actions"], *groups["params"], *groups["setpoints"]}
    if absent := [name for name in system.input_labels if name not in known]:
        raise InvalidValue(f"Name the system's inputs {listing(absent)} in actions, params or setpoints.")


def _period(system: Any, dt: Any) -> Any:
    if system.dt is None:
        raise InvalidValue(
            "system has dt=None, which may be continuous or discrete time. Make it with dt=0 for continuous "
            "time, or with its sampling period."
        )
    if system.dt == 0 and dt is None:
        raise InvalidValue("system is in continuous time, so give dt, the time between decisions.")
    if system.dt is True or system.dt == 0:
        return dt
    if dt is not None and not math.isclose(positive_number("dt", dt), system.dt):
        raise InvalidValue(f"system is sampled every {system.dt:g}, but dt is {dt:g}. Leave dt out.")
    return system.dt


def to_control(controller: Controller, name: str = "controller") -> Any:
    """The controller as a discrete-time `control.NonlinearIOSystem`, from sensors and setpoints to actions.

    Its state is the controller's memory, and the zero state is the prior. `controller` itself is left alone.
    """
    ports, encoder = require_controller("controller", controller)._ports, controller._encoder
    require("control")
    import control

    if not isinstance(name, str):
        raise InvalidType(f"name must be a string, but got {brief(name)}.")
    if dotted := [each for each in (name, *ports.inputs, *ports.actions) if "." in each]:
        raise InvalidValue(f"python-control allows no '.' in a name, and there is one in {listing(dotted)}.")

    # python-control asks for the output and the next state apart, and several times over in a loop.
    @functools.lru_cache(maxsize=4)
    def decide(state: bytes, reading: bytes) -> tuple[np.ndarray, np.ndarray]:
        memory = np.frombuffer(state)[None]
        if ports.finite and encoder.steps(memory) >= ports.horizon:
            raise InvalidValue(f"The task is finite, so simulate at most {ports.horizon} points in time.")
        action, memory = controller.predict(np.frombuffer(reading), memory, encoder.steps(memory) == 0)
        return memory[0], action

    def part(index: int, _: float, state: Any, reading: Any, __: object) -> np.ndarray:
        return decide(*(np.asarray(each, float).tobytes() for each in (state, reading)))[index].copy()

    return control.NonlinearIOSystem(
        functools.partial(part, 0),
        functools.partial(part, 1),
        inputs=list(ports.inputs),
        outputs=list(ports.actions),
        states=len(encoder.blank),
        dt=True if controller._plant is None else controller.plant.dt,
        name=name,
    )
