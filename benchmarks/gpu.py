"""Default training on a GPU, beside two CPU cores of the same machine.

    python benchmarks/gpu.py [NAME ...] [--results FOLDER]

It needs JAX's CUDA build. Each run has seed 0, a fresh process and no cache, so its time includes compiling.
"""

import os
import timeit

import jax
import numpy as np
from harness import heading, parser, row, timed_training

import dualwire as dw

PLANTS = ("unknown_gain", "beacon", "heaters", "tanks", "quadrotor")


def run(name: str, platforms: str) -> dict[str, float]:
    jax.config.update("jax_platforms", platforms)
    if platforms == "cpu":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    plant = dw.gallery.PLANTS[name]()
    controller, took = timed_training(plant)
    reading = dw.to_gym(plant).reset(seed=0)[0]
    step = np.median(timeit.repeat(lambda: controller.step(reading), number=1, repeat=1000))
    cost = dw.evaluate(controller, plant).cost
    return {"seconds": took["seconds"], "steps": controller.training.steps, "cost": cost, "step": step}


def main() -> None:
    args = parser(__doc__, PLANTS, seeds=None).parse_args()
    heading("plant", "trained on", "seconds", "decisions backed up", "cost", "`step`, µs")
    for name in args.names:
        for device, platforms in {"the GPU": "cuda,cpu", "two cores": "cpu"}.items():
            found = args.results.apart(f"gpu {name} {platforms}", run, name, platforms)
            figures = f"{found['seconds']:.0f}", f"{found['steps']:,}", f"{found['cost']:.5g}"
            row(f"`{name}`", device, *figures, f"{1e6 * found['step']:.0f}")


if __name__ == "__main__":
    main()
