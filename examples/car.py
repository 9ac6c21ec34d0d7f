"""Train the gallery's car, whose mass is 1 or 5, print its cost beside the optimum, and report on it."""

import numpy as np

import dualwire as dw
from dualwire.reproduce.car import MASSES, optimum


def main() -> None:
    plant = dw.gallery.car()
    controller = dw.train(plant)

    # The car has no noise, so one episode for each mass gives the exact cost. The controller is not
    # told which mass it drives.
    costs = [dw.evaluate(controller, plant.replace(params={"mass": m}), episodes=1).cost for m in MASSES]
    cost, best = np.mean(costs), optimum()

    for mass, each in zip(MASSES, costs, strict=True):
        print(f"cost with mass {mass:g}  {each:7.3f}")
    print(f"mean cost         {cost:7.3f}")
    print(f"optimum           {best:7.3f}")
    print(f"cost / optimum    {cost / best:7.3f}")

    comparison = dw.report(controller, plant, "car.html", title="A car of unknown mass")
    print(f"\n{comparison}\n\nThe report is in car.html")


if __name__ == "__main__":
    main()
