"""What a plant's declaration leaves unsaid, found by running it under random actions.

The survey has a fixed seed, so its findings are properties of the plant, whatever is trained on it.
"""

import dataclasses

import numpy as np

from dualwire._base.errors import InvalidValue
from dualwire._base.numerics import Array, wrap
from dualwire._model.prober import BATCH, Prober, size_of
from dualwire._model.structure import is_smooth, structure

_DECISIONS = 60
_EARLY = 4
"""The decisions that set a state's scale: an unstable plant has not yet run away."""
_RUNAWAY = 300.0
"""A draw starts afresh once it is this many scales from the start."""
_MOST_SUBSTEPS = 256
_ACCURACY = 3e-4
"""The integration error allowed in one decision, as a share of the change in that decision."""


@dataclasses.dataclass(frozen=True)
class Survey:
    """The findings. They are plain values, and are saved with a controller."""

    substeps: int
    scale: list[float]
    """For each row of `z`, its spread at the start together with its change in one decision."""
    reading_scale: list[float]
    group: list[int]
    """For each variable and then each reading, a label. Different labels never affect one another."""
    action_group: list[int]
    """For each action, the label of what it moves most, or -1."""
    tracked: list[bool]
    """For each reading, whether it depends on a variable that a cost, a limit or a constraint does."""
    exact: list[bool]
    """For each reading, whether it has no noise."""
    certain: bool
    """Whether every variable is read exactly, so that the belief is a point for each hypothesis."""
    curved_move: bool
    """Whether the dynamics are nonlinear in the variables, for a given action and hypothesis."""
    curved_read: bool
    smooth: bool
    """Whether the dynamics and the costs are free of jumps, so that their slopes tell the whole story."""
    reach: list[list[float]]
    """For each action and variable, the change that half of the action's range makes in one decision."""
    direct: list[bool]
    """For each constraint, whether it depends on the action itself."""
    constraint_scale: list[float]
    cost_scale: float
    least_cost: float
    failure_cost: float


@np.errstate(all="ignore")
def survey(probe: Prober) -> Survey:
    """Survey the plant. This also settles `probe.substeps`."""
    model, rng = probe.model, np.random.default_rng(0)
    z, picks, u, scale = _wander(probe, rng)
    here = probe(z, picks, u)

    # Short steps see what happens near the visited points, and long ones find saturations beyond them.
    step = scale[:, None] * rng.standard_normal(z.shape)
    step *= np.where(model.start_sd[:, None] > 0, 1.0, np.geomspace(0.3, 10.0, BATCH))
    step[model.count :] = 0.0
    ahead, behind = probe(z + step, picks, u), probe(z - step, picks, u)

    def curved(field: int, angles: np.ndarray) -> bool:
        up, down = (wrap(side[field] - here[field], angles) for side in (ahead, behind))
        slack = 1e-6 * (abs(up) + abs(down)) + 1e-13 * abs(here[field]).max(axis=1, keepdims=True)
        return not np.all(abs(up + down) <= slack)

    varied = scale * (np.arange(model.size) < model.count)
    nearby = probe(z + varied[:, None] * rng.standard_normal(z.shape), picks, u)
    exact = ~(np.hstack([here.reading_sd, nearby.reading_sd]) != 0).any(axis=1)
    certain = not model.unknowns and model.plant.sensors is None and exact.all() and not probe.chance.gaps
    reading_scale = size_of(wrap(nearby.reading - here.reading, model.reading_angles))
    return Survey(
        substeps=probe.substeps,
        scale=scale.tolist(),
        reading_scale=_positive(reading_scale, here.reading).tolist(),
        **structure(probe, z, picks, u, step)._asdict(),
        exact=exact.tolist(),
        certain=bool(certain),
        curved_move=not certain and curved(0, model.angles),
        curved_read=curved(1, model.reading_angles) or callable(model.plant.sensor_noise),
        smooth=is_smooth(probe, z, picks, u),
        constraint_scale=_positive(
            size_of(nearby.constraints - here.constraints[:, ::-1]), here.constraints
        ).tolist(),
        cost_scale=float(size_of((here.cost - here.cost[::-1])[None])[0]),
        least_cost=float(np.nanmin(here.cost)),
        failure_cost=_failure_cost(probe, z, picks, u, scale, rng),
    )


