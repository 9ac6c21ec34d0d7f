"""Time and memory of training, when one size of a plant is ten times the usual.

python benchmarks/scaling.py [SIZE ...] [--results FOLDER]
"""

from typing import Any

from harness import heading, parser, row, timed_training
from rooms import rooms

EFFORT = 0.25
USUAL = {"states": 2, "heaters": 1, "hypotheses": 2, "horizon": 50}


def run(sizes: dict[str, int]) -> dict[str, Any]:
    controller, took = timed_training(rooms(**sizes), effort=EFFORT)
    return {"steps": controller.training.steps, **took}


def main() -> None:
    args = parser(__doc__, ["usual", *USUAL], seeds=None).parse_args()
    heading(*USUAL, "CPU seconds", "GB", "decisions backed up")
    for name in args.names:
        sizes = {key: 10 * size if key == name else size for key, size in USUAL.items()}
        found = args.results.apart(f"scaling {name}", run, sizes)
        took = f"{found['cpu']:.0f}", f"{found['gigabytes']:.2f}"
        row(*sizes.values(), *took, f"{found['steps']:,}")


if __name__ == "__main__":
    main()
