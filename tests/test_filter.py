"""The filter alone, against Kalman filters, exact Bayes and simulations written in NumPy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from filterpy.kalman import KalmanFilter
from scipy import linalg, special, stats

import dualwire as dw
from dualwire._base.compiling import Compiled
from dualwire._belief.belief import Belief
from dualwire._belief.estimates import Estimates
from dualwire._belief.estimates import moments as belief_moments
from dualwire._belief.filter import Filter
from dualwire._belief.point import PointFilter, training_filter
from dualwire._belief.watch import WatchfulFilter
from dualwire._model.model import Model
from dualwire._model.prober import Prober
from dualwire._model.survey import survey


class Tracker:
    """The filter of a plant, run over recorded episodes."""

    def __init__(self, **declared):
        defaults = {"actions": {"u": (-1.0, 1.0)}, "cost": lambda x, u, p: u[0] ** 2, "horizon": 20}
        model = Model(dw.Plant(**defaults | declared))
        self.bank = bank = Filter(model, survey(Prober(model)))

        def decide(belief, row):
            belief = bank.correct(belief, row[0])
            return bank.predict(belief, row[1]), belief

        def scan(readings, actions):
            prior = Belief(*(jnp.repeat(part[..., None], readings.shape[-1], axis=-1) for part in bank.prior))
            return jax.lax.scan(decide, prior, (readings, actions))[1]

        self._scan = Compiled(scan)

    def many(self, readings, actions, times):
        """Estimates [time][episode], from arrays (decision, signal, episode). Readings precede actions."""
        beliefs, episodes = self._scan(readings, actions), range(readings.shape[-1])
        return [
            [Estimates(self.bank, Belief(*(part[t, ..., e] for part in beliefs))) for e in episodes]
            for t in times
        ]

    def one(self, readings, actions):
        """The estimates after each reading of one episode."""
        arrays = (np.reshape(array, (len(array), -1, 1)).astype(float) for array in (readings, actions))
        return [row[0] for row in self.many(*arrays, range(len(readings)))]


def moments(estimates, name):
    return np.array([(e[name].mean, e[name].sd) for e in estimates]).T


def probs(estimates, name):
    return np.array([e[name].probs for e in estimates])


def wrapped(angle):
    return np.angle(np.exp(1j * angle))


def weighted_moments(weights, means, variances=0.0):
    """The mean and the deviation of a mixture, whose parts are on the last axis."""
    mean = (weights * means).sum(axis=-1)
    return mean, np.sqrt((weights * (variances + (means - mean[..., None]) ** 2)).sum(axis=-1))


def kalman(*, f, b, h, process_sd, sensor_sd, mean, sd, readings, actions):
    """From filterpy: the means, the variances and the log evidence after each reading."""
    kf = KalmanFilter(len(f), 1, np.shape(b)[1])
    kf.F, kf.B, kf.Q = np.array(f), np.array(b), np.diag(np.square(process_sd))
    kf.x, kf.P = np.array(mean, float)[:, None], np.diag(np.square(sd))
    history, evidence = [], 0.0
    for reading, action in zip(readings, actions, strict=True):
        for row, noise, value in zip(np.array(h), sensor_sd, reading, strict=True):
            if np.isfinite(value):
                kf.update(np.array([[value]]), R=np.array([[noise**2]]), H=row[None])
                evidence += stats.norm.logpdf(kf.y.item(), scale=np.sqrt(kf.S.item()))
        history.append((kf.x[:, 0].copy(), np.maximum(np.diag(kf.P), 0.0), evidence))
        kf.predict(u=action[:, None])
    return tuple(map(np.array, zip(*history, strict=True)))


# Linear plants


@pytest.mark.parametrize(
    ("seed", "blocks", "exact", "missing"),
    [
        pytest.param(0, [(3, 1)], [], 0.0, id="hidden states"),
        pytest.param(1, [(2, 3)], [], 0.4, id="missing readings"),
        pytest.param(2, [(1, 1), (3, 1), (2, 2), (1, 1)], [], 0.2, id="unequal blocks"),
        pytest.param(3, [(3, 3), (1, 1)], [1, 3], 0.2, id="exact and noisy sensors"),
    ],
)
def test_a_random_linear_plant_with_an_unknown_load_agrees_with_kalman(seed, blocks, exact, missing):
    rng = np.random.default_rng(seed)
    a = linalg.block_diag(*(0.95 * linalg.qr(rng.normal(size=(n, n)))[0] for n, _ in blocks))
    c = linalg.block_diag(*(rng.normal(size=(m, n)) for n, m in blocks))
    sensors, size = c.shape
    load = rng.normal(size=size) * (np.arange(size) < blocks[0][0])
    order = rng.permutation(size)
    a, c, load, b = a[order][:, order], c[:, order], load[order], rng.normal(size=(size, 2))
    mean, sd = rng.normal(size=size + 1), rng.uniform(0.5, 2.0, size + 1)
    process_sd, sensor_sd = np.append(rng.uniform(0.05, 0.3, size), 0.0), rng.uniform(0.1, 0.5, sensors)
    sensor_sd[exact] = 0.0
    names = [f"x{i}" for i in range(size)]

    def combine(weights, values):
        # A product with a zero would count as a dependence, and join the blocks.
        return sum(float(w) * value for w, value in zip(weights, values, strict=True) if w)

    tracker = Tracker(
        states={name: dw.Normal(mean[i], sd[i]) for i, name in enumerate(names)},
        actions={"u": (-1, 1), "v": (-1, 1)},
        params={"load": dw.Normal(mean[-1], sd[-1])},
        step=lambda x, u, p: [combine(row, [*x, p.load, *u]) for row in np.column_stack([a, load, b])],
        process_noise=dict(zip(names, process_sd[:-1], strict=True)),
        sensors=lambda x, p: {f"y{i}": combine(row, x) for i, row in enumerate(c)},
        sensor_noise={f"y{i}": noise for i, noise in enumerate(sensor_sd)},
        finite=True,
    )
    assert len(set(tracker.bank.survey.group)) == len(blocks)

    f = np.vstack([np.column_stack([a, load]), np.eye(size + 1)[-1]])
    drive, h = np.vstack([b, [0, 0]]), np.column_stack([c, np.zeros(sensors)])
    truth, actions, readings = rng.normal(mean, sd), rng.uniform(-1, 1, (40, 2)), []
    for action in actions:
        readings.append(np.where(rng.random(sensors) < missing, np.nan, rng.normal(h @ truth, sensor_sd)))
        truth = rng.normal(f @ truth + drive @ action, process_sd)

    noises = {"process_sd": process_sd, "sensor_sd": sensor_sd}
    means, variances, _ = kalman(
        f=f, b=drive, h=h, mean=mean, sd=sd, readings=readings, actions=actions, **noises
    )
    estimates = tracker.one(readings, actions)
    for i, name in enumerate([*names, "load"]):
        expected = means[:, i], np.sqrt(variances[:, i])
        np.testing.assert_allclose(moments(estimates, name), expected, atol=1e-5 if exact else 1e-9)


def test_two_exact_sensors_of_one_state_do_not_make_the_filter_singular():
    tracker = Tracker(
        states={"x": dw.Normal(0, 1)},
        step=lambda x, u, p: [x.x + u.u],
        sensors=lambda x, p: {"once": x.x, "twice": 2 * x.x},
    )
    path = np.array([0.3, 0.8, 1.3])
    estimates = tracker.one(np.column_stack([path, 2 * path]), [0.5] * 3)
    np.testing.assert_allclose(moments(estimates, "x"), [path, 0 * path], atol=1e-5)


def test_an_unstable_plant_is_tracked_for_thousands_of_steps():
    f, rng = np.array([[1.1, 0.2], [0.0, 1.05]]), np.random.default_rng(0)
    tracker = Tracker(
        states={"x": dw.Normal(0, 0.1), "v": dw.Normal(0, 0.1)},
        params={"gain": dw.LogNormal(1.0, 0.3), "offset": dw.Choice([0.0, 0.1])},
        step=lambda x, u, p: f @ jnp.asarray(x) + jnp.array([0.0, p.gain * u.u + p.offset]),
        process_noise={"v": 0.02},
        sensors=lambda x, p: {"x": x.x},
    )
    states, actions = [np.array([0.1, -0.1])], []
    for _ in range(5000):
        actions.append(-states[-1] @ [1.0, 0.7] + rng.uniform(-0.2, 0.2))
        states.append(f @ states[-1] + [0.0, 1.3 * actions[-1] + rng.normal(0, 0.02)])
    position, velocity = np.array(states[:-1]).T
    readings = position.copy()
    readings[2000:2060] = np.nan

    estimates = tracker.one(readings, actions)
    mean, sd = moments(estimates, "v")
    assert np.isfinite([mean, sd]).all()
    assert np.sqrt(np.mean(((mean - velocity) / sd) ** 2)) == pytest.approx(1, abs=0.1)
    assert estimates[-1]["gain"].mean == pytest.approx(1.3, abs=0.01)
    assert estimates[-1]["offset"].probs == pytest.approx([1, 0], abs=1e-6)


# Choices

MASSES, CHANCES = np.array([1.0, 2.0, 5.0]), np.array([0.2, 0.5, 0.3])
PUSHED = {
    "states": {"v": 0.0},
    "params": {"mass": dw.Choice(MASSES, CHANCES)},
    "step": lambda x, u, p: [x.v + u.u / p.mass],
}


@pytest.fixture(scope="module")
def noiseless():
    return Tracker(**PUSHED)


def test_a_choice_under_sensor_noise_follows_bayes():
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, 25)
    paths = (np.cumsum(actions) - actions)[:, None] / MASSES
    readings = rng.normal(paths[:, 1], 0.7)
    posterior = special.softmax(
        np.log(CHANCES) + stats.norm.logpdf(readings[:, None], paths, 0.7).cumsum(0), 1
    )

    estimates = Tracker(**PUSHED, sensor_noise={"v": 0.7}).one(readings, actions)
    np.testing.assert_allclose(probs(estimates, "mass"), posterior, atol=1e-5)
    np.testing.assert_allclose(moments(estimates, "mass"), weighted_moments(posterior, MASSES), atol=1e-4)
    np.testing.assert_allclose(moments(estimates, "v"), weighted_moments(posterior, paths), atol=1e-3)


def test_a_sensor_that_reads_only_a_choice_follows_bayes():
    readings = np.random.default_rng(0).normal(5.0, 3.0, 10)
    posterior = special.softmax(
        np.log(CHANCES) + stats.norm.logpdf(readings[:, None], MASSES, 3).cumsum(0), 1
    )
    tracker = Tracker(
        **PUSHED, sensors=lambda x, p: {"v": x.v, "scales": p.mass}, sensor_noise={"scales": 3.0}
    )
    estimates = tracker.one(np.column_stack([np.zeros(10), readings]), np.zeros(10))
    np.testing.assert_allclose(probs(estimates, "mass"), posterior, atol=1e-6)


@pytest.mark.parametrize("true", range(3))
def test_without_noise_no_action_teaches_nothing_and_one_push_tells_all(noiseless, true):
    actions = np.array([0.0, 0.0, 0.0, 0.05, 0.0, 0.0])
    found = probs(noiseless.one((np.cumsum(actions) - actions) / MASSES[true], actions), "mass")
    np.testing.assert_allclose(found[:4], [CHANCES] * 4, atol=1e-9)
    np.testing.assert_allclose(found[4:], [np.eye(3)[true]] * 2, atol=1e-9)


def test_a_noiseless_plant_at_rest_teaches_nothing_though_a_state_is_hidden():
    tracker = Tracker(
        states={"x": 0.0, "v": 0.0},
        params={"grip": dw.Choice([0.5, 0.95])},
        step=lambda x, u, p: [x.x + x.v, p.grip * x.v + u.u],
        sensors=lambda x, p: {"x": x.x},
    )
    # Both hypotheses predict every reading exactly.
    np.testing.assert_allclose(tracker.one(np.zeros(200), np.zeros(200))[-1]["grip"].probs, 0.5, atol=0.01)


def test_a_hypothesis_that_was_ruled_out_comes_back(noiseless):
    changes = np.repeat([1 / 1.0, 1 / 5.0], [100, 3])
    found = probs(noiseless.one(np.append(0.0, changes.cumsum()), np.ones(104)), "mass")
    np.testing.assert_allclose(found[[100, 103]], [[1, 0, 0], [0, 0, 1]], atol=1e-6)


def test_the_nearest_hypothesis_wins_when_none_fits(noiseless):
    estimates = noiseless.one(np.arange(6) / 2.2, np.ones(6))
    np.testing.assert_allclose(estimates[-1]["mass"].probs, [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(moments(estimates, "v")[0], np.arange(6) / 2.2, atol=1e-3)


def test_a_choice_of_start_follows_bayes():
    rng, starts = np.random.default_rng(1), np.array([-1.0, 0.5, 2.0])
    actions = rng.uniform(-1, 1, 12)
    paths = starts + (np.cumsum(actions) - actions)[:, None]
    readings = rng.normal(paths[:, 2], 2.0)
    posterior = special.softmax(np.log(CHANCES) + stats.norm.logpdf(readings[:, None], paths, 2).cumsum(0), 1)

    tracker = Tracker(
        states={"x": dw.Choice(starts, CHANCES)}, step=lambda x, u, p: [x.x + u.u], sensor_noise={"x": 2.0}
    )
    estimates = tracker.one(readings, actions)
    np.testing.assert_allclose(probs(estimates, "x"), posterior, atol=1e-5)
    np.testing.assert_allclose(moments(estimates, "x"), weighted_moments(posterior, paths), atol=1e-4)


def test_choices_and_a_continuous_unknown_agree_with_a_bank_of_kalman_filters():
    rng, gains, poles = np.random.default_rng(2), [0.5, 1.0, -1.0], [0.6, 0.9]
    tracker = Tracker(
        states={"x": dw.Normal(1, 0.5), "v": dw.Normal(0, 1), "apart": dw.Normal(0, 1)},
        params={"gain": dw.Choice(gains, CHANCES), "load": dw.Normal(0.2, 0.3), "pole": dw.Choice(poles)},
        step=lambda x, u, p: [x.x + 0.3 * x.v, p.pole * x.v + p.gain * u.u + p.load, p.pole * x.apart],
        process_noise={"x": 0.05, "v": 0.2, "apart": 0.3},
        sensors=lambda x, p: {"x": x.x, "apart": x.apart},
        sensor_noise={"x": 0.4, "apart": 0.2},
    )

    def matrices(gain, pole):
        f = np.array([[1, 0.3, 0, 0], [0, pole, 0, 1], [0, 0, pole, 0], [0, 0, 0, 1]])
        return {"f": f, "b": np.array([[0], [gain], [0], [0]]), "h": np.eye(4)[[0, 2]]}

    noises = {"process_sd": [0.05, 0.2, 0.3, 0.0], "sensor_sd": [0.4, 0.2]}
    prior = {"mean": [1, 0, 0, 0.2], "sd": [0.5, 1, 1, 0.3]}
    f, b, h = matrices(1.0, 0.6).values()
    truth, actions, readings = rng.normal(*prior.values()), rng.uniform(-1, 1, (20, 1)), []
    for action in actions:
        readings.append(np.where(rng.random(2) < 0.2, np.nan, rng.normal(h @ truth, noises["sensor_sd"])))
        truth = rng.normal(f @ truth + b @ action, noises["process_sd"])

    bank = [
        kalman(**matrices(*picks), **noises, **prior, readings=readings, actions=actions)
        for picks in itertools.product(gains, poles)
    ]
    means, variances, evidence = (np.stack(parts, axis=-1) for parts in zip(*bank, strict=True))
    weights = special.softmax(evidence + np.log(np.repeat(CHANCES, 2)), axis=1)

    estimates = tracker.one(readings, actions)
    np.testing.assert_allclose(probs(estimates, "gain"), weights.reshape(-1, 3, 2).sum(axis=2), atol=1e-6)
    np.testing.assert_allclose(probs(estimates, "pole"), weights.reshape(-1, 3, 2).sum(axis=1), atol=1e-6)
    for i, name in enumerate(["x", "v", "apart", "load"]):
        expected = weighted_moments(weights, means[:, i], variances[:, i])
        np.testing.assert_allclose(moments(estimates, name), expected, atol=1e-6)


# Unknowns whose priors are not Gaussian

skewed = pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (dw.Uniform(0.5, 3.0), stats.uniform(0.5, 2.5)),
        (dw.LogNormal(1.5, 0.5), stats.lognorm(0.5, scale=1.5)),
    ],
    ids=["Uniform", "LogNormal"],
)


def gain_episodes(prior, reference, noise):
    """Estimates of g in x' = 0.8 x + g u + noise, where x is read exactly, and what they were made from."""
    rng = np.random.default_rng(0)
    gains, actions = reference.ppf((np.arange(100) + 0.5) / 100), rng.uniform(-1, 1, (30, 100))
    states = [np.zeros(100)]
    for action in actions[:-1]:
        states.append(rng.normal(0.8 * states[-1] + gains * action, noise))
    tracker = Tracker(
        states={"x": 0.0},
        params={"g": prior},
        step=lambda x, u, p: [0.8 * x.x + p.g * u.u],
        process_noise={"x": noise},
    )
    states = np.array(states)
    estimates = tracker.many(states[:, None], actions[:, None], range(30))
    return np.array([moments(row, "g") for row in estimates]), gains, states, actions


