"""Runs a plant's functions once on draws from its priors, so that mistakes show when it is declared."""

from collections.abc import Iterable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from dualwire._base.compiling import Compiled, holding
from dualwire._base.errors import InvalidValue
from dualwire._distributions import Choice, Continuous, Distribution
from dualwire._plant.equations import SIGNALS, Equations

_DRAWS = 48


def probe(
    equations: Equations,
    states: Mapping[str, float | Distribution],
    actions: Mapping[str, Iterable[float]],
    params: Mapping[str, float | Distribution],
    horizon: int,
) -> None:
    """Refuse functions that cannot be traced, give the wrong shape, or are not finite at the start.

    `params` holds the setpoints too.
    """
    priors = [*states.values(), *params.values()]
    # Every value of the longest Choice gets its turn.
    count = max([_DRAWS, *(len(prior.values) for prior in priors if isinstance(prior, Choice))])
    rng = np.random.default_rng(0)
    seeds = np.stack([_seeds(prior, count, rng) for prior in priors], axis=1)
    u = _actions([list(bounds) for bounds in actions.values()], count, rng)
    past = np.column_stack([np.roll(u, 1, axis=0), np.linspace(0, horizon - 1, count).round()])

    def run(
        seed: jax.Array, u: jax.Array, past: jax.Array
    ) -> tuple[jax.Array, jax.Array, dict[str, jax.Array]]:
        values = jnp.stack(
            [q.from_normal(seed[i]) if isinstance(q, Continuous) else seed[i] for i, q in enumerate(priors)]
        )
        x, p = values[: len(states)], jnp.concatenate([values[len(states) :], past])
        return x, p, equations.outputs(x, u, p)

    x, p, outputs = Compiled(jax.vmap(holding(run)), hasty=True)(seeds, u, past)

    shown = [
        i
        for i, name in enumerate(equations.p_names)
        if i < len(params) or name.split(".")[0] in equations.asked
    ]
    state, action = ("x", equations.states, x), ("u", equations.actions, u)
    param = ("p", tuple(equations.p_names[i] for i in shown), p[:, shown])
    for function, columns in equations.columns.items():
        values = outputs[function][:, None] if columns is None else outputs[function]
        inputs = (state, action, param) if "u" in SIGNALS[function] else (state, param)
        wrong = ~np.isfinite(values) | ((values < 0) & (function == "sensor_noise"))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            point = ", ".join(
                f"{signal}.{name}={value:.6g}"
                for signal, names, table in inputs
                for name, value in zip(names, table[row], strict=True)
            )
            output = "" if columns is None else f" for {columns[column]!r}"
            raise InvalidValue(_complaint(function, float(values[row, column]), f"{output} at {point}"))


def _complaint(function: str, value: float, where: str) -> str:
    if np.isfinite(value):
        return f"{function} gives {value:.6g}{where}, but a standard deviation cannot be negative."
    return (
        f"{function} gives {'NaN' if np.isnan(value) else 'an infinite value'}{where}. It must be finite for "
        "every start, param and action that the plant allows. Look for a division by zero, or the root or "
        "logarithm of a negative number; LogNormal and Uniform can keep an unknown positive."
    )


def _seeds(prior: float | Distribution, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Standard normal draws, the first at the centre, for a continuous prior; otherwise values of it."""
    if isinstance(prior, Continuous):
        return np.concatenate([[0.0], rng.standard_normal(count - 1)])
    if isinstance(prior, Choice):
        possible = np.array(prior.values)[np.array(prior.probs) > 0]
        return rng.permutation(np.resize(possible, count))
    return np.full(count, prior)


def _actions(bounds: Sequence[Sequence[float]], count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """The middle, all low, all high, other corners, and then points inside."""
    low, high = np.array(bounds).T
    share = rng.random((count, len(bounds)))
    share[: count // 3] = share[: count // 3].round()
    share[:3] = [[0.5], [0.0], [1.0]]
    actions: NDArray[np.float64] = (1 - share) * low + share * high
    return actions
