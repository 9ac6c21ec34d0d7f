"""Tell whether a plant is the one that a controller was trained on, by what it declares and computes.

Source text and jaxprs play no part: they change when a plant is tidied up, or JAX is upgraded.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from dualwire._base.errors import listing
from dualwire._base.process import own_settings
from dualwire._distributions import Choice, Continuous, Distribution
from dualwire._plant.devices import Action, Sensor
from dualwire._plant.equations import Equations
from dualwire._plant.plant import Plant

type _Arrays = dict[str, np.ndarray]
type _Outputs = Callable[[np.ndarray, np.ndarray, np.ndarray], _Arrays]

# Probes come in groups, each with its own distance from the start and its own tolerance, so that what
# is large far away does not hide what is small near by. Half of the groups mix distances across states.
_DISTANCES = 8
_GROUPS = 2 * _DISTANCES
_POINTS = 16
_WALK = 16

# An output may move by the smaller of these shares of its size and its spread, which is more than
# float32 constants usually cause, plus what float64 rounding may cause at any spread.
_SHARE_OF_SIZE = 3e-7
_SHARE_OF_SPREAD = 3e-5
_ROUNDING = 1e-13


def take(plant: Plant) -> tuple[dict[str, Any], _Arrays]:
    """The plant's names and numbers as JSON values, and its probes: inputs x, u, p and the outputs there."""
    rng = np.random.default_rng(0)
    with own_settings():
        outputs = _compile(plant.equations)
        u, p = _draw_actions(plant, rng), _draw({**plant.params, **plant.setpoints}, rng)
        t = rng.integers(plant.horizon, size=(_GROUPS, _POINTS, 1))
        p = np.concatenate([p, _draw_actions(plant, rng), t], axis=-1)
        x = _spread_states(plant, outputs, p, rng)
        return _declared(plant), {"x": x, "u": u, "p": p, **outputs(x, u, p)}


def differences(plant: Plant, declared: Mapping[str, Any], probes: _Arrays) -> list[str]:
    """A phrase for each way in which `plant` differs from the one that `take` was given."""
    now = _declared(plant)
    # Numbers mean nothing under other names, and the probes were drawn for the old numbers.
    return (
        list(_other_names(declared["names"], now["names"]))
        or list(_other_numbers(declared["numbers"], now["numbers"]))
        or list(_other_outputs(plant, probes))
    )


def _declared(plant: Plant) -> dict[str, Any]:
    """What is left out and what is given its neutral value, such as a noise of 0, are described alike."""
    numbers: dict[str, Any] = {
        "dt": plant.dt,
        "substeps": plant.substeps,
        "horizon": plant.horizon,
        "finite": plant.finite,
        "failure_cost": plant.failure_cost,
        "angles": sorted(set(plant.angles)),
    }
    for group, priors in (("states", plant.states), ("params", plant.params), ("setpoints", plant.setpoints)):
        numbers |= {f"{group}[{name!r}]": _prior(prior) for name, prior in priors.items()}
    numbers |= {f"the correlation of {a!r} and {b!r}": value for (a, b), value in plant.correlations.items()}
    for name, action in plant.actions.items():
        numbers[f"actions[{name!r}]"] = tuple(action)
        if isinstance(action, Action):
            numbers |= _unusual(f"the action {name!r}", action, Action(*action))
    for name, sensor in zip(plant.readings, plant.devices, strict=True):
        numbers |= _unusual(f"the sensor {name!r}", sensor, Sensor(sensor.sd))
    if plant.constraints is not None:
        numbers["risk"] = plant.risk
    numbers |= {f"process_noise[{name!r}]": sd for name, sd in plant.process_noise.items() if sd}
    for name, ends in plant.limits.items():
        sides = zip(("lower", "upper"), ends, strict=True)
        numbers |= {f"the {side} limit of {name!r}": end for side, end in sides if math.isfinite(end)}
    groups = ("states", "actions", "params", "readings", "setpoints")
    names = {group: list(getattr(plant, group)) for group in groups}
    return {"names": names | {"constraints": list(plant.equations.constraint_names)}, "numbers": numbers}


def _unusual(label: str, device: Action | Sensor, usual: Action | Sensor) -> dict[str, Any]:
    settings = dataclasses.asdict(device)
    return {f"the {key} of {label}": value for key, value in settings.items() if value != getattr(usual, key)}


def _prior(prior: float | Distribution) -> object:
    if isinstance(prior, Distribution):
        given = prior.arguments().items()
        return {type(prior).__name__: [{f"{k}=": v} if k in ("switch", "drift") else v for k, v in given]}
    return prior


def _other_names(then: Mapping[str, list[str]], now: Mapping[str, list[str]]) -> Iterator[str]:
    for group, names in now.items():
        if names != then[group]:
            order = " (the order matters)" if set(names) == set(then[group]) else ""
            yield f"the {group} were [{listing(then[group])}] and are now [{listing(names)}]{order}"


def _other_numbers(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for label in {**now, **then}:
        if not _same(then.get(label), now.get(label)):
            yield f"{label} was {_show(then.get(label))} and is now {_show(now.get(label))}"


def _same(a: object, b: object) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return _same(list(a.items()), list(b.items()))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=_ROUNDING)
    return a == b


