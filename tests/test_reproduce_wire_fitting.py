"""The wire-fitting report's figures and its cart-pole experiment, at a small size."""

import csv

import matplotlib.image
import numpy as np
import pytest

from dualwire._base.compiling import Compiled
from dualwire.reproduce import reproduce
from dualwire.reproduce._wire_fitting import until_failure
from dualwire.reproduce._wire_shapes import equation_1


def test_equation_1_worked_out_by_hand():
    points = np.array([[0.0, 2.0, 5.0], [1.0, 3.0, 0.0]])
    # At 1 the weights are 1/3, 1 and 1/7, and at 0 they are 1/2, 1/2 and 1/8. The highest point is met.
    found = Compiled(equation_1)(np.array([1.0, 0.0, 2.0]), points)
    np.testing.assert_allclose(found, [70 / 31, 16 / 9, 3])


def test_a_test_ends_with_its_first_failure():
    failed = np.array([[False, True, False, True], [False] * 4])
    found = until_failure(np.arange(8.0).reshape(2, 4), failed)
    np.testing.assert_array_equal(found, [[0, 1, np.nan, np.nan], [4, 5, 6, 7]])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wire-fitting")
    return folder, reproduce("wire-fitting", folder, seeds=2, minutes=0.5, variants=["endless track"])


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_minute_of_random_forces_teaches_it_to_hold_the_pole(small):
    folder, (result,) = small
    assert (result["held 0.5 min"], result["shortest (s)"]) == (2, pytest.approx(30))
    assert 0 < result["median RMS angle (°)"] < 1.5
    first, second = rows(folder / "seeds.csv")
    assert (first["seed"], second["seed"]) == ("0", "1")
    assert first["RMS angle (°)"] != second["RMS angle (°)"]


def test_gradient_descent_puts_a_control_point_far_below_the_data(small):
    best = min(rows(small[0] / "figure-1.csv"), key=lambda row: float(row["RMS error"]))
    assert float(best["RMS error"]) < 1e-4
    assert float(best["lowest point"]) < float(best["lowest datum"]) - 0.5


@pytest.mark.parametrize("name", ["figure-1", "figure-3", "cart-pole"])
def test_the_figures_are_drawn(small, name):
    image = matplotlib.image.imread(small[0] / f"wire-fitting-{name}.png")
    assert (np.ptp(image[..., :3], axis=-1) > 0.2).mean() > 0.002
