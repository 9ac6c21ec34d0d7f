"""The bound under the learned value."""

from types import SimpleNamespace

import lag
import numpy as np
import pytest

from dualwire._learner.rescale import Costs, least_value


def bound(costs, rate, **changes):
    """With 40 discounted decisions to come, and a unit of 10."""
    network = SimpleNamespace(model=SimpleNamespace(plant=lag.declare(**changes)), remaining=lambda _: 40)
    return least_value(network, SimpleNamespace(value=10.0), costs, rate)


def test_it_is_the_least_cost_for_ever_less_an_allowance():
    assert bound(Costs(1.0, 1.0), 3.0) == pytest.approx((1 - 3) * 40 / 10 - 1)
    assert bound(Costs(1.0, 5.0), 3.0) == pytest.approx((0 - 3) * 40 / 10 - 1)
    assert bound(Costs(101.0, 105.0), 103.0) == pytest.approx(bound(Costs(1.0, 5.0), 3.0))


def test_it_allows_for_an_end_that_pays():
    assert bound(Costs(1.0, 1.0), 1.0, limits={"x": (-2, 2)}, failure_cost=-60.0) == pytest.approx(-11)
    assert bound(Costs(1.0, 1.0), 1.0, final_cost=lambda x, p: -x.x) == -np.inf


def test_costs_that_are_not_finite_are_left_out():
    costs = Costs(2.0, np.inf).after(SimpleNamespace(cost=np.array([1.0, np.nan, 5.0, -np.inf])))
    assert costs == costs.after(SimpleNamespace(cost=np.array([np.nan]))) == (1.0, 3.0)
