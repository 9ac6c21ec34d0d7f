"""Fit two logs of a real heater board, and count how often intervals hold the truth on simulated logs.

    python benchmarks/identify.py [NAME ...] [--logs FOLDER] [--seeds 100] [--results FOLDER]

FOLDER holds tclab_1s.csv and tclab_3s.csv: see docs/measurements.md. The simulators here share no code
with the library, and draw the truth from the prior.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from harness import heading, parser, row
from scipy import optimize, signal

import dualwire as dw

ROWS = 200
HEATERS = {"Q1": 1, "Q2": 2, "T1": 3, "T2": 4}


def simulate(
    rates: Callable, x: np.ndarray, times: np.ndarray, act: Callable, clamp: Callable = np.array
) -> np.ndarray:
    """The states at `times`, by two steps of RK4 a row. `act(row, x)` gives the action and the noise."""
    states = [np.array(x, float)]
    for at, span in enumerate(np.diff(times) / 2):
        x = states[-1]
        u, push = act(at, x)
        for _ in range(2):
            a = rates(x, u)
            b = rates(x + span / 2 * a, u)
            c = rates(x + span / 2 * b, u)
            x = x + span / 6 * (a + 2 * b + 2 * c + rates(x + span * c, u))
        states.append(clamp(x + push))
    return np.array(states)


def heat(p: dict[str, float], start: np.ndarray, times: np.ndarray, power: np.ndarray) -> np.ndarray:
    gains = np.array([p["gain1"], p["gain2"]])

    def rates(x: np.ndarray, u: np.ndarray) -> np.ndarray:
        heating = gains * u - p["loss"] * (x[:2] - p["ambient"]) + p["coupling"] * (x[1::-1] - x[:2])
        return np.concatenate([heating, (x[:2] - x[2:]) / p["lag"]])

    return simulate(rates, start, times, lambda at, _: (power[at], 0.0))[:, 2:]


def heaters(p: dict[str, float], rng: np.random.Generator, memory: float = 0.0) -> dict[str, np.ndarray]:
    """Uneven steps, a tenth of the readings lost, and a start outside the declared range."""
    times = np.cumsum(rng.uniform(2.0, 7.0, ROWS))
    power = np.repeat(rng.uniform(0, 100, (ROWS // 20, 2)), 20, axis=0)
    noise = signal.lfilter([0.15], [1, -memory], rng.standard_normal((2 * ROWS, 2)), axis=0)[ROWS:]
    read = heat(p, np.tile(rng.uniform(20, 70, 2), 2), times, power) + noise
    read[rng.random(read.shape) < 0.1] = np.nan
    return {"time": times, **dict(zip(HEATERS, np.hstack([power, read]).T, strict=True))}


def tanks(p: dict[str, float], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The upper level is not read, so that its scale cannot be told."""

    def rates(x: np.ndarray, u: float) -> np.ndarray:
        upper, lower = np.sqrt(np.maximum(x, 0))
        return np.array([p["k4"] * u - p["k1"] * upper, p["k2"] * upper - p["k3"] * lower])

    def spill(x: np.ndarray) -> np.ndarray:
        return np.clip([x[0], x[1] + max(x[0] - 10, 0)], 0, 10)

    times, pump = 4.0 * np.arange(ROWS), np.repeat(rng.uniform(0.5, 2.0, ROWS // 20), 20)
    level = simulate(rates, rng.uniform(1, 5, 2), times, lambda at, _: (pump[at], 0.0), spill)[:, 1]
    return {"time": times, "pump": pump, "level": level + rng.normal(0, 0.02, ROWS)}


def pendulum(p: dict[str, float], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Held upright, where its angle wraps, by feedback from the noisy encoder."""
    times, read, torque = 0.05 * np.arange(ROWS + 1), [], []
    aims = np.repeat(rng.uniform(-0.3, 0.3, ROWS // 20), 20)

    def act(at: int, x: np.ndarray) -> tuple[float, list[float]]:
        read.append(x[0] + rng.normal(0, 0.005))
        speed = (read[-1] - read[max(at - 1, 0)]) / 0.05
        torque.append(np.clip(30 * (np.pi + aims[at] - read[-1]) - 8 * speed, -20, 20))
        return torque[-1], [0.0, rng.normal(0, 0.03)]

    simulate(
        lambda x, u: np.array([x[1], (u - p["weight"] * np.sin(x[0])) / p["inertia"]]), [3.0, 0.3], times, act
    )
    return {"time": times[:-1], "torque": np.array(torque), "encoder": np.angle(np.exp(1j * np.array(read)))}


def oven(p: dict[str, float], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Dead time and an exact sensor, in closed loop against a disturbance that the plant does not declare."""
    aims, heat, power = np.repeat(rng.uniform(-2, 2, ROWS // 20), 20), [rng.normal(0, 2)], [0.0, 0.0]
    for at in range(ROWS):
        power.append(np.clip(0.8 * (aims[at] - heat[-1]), -5, 5))
        heat.append(p["keep"] * heat[-1] + p["gain"] * power[at] + rng.normal(0, 0.3))
    return {"time": np.arange(ROWS), "power": np.array(power[2:]), "heat": np.array(heat[:-1])}


@functools.cache
def plant(name: str) -> dw.Plant:
    task = {"cost": lambda x, u, p: u[0] ** 2, "horizon": 100}
    if name == "pendulum":
        return dw.Plant(
            states={"angle": dw.Normal(0.0, 0.3), "rate": 0.0},
            actions={"torque": (-20.0, 20.0)},
            params={"inertia": dw.LogNormal(1.0, 0.25), "weight": dw.Normal(8.0, 2.0)},
            ode=lambda x, u, p: [x.rate, (u.torque - p.weight * jnp.sin(x.angle)) / p.inertia],
            dt=0.05,
            process_noise={"rate": 0.03},
            sensors=lambda x, p: {"encoder": x.angle},
            sensor_noise={"encoder": 0.005},
            angles=["angle", "encoder"],
            **task,
        )
    if name == "oven":
        return dw.Plant(
            states={"heat": 0.0},
            actions={"power": dw.Action(-5.0, 5.0, delay=2)},
            params={"keep": dw.Uniform(0.6, 0.98), "gain": dw.LogNormal(0.3, 0.3)},
            step=lambda x, u, p: p.keep * x.heat + p.gain * u.power,
            **task,
        )
    return dw.gallery.PLANTS[name]()


CASES = {
    "heaters": ("heaters", heaters),
    "heaters-coloured": ("heaters", functools.partial(heaters, memory=0.9)),
    "tanks": ("tanks", tanks),
    "pendulum": ("pendulum", pendulum),
    "oven": ("oven", oven),
}


def draw(prior: dw.Uniform | dw.Normal | dw.LogNormal, rng: np.random.Generator) -> float:
    if isinstance(prior, dw.Uniform):
        return rng.uniform(prior.low, prior.high)
    return (
        rng.normal(prior.mean, prior.sd)
        if isinstance(prior, dw.Normal)
        else prior.median * rng.lognormal(0, prior.sigma)
    )


def simulated(case: str, seed: int) -> dict[str, list[float]]:
    """Each estimate's error in its standard deviations, and that deviation as a share of the prior's."""
    declared, rng = plant(CASES[case][0]), np.random.default_rng(seed)
    truth = {name: draw(prior, rng) for name, prior in declared.params.items()}
    found = dw.identify(declared, pd.DataFrame(CASES[case][1](truth, rng)), time="time").params
    return {
        "errors": [(found[name].mean - value) / found[name].sd for name, value in truth.items()],
        "shares": [found[name].sd / prior.moments()[1] for name, prior in declared.params.items()],
    }


def real(path: Path) -> dict[str, float]:
    """The fit in a fresh process, beside least squares with no bounds, from the first readings."""
    begun = np.array([time.perf_counter(), time.process_time()])
    fit = dw.identify(dw.gallery.heaters(), path, HEATERS, time=0)
    seconds, busy = [time.perf_counter(), time.process_time()] - begun
    log = pd.read_csv(path).to_numpy()
    means, first = np.array([e.mean for e in fit.params.values()]), np.tile(log[0, 3:5], 2)

    def errors(values: np.ndarray, start: np.ndarray) -> np.ndarray:
        return (
            heat(dict(zip(fit.params, values, strict=True)), start, log[:, 0], log[:, 1:3]) - log[:, 3:5]
        ).ravel()

    def least(function: Callable, guess: np.ndarray) -> float:
        return float(np.sqrt(np.mean(optimize.least_squares(function, guess, ftol=1e-5).fun ** 2)))

    return {
        "rms": float(np.sqrt(np.mean(np.square(list(fit.rms.values()))))),
        "at means": least(lambda start: errors(means, start), first),
        "least squares": least(lambda shares: errors(shares * means, first), np.ones(len(means))),
        "widening": fit.widening,
        "seconds": seconds,
        "CPU seconds": busy,
    }


def main() -> None:
    options = parser(__doc__, CASES, seeds=100)
    options.add_argument("--logs", type=Path, metavar="FOLDER", help="where the two real logs are")
    args = options.parse_args()
    if args.logs:
        heading("log", "RMS of free run", "at the means", "least squares", "widening", "seconds", "of CPU")
        for name in ("tclab_1s.csv", "tclab_3s.csv"):
            found = args.results.apart(f"identify {name}", real, args.logs / name)
            row(name, *(f"{value:.3g}" for value in found.values()))
    heading("simulated log", "intervals", "hold the truth", "worst param", "sd over the prior's, median")
    for case in args.names if args.seeds else ():
        runs = [
            args.results.known(f"identify {case} {seed}", simulated, case, seed) for seed in range(args.seeds)
        ]
        held = np.abs([run["errors"] for run in runs]) < 1.96
        share = np.median([run["shares"] for run in runs])
        row(case, held.size, f"{held.mean():.1%}", f"{held.mean(axis=0).min():.0%}", f"{share:.2f}")


if __name__ == "__main__":
    main()
