"""The plant: what the user declares."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dualwire._base.errors import (
    InvalidType,
    ReadOnly,
    brief,
    listing,
    number,
    positive_number,
    share,
    whole_number,
)
from dualwire._distributions import Distribution
from dualwire._plant import arguments
from dualwire._plant.consistency import check_declared, check_traced
from dualwire._plant.devices import Action, Sensor
from dualwire._plant.equations import ActionFunction, Equations, StateFunction
from dualwire._plant.probe import probe


class Plant:
    """A system to control, what is unknown about it, and what it costs to run. It is immutable.

    The functions are written with `jax.numpy`. Their `x`, `u` and `p` give the states, actions and params
    by name (`x.position`, `x["position"]`) and unpack in declared order; `jnp.asarray(x)` is the vector.
    By name only, `p` also gives the setpoints, `p.last.NAME` (the previous action) and, if finite, `p.t`.
    They are run here on draws from the priors, so that a mistake raises a `DualwireError` at once.

    Args:
        states: Name to start value, a number or a distribution.
        actions: Name to `(low, high)`, or to an `Action` with a start, a slew limit or a dead time.
        params: Name to a number (known) or a distribution (unknown, drawn once an episode).
        correlations: A pair of unknown params' names to their correlation; 0 for the rest.
        setpoints: Name to the distribution of a value that the caller gives with each reading.
        ode: `(x, u, p)` to the time derivative of the states, by name or in declared order.
        step: `(x, u, p)` to the next states. With an `ode` too, it acts on that one's result.
        dt: Time per decision. An `ode` needs it; otherwise it is 1.
        substeps: RK4 steps per decision. Left out, it is chosen to be accurate over the prior.
        process_noise: State name to the standard deviation added per decision; 0 for the rest.
        sensors: `(x, p)` to readings by name. Left out, every state is read.
        sensor_noise: Reading name to a standard deviation or a `Sensor`, or `(x, p)` to standard
            deviations by name; 0 for the rest.
        cost: `(x, u, p)` to the scalar paid at each decision. It is not multiplied by `dt`.
        constraints: `(x, u, p)` to values by name, each to be kept at or below 0. They are not comparisons.
        risk: The share of decisions on which each constraint may be broken.
        horizon: Decisions in an episode.
        finite: Whether the task ends at `horizon`. If not, that is only how far ahead it matters.
        final_cost: `(x, p)` to the scalar paid on the last state. It implies `finite`.
        limits: State name to `(low, high)`. Being strictly outside after a decision fails the episode.
        failure_cost: Paid on failing. Left out, it is set so that failing never pays.
        angles: Names of the states and readings that are in radians, and wrap at ±π.

    Attributes:
        readings: The names of the readings, in the order that `sensors` writes them.
        devices: A `Sensor` for each reading. Its `sd` is 0 if `sensor_noise` is a function.
        equations: The functions above, on plain vectors.
    """

    @arguments.explain_keywords
    def __init__(
        self,
        *,
        states: Mapping[str, float | Distribution],
        actions: Mapping[str, tuple[float, float] | Action],
        params: Mapping[str, float | Distribution] | None = None,
        correlations: Mapping[tuple[str, str], float] | None = None,
        setpoints: Mapping[str, Distribution] | None = None,
        ode: ActionFunction | None = None,
        step: ActionFunction | None = None,
        dt: float | None = None,
        substeps: int | None = None,
        process_noise: Mapping[str, float] | None = None,
        sensors: StateFunction | None = None,
        sensor_noise: Mapping[str, float | Sensor] | StateFunction | None = None,
        cost: ActionFunction,
        constraints: ActionFunction | None = None,
        risk: float = 0.01,
        horizon: int,
        finite: bool = False,
        final_cost: StateFunction | None = None,
        limits: Mapping[str, tuple[float, float]] | None = None,
        failure_cost: float | None = None,
        angles: Iterable[str] = (),
    ) -> None:
        self.states: Mapping[str, float | Distribution] = arguments.by_name("states", states, arguments.prior)
        self.params: Mapping[str, float | Distribution] = arguments.by_name("params", params, arguments.prior)
        self.correlations: Mapping[tuple[str, str], float] = arguments.correlations(correlations, self.params)
        self.actions: Mapping[str, tuple[float, float] | Action] = arguments.by_name(
            "actions", actions, arguments.action
        )
        self.setpoints: Mapping[str, Distribution] = arguments.by_name(
            "setpoints", setpoints, arguments.setpoint
        )
        self.ode, self.step, self.sensors = ode, step, sensors
        self.cost, self.final_cost, self.constraints = cost, final_cost, constraints
        self.risk: float = share("risk", positive_number("risk", risk))
        self.dt: float = 1.0 if dt is None else positive_number("dt", dt)
        self.substeps: int | None = None if substeps is None else whole_number("substeps", substeps, 1)
        self.process_noise: Mapping[str, float] = arguments.by_name(
            "process_noise", process_noise, arguments.noise
        )
        self.sensor_noise: Mapping[str, float | Sensor] | StateFunction = (
            sensor_noise
            if callable(sensor_noise)
            else arguments.by_name("sensor_noise", sensor_noise, arguments.sensor)
        )
        self.horizon: int = whole_number("horizon", horizon, 1)
        self.finite: bool = arguments.flag("finite", finite) or final_cost is not None
        self.limits: Mapping[str, tuple[float, float]] = arguments.by_name("limits", limits, arguments.limit)
        self.failure_cost: float | None = (
            None if failure_cost is None else number("failure_cost", failure_cost)
        )
        self.angles: tuple[str, ...] = arguments.names("angles", angles)

        check_declared(self, has_dt=dt is not None)
        given = {} if callable(self.sensor_noise) else self.sensor_noise
        devices = {name: v if isinstance(v, Sensor) else Sensor(v) for name, v in given.items()}
        self.equations: Equations = Equations(
            states=self.states,
            actions=self.actions,
            params=self.params,
            setpoints=self.setpoints,
            finite=self.finite,
            ode=ode,
            step=step,
            sensors=sensors,
            sensor_noise=sensor_noise if callable(sensor_noise) else {n: d.sd for n, d in devices.items()},
            cost=cost,
            constraints=constraints,
            final_cost=final_cost,
        )
        self.readings: tuple[str, ...] = self.equations.readings
        self.devices: tuple[Sensor, ...] = tuple(devices.get(name, Sensor(0.0)) for name in self.readings)
        check_traced(self)
        probe(self.equations, self.states, self.actions, {**self.params, **self.setpoints}, self.horizon)

        # A copy starts from dt and finite as they were given, not as they were filled in.
        declared = {
            name: value
            for name, value in vars(self).items()
            if name not in ("equations", "readings", "devices")
        }
        self._declared: dict[str, Any] = {
            **{name: dict(v) if isinstance(v, Mapping) else v for name, v in declared.items()},
            "dt": None if dt is None else self.dt,
            "finite": bool(finite),
        }

    def replace(self, **changes: Any) -> Plant:
        """A copy with these arguments changed, checked like a new plant. A mapping is replaced whole.

        A param that is given another prior loses its correlations, unless `correlations` is given too.
        """
        if self.correlations and "params" in changes and "correlations" not in changes:
            params = arguments.by_name("params", changes["params"], arguments.prior)
            same = {name for name, prior in params.items() if prior == self.params.get(name)}
            changes["correlations"] = {pair: r for pair, r in self.correlations.items() if same >= set(pair)}
        return Plant(**{**self._declared, **changes})

    def __setattr__(self, name: str, value: object) -> None:
        # _declared is the last attribute that __init__ sets.
        if "_declared" in vars(self):
            raise ReadOnly(f"A Plant is immutable. plant.replace({name}=...) gives a changed copy.")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise ReadOnly(f"A Plant is immutable. plant.replace({name}=None) gives a copy without it.")

    def __reduce__(self) -> tuple[Callable[[], Plant], tuple[()]]:
        return functools.partial(Plant, **self._declared), ()

    def __repr__(self) -> str:
        groups = {
            "states": self.states,
            "actions": self.actions,
            "params": self.params,
            "readings": self.readings,
            "setpoints": self.setpoints,
        }
        parts = [f"{group}=[{listing(names)}]" for group, names in groups.items() if names]
        parts += [f"dt={self.dt:g}", f"horizon={self.horizon}", *(["finite=True"] if self.finite else [])]
        return f"Plant({', '.join(parts)})"


def require_plant(given: object) -> Plant:
    """`given`, if it is a plant."""
    if not isinstance(given, Plant):
        raise InvalidType(f"plant must be a dw.Plant, but got {brief(given)}.")
    return given
