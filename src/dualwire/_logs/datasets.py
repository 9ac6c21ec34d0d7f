"""Minari data sets, which are never downloaded."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dualwire._base.errors import DualwireError, FileError, InvalidType, InvalidValue, MissingExtra
from dualwire._base.extras import require
from dualwire._base.spaces import action_bounds
from dualwire._logs.checks import check_actions, check_costs, check_useful
from dualwire._logs.log import Log
from dualwire._logs.sheet import check_size, first_true

_ID = re.compile(r"[-\w][-\w/]*-v\d+")


def is_dataset(source: object) -> bool:
    """Whether `source` is a Minari data set, the folder of one, or what can only be the id of one."""
    if isinstance(source, str | os.PathLike):
        text = os.fspath(source)
        return _folder(source) is not None or (bool(_ID.fullmatch(text)) and not Path(text).is_file())
    minari = sys.modules.get("minari")
    return minari is not None and isinstance(source, minari.MinariDataset)


def read_dataset(source: Any) -> Log:
    """A log of every episode. One that was cut short closes with a row for its extra observation."""
    require("minari")
    from gymnasium import spaces

    with _reporting(source):
        dataset = _load(source)
        name = f"the Minari data set {dataset.id}"
        low, high = action_bounds(dataset.action_space, name)
        width = spaces.flatdim(_checked(dataset.observation_space, name))
        check_size(name, dataset.total_steps, width + len(low) + 1)
        episodes = {episode.id: _rows(episode, dataset) for episode in dataset if len(episode)}
    if not episodes:
        raise InvalidValue(f"There are no steps in {name}.")
    ids, starts = list(episodes), np.cumsum([0, *(len(parts[0]) for parts in episodes.values())])
    readings, actions, costs, failed = map(np.concatenate, zip(*episodes.values(), strict=True))
    episodes.clear()
    last = failed.copy()
    last[starts[1:] - 1] = True

    def where(row: int, column: str | None) -> str:
        episode = int(np.searchsorted(starts, row, side="right")) - 1
        step = f"step {row - starts[episode]} of episode {ids[episode]} of {name}"
        return step if column is None else f"{step}, column {column!r}"

    reading_names = tuple(f"reading{i}" for i in range(width))
    action_names = tuple(f"action{i}" for i in range(len(low)))
    if (at := first_true(np.isinf(readings))) is not None:
        raise InvalidValue(f"The reading in {where(at // width, reading_names[at % width])} is infinite.")
    log = Log(
        reading_names, action_names, low, high, readings, actions, costs, failed, last, failure_cost=0.0
    )
    check_actions(log, last & ~failed, where)
    check_costs(log, last & ~failed, where)
    check_useful(log)
    return log


def _folder(source: str | os.PathLike[str]) -> Path | None:
    """The folder with the data, if `source` is that or its parent."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~name")
    return next((data for data in (path / "data", path) if (data / "metadata.json").is_file()), None)


def _load(source: Any) -> Any:
    import minari
    from minari.dataset.minari_storage import MinariStorage
    from minari.storage import get_dataset_path

    if isinstance(source, minari.MinariDataset):
        return source
    folder = _folder(source) or _folder(get_dataset_path(os.fspath(source)))
    if folder is None:
        raise FileError(
            f"There is no file or local Minari data set {source}. dualwire downloads nothing: to fetch a "
            f"data set, run: minari download {source}"
        )
    # For a space that is not stored, Minari would import and call whatever the data set names.
    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder).keys():
        raise FileError(
            f"The Minari data set {source} does not store its spaces, so reading it would run code that it "
            "names. If you trust it, open it with minari.load_dataset and pass the result."
        )
    return minari.MinariDataset(folder)


@contextmanager
def _reporting(source: Any) -> Iterator[None]:
    """Turn what Minari raises on a damaged data set, or for want of a storage's package, into our errors."""
    from gymnasium.error import Error

    try:
        yield
    except DualwireError:
        raise
    except ImportError as error:
        raise MissingExtra(
            f'Minari needs another package for this data set ({error}). Run: pip install "minari[hdf5,arrow]"'
        ) from error
    except (OSError, ValueError, TypeError, KeyError, AssertionError, NotImplementedError, Error) as error:
        name = getattr(source, "id", source)
        raise FileError(f"Cannot read the Minari data set {name}: {type(error).__name__}: {error}") from error


def _checked(space: Any, name: str) -> Any:
    """An observation space, if it holds only numbers."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _checked(part, name)
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InvalidType(f"Readings must be numbers, but {name} observes {space}.")
    return space


def _flat(space: Any, values: Any) -> np.ndarray:
    """An episode's observations, each as Gymnasium's `flatten` gives it."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        return np.hstack([_flat(part, values[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.hstack([_flat(part, each) for part, each in zip(space, values, strict=True)])
    if not isinstance(space, spaces.Box):
        values = [spaces.flatten(space, value) for value in values]
    return np.asarray(values, float).reshape(len(values), -1)


def _rows(episode: Any, dataset: Any) -> tuple[np.ndarray, ...]:
    """One episode's readings, actions, costs and failures."""
    steps = len(episode)
    readings = _flat(dataset.observation_space, episode.observations)
    actions = _flat(dataset.action_space, episode.actions)
    costs, failed = -np.asarray(episode.rewards, float).reshape(steps), np.asarray(episode.terminations, bool)
    if not len(readings) - 1 == len(actions) == len(failed) == steps:
        raise ValueError(f"episode {episode.id} does not have one more observation than actions and rewards")
    if failed[-1]:
        return readings[:-1], actions, costs, failed
    actions = np.vstack([actions, np.full(actions.shape[1], np.nan)])
    return readings, actions, np.append(costs, np.nan), np.append(failed, False)