@skewed
def test_a_skewed_unknown_stays_near_the_posterior_on_a_grid(prior, reference):
    found, _, states, actions = gain_episodes(prior, reference, noise=0.5)
    np.testing.assert_allclose(found[0].T, [[reference.mean(), reference.std()]] * 100, rtol=1e-6)

    grid = reference.ppf((np.arange(4000) + 0.5) / 4000)
    misses = (states[1:] - 0.8 * states[:-1])[..., None] - grid * actions[:-1, :, None]
    mean, sd = weighted_moments(special.softmax(-((misses / 0.5) ** 2).cumsum(axis=0) / 2, axis=-1), grid)
    apart, ratio = (found[1:, 0] - mean) / sd, found[1:, 1] / sd
    # A Gaussian filter only approximates this posterior.
    assert np.sqrt(np.mean(apart**2)) < 0.35
    assert np.median(ratio) == pytest.approx(1, abs=0.1)
    assert np.mean((ratio > 2 / 3) & (ratio < 3 / 2)) > 0.95


@skewed
def test_without_noise_a_skewed_unknown_closes_in_on_the_truth(prior, reference):
    found, gains, _, _ = gain_episodes(prior, reference, noise=0.0)
    errors = found[:, 0] - gains
    # The exact posterior is a point.
    assert abs(errors[10:]).max() < 0.01 * reference.std()
    assert found[10:, 1].max() < 0.01 * reference.std()
    assert np.mean(abs(errors) < 3 * found[:, 1]) > 0.95


