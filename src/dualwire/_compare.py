"""`compare`: a controller beside its baselines."""

from concurrent.futures import ThreadPoolExecutor

from dualwire._baselines import baselines
from dualwire._controller import Controller
from dualwire._evaluate import check_run, contender
from dualwire._judging.bench import Bench
from dualwire._judging.comparison import Comparison
from dualwire._plant.plant import Plant


def compare(
    controller: Controller, plant: Plant, episodes: int = 1000, seed: int = 0, *, progress: bool = True
) -> Comparison:
    """Run `controller` and its baselines on the same fresh draws of `plant`.

    The baselines take about one training the first time, and are then kept. If `plant` is not the one that
    the controller was trained on, the oracle is made for `plant`, and the others know what the controller
    knew. Progress goes to standard error unless `progress` is false.
    """
    episodes, seed = check_run(controller, plant, episodes, seed)
    own = baselines(controller._plant or plant, progress)
    true = own if plant is (controller._plant or plant) else baselines(plant, progress)
    contenders = {"controller": contender(controller), **own, "oracle": true["oracle"]}
    bench = Bench(plant)
    # Each contender compiles its own step, which leaves the interpreter free for the next.
    with ThreadPoolExecutor(2) as pool:
        runs = {
            name: pool.submit(bench.run, each, episodes, seed, beliefs=name == "controller")
            for name, each in contenders.items()
        }
        results = {name: run.result() for name, run in runs.items()}
    least = plant.horizon * bench.survey.least_cost
    return Comparison(
        results,
        plant,
        controller.training,
        least=least,
        trained_on=None if true is own else controller._plant,
    )