def _wander(probe: Prober, rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
    """Points that random actions visit, and the variables' scales."""
    model = probe.model
    start, picks = probe.chance.draw(rng, BATCH)
    decisions = min(model.plant.horizon, _DECISIONS)
    holding = np.geomspace(1.0, decisions, BATCH)
    kept_at = rng.integers(decisions, size=BATCH)
    z, u, kept, changes = start, np.zeros((len(model.low), BATCH)), start, []
    for t in range(decisions):
        fresh = rng.uniform(model.low[:, None], model.high[:, None], u.shape)
        u = np.where((rng.random(BATCH) < 1 / holding) | (t == 0), fresh, u)
        kept = np.where(kept_at == t, z, kept)
        noise = model.process_sd[:, None] * rng.standard_normal(z.shape)
        moved = wrap(_accurate_move(probe, z, picks, u) + noise, model.angles)
        changes.append(wrap(moved - z, model.angles))
        scale = np.hypot(
            size_of(np.hstack(changes[:_EARLY])), wrap(start - start[:, :1], model.angles).std(axis=1)
        )
        near = (abs(moved - start) <= _RUNAWAY * scale[:, None]) | (scale[:, None] == 0)
        z = np.where(near.all(axis=0) & np.isfinite(moved).all(axis=0) & ~model.outside(moved), moved, start)
    scale = _positive(np.where(scale > 0, scale, size_of(np.hstack(changes))), start)
    return kept, picks, rng.uniform(model.low[:, None], model.high[:, None], u.shape), scale


def _accurate_move(probe: Prober, z: Array, picks: Array, u: Array) -> Array:
    """One decision. Unless the plant fixes the substeps, they double until doubling changes nothing."""
    model = probe.model
    moved = probe(z, picks, u).moved
    while model.plant.ode is not None and model.plant.substeps is None:
        finer = probe(z, picks, u, 2 * probe.substeps).moved
        if not np.isfinite(finer).all():
            finer = probe(z, picks, u, 2 * _MOST_SUBSTEPS).moved
        overflows = np.mean(~np.isfinite(finer).all(axis=0)) > 0.1
        change = wrap(finer - z, model.angles)
        size = abs(change) + size_of(change)[:, None] + 1e-9 * abs(z)
        error = np.nan_to_num(abs(wrap(moved - finer, model.angles)), nan=np.inf) / np.maximum(size, 1e-300)
        worst = np.where(np.isfinite(finer).all(axis=0), error, 0.0).max(axis=0)
        # A few points on a kink, such as dry friction, converge slowly and do no harm.
        worst = worst + (np.inf if overflows else 0.0)
        if worst.max() <= 100 * _ACCURACY and np.quantile(worst, 0.9, method="higher") <= _ACCURACY:
            break
        if probe.substeps == _MOST_SUBSTEPS:
            if worst.max() > 1:
                raise InvalidValue(
                    f"ode is too stiff to integrate over dt={model.plant.dt:g} in {_MOST_SUBSTEPS} substeps. "
                    "Give a larger substeps=, or replace the fastest dynamics by their steady state."
                )
            break
        probe.substeps *= 2
        moved = probe(z, picks, u).moved
    return moved


def _positive(scale: Array, values: Array) -> Array:
    """`scale`, with something small in place of the zero of a signal that never changed."""
    return np.where(scale > 0, scale, np.maximum(1e-3 * size_of(values), 1e-9))


def _failure_cost(
    probe: Prober, z: Array, picks: Array, u: Array, scale: Array, rng: np.random.Generator
) -> float:
    """The declared failure cost, or more than the worst episode that stays within the limits would pay."""
    model = probe.model
    if model.plant.failure_cost is not None:
        return model.plant.failure_cost
    if model.plant.limits:
        z, picks, u = (
            np.hstack(parts) for parts in zip((z, picks, u), _dearest(probe, scale, rng), strict=True)
        )
    edge = np.where(rng.random(z.shape) < 0.5, model.floor[:, None], model.ceiling[:, None])
    extreme = np.where(rng.random(u.shape) < 0.5, model.low[:, None], model.high[:, None])
    both = probe(
        np.hstack([z, np.where(np.isfinite(edge), edge, z)]), np.tile(picks, 2), np.hstack([u, extreme])
    )
    cost, final = (values[np.isfinite(values)] for values in (both.cost, both.final_cost))
    worst = model.plant.horizon * max(cost.max(), 0.0) + max(final.max(), 0.0)
    return float(worst + np.ptp(cost) + np.ptp(final)) or 1.0


def _dearest(probe: Prober, scale: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """The dearest point of each of many whole episodes, in which states stop short of their limits.

    A cost may grow with a state that no limit holds, such as a clock, long after `_wander` has stopped.
    Growth that is faster than steady is the controller's to stop, and would set an absurd price.
    """
    model = probe.model
    start, picks = probe.chance.draw(rng, BATCH)
    u = rng.uniform(model.low[:, None], model.high[:, None], (len(model.low), BATCH))
    z, kept, dearest = start, start, np.full(BATCH, -np.inf)
    for t in range(model.plant.horizon):
        here = probe(z, picks, u)
        kept, dearest = np.where(here.cost > dearest, z, kept), np.fmax(dearest, here.cost)
        steady = abs(here.moved - start) <= (_RUNAWAY + 2 * t) * scale[:, None]
        inside = (here.moved >= model.floor[:, None]) & (here.moved <= model.ceiling[:, None])
        z = np.where(steady & inside, here.moved, z)
    return kept, picks, u
