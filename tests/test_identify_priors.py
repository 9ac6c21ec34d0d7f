"""The priors that `identify` hands on: correlated, and narrowed within bounds."""

import pickle

import numpy as np
import pytest
from scipy import stats

import dualwire as dw
from dualwire import _store
from dualwire._base.compiling import Compiled
from dualwire._belief.estimates import Estimates
from dualwire._belief.watch import WatchfulFilter
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.survey import survey

# Nothing but the correlation joins the two channels, and only the first is read.
PLANT = dw.Plant(
    states={"x": 0.0, "y": 0.0},
    actions={"u": (-1.0, 1.0), "v": (-1.0, 1.0)},
    params={"a": dw.Normal(1.0, 0.2), "b": dw.Normal(2.0, 0.5), "c": dw.Bounded(0.0, 1.0, 0.9, 0.08)},
    correlations={("b", "a"): -0.8},
    step=lambda x, u, p: [0.5 * x.x + u.u, p.c * x.y + p.b * u.v],
    sensors=lambda x, p: {"hint": p.a},
    sensor_noise={"hint": 0.1},
    cost=lambda x, u, p: (x.x - 1) ** 2 + (x.y - 1) ** 2,
    horizon=4,
    finite=True,
)


@pytest.fixture(scope="module")
def probe():
    return Prober(Model(PLANT))


def test_a_reading_of_one_unknown_tells_the_filter_about_the_other(probe):
    bank = WatchfulFilter(probe.model, survey(probe))
    belief = Estimates(bank, Compiled(bank.correct)(bank.prior, np.array([1.25])))
    joint, variance = -0.8 * 0.2 * 0.5, 0.2**2 + 0.1**2
    b, c = belief["b"], belief["c"]
    assert (b.mean, b.sd**2) == pytest.approx((2 + joint / variance * 0.25, 0.25 - joint**2 / variance), 1e-4)
    assert (c.mean, c.sd) == pytest.approx((0.9, 0.08), 1e-4)


def test_episodes_draw_from_the_joint_prior(probe):
    a, b, c = Compiled(probe.model.params)(*probe.chance.draw(np.random.default_rng(0), 4096))
    assert np.corrcoef(a, b)[0, 1] == pytest.approx(-0.8, abs=0.02)
    assert (b.std(), c.mean(), c.std()) == pytest.approx((0.5, 0.9, 0.08), 0.03)
    assert c.max() <= 1


def test_a_saved_file_knows_its_plants_correlations(tmp_path):
    _store.write(path := tmp_path / "saved", PLANT, {}, {})
    _store.read(path, PLANT)
    with pytest.raises(dw.DualwireError, match="correlation of 'a' and 'b' was -0.8 and is now left out"):
        _store.read(path, PLANT.replace(correlations=None))


def test_replace_keeps_a_correlation_while_both_priors_stay():
    assert PLANT.replace(params={**PLANT.params, "c": 0.5}).correlations == {("a", "b"): -0.8}
    assert not PLANT.replace(params={**PLANT.params, "a": 1.0}).correlations


@pytest.mark.parametrize(
    ("correlations", "message"),
    [
        ([0.5], "must be a dict"),
        ({"a": 0.5}, "pairs of two names"),
        ({("a", "x"): 0.5}, "Unknown param 'x'"),
        ({("a", "b"): 0.5, ("b", "a"): 0.5}, "twice"),
        ({("a", "b"): 1.0}, "strictly between"),
        ({("a", "b"): 0.9, ("b", "c"): 0.9}, "positive definite"),
        ({("a", "d"): 0.5}, "'d' .* cannot be correlated"),
    ],
)
def test_impossible_correlations_are_refused(correlations, message):
    with pytest.raises(dw.DualwireError, match=message):
        PLANT.replace(params={**PLANT.params, "d": dw.Normal(0, 1, drift=0.1)}, correlations=correlations)


@pytest.mark.parametrize(("mean", "sd"), [(4.0, 4 / 12**0.5), (2.1, 0.1), (5.0, 0.01)])
def test_a_bounded_value_has_the_moments_that_it_is_given(mean, sd):
    prior = pickle.loads(pickle.dumps(dw.Bounded(2.0, 6.0, mean, sd)))
    values = np.asarray(prior.from_normal(stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)), float)
    assert (values.mean(), values.std()) == pytest.approx((mean, sd), 0.01)


@pytest.mark.parametrize(("mean", "sd", "message"), [(1.5, 0.1, "low < mean < high"), (0.5, 0.6, "to 0.495")])
def test_impossible_moments_are_refused(mean, sd, message):
    with pytest.raises(dw.InvalidValue, match=message):
        dw.Bounded(0.0, 1.0, mean, sd)