# Calibration

EPISODES, TIMES = 600, (1, 5, 15, 29)


def assert_calibrated(tracker, start, move, read, *, angles=()):
    """Normalised errors need mean 0, spread 1 and a normal's coverage. `start` has the truth by name."""
    rng = np.random.default_rng(1)
    actions, truths, readings = rng.uniform(-1, 1, (max(TIMES) + 1, 1, EPISODES)), [start], []
    for action in actions:
        readings.append(read(rng, **truths[-1]))
        truths.append(truths[-1] | move(rng, action[0], **truths[-1]))
    for t, estimates in zip(TIMES, tracker.many(np.array(readings), actions, TIMES), strict=True):
        for name, truth in truths[t].items():
            mean, sd = moments(estimates, name)
            errors = (wrapped(mean - truth) if name in angles else mean - truth) / sd
            where = f"{name} at decision {t}"
            assert abs(errors.mean()) < 0.2, where
            assert 0.8 < np.sqrt(np.mean(errors**2)) < 1.2, where
            assert np.mean(abs(errors) < 1.96) > 0.9, where


def draws(**references):
    rng = np.random.default_rng(0)
    return {name: reference.rvs(EPISODES, random_state=rng) for name, reference in references.items()}


def test_an_uncertain_gain_times_a_hidden_state_is_calibrated():
    tracker = Tracker(
        states={"x": dw.Normal(0, 0.3), "v": dw.Normal(0, 1)},
        params={"g": dw.Normal(1, 0.3)},
        step=lambda x, u, p: [0.7 * x.x + p.g * x.v, 0.8 * x.v + u.u],
        process_noise={"x": 0.1, "v": 0.1},
        sensors=lambda x, p: {"x": x.x},
        sensor_noise={"x": 0.3},
    )
    assert_calibrated(
        tracker,
        draws(x=stats.norm(0, 0.3), v=stats.norm(0, 1), g=stats.norm(1, 0.3)),
        lambda rng, u, x, v, g: {"x": rng.normal(0.7 * x + g * v, 0.1), "v": rng.normal(0.8 * v + u, 0.1)},
        lambda rng, x, v, g: [rng.normal(x, 0.3)],
    )


