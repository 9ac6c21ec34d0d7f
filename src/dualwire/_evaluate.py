"""Scoring a controller on simulated episodes."""

from typing import Any

from dualwire._agent.encoder import Ports
from dualwire._base.errors import InvalidValue, listing, whole_number
from dualwire._base.sizes import require_at_most
from dualwire._controller import Controller, require_controller
from dualwire._judging.bench import Bench, Contender
from dualwire._plant.plant import Plant, require_plant
from dualwire._sources.episodes import run
from dualwire._sources.lanes import is_environment, lanes_of
from dualwire._trials.results import Evaluation

_MOST_EPISODES = 1_000_000
_MOST_DECISIONS = _MOST_NUMBERS = 1_000_000_000
"""Over all the episodes: the decisions, and the numbers in the beliefs, which are all held at once."""


def evaluate(controller: Controller, plant: Any, episodes: int | None = None, seed: int = 0) -> Evaluation:
    """Run `controller` on fresh draws of `plant`, which may differ from the one that it was trained on.

    The plant needs the controller's readings and actions, by name. The draws depend only on the plant,
    `episodes` and `seed`, so two controllers can be compared episode by episode.

    `plant` may be a Gymnasium environment or its id. Episode i then begins with `reset(seed=seed + i)`.
    There are 1,000 episodes of a plant by default, and 100 of an environment.
    """
    if is_environment(plant):
        episodes, seed = _counts(controller, 100 if episodes is None else episodes, seed)
        with lanes_of(plant) as lanes:
            lanes.serve(controller._ports)
            return run(lanes, controller._agent, controller._learned, episodes, seed)
    episodes, seed = check_run(controller, plant, 1000 if episodes is None else episodes, seed)
    found: Evaluation = Bench(plant).run(contender(controller), episodes, seed, beliefs=True)
    return found


def contender(controller: Controller) -> Contender:
    """The controller, as a bench runs it."""
    return Contender(controller._agent, controller._learned, controller._ports)


def check_run(controller: Controller, plant: Plant, episodes: int, seed: int) -> tuple[int, int]:
    """`episodes` and `seed` as ints, if the controller can run that on the plant."""
    episodes, seed = _counts(controller, episodes, seed)
    require_runnable(controller._ports, require_plant(plant), episodes, controller._plant is not None)
    size = len(controller._encoder.blank)
    require_at_most(f"With a belief of {size:,} numbers, episodes", episodes, _MOST_NUMBERS // size)
    return episodes, seed


def episode_count(episodes: object) -> int:
    """`episodes` as an int, if so many may be run."""
    return require_at_most("episodes", whole_number("episodes", episodes, 1), _MOST_EPISODES)


def require_runnable(trained: Ports, plant: Plant, episodes: int, modelled: bool = True) -> None:
    """Refuse unless a controller with the ports `trained` can run so many episodes of `plant`.

    One that is not `modelled` may take the plant's setpoints for readings.
    """
    inputs = [*plant.readings, *(() if modelled else plant.setpoints)]
    if absent := [name for name in trained.readings if name not in inputs]:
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
    require_at_most(
        f"With a horizon of {plant.horizon:,}, episodes", episodes, _MOST_DECISIONS // plant.horizon
    )


def _counts(controller: Controller, episodes: int, seed: int) -> tuple[int, int]:
    require_controller("controller", controller)
    return episode_count(episodes), whole_number("seed", seed, 0)
