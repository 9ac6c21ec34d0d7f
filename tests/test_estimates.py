import numpy as np
import pytest
from scipy import integrate, stats

import dualwire as dw
from dualwire._belief.estimates import Estimates
from dualwire._belief.filter import Filter
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.survey import survey

MAPS = [
    (dw.Normal(3.0, 0.5), lambda z: 3.0 + 0.5 * z),
    (dw.Uniform(-2.0, 7.0), lambda z: -2.0 + 9.0 * stats.norm.cdf(z)),
    (dw.LogNormal(4.0, 0.7), lambda z: 4.0 * np.exp(0.7 * z)),
]
maps = pytest.mark.parametrize(("distribution", "value"), MAPS, ids=["Normal", "Uniform", "LogNormal"])


@maps
@pytest.mark.parametrize(("mean", "sd"), [(0.0, 1.0), (0.8, 0.3), (-2.5, 0.1), (1.0, 2.0), (0.4, 1e-4)])
def test_mapped_moments_agree_with_quadrature(distribution, value, mean, sd):
    def expect(function):
        return integrate.fixed_quad(
            lambda z: function(value(mean + sd * z)) * stats.norm.pdf(z), -12, 12, n=300
        )[0]

    centre = expect(lambda x: x)
    expected = centre, expect(lambda x: (x - centre) ** 2)
    np.testing.assert_allclose(
        distribution.mapped_moments(np.array(mean), np.array(sd**2)), expected, rtol=1e-6
    )


@maps
def test_mapped_moments_of_a_certain_value_have_no_spread(distribution, value):
    z = np.linspace(-9, 9, 37)
    mean, variance = distribution.mapped_moments(z, 0 * z)
    np.testing.assert_allclose(mean, value(z))
    assert ((variance >= 0) & (variance < 1e-12)).all()


@pytest.fixture(scope="module")
def prior():
    plant = dw.Plant(
        states={"level": dw.Uniform(1.0, 4.0), "heading": dw.Choice([3.0, -3.0], [0.75, 0.25])},
        actions={"u": (-1.0, 1.0)},
        params={"known": 2.0, "mode": dw.Choice([5.0, 1.0], [0.1, 0.9]), "leak": dw.LogNormal(0.1, 0.5)},
        step=lambda x, u, p: [x.level * (1 - p.leak) + p.known * u.u, x.heading + p.mode * u.u],
        cost=lambda x, u, p: x.level**2,
        angles=["heading"],
        horizon=10,
    )
    model = Model(plant)
    bank = Filter(model, survey(Prober(model)))
    return Estimates(bank, bank.prior)


def test_the_prior_has_the_declared_moments(prior):
    references = {
        "level": stats.uniform(1.0, 3.0),
        "leak": stats.lognorm(0.5, scale=0.1),
        "mode": stats.rv_discrete(values=([5, 1], [0.1, 0.9])),
    }
    for name, reference in references.items():
        assert (prior[name].mean, prior[name].sd) == pytest.approx((reference.mean(), reference.std()))
    assert prior["mode"].probs == pytest.approx([0.1, 0.9])
    assert prior["leak"].probs is None


def test_angles_are_averaged_across_the_seam(prior):
    gap = 2 * np.pi - 6
    expected = 3.0 + 0.25 * gap, gap * np.sqrt(0.75 * 0.25)
    assert (prior["heading"].mean, prior["heading"].sd) == pytest.approx(expected, rel=1e-4)


def test_it_is_a_mapping_of_the_states_and_the_unknowns(prior):
    assert sorted(prior) == ["heading", "leak", "level", "mode"]
    assert len(prior) == 4
    assert "known" not in prior
    assert "'mode': Estimate(mean=1.4, sd=1.2, probs=[0.1, 0.9])" in repr(prior)
    with pytest.raises(dw.UnknownName, match="Unknown state or unknown 'levl'. Did you mean 'level'"):
        prior["levl"]