def test_noise_that_depends_on_an_exactly_read_state_gives_the_conjugate_posterior():
    rng = np.random.default_rng(0)
    position = rng.uniform(0, 4, 15)
    noise = 0.2 + 2 * (position - 3) ** 2
    hints = rng.normal(1.5, noise)
    tracker = Tracker(
        states={"x": dw.Normal(2, 1)},
        params={"goal": dw.Normal(0, 2)},
        step=lambda x, u, p: [x.x + u.u],
        process_noise={"x": 1.0},
        sensors=lambda x, p: {"hint": p.goal, "x": x.x},
        sensor_noise=lambda x, p: {"hint": 0.2 + 2 * (x.x - 3) ** 2},
    )
    precision = 1 / 4 + np.cumsum(noise**-2)
    expected = np.cumsum(hints / noise**2) / precision, precision**-0.5
    found = moments(tracker.one(np.column_stack([hints, position]), np.zeros(15)), "goal")
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_noise_that_depends_on_a_hidden_state_is_calibrated():
    tracker = Tracker(
        states={"x": dw.Normal(0, 1)},
        step=lambda x, u, p: [0.9 * x.x + u.u],
        process_noise={"x": 0.3},
        sensor_noise=lambda x, p: {"x": 0.2 + 0.2 * x.x**2},
    )
    assert_calibrated(
        tracker,
        draws(x=stats.norm(0, 1)),
        lambda rng, u, x: {"x": rng.normal(0.9 * x + u, 0.3)},
        lambda rng, x: [rng.normal(x, 0.2 + 0.2 * x**2)],
    )


