"""The hardware, the versions, and the share of the machine's matrix-product rate that the learner reaches.

python benchmarks/machine.py [about | share ...] [--results FOLDER]
"""

import os
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
from harness import gallery_controller, heading, parser, row
from threadpoolctl import threadpool_limits

import dualwire as dw

PLANTS = ("unknown_gain", "beacon", "heaters")
"""Each has one hypothesis, so a backup has four successors: two wires, and two signs of the noise."""


def about() -> str:
    cpu = dict(re.findall(r"(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    machine = f"{os.process_cpu_count()} cores of an {cpu['model name']} (family {cpu['cpu family']})"
    packages = ", ".join(f"{each} {version(each)}" for each in ("jax", "numpy", "do-mpc", "casadi"))
    return f"{machine}; Python {platform.python_version()}, {packages}."


def rate(rows: int, width: int) -> float:
    """The best GFLOP/s of NumPy's float32 product of this shape, on one core."""
    left, right, best = np.ones((rows, width), "f"), np.ones((width, width), "f"), 0.0
    count = 1 + 10**9 // (rows * width**2)
    with threadpool_limits(1):
        for _ in range(10):
            start = time.perf_counter()
            for _ in range(count):
                left @ right
            best = max(best, 2e-9 * count * rows * width**2 / (time.perf_counter() - start))
    return best


def operations(controller: dw.Controller) -> float:
    """The GFLOP in the networks' products.

    For each decision, the value and its slope take two passes at five beliefs, and six in the fit. The wires
    take three in the backup, and three in the fit.
    """
    value, wires = (
        sum(2 * each.size for name, each in controller._learned.items() if name.startswith(net))
        for net in ("value", "wires")
    )
    return 1e-9 * controller.training.steps * (16 * value + 6 * wires)


def main() -> None:
    args = parser(__doc__, ("about", "share"), seeds=None).parse_args()
    if "about" in args.names:
        print(args.results.known("machine", about))
    if "share" in args.names:
        peak, small = args.results.known("products", lambda: [rate(1024, 1024), rate(256, 32)])
        print(
            f"One core does {peak:.0f} GFLOP/s on large float32 products, and {small:.0f} at 256 × 32 × 32."
        )
        heading("plant", "cores kept busy", "GFLOP", "share of that rate on both cores, over all of `train`")
        for name in PLANTS:
            controller, took = gallery_controller(args.results, name, 0)
            work, seconds = operations(controller), took["seconds"]
            row(
                f"`{name}`",
                f"{took['cpu'] / seconds:.1f}",
                f"{work:.0f}",
                f"{work / seconds / (2 * peak):.0%}",
            )


if __name__ == "__main__":
    main()
