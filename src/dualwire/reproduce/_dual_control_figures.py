"""The dual-control paper's figures 4 to 7, and the learning curves that it describes but does not print."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dualwire._base.colours import COLOURS
from dualwire.reproduce._output import GREY, figure

CARS = ("light", "heavy")
_STAGES = 10
"""The decisions that figure 7 spreads out. The rest are drawn on a logarithmic scale."""


class Drives(NamedTuple):
    """Trials, as (car, policy, ...). The states are by decision, and NaN once out of bounds."""

    position: np.ndarray
    velocity: np.ndarray
    cost: np.ndarray
    memory: np.ndarray
    """What the policy remembered after each decision."""


def known_mass(path: Path, number: int, drives: Drives, chosen: int) -> None:
    """Figure 4 or 5: the `chosen` one of the cars' optimal policies, beside the other car's own."""
    title = f"Figure {number}. The optimal policy for the {CARS[chosen]} car, on both cars"
    with figure(path, title, 2, sharex=True, sharey=True) as panels:
        for k, (axes, car) in enumerate(zip(panels, CARS, strict=True)):
            position, velocity = drives.position[k], drives.velocity[k]
            axes.plot(position[chosen], velocity[chosen], ".-", markersize=3, linewidth=1)
            if k != chosen:
                axes.plot(position[k], velocity[k], "--", linewidth=1, label="its own optimal policy")
                axes.legend(loc="lower left", fontsize=8, frameon=False)
            overshoot = max(-np.nanmin(position[chosen]), 0.0)
            _state_space(axes, f"{car} car: cost {drives.cost[k, chosen]:.2f}, overshoot {overshoot:.2f}")


def learned(path: Path, drives: Drives, best: Drives, trials: int) -> None:
    """Figure 6: every replication, with the one of median cost picked out."""
    typical = np.argsort(drives.cost.mean(axis=0))[drives.cost.shape[1] // 2]
    title = f"Figure 6. The learned policy after {trials} trials, on both cars"
    with figure(path, title, 2, sharex=True, sharey=True) as panels:
        for k, (axes, car) in enumerate(zip(panels, CARS, strict=True)):
            position, velocity = drives.position[k], drives.velocity[k]
            everyone = axes.plot(position.T, velocity.T, color=COLOURS[5], alpha=0.3, linewidth=0.6)
            everyone[0].set_label("each replication")
            axes.plot(position[typical], velocity[typical], ".-", markersize=3, label="the median one")
            axes.plot(best.position[k, 0], best.velocity[k, 0], "--", color=COLOURS[1], label="optimum")
            _state_space(axes, f"{car} car: mean cost {drives.cost[k].mean():.2f}")
        panels[1].legend(loc="lower left", fontsize=8, frameon=False)


def beliefs(path: Path, light: np.ndarray, trials: int) -> None:
    """Figure 7, from the probabilities of the light car (car, replication, decision)."""
    with figure(
        path, f"Figure 7. The belief in the light car after {trials} trials", 2, sharey=True
    ) as panels:
        for axes, car, chances in zip(panels, CARS, light, strict=True):
            axes.plot(chances.T, color=COLOURS[0], linewidth=1)
            axes.plot(chances[:, : _STAGES + 1].T, ".", color=COLOURS[0])
            axes.set_xscale("symlog", linthresh=_STAGES, linscale=2)
            ticks = [0, 1, 2, 5, 10, 50, chances.shape[1]]
            axes.set_xticks(ticks, map(str, ticks))
            axes.set(title=f"{car} car, every replication", xlabel="stage", ylim=(-0.05, 1.05))
        panels[0].set_ylabel("probability that the car is light")


def trials(path: Path, steps: np.ndarray, costs: np.ndarray, references: Mapping[str, float]) -> None:
    """The means of (replication, trial) arrays, with the middle 80 % of replications."""
    numbers = np.arange(1, steps.shape[1] + 1)
    with figure(path, f"Learning with cases, in {len(steps)} replications", 2, sharex=True) as panels:
        for axes, name, values in zip(panels, ("steps", "cost"), (steps, costs), strict=True):
            axes.plot(numbers, values.mean(axis=0), linewidth=1.2, label="mean")
            band = np.quantile(values, [0.1, 0.9], axis=0)
            axes.fill_between(numbers, *band, color=COLOURS[0], alpha=0.15, linewidth=0, label="middle 80 %")
            axes.set(xlabel="trial", ylabel=f"{name} per trial")
        styles = {"color": GREY}, {"color": COLOURS[1], "linestyle": "--"}
        for (name, cost), style in zip(references.items(), styles, strict=True):
            panels[1].axhline(cost, linewidth=1, label=f"{name}, {cost:.3f}", **style)
        panels[1].set_yscale("log")
        ticks = [10, 20, 50, 100, 200]
        panels[1].set_yticks(ticks, map(str, ticks))
        panels[1].minorticks_off()
        panels[1].legend(loc="upper right", fontsize=8, frameon=False)


def _state_space(axes: Any, title: str) -> None:
    axes.plot(1, 0, "o", color=GREY, markersize=5)
    axes.plot(0, 0, "+", color="black", markersize=10)
    axes.set(title=title, xlabel="position", ylabel="velocity", xlim=(-0.6, 1.05), ylim=(-0.65, 0.3))
    axes.label_outer()