def test_nonlinear_sensors_are_calibrated():
    tracker = Tracker(
        states={"x": dw.Normal(5, 0.7), "y": dw.Normal(2, 0.7)},
        step=lambda x, u, p: [0.9 * x.x + 0.5 + 0.3 * u.u, 0.9 * x.y],
        process_noise={"x": 0.2, "y": 0.2},
        sensors=lambda x, p: {"range": jnp.hypot(x.x, x.y), "bearing": jnp.arctan2(x.y, x.x)},
        sensor_noise={"range": 0.1, "bearing": 0.05},
    )
    assert_calibrated(
        tracker,
        draws(x=stats.norm(5, 0.7), y=stats.norm(2, 0.7)),
        lambda rng, u, x, y: {"x": rng.normal(0.9 * x + 0.5 + 0.3 * u, 0.2), "y": rng.normal(0.9 * y, 0.2)},
        lambda rng, x, y: [rng.normal(np.hypot(x, y), 0.1), rng.normal(np.arctan2(y, x), 0.05)],
    )


def test_a_pendulum_that_swings_across_the_seam_is_calibrated():
    tracker = Tracker(
        states={"angle": dw.Normal(3.1, 0.4), "rate": dw.Normal(0, 0.5)},
        params={"pull": dw.Uniform(0.5, 1.5)},
        step=lambda x, u, p: [x.angle + 0.3 * x.rate, 0.9 * x.rate + 0.3 * (p.pull * jnp.sin(x.angle) + u.u)],
        process_noise={"rate": 0.05},
        sensors=lambda x, p: {"angle": x.angle},
        sensor_noise={"angle": 0.1},
        angles=["angle"],
    )

    def move(rng, u, angle, rate, pull):
        faster = rng.normal(0.9 * rate + 0.3 * (pull * np.sin(angle) + u), 0.05)
        return {"angle": angle + 0.3 * rate, "rate": faster}

    assert_calibrated(
        tracker,
        draws(angle=stats.norm(3.1, 0.4), rate=stats.norm(0, 0.5), pull=stats.uniform(0.5, 1.0)),
        move,
        lambda rng, angle, rate, pull: [wrapped(rng.normal(angle, 0.1))],
        angles=["angle"],
    )


