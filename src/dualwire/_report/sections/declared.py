"""The plant's declaration, so that the page can be read on its own."""

import dataclasses
from collections.abc import Mapping

from dualwire._report.evidence import Evidence
from dualwire._report.parts import Section, Terms


def declared(evidence: Evidence) -> Section:
    """The names and numbers. The functions are in the plant's source."""
    plant = evidence.plant
    groups: dict[str, Mapping[str, object]] = {
        "start of": plant.states,
        "action": plant.actions,
        "param": plant.params,
        "correlation of": {" and ".join(pair): value for pair, value in plant.correlations.items()},
        "setpoint": plant.setpoints,
        "process noise of": plant.process_noise,
        "sensor noise of": {} if callable(plant.sensor_noise) else plant.sensor_noise,
    }
    terms = {
        f"{kind} {name}": _text(value) for kind, group in groups.items() for name, value in group.items()
    }
    task = "ends after" if plant.finite else "goes on, and is judged over"
    step = "" if plant.dt == 1 else f", one every {plant.dt:g} units of time"
    summary = f"The task {task} {plant.horizon:,} decisions{step}."
    return Section("plant", "The plant", summary, Terms(terms))


def _text(value: object) -> str:
    """A number, a tuple of numbers, or a distribution or a device with the arguments that it has."""
    if dataclasses.is_dataclass(value):
        fields = sorted(dataclasses.fields(value), key=lambda field: bool(field.kw_only))
        given = [(f.name, getattr(value, f.name)) for f in fields if getattr(value, f.name) != f.default]
        return f"{type(value).__name__}({', '.join(f'{name}={_text(part)}' for name, part in given)})"
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, tuple) else f"{value:.6g}"
