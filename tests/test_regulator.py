import control
import jax.numpy as jnp
import numpy as np
import pytest

import dualwire as dw
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.regulator import regulator
from dualwire._model.survey import survey


def law_of(**declared):
    probe = Prober(Model(dw.Plant(**{"horizon": 100} | declared)))
    return regulator(probe, survey(probe))


def act(law, variables):
    return law.action + law.gain @ (np.asarray(variables) - law.point)


@pytest.mark.parametrize(("seed", "radius", "unit"), [(0, 0.9, 1.0), (1, 1.2, 1.0), (2, 1.05, 1e-5)])
def test_a_random_linear_plant_gets_the_lqr_law(seed, radius, unit):
    rng = np.random.default_rng(seed)
    a, b, root = rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), rng.normal(size=(5, 5))
    a *= radius / abs(np.linalg.eigvals(a)).max()
    weights = root @ root.T + 0.1 * np.eye(5)

    def cost(x, u, p):
        both = jnp.concatenate([jnp.asarray(x) / unit, jnp.asarray(u)])
        return both @ weights @ both

    law = law_of(
        states={name: dw.Normal(unit, unit) for name in "xyz"},
        actions={"u": (-4.0, 6.0), "v": (-5.0, 5.0)},
        step=lambda x, u, p: a @ jnp.asarray(x) + unit * b @ jnp.asarray(u),
        cost=cost,
    )
    gain, _, _ = control.dlqr(a, b, weights[:3, :3], weights[3:, 3:], weights[:3, 3:])
    np.testing.assert_allclose(law.gain * unit, -gain, atol=1e-6)
    np.testing.assert_allclose(act(law, np.zeros(3)), 0.0, atol=1e-6)


def test_the_law_holds_a_target_against_an_unknown_load():
    law = law_of(
        states={"x": 0.0},
        actions={"u": (-10.0, 10.0)},
        params={"load": dw.Normal(1.0, 0.5)},
        step=lambda x, u, p: [x.x + 0.5 * (u.u - p.load)],
        cost=lambda x, u, p: (x.x - 3) ** 2 + 2 * (u.u - p.load) ** 2,
    )
    gain = control.dlqr(1, 0.5, 1, 2)[0].item()
    for normal, x in [(0.0, 3.0), (2.0, 3.0), (-1.0, 0.0)]:
        assert act(law, [normal, x]) == pytest.approx([1.0 + 0.5 * normal - gain * (x - 3)], abs=1e-6)


def test_choices_are_averaged_by_their_chances():
    law = law_of(
        states={"x": 1.0},
        actions={"u": (-1.0, 1.0)},
        params={"gain": dw.Choice([1.0, 3.0], [0.75, 0.25])},
        step=lambda x, u, p: [1.1 * x.x + p.gain * u.u],
        cost=lambda x, u, p: x.x**2 + u.u**2,
    )
    np.testing.assert_allclose(law.gain, -control.dlqr(1.1, 1.5, 1, 1)[0], rtol=1e-6)


def test_an_upright_pendulum_on_the_seam_gets_the_law_of_its_linearisation():
    law = law_of(
        states={"angle": dw.Normal(np.pi, 0.05), "rate": 0.0},
        actions={"u": (-1.0, 1.0)},
        step=lambda x, u, p: [x.angle + 0.1 * x.rate, x.rate + 0.1 * (u.u - 2 * jnp.sin(x.angle))],
        cost=lambda x, u, p: 2 * (1 + jnp.cos(x.angle)) + x.rate**2 + u.u**2,
        angles=["angle"],
    )
    gain, _, _ = control.dlqr([[1, 0.1], [0.2, 1]], [[0], [0.1]], np.eye(2), 1)
    np.testing.assert_allclose(law.gain, -gain, rtol=0.01)
    assert np.cos(law.point[0]) == pytest.approx(-1)


def test_there_is_no_law_for_a_runaway_that_no_action_reaches():
    law = law_of(
        states={"x": dw.Normal(0.0, 1.0)},
        actions={"u": (-1.0, 1.0)},
        step=lambda x, u, p: [10 * x.x],
        cost=lambda x, u, p: x.x**2 + u.u**2,
    )
    assert law is None
