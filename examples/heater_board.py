"""From a log of a heater board to a closed loop on it. The board is the simulator of `pip install tclab`."""

import random
from collections.abc import Callable

import numpy as np
import pandas
import tclab
from matplotlib.figure import Figure

import dualwire as dw

DT = 6.0


def drive(decide: Callable[[float, dict[str, float]], np.ndarray], decisions: int) -> pandas.DataFrame:
    """Run a fresh board under `decide(time, readings)`, faster than real time, and log it."""
    board, rows = tclab.TCLabModel(synced=False), []
    for time in DT * np.arange(decisions):
        board.update(time)
        readings = {"T1": board.T1, "T2": board.T2}
        first, second = decide(time, readings)
        rows.append({"time": time, **readings, "Q1": board.Q1(first), "Q2": board.Q2(second)})
    return pandas.DataFrame(rows)


def targets(time: float) -> dict[str, float]:
    first, second = [(40.0, 32.0), (48.0, 40.0), (35.0, 36.0)][int(time // 600)]
    return {"target1": first, "target2": second}


def main() -> None:
    random.seed(0)

    # 1. Record 40 minutes, with a new pair of powers every two.
    powers = np.random.default_rng(0).uniform(0, 100, (20, 2))
    drive(lambda time, _: powers[int(time // 120)], 400).to_csv("board.csv", index=False)

    # 2. Declare what is known: the equations, and each constant to within a factor of ten or so.
    guesses = {"gain1": 0.01, "gain2": 0.01, "loss": 0.02, "coupling": 0.005, "lag": 60.0}
    priors = {name: dw.LogNormal(guess, 1.2) for name, guess in guesses.items()}
    plant = dw.gallery.heaters().replace(params={**priors, "ambient": dw.Uniform(15.0, 30.0)})

    # 3. Identify.
    fit = dw.identify(plant, "board.csv", time="time")
    print(fit)
    fit.plot("board-fit.png")

    # 4. Train on the narrowed priors, and report.
    controller = dw.train(fit.plant)
    print(dw.report(controller, fit.plant, "board.html", title="The heater board"))

    # 5. Close the loop.
    run = drive(lambda time, readings: controller.step(readings | targets(time)), 300)
    run = run.join(pandas.DataFrame(map(targets, run.time)))
    settled = run[run.time % 600 >= 450]
    errors = settled[["T1", "T2"]].to_numpy() - settled[["target1", "target2"]].to_numpy()
    print(f"Once settled, the readings are {abs(errors).mean():.2f} °C from their targets on average.")

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    styles, colours = ["-", "-", "--", "--"], ["C0", "C1"] * 2
    run.plot(x="time", y=["T1", "T2", "target1", "target2"], style=styles, color=colours, ylabel="°C", ax=top)
    run.plot(x="time", y=["Q1", "Q2"], xlabel="seconds", ylabel="power, %", ax=bottom)
    figure.savefig("board-loop.png", dpi=110)


if __name__ == "__main__":
    main()
