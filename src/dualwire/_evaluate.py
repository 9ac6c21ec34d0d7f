"""Scoring a controller on simulated episodes."""

from dualwire._bench import Bench, Contender
from dualwire._controller import Controller
from dualwire._errors import InvalidType, InvalidValue, brief, listing, whole_number
from dualwire._plant import Plant, require_plant
from dualwire._results import Evaluation

_MOST_EPISODES = 1_000_000


def evaluate(controller: Controller, plant: Plant, episodes: int = 1000, seed: int = 0) -> Evaluation:
    """Run `controller` on fresh draws of `plant`, which may differ from the one that it was trained on.

    The plant needs the controller's readings and actions, by name. The draws depend only on the plant,
    `episodes` and `seed`, so two controllers can be compared episode by episode.
    """
    episodes, seed = check_run(controller, plant, episodes, seed)
    return Bench(plant).run(contender(controller), episodes, seed, beliefs=True)


def contender(controller: Controller) -> Contender:
    """The controller, as a bench runs it."""
    return Contender(controller._agent, controller._learned, controller.plant)


def check_run(controller: Controller, plant: Plant, episodes: int, seed: int) -> tuple[int, int]:
    """`episodes` and `seed` as ints, if the controller can run that on the plant."""
    episodes, seed = whole_number("episodes", episodes, 1), whole_number("seed", seed, 0)
    if episodes > _MOST_EPISODES:
        raise InvalidValue(f"episodes must be at most {_MOST_EPISODES:,}, but got {episodes:,}.")
    _require_match(controller, plant)
    return episodes, seed


def _require_match(controller: Controller, plant: Plant) -> None:
    if not isinstance(controller, Controller):
        raise InvalidType(f"controller must be what dw.train or dw.load gives, but got {brief(controller)}.")
    require_plant(plant)
    trained = controller.plant
    if absent := [name for name in trained.readings if name not in plant.readings]:
        raise InvalidValue(f"The controller needs the readings {listing(absent)}, which this plant lacks.")
    if absent := [name for name in trained.setpoints if name not in plant.setpoints]:
        raise InvalidValue(f"The controller needs the setpoints {listing(absent)}, which this plant lacks.")
    if set(trained.actions) != set(plant.actions):
        raise InvalidValue(
            f"The controller's actions are {listing(trained.actions)}, but this plant's are "
            f"{listing(plant.actions)}."
        )
    if trained.finite and plant.horizon > trained.horizon:
        raise InvalidValue(
            f"The controller's task is finite and ends after {trained.horizon} decisions, but this plant's "
            f"horizon is {plant.horizon}."
        )
