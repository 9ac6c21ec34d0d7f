"""A Minari data set needs only its object, its id or its folder."""

import math
import sys

import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_array_equal

import dualwire as dw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")

NAN = math.nan
ID = "rig/tank-v0"
LEVEL, VALVE = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-1, 2, (1,))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr(minari.storage.hosting, "download_dataset", lambda *_: pytest.fail("It downloads."))


def column(*values):
    return np.float32(values)[:, None]


def episode(observations, actions, rewards=(1.0, 2.0), fell=False):
    ends = {"terminations": [False, fell], "truncations": [False, not fell]}
    return EpisodeBuffer(observations=observations, actions=actions, rewards=list(rewards), infos={}, **ends)


def create(episodes, observed=LEVEL, acted=VALVE, **options):
    return minari.create_dataset_from_buffers(
        ID, episodes, observation_space=observed, action_space=acted, **options
    )


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_truncation_keeps_the_extra_observation_and_termination_fails(tmp_path, storage):
    episodes = [episode(column(1, 2, 3), column(0, 1)), episode(column(4, 5, 6), column(2, -1), (3, 4), True)]
    dataset = create(episodes, data_format=storage)
    for source in (dataset, ID, tmp_path / ID, str(tmp_path / ID / "data")):
        log = dw.read_log(source)
        assert repr(log) == "Log(5 rows in 2 episodes, readings=['reading0'], actions=['action0'])"
        assert_array_equal([log.low, log.high], [[-1], [2]])
        assert_array_equal([*log.readings.T, *log.actions.T], [[1, 2, 3, 4, 5], [0, 1, NAN, 2, -1]])
        assert_array_equal(log.costs, [-1, -2, NAN, -3, -4])
        assert_array_equal([log.failed, log.last], [[0, 0, 0, 0, 1], [0, 0, 1, 0, 1]])
    assert_array_equal(dw.read_log(dataset.filter_episodes(lambda one: one.id == 1)).costs, [-3, -4])
    with pytest.raises(dw.InvalidType, match="needs no 'cost'"):
        dw.read_log(dataset, cost="reward")


def test_nested_observations_are_flattened_as_gymnasium_does():
    space = spaces.Dict(mode=spaces.Discrete(3), grid=spaces.Tuple([spaces.Box(0, 20, (2, 2)), LEVEL]))
    grids, levels, modes = np.arange(12, dtype="f").reshape(3, 2, 2), column(7, 8, 9), np.array([2, 0, 1])
    log = dw.read_log(create([episode({"mode": modes, "grid": (grids, levels)}, column(0, 1))], space))
    expected = [spaces.flatten(space, {"mode": modes[i], "grid": (grids[i], levels[i])}) for i in range(3)]
    assert_array_equal(log.readings, expected)


@pytest.mark.parametrize(
    ("actions", "rewards", "space", "message"),
    [
        (np.array([0, 1]), (0, 0), spaces.Discrete(2), "continuous actions.* Discrete"),
        (column(0, 1), (0, 0), LEVEL, "unbounded"),
        (column(0, 3), (0, 0), VALVE, "3 in step 1 of episode 0 .*'action0' is outside"),
        (column(0, 1), (0, NAN), VALVE, "cost in step 1 of episode 0"),
    ],
)
def test_refusals_name_the_cause(actions, rewards, space, message):
    with pytest.raises(dw.DualwireError, match=message):
        dw.read_log(create([episode(column(1, 2, 3), actions, rewards)], acted=space))


def test_a_data_set_that_is_absent_or_damaged(tmp_path, monkeypatch):
    with pytest.raises(dw.FileError, match=f"minari download {ID}"):
        dw.read_log(ID)
    create([episode(column(1, 2, 3), column(0, 1))], data_format="hdf5")
    (tmp_path / ID / "data" / "main_data.hdf5").write_text("cut short")
    with pytest.raises(dw.FileError, match=f"Cannot read the Minari data set {ID}"):
        dw.read_log(ID)
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(dw.MissingExtra, match="minari"):
        dw.read_log(ID)


def test_code_that_a_data_set_names_is_not_run(tmp_path, monkeypatch):
    create([episode(column(1, 2, 3), column(0, 1))], env="Pendulum-v1")
    path = tmp_path / ID / "data" / "metadata.json"
    path.write_text(path.read_text().replace('"action_space"', '"left out"'))
    monkeypatch.setattr("gymnasium.make", lambda *_: pytest.fail("The environment was made."))
    for source in (ID, tmp_path / ID):
        with pytest.raises(dw.FileError, match="does not store its spaces"):
            dw.read_log(source)