def _show(value: object) -> str:
    if isinstance(value, dict):
        return "".join(f"{kind}{_show(arguments)}" for kind, arguments in value.items())
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_show, value))})"
    return "left out" if value is None else repr(value)


def _other_outputs(plant: Plant, probes: _Arrays) -> Iterator[str]:
    equations = plant.equations
    for name, signals in (("x", equations.states), ("u", equations.actions), ("p", equations.p_names)):
        _require_shape(probes, name, (_GROUPS, _POINTS, len(signals)))
    with own_settings():
        outputs = _compile(equations)(probes["x"], probes["u"], probes["p"])
    for function, now in outputs.items():
        then = _require_shape(probes, function, now.shape)
        wrong = np.argwhere(~_agree(then, now))
        if len(wrong):
            at, names = tuple(wrong[0]), equations.columns[function]
            output = f" for {names[at[-1]]!r}" if names else ""
            yield f"{function} gave {then[at]:.15g}{output} at a probe point and now gives {now[at]:.15g}"


def _require_shape(probes: _Arrays, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if probes[name].shape != shape or probes[name].dtype.kind != "f":
        raise ValueError(f"the probes of {name} are not floats of the shape {shape}")
    return probes[name]


def _agree(then: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Which outputs are equal but for rounding. The first two axes are the group and the point."""
    with np.errstate(all="ignore"):
        finite = np.where(np.isfinite(then), then, np.nan)
        low, high = (
            np.fmin.reduce(finite, axis=1, keepdims=True),
            np.fmax.reduce(finite, axis=1, keepdims=True),
        )
        size, spread = np.maximum(abs(low), abs(high)), high - low
        # A constant has no spread to be judged by.
        spread = np.where(spread > _ROUNDING * size, spread, size)
        tolerance = np.minimum(_SHARE_OF_SIZE * size, _SHARE_OF_SPREAD * spread) + _ROUNDING * size
        agree: np.ndarray = (abs(now - then) <= tolerance) | (now == then) | (np.isnan(now) & np.isnan(then))
    return agree


def _compile(equations: Equations) -> _Outputs:
    """The equations' `outputs`, on arrays of groups of points."""
    batched = jax.jit(jax.vmap(jax.vmap(equations.outputs)))
    return lambda x, u, p: jax.device_get(batched(x, u, p))


def _draw(priors: Mapping[str, float | Distribution], rng: np.random.Generator) -> np.ndarray:
    values = np.empty((_GROUPS, _POINTS, len(priors)))
    for i, prior in enumerate(priors.values()):
        if isinstance(prior, Choice):
            # Rare values count as much as common ones.
            possible = np.compress(np.array(prior.probs) > 0, prior.values)
            values[..., i] = rng.permuted(np.resize(possible, (_GROUPS, _POINTS)), axis=1)
        elif isinstance(prior, Continuous):
            values[..., i] = prior.from_normal(rng.standard_normal((_GROUPS, _POINTS)))
        else:
            values[..., i] = prior
    return values


def _draw_actions(plant: Plant, rng: np.random.Generator) -> np.ndarray:
    low, high = np.array([list(bounds) for bounds in plant.actions.values()]).T
    return rng.uniform(low, high, (_GROUPS, _POINTS, len(low)))


def _spread_states(plant: Plant, outputs: _Outputs, p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """States within the limits, from one decision's move away from the start to far beyond it."""
    centre = np.array([q.moments()[0] if isinstance(q, Distribution) else q for q in plant.states.values()])
    low, high = np.array([plant.limits.get(name, (-np.inf, np.inf)) for name in plant.states]).T
    centre = np.clip(centre, low, high)

    moves = _walk(plant, outputs, centre, p, rng)
    # A state that never moves has only its start to give it a scale.
    unmoved = 0.01 * np.where(centre == 0, 1.0, abs(centre))
    first = functools.reduce(lambda found, move: np.where(found > 0, found, move), [*moves, unmoved])
    near = np.maximum(first, 1e-5 * abs(centre))
    far = 1e3 * np.clip(moves.max(axis=0), 10 * near, 1e4 * near)

    distances = np.geomspace(near, far, _DISTANCES)
    distances = np.concatenate([distances, rng.permuted(distances, axis=0)])[:, None]
    low, high = np.maximum(low, centre - distances), np.minimum(high, centre + distances)
    return rng.uniform(low, high, (_GROUPS, _POINTS, len(centre)))


def _walk(
    plant: Plant, outputs: _Outputs, centre: np.ndarray, p: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How far each state is from `centre` at each decision under random actions; 0 where that is unknown.

    Only the order of magnitude matters, so one Euler step a decision will do.
    """
    noise = np.array([plant.process_noise.get(name, 0.0) for name in plant.states])
    x, moves = _draw(plant.states, rng), []
    with np.errstate(all="ignore"):
        for _ in range(_WALK):
            gap = abs(x - centre)
            moved = np.isfinite(gap) & (gap > _ROUNDING * abs(centre))
            moves.append([np.median(g[m]) if m.any() else 0.0 for g, m in zip(gap.T, moved.T, strict=True)])
            u = _draw_actions(plant, rng)
            x = outputs(x + plant.dt * outputs(x, u, p)["ode"], u, p)["step"]
            x = x + noise * rng.standard_normal(x.shape)
    return np.array(moves)