@pytest.mark.parametrize("speedometer", [lambda rate: rate, jnp.tanh], ids=["linear", "saturating"])
def test_an_angle_that_may_start_anywhere_is_where_an_exact_sensor_reads_it(speedometer):
    tracker = Tracker(
        states={"angle": dw.Uniform(-np.pi, np.pi), "rate": dw.Normal(0, 0.5)},
        step=lambda x, u, p: [x.angle + 0.1 * x.rate, x.rate + u.u],
        sensors=lambda x, p: {"angle": x.angle, "rate": speedometer(x.rate)},
        angles=["angle"],
    )
    angles = np.linspace(-3.1, 3.1, 9)
    (estimates,) = tracker.many(np.array([[angles, 0 * angles]]), np.zeros((1, 1, 9)), [0])
    np.testing.assert_allclose(moments(estimates, "angle"), [angles, 0 * angles], atol=1e-3)


# Units


def in_units(scale, shift):
    """Estimates for one record of a nonlinear plant whose every signal is scale * (signal + shift)."""

    def out(value):
        return scale * (value + shift)

    def back(value):
        return value / scale - shift

    def step(x, u, p):
        (position, rate), force = map(back, x), back(p.gain) * back(u.u) / back(p.mass)
        return [out(position + 0.3 * rate), out(0.9 * rate - 0.3 * jnp.sin(position) + 0.3 * force)]

    tracker = Tracker(
        states={"x": out(0.5), "v": dw.Normal(out(0.0), 0.5 * scale)},
        actions={"u": (out(-1.0), out(1.0))},
        params={"gain": dw.Uniform(out(0.5), out(1.5)), "mass": dw.Choice([out(1.0), out(1.5)])},
        step=step,
        process_noise={"v": 0.05 * scale},
        sensors=lambda x, p: {"x": x.x, "v": x.v},
        sensor_noise={"v": 0.2 * scale},
    )
    rng = np.random.default_rng(0)
    x, v, actions, readings = 0.5, 0.3, rng.uniform(-1, 1, 20), []
    for u in actions:
        readings.append([x, rng.normal(v, 0.2)])
        x, v = x + 0.3 * v, rng.normal(0.9 * v - 0.3 * np.sin(x) + 0.3 * 1.2 * u, 0.05)
    estimates = tracker.one(out(np.array(readings)), out(actions))
    found = (moments(estimates, name) for name in ("x", "v", "gain", "mass"))
    return [(back(mean), sd / scale) for mean, sd in found]


