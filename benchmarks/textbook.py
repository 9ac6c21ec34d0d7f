"""Train five textbook plants with defaults, report on each beside its baselines, and test its C.

    python benchmarks/textbook.py [NAME ...] [--seeds 1] [--results FOLDER]

The controllers, the reports and the C are kept among the results. The gap is the adaptive baseline's cost
less the controller's, on the same draws, so it is positive where the controller is better.
"""

import subprocess
from pathlib import Path
from typing import Any

from harness import heading, parser, row, timed_training
from textbook_plants import PLANTS

import dualwire as dw


def train(name: str, seed: int, path: Path) -> dict[str, float]:
    controller, took = timed_training(PLANTS[name](), seed=seed)
    controller.save(path)
    return took


def report(name: str, path: Path) -> dict[str, Any]:
    plant = PLANTS[name]()
    found = dw.report(dw.load(path, plant), plant, path.with_suffix(".html"), title=name, progress=False)
    gap = found.gap("adaptive")
    costs = {contender: result.cost for contender, result in found.items()}
    return {**costs, "gap": gap.mean, "stderr": gap.stderr, "verdict": found.verdict.level}


def export(name: str, path: Path) -> dict[str, int]:
    """The footprint of the C. It is an error if that does not compile or fails its self-test."""
    folder = path.with_suffix("").absolute()
    size = dw.export_c(dw.load(path, PLANTS[name]()), folder, name)
    sources = [f"{name}.c", f"{name}_selftest.c"]
    subprocess.run(["cc", "-std=c99", "-O2", *sources, "-lm", "-o", "selftest"], cwd=folder, check=True)
    subprocess.run([folder / "selftest"], stdout=subprocess.PIPE, check=True)
    return {"flash": size.flash, "ram": size.ram}


def main() -> None:
    args = parser(__doc__, PLANTS, seeds=1).parse_args()
    heading("plant", "controller", "adaptive", "gap", "oracle", "verdict", "CPU seconds of training")
    for name in args.names:
        for seed in range(args.seeds):
            key = f"textbook {name} {seed}"
            path = args.results.folder / f"{key}.safetensors"
            took = args.results.apart(f"training {key}", train, name, seed, path)
            found = args.results.apart(f"report {key}", report, name, path)
            args.results.known(f"export {key}", export, name, path)
            row(
                f"`{name}`" + (f", seed {seed}" if args.seeds > 1 else ""),
                f"{found['controller']:.5g}",
                f"{found['adaptive']:.5g}",
                f"{found['gap']:.3g} ± {found['stderr']:.2g}",
                f"{found['oracle']:.5g}",
                found["verdict"],
                f"{took['cpu']:.0f}",
            )


if __name__ == "__main__":
    main()
