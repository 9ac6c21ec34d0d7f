"""Draw the README's picture: the beacon's detour beside the adaptive baseline, on the same draws.

python examples/beacon.py docs/figures/beacon.png [SAVED CONTROLLER]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import dualwire as dw

BEACON = 3.0
COLOURS = ("#0072B2", "#D55E00", "#009E73")
TITLES = {"adaptive": "Adaptive: heads for its estimate", "controller": "dualwire: visits the beacon first"}


def draw(comparison: dw.Comparison) -> Figure:
    """The episodes with a low, a middling and a high goal."""
    goals = comparison["controller"].params["goal"]
    episodes = np.argsort(goals)[[int(share * len(goals)) for share in (0.07, 0.3, 0.75)]]
    figure = Figure(figsize=(8.4, 3.0), dpi=110, layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), TITLES.items(), strict=True):
        result = comparison[name]
        axes.axhspan(BEACON - 0.4, BEACON + 0.4, color="#FFF0C2")
        axes.text(48, BEACON, "beacon: the goal can be read here", ha="right", va="center", fontsize=9)
        for episode, colour in zip(episodes, COLOURS, strict=True):
            axes.plot(result.trajectories.states["position"][episode], color=colour)
            axes.axhline(goals[episode], color=colour, linestyle="dotted", linewidth=1.2)
        axes.set_title(f"{title}, mean cost {result.cost:.0f}", fontsize=10)
        axes.set(xlabel="decision", ylabel="position (dotted: the goal)", xlim=(0, 49))
        axes.spines[["top", "right"]].set_visible(False)
        axes.label_outer()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("controller", nargs="?", help="left out, one is trained")
    arguments, plant = parser.parse_args(), dw.gallery.beacon()
    controller = dw.load(arguments.controller, plant) if arguments.controller else dw.train(plant)
    draw(dw.compare(controller, plant, episodes=10_000)).savefig(arguments.picture)


if __name__ == "__main__":
    main()