@pytest.fixture(scope="module")
def in_plain_units():
    return in_units(1.0, 0.0)


@pytest.mark.parametrize(("scale", "shift"), [(1.0, 1e4), (1e-5, 0.0), (1e5, 1e4)])
def test_units_do_not_matter(in_plain_units, scale, shift):
    np.testing.assert_allclose(in_units(scale, shift), in_plain_units, atol=1e-6)


# Unknowns that change, and actions that come late


def test_a_drifting_load_behind_a_dead_time_agrees_with_kalman():
    rng = np.random.default_rng(0)
    tracker = Tracker(
        states={"x": dw.Normal(0.0, 1.0)},
        actions={"u": dw.Action(-1.0, 1.0, start=0.5, delay=3)},
        params={"load": dw.Normal(1.0, 2.0, drift=0.2)},
        step=lambda x, u, p: 0.9 * x.x + u.u + p.load,
        sensor_noise={"x": 0.3},
    )
    readings, actions = rng.normal(size=(30, 1)), rng.uniform(-1, 1, (30, 1))
    means, variances, _ = kalman(
        f=[[0.9, 1.0], [0.0, 1.0]],
        b=[[1.0], [0.0]],
        h=[[1.0, 0.0]],
        process_sd=[0.0, 0.2],
        sensor_sd=[0.3],
        mean=[0.0, 1.0],
        sd=[1.0, 2.0],
        readings=readings,
        actions=np.vstack([np.full((3, 1), 0.5), actions[:-3]]),
    )
    found = moments(tracker.one(readings, actions), "load")
    np.testing.assert_allclose(found, [means[:, 1], np.sqrt(variances[:, 1])], atol=1e-4)


def test_a_switching_choice_agrees_with_the_forward_algorithm():
    rng, levels, prior = np.random.default_rng(0), np.array([0.0, 1.0, 3.0]), np.array([0.5, 0.3, 0.2])
    tracker = Tracker(
        states={"x": 0.0},
        params={"mode": dw.Choice(levels, prior, switch=0.02)},
        step=lambda x, u, p: x.x,
        sensors=lambda x, p: {"y": p.mode},
        sensor_noise={"y": 0.5},
    )
    readings, belief, expected = np.repeat([0.0, 3.0, 1.0], 20) + 0.5 * rng.normal(size=60), prior, []
    for reading in readings:
        belief = belief * stats.norm.pdf(reading, levels, 0.5)
        expected.append(belief / belief.sum())
        belief = 0.98 * expected[-1] + 0.02 * prior
    np.testing.assert_allclose(probs(tracker.one(readings, np.zeros(60)), "mode"), expected, atol=1e-6)


