import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from dualwire._base.compiling import Compiled
from dualwire._belief.gaussian import cholesky, covariance, diagonal, eliminate, transform

MEAN = np.array([0.5, -1.0, 2.0])
ROOT = np.array([[0.8, 0.0, 0.0], [0.3, 0.5, 0.0], [-0.6, 0.2, 1.1]])
SPREAD = ROOT @ ROOT.T


def transformed(function, mean=MEAN, root=ROOT, *, curved=True, angle=False):
    """The mean and the root of `function` of one Gaussian. It maps points (row, column)."""

    def run(mean, root):
        options = {"curved": curved, "angles": np.array([[angle]])}
        return transform(lambda points: function(points[:, 0])[:, None], mean, root, **options)

    mean, root = Compiled(run)(np.array(mean)[:, None], np.array(root)[:, None])
    return mean[:, 0], root[:, 0]


@pytest.mark.parametrize("curved", [False, True])
def test_a_linear_function_is_exact_and_has_only_slopes(curved):
    matrix = np.array([[1.0, 2.0, -1.0], [0.0, 0.5, 3.0]])
    mean, root = transformed(lambda x: matrix @ x + 7, curved=curved)
    np.testing.assert_allclose(mean, matrix @ MEAN + 7)
    np.testing.assert_allclose(root[:, :3], matrix @ ROOT, atol=1e-12)
    np.testing.assert_allclose(root[:, 3:], 0.0, atol=1e-12)


def test_quadratic_forms_have_their_exact_moments():
    forms = np.random.default_rng(0).normal(size=(2, 3, 3))
    forms += forms.transpose(0, 2, 1)
    mean, root = transformed(lambda x: jnp.einsum("ic,kij,jc->kc", x, forms, x))
    np.testing.assert_allclose(mean, [np.trace(a @ SPREAD) + MEAN @ a @ MEAN for a in forms])
    expected = [
        [2 * np.trace(a @ SPREAD @ b @ SPREAD) + 4 * MEAN @ a @ SPREAD @ b @ MEAN for b in forms]
        for a in forms
    ]
    np.testing.assert_allclose(root @ root.T, expected)
    np.testing.assert_allclose(root[:, :3] @ ROOT.T, 2 * forms @ MEAN @ SPREAD)


def test_the_product_of_two_centred_variables_has_variance_but_no_slope():
    mean, root = transformed(lambda x: x[:1] * x[1:], [0.0, 0.0], np.diag([2.0, 3.0]))
    np.testing.assert_allclose([*mean, *root[0, :2]], 0.0, atol=1e-12)
    assert (root**2).sum() == pytest.approx(4 * 9)


@pytest.mark.parametrize("power", [3, 4])
def test_powers_up_to_the_fourth_are_exact(power):
    mean, root = transformed(lambda x: x**power, [0.7], [[1.3]])
    moment = stats.norm(0.7, 1.3).moment
    assert mean.item() == pytest.approx(moment(power))
    assert (root**2).sum() == pytest.approx(moment(2 * power) - moment(power) ** 2)


def test_an_exponential_is_close_to_the_log_normal():
    mean, root = transformed(jnp.exp, [0.2], [[0.5]])
    reference = stats.lognorm(0.5, scale=np.exp(0.2))
    assert (mean.item(), np.linalg.norm(root)) == pytest.approx((reference.mean(), reference.std()), rel=1e-3)


@pytest.mark.parametrize("curved", [False, True])
def test_an_angle_keeps_its_spread_across_the_seam(curved):
    mean, root = transformed(
        lambda x: (x + np.pi) % (2 * np.pi) - np.pi, [3.1], [[0.3]], curved=curved, angle=True
    )
    assert (mean.item(), root[0, 0], np.linalg.norm(root)) == pytest.approx((3.1, 0.3, 0.3))


def test_points_where_the_function_is_undefined_do_little_harm():
    mean, root = transformed(jnp.sqrt, [1.0], [[0.4]])
    reference = stats.norm(1.0, 0.4)
    expected = reference.expect(np.sqrt, lb=0.0, conditional=True)
    variance = reference.expect(lambda x: (np.sqrt(x) - expected) ** 2, lb=0.0, conditional=True)
    assert mean.item() == pytest.approx(expected, rel=0.02)
    assert np.linalg.norm(root) == pytest.approx(np.sqrt(variance), rel=0.15)


def stacked(matrices):
    """From NumPy's axes (block, batch, row, column) to (row, block, column, batch)."""
    return matrices.transpose(2, 0, 3, 1)


ROOTS = np.random.default_rng(0).normal(size=(2, 5, 3, 4))
SPREADS = ROOTS @ ROOTS.mT


def test_covariance_and_diagonal_work_block_by_block():
    np.testing.assert_allclose(Compiled(covariance)(stacked(ROOTS)), stacked(SPREADS))
    values = ROOTS[..., 0]
    np.testing.assert_array_equal(diagonal(values.transpose(2, 0, 1)), stacked(values[..., None] * np.eye(3)))


def test_eliminate_gives_the_conditional_gaussian():
    gain, rest = Compiled(eliminate)(stacked(SPREADS), SPREADS[..., 0, 0])
    precision = np.linalg.inv(SPREADS)
    conditional = np.linalg.inv(precision[..., 1:, 1:])
    np.testing.assert_allclose(rest, stacked(conditional))
    np.testing.assert_allclose(gain, stacked(-conditional @ precision[..., 1:, :1])[:, :, 0])


@pytest.mark.parametrize("small", [True, False])
def test_cholesky_agrees_with_numpy(small):
    root = Compiled(lambda matrix: cholesky(matrix, np.full((3, 2), 1e-9), small=small))(stacked(SPREADS))
    np.testing.assert_allclose(root, stacked(np.linalg.cholesky(SPREADS)), atol=1e-12)


def test_cholesky_puts_its_floor_under_a_singular_matrix():
    matrix = np.outer([2.0, 0.0, -1.0], [2.0, 0.0, -1.0])
    root = Compiled(lambda matrix: cholesky(matrix, np.array([[1e-3], [1e-4], [1e-5]]), small=True))(
        matrix[:, None]
    )
    np.testing.assert_allclose(root[:, 0], [[2, 0, 0], [0, 1e-4, 0], [-1, 0, 1e-5]], atol=1e-12)


@pytest.mark.parametrize("rows", [4, 7, 12])
def test_a_batch_of_roots_and_its_slopes_match_the_librarys(rows):
    rng = np.random.default_rng(rows)
    spread = 10.0 ** rng.uniform(-4, 4, (rows, 2, 1, 1)) * rng.standard_normal((rows, 2, 2 * rows, 16))
    weights = rng.standard_normal((rows, 2, rows, 16))

    def ours(spread):
        return cholesky(covariance(spread), np.full((rows, 2), 1e-12), small=False)

    def library(spread):
        root = jnp.linalg.cholesky(jnp.einsum("ibkn,jbkn->bnij", spread, spread))
        return jnp.transpose(root, (2, 0, 3, 1))

    def both(root):
        return jax.jit(lambda x: (root(x), jax.vjp(root, x)[1](weights)[0]))(spread)

    with jax.enable_x64(True):
        for found, wanted in zip(both(ours), both(library), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-12)
