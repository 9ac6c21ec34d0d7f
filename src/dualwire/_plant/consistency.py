"""Checks on how the arguments of a `Plant` fit together, and on how large they make it."""

import math
from typing import TYPE_CHECKING

from dualwire._base.errors import InvalidValue, listing
from dualwire._base.sizes import LONGEST_HORIZON, MOST_SIGNALS, MOST_SUBSTEPS, require_at_most
from dualwire._distributions import Choice, Continuous, Distribution, LogNormal, Normal, support
from dualwire._plant.arguments import check_function, check_known
from dualwire._plant.devices import Action
from dualwire._plant.equations import SIGNALS

if TYPE_CHECKING:
    from dualwire._plant.plant import Plant

_MOST_COMBINATIONS = 128
"""The belief runs one filter for each combination of `Choice` values."""
_MOST_COVARIANCES = 2_000_000
_MOST_PARAMS = 10_000
_MOST_DELAYS = 2_000
WIDEST_ANGLE = 4 * math.pi
"""A start or a limit beyond two turns is taken to be in degrees."""


def check_declared(plant: Plant, has_dt: bool) -> None:
    """The checks that come before any of the plant's functions is called."""
    if not plant.states or not plant.actions:
        raise InvalidValue(f"{'actions' if plant.states else 'states'} must have at least one entry.")
    _check_sizes(plant)
    _check_belief(plant)
    check_known("process_noise", plant.process_noise, "state", plant.states)
    check_known("limits", plant.limits, "state", plant.states)
    _check_starts(plant)
    _check_functions(plant, has_dt)


def check_traced(plant: Plant) -> None:
    """The checks that need the names of the readings and the constraints."""
    require_at_most("The number of readings", len(plant.readings), MOST_SIGNALS)
    require_at_most("The number of constraints", len(plant.equations.constraint_names), MOST_SIGNALS)
    if not callable(plant.sensor_noise):
        check_known("sensor_noise", plant.sensor_noise, "reading", plant.readings)
    for name in plant.setpoints:
        if name in plant.params or name in plant.readings:
            other = "param" if name in plant.params else "reading"
            raise InvalidValue(f"A name cannot be both a setpoint and a {other}: rename {name!r} in one.")
    check_known("angles", plant.angles, "state or reading", dict.fromkeys([*plant.states, *plant.readings]))
    _check_radians(plant)


def _check_sizes(plant: Plant) -> None:
    unknowns = sum(isinstance(prior, Distribution) for prior in plant.params.values())
    varying = len(plant.states) + unknowns + len(plant.setpoints)
    delays = sum(action.delay for action in plant.actions.values() if isinstance(action, Action))
    reach = "Decide less often; in a task that goes on, horizon need only reach as far ahead as matters."
    steady = "Replace the fastest dynamics by their steady state."
    require_at_most("horizon", plant.horizon, LONGEST_HORIZON, reach)
    require_at_most("substeps", plant.substeps or 1, MOST_SUBSTEPS, steady)
    require_at_most("The number of states, unknowns and setpoints", varying, MOST_SIGNALS)
    require_at_most("The number of actions", len(plant.actions), MOST_SIGNALS)
    require_at_most("The number of params", len(plant.params), _MOST_PARAMS, "Keep a table in an array.")
    require_at_most("The sum of the actions' delays", delays, _MOST_DELAYS, "Decide less often.")


def _check_belief(plant: Plant) -> None:
    """Refuse priors that one belief cannot hold."""
    if shared := [name for name in plant.states if name in plant.params]:
        raise InvalidValue(f"A name cannot be both a state and a param: rename {listing(shared)} in one.")
    for name, start in plant.states.items():
        if isinstance(start, Distribution) and (start.switch or start.drift):
            raise InvalidValue(
                f"The start of the state {name!r} cannot switch or drift: only params and setpoints do. "
                "Give a state process_noise, or let it depend on a param that does."
            )
    sizes = {n: len(d.values) for n, d in {**plant.states, **plant.params}.items() if isinstance(d, Choice)}
    combinations = math.prod(sizes.values())
    advice = "Use fewer values, or a continuous distribution such as Uniform."
    if combinations > _MOST_COMBINATIONS:
        raise InvalidValue(
            f"The Choice values of {listing(sizes)} make {combinations} combinations, and the limit is "
            f"{_MOST_COMBINATIONS}, as each needs its own filter. {advice}"
        )
    variables = len(plant.states) + sum(isinstance(prior, Continuous) for prior in plant.params.values())
    what = f"The belief's size, {combinations} combinations of Choice values × {variables}² variables,"
    require_at_most(what, combinations * variables**2, _MOST_COVARIANCES, advice)


def _check_starts(plant: Plant) -> None:
    """Refuse a start that has no chance of being within its limits."""
    for name, (low, high) in plant.limits.items():
        start = plant.states[name]
        if not any(low <= a <= high if a == b else max(a, low) < min(b, high) for a, b in support(start)):
            raise InvalidValue(f"The state {name!r} starts at {start}, outside its limits ({low}, {high}).")


def _check_radians(plant: Plant) -> None:
    """Refuse an angle that seems to be in degrees."""
    for name, start in plant.states.items():
        if name not in plant.angles:
            continue
        limits = plant.limits.get(name, ())
        if _reach(start) > WIDEST_ANGLE:
            problem = f"starts at {start}"
        elif any(WIDEST_ANGLE < abs(limit) < math.inf for limit in limits):
            problem = f"has the limits {limits}"
        else:
            continue
        raise InvalidValue(
            f"The angle {name!r} {problem}, but angles are in radians, and wrap at ±π. Convert degrees with "
            "math.radians, or leave it out of angles if it should not wrap."
        )


def _reach(start: float | Distribution) -> float:
    """How far from 0 a start may well be."""
    match start:
        case Normal():
            return abs(start.mean) + 2 * start.sd
        case LogNormal():
            return start.median
        case _:
            return max(abs(end) for interval in support(start) for end in interval)


def _check_functions(plant: Plant, has_dt: bool) -> None:
    if plant.ode is None and plant.step is None:
        raise InvalidValue("Plant needs dynamics: ode (the time derivative) or step (the next state).")
    if plant.ode is not None and not has_dt:
        raise InvalidValue("A plant with an ode needs dt, the time between decisions.")
    for name, signals in SIGNALS.items():
        function = getattr(plant, name)
        # The cost is required, and the sensors' noise may be a mapping.
        given = callable(function) if name == "sensor_noise" else function is not None
        if given or name == "cost":
            check_function(name, function, signals)