def test_the_point_filter_agrees_with_the_full_one_where_every_state_is_read():
    plant = dw.Plant(
        states={"y": dw.Normal(0.0, 1.0), "z": 0.5},
        actions={"u": (-1.0, 1.0)},
        params={"gain": dw.Choice([0.8, 1.0, 1.3], [0.5, 0.3, 0.2])},
        step=lambda x, u, p: {"y": jnp.sin(x.y) + p.gain * u.u, "z": 0.5 * x.z + x.y},
        process_noise={"y": 0.3, "z": 0.1},
        cost=lambda x, u, p: x.z**2,
        horizon=10,
    )
    model, rng = Model(plant), np.random.default_rng(0)
    findings = survey(Prober(model))
    actions, readings = rng.uniform(-1, 1, (6, 1, 8)), [np.stack([rng.normal(size=8), np.full(8, 0.5)])]
    for (u,) in actions:
        y, z = readings[-1]
        readings.append(np.stack([np.sin(y) + u, 0.5 * z + y]) + rng.normal(0, [[0.3], [0.1]], (2, 8)))

    def final(bank):
        def decide(belief, row):
            return bank.correct(bank.predict(belief, row[0]), row[1]), None

        prior = Belief(*(jnp.repeat(part[..., None], 8, axis=-1) for part in bank.prior))
        return jax.lax.scan(decide, bank.correct(prior, readings[0]), (actions, np.array(readings[1:])))[0]

    quick = training_filter(model, findings)
    assert isinstance(quick, PointFilter)
    point, full = Compiled(lambda: (final(quick), final(Filter(model, findings))))()
    np.testing.assert_allclose(point.mean, full.mean, atol=1e-6)
    np.testing.assert_allclose(point.log_weight, full.log_weight, atol=1e-3)
    assert np.ptp(point.log_weight) > 1


def test_where_the_model_is_right_the_watchful_filter_stays_with_kalman():
    f, b, h = np.array([[0.9, 0.2, 0], [-0.2, 0.8, 0.3], [0, 0, 1]]), np.array([[0], [1], [0]]), np.eye(2, 3)
    noises = {"process_sd": [0.1, 0.05, 0.0], "sensor_sd": [0.2, 0.5]}
    model = Model(
        dw.Plant(
            states=dict.fromkeys("xv", dw.Normal(0.0, 1.0)),
            actions={"u": (-1.0, 1.0)},
            params={"load": dw.Normal(0.0, 1.0)},
            step=lambda x, u, p: f[:2] @ jnp.array([*x, p.load]) + b[:2, 0] * u.u,
            process_noise=dict(zip("xv", noises["process_sd"], strict=False)),
            sensor_noise=dict(zip("xv", noises["sensor_sd"], strict=True)),
            cost=lambda x, u, p: x.x**2,
            horizon=50,
        )
    )
    bank, rng, episodes = WatchfulFilter(model, survey(Prober(model))), np.random.default_rng(0), 8
    truth, actions, readings = rng.normal(size=(3, episodes)), rng.uniform(-1, 1, (500, 1, episodes)), []
    for action in actions:
        readings.append(rng.normal(h @ truth, np.c_[noises["sensor_sd"]]))
        truth = rng.normal(f @ truth + b @ action, np.c_[noises["process_sd"]])

    def decide(carry, row):
        belief, watch = bank.attend(*carry, row[0])
        return (bank.foresee(belief, watch, row[1]), watch), bank.reported(belief)

    start = jax.tree.map(lambda part: np.repeat(part[..., None], episodes, axis=-1), (bank.prior, bank.calm))
    beliefs = Compiled(lambda: jax.lax.scan(decide, start, (np.array(readings), actions))[1])()
    for episode in range(episodes):
        record = {"readings": np.array(readings)[..., episode], "actions": actions[..., episode]}
        means, variances, _ = kalman(f=f, b=b, h=h, mean=np.zeros(3), sd=np.ones(3), **noises, **record)
        found = belief_moments(bank, Belief(*(np.moveaxis(part[..., episode], 0, -1) for part in beliefs)))
        for name, mean, sd in zip(["x", "v", "load"], means.T, np.sqrt(variances.T), strict=True):
            assert abs((found[name] - np.array([mean, sd])) / sd).max() < 0.1
