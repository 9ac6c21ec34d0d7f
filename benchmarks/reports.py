"""A report for each gallery plant: the costs beside the baselines, and the page's size and time.

    python benchmarks/reports.py [NAME ...] [--results FOLDER]

The time is that of a fresh process, once the controller and its baselines are trained.
"""

import time
from pathlib import Path
from typing import Any

from harness import Results, gallery_controller, heading, parser, row

import dualwire as dw
from dualwire._baselines import baselines

RIVALS = "controller", "fixed", "adaptive", "oracle", "lqg"


def train_baselines(name: str) -> None:
    baselines(dw.gallery.PLANTS[name](), progress=False)


def report(name: str, folder: Path) -> dict[str, Any]:
    start, path = time.perf_counter(), folder / f"{name}.html"
    controller = gallery_controller(Results(folder), name, 0)[0]
    found = dw.report(controller, controller.plant, path, title=name, progress=False)
    costs = {rival: f"{found[rival].cost:.4g}{'*' * bool(found.broken(rival))}" for rival in found}
    took = {"seconds": time.perf_counter() - start, "megabytes": path.stat().st_size / 1e6}
    return {"costs": costs, "verdict": found.verdict.level, **took}


def main() -> None:
    args = parser(__doc__, dw.gallery.PLANTS, seeds=1).parse_args()
    heading("plant", *RIVALS, "verdict", "MB", "seconds")
    for name in args.names:
        gallery_controller(args.results, name, 0)
        args.results.apart(f"baselines {name}", train_baselines, name)
        found = args.results.apart(f"report {name}", report, name, args.results.folder)
        costs = (found["costs"].get(rival, "") for rival in RIVALS)
        row(f"`{name}`", *costs, found["verdict"], f"{found['megabytes']:.1f}", f"{found['seconds']:.0f}")


if __name__ == "__main__":
    main()
