"""Time and memory when one size is ten times the usual: of a plant, of an evaluation, or of a log.

python benchmarks/scaling.py [--results FOLDER]
"""

from pathlib import Path
from typing import Any

from calls import logged
from harness import gallery_controller, heading, measured, parser, row, timed_training
from rooms import rooms

import dualwire as dw

EFFORT = 0.25
USUAL = {"states": 2, "heaters": 1, "hypotheses": 2, "horizon": 50}


def train(sizes: dict[str, int]) -> dict[str, Any]:
    controller, took = timed_training(rooms(**sizes), effort=EFFORT)
    return {"steps": controller.training.steps, **took}


def evaluate(episodes: int, path: Path) -> dict[str, float]:
    plant = dw.gallery.beacon()
    return measured(dw.evaluate, dw.load(path, plant), plant, episodes)[1]


def identify(rows: int, _: Path) -> dict[str, float]:
    return measured(dw.identify, rooms(), logged(rooms(), rows))[1]


def main() -> None:
    results = parser(__doc__, seeds=None).parse_args().results
    heading(*USUAL, "CPU seconds", "GB", "decisions backed up")
    for name in ["usual", *USUAL]:
        sizes = {key: 10 * size if key == name else size for key, size in USUAL.items()}
        found = results.apart(f"scaling {name}", train, sizes)
        row(*sizes.values(), f"{found['cpu']:.0f}", f"{found['gigabytes']:.2f}", f"{found['steps']:,}")

    heading("call", "size", "CPU seconds", "GB")
    gallery_controller(results, "beacon", 0)
    path = results.folder / "beacon 0.safetensors"
    for call, usual, unit in (evaluate, 10_000, "episodes"), (identify, 500, "rows"):
        for size in usual, 10 * usual:
            found = results.apart(f"scaling {call.__name__} {size}", call, size, path)
            row(f"`{call.__name__}`", f"{size:,} {unit}", f"{found['cpu']:.1f}", f"{found['gigabytes']:.2f}")


if __name__ == "__main__":
    main()
