"""Train the gallery's plants with defaults, and record cost, breaches, time and memory.

    python benchmarks/gallery.py [NAME ...] [--seeds 3] [--results FOLDER]

The controllers are kept for the other benchmarks. Time and memory are those of seed 0.
"""

from harness import each, gallery_controller, heading, parser, row

import dualwire as dw


def score(controller: dw.Controller) -> dict[str, float]:
    found = dw.evaluate(controller, controller.plant)
    return {"cost": found.cost, "broken": max(found.violations.values(), default=0.0)}


def main() -> None:
    args = parser(__doc__, [name for name in dw.gallery.PLANTS if name != "cart_pole"]).parse_args()
    heading("plant", "cost, by seed", "worst constraint is broken on", "seconds", "GB")
    for name in args.names:
        trained = [gallery_controller(args.results, name, seed) for seed in range(args.seeds)]
        runs = [args.results.known(f"cost {name} {n}", score, one[0]) for n, one in enumerate(trained)]
        costs, broken = each((r["cost"] for r in runs), ".5g"), each((r["broken"] for r in runs), ".2%")
        row(
            f"`{name}`", costs, broken, f"{trained[0][1]['seconds']:.0f}", f"{trained[0][1]['gigabytes']:.2f}"
        )


if __name__ == "__main__":
    main()
