"""The baselines against closed forms, and what a comparison says about them."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import linalg

import dualwire as dw
from dualwire import _baselines, _cache
from dualwire._judging.comparison import Comparison

EPISODES = 400


@pytest.fixture(scope="module")
def sought(beacon):
    return dw.compare(beacon, beacon.plant, EPISODES, progress=False)


def test_the_beacons_baselines_are_what_their_names_say(sought):
    goal = sought["controller"].params["goal"]
    value = linalg.solve_discrete_are(1, 1, 1, 0.1).item()
    gain = value / (0.1 + value)

    def cost(aim):
        position, total = 0 * goal, 0.0
        for t in range(50):
            move = np.clip(gain * (aim(t, position) - position), -1, 1)
            total, position = total + (position - goal) ** 2 + 0.1 * move**2, position + move
        return total.mean()

    # The same normal draws blur the hints, wherever they are read.
    seen = sought["fixed"].trajectories.readings
    normals = (seen["hint"] - goal[:, None]) / (0.2 + 2 * (seen["position"] - 3) ** 2)
    evidence = np.stack([0 * goal, 0 * goal + 1 / 4])

    def estimate(t, position):
        sd = 0.2 + 2 * (position - 3) ** 2
        evidence[:] += np.stack([goal + sd * normals[:, t], 1 + 0 * goal]) / sd**2
        return evidence[0] / evidence[1]

    assert sought["fixed"].cost == pytest.approx(cost(lambda *_: 0.0), rel=0.005)
    assert sought["lqg"].cost == pytest.approx(cost(lambda *_: 0.0), rel=1e-6)
    assert sought["adaptive"].cost == pytest.approx(cost(estimate), rel=0.05)
    assert sought["oracle"].cost == pytest.approx(cost(lambda *_: goal), rel=0.05)


def test_the_controller_meets_the_draws_of_evaluate_and_so_do_the_baselines(beacon, sought):
    alone = dw.evaluate(beacon, beacon.plant, EPISODES)
    np.testing.assert_array_equal(sought["controller"].costs, alone.costs)
    for found in sought.values():
        np.testing.assert_array_equal(found.params["goal"], alone.params["goal"])


def test_a_gap_has_the_error_of_the_paired_differences(sought):
    differences = sought["fixed"].costs - sought["adaptive"].costs
    gap = sought.gap("fixed", "adaptive")
    assert gap == pytest.approx((differences.mean(), differences.std(ddof=1) / EPISODES**0.5))
    assert gap.stderr < np.hypot(sought["fixed"].stderr, sought["adaptive"].stderr)


def test_the_findings_are_in_plain_words(sought):
    adapting, probing, ignorance = sought.findings
    assert adapting.startswith("Adapting gains")
    assert probing.startswith("Probing gains")
    assert ignorance.startswith("Not knowing still costs")
    assert all(text in repr(sought) for text in (*sought, probing, sought.verdict.headline))
    with pytest.raises(dw.UnknownName, match="oracle"):
        sought["oracel"]


def test_weak_baselines_are_not_taken_for_a_gain_from_probing(sought):
    results = {**sought, "oracle": sought["adaptive"]}
    weak = Comparison(results, sought.plant, sought._training, least=0.0, trained_on=None)
    assert "beats even the oracle" in weak.findings[1]


def test_a_constant_in_the_cost_does_not_hide_a_weak_oracle():
    costs = {"controller": 1001.0, "fixed": 1003.0, "adaptive": 1003.0, "oracle": 1002.0}
    results = {
        name: dw.Evaluation(cost, 0.0, 0.0, {}, 2, np.full(2, cost), {}, None) for name, cost in costs.items()
    }
    weak = Comparison(results, dw.gallery.car(), None, least=1000.0, trained_on=None)
    assert "beats even the oracle" in weak.findings[1]


def judged(sought, controller=None, plant=None, **training):
    """The verdict with other figures for the controller, the plant or the training."""
    results = {**sought, "controller": dataclasses.replace(sought["controller"], **controller or {})}
    record = dataclasses.replace(sought._training, **{"effort": 1.0, "curve": []} | training)
    return Comparison(results, plant or sought.plant, record, least=0.0, trained_on=None).verdict


def test_each_kind_of_fault_reaches_the_verdict(sought):
    assert (judged(sought).level, len(judged(sought).reasons)) == ("good", 1)
    falling = [[0, 200.0, 1.0], [sought._training.steps / 2, 90.0, 1.0], [sought._training.steps, 45.0, 1.0]]
    behind = 1.05 * sought["adaptive"].costs
    spoiled = np.where(np.arange(EPISODES) < 3, 1e7, sought["controller"].costs)
    for verdict, level, reason in [
        (judged(sought, {"cost": np.nan}), "poor", "runs away"),
        (judged(sought, {"failure_rate": 0.002}), "doubtful", "limits in 0.2% of episodes"),
        (judged(sought, {"failure_rate": 0.2}), "poor", "limits in 20% of episodes"),
        (judged(sought, {"violations": {"hot": 0.015}}), "doubtful", "'hot' on 1.5%"),
        (judged(sought, {"violations": {"hot": 0.05}}), "poor", "'hot' on 5%"),
        (judged(sought, {"costs": behind, "cost": behind.mean()}), "doubtful", "adaptive baseline only"),
        (judged(sought, {"costs": spoiled, "cost": spoiled.mean()}), "doubtful", "rare but very costly"),
        (judged(sought, faults=["the cost runs away in 1% of episodes"]), "poor", "runs away in 1%"),
        (judged(sought, faults=["5% of episodes leave the limits"]), "doubtful", "5% of episodes leave"),
        (judged(sought, curve=falling), "doubtful", "still falling"),
        (judged(sought, effort=0.3), "doubtful", "30% of the default effort"),
    ]:
        assert (verdict.level, reason in str(verdict)) == (level, True), verdict


def made_up(broken=(), curve=(), effort=1.0, **costs):
    """A comparison of 1,000 episodes with these costs, in which the `broken` ones break a constraint."""
    results = {}
    for name, cost in (
        {"controller": 100.0, "fixed": 200.0, "adaptive": 150.0, "oracle": 90.0} | costs
    ).items():
        each, violations = np.full(1000, cost), {"hot": 0.0886 * (name in broken)}
        results[name] = dw.Evaluation(each.mean(), 0.0, 0.0, violations, 1000, each, {}, None)
    plant = SimpleNamespace(params={"gain": dw.Normal(0, 1)}, risk=0.01, limits={}, constraints=True)
    training = dw.Training(0.0, 0.0, 0.0, {}, "wires", 100, effort, [[*trial, 0.0] for trial in curve])
    return Comparison(results, plant, training, least=0.0, trained_on=None)


@pytest.mark.parametrize(
    ("costs", "level"),
    [
        ([9541, 11238, 20609, 19212, 18457], "good"),
        ([9541, 11238, 25000, 19212, 18457], "doubtful"),
        ([30000, 25000, 19000, 12000, 18457], "good"),
    ],
)
def test_only_a_fall_to_the_last_trial_is_a_sign_of_too_little_training(costs, level):
    assert made_up(curve=zip([0, 8, 67, 85, 100], costs, strict=True)).verdict.level == level


def test_undertraining_is_named_once():
    verdict = str(made_up(adaptive=80.0, effort=0.3).verdict)
    assert (verdict.count("undertrained"), "It had 30% of the default effort." in verdict) == (1, True)


@pytest.mark.parametrize(
    ("adaptive", "broken", "amount", "rival"),
    [
        (150.0, [], 10, "controller"),
        (92.0, [], 2, "adaptive baseline"),
        (92.0, ["adaptive"], 10, "controller"),
        (150.0, ["controller"], 60, "adaptive baseline"),
        (np.nan, [], 10, "controller"),
    ],
)
def test_not_knowing_is_priced_from_the_best_that_does_not_know(adaptive, broken, amount, rival):
    finding = made_up(broken, adaptive=adaptive).findings[2]
    assert finding.startswith(f"Not knowing still costs {amount} ")
    assert finding.endswith(f"less than the {rival}.")


def test_a_cheap_baseline_that_breaks_a_constraint_is_explained():
    comparison = made_up(["lqg", "fixed"], lqg=50.0)
    (finding,) = comparison.findings[3:]
    assert finding.startswith("The LQG baseline pays 50")
    assert "does not count: it breaks 'hot' on 8.9% of decisions" in finding
    assert comparison.verdict.level == "good"


def test_a_rare_and_vast_cost_is_told_unless_the_oracle_explains_it():
    def verdict(*oracle):
        own, told = (np.where(np.arange(1000) == 894, *costs) for costs in ((18460.0, 722.0), oracle))
        return made_up(controller=own, oracle=told, fixed=2 * own, adaptive=own).verdict

    told = verdict(398.0, 646.0)
    assert told.level == "good"
    assert "18460 in episode 894, against its mean of 739.7 and the oracle's 398" in told.reasons[1]
    hard_draw, far_ahead = verdict(9000.0, 646.0), verdict(900.0, 50.0)
    assert len(hard_draw.reasons) == len(far_ahead.reasons) == 1


def test_an_undertrained_controller_is_called_so(beacon):
    rough = dw.train(beacon.plant, steps=4096, progress=False)
    verdict = dw.compare(rough, beacon.plant, EPISODES, progress=False).verdict
    assert verdict.level != "good"
    assert "undertrained" in verdict.reasons[0]


def test_baselines_come_back_from_the_cache_folder(beacon, sought, monkeypatch):
    monkeypatch.setattr(_cache, "_recent", {})
    monkeypatch.setattr(_baselines, "_train", lambda *_: pytest.fail("The baselines were trained again."))
    again = dw.compare(beacon, dw.gallery.beacon(), EPISODES, progress=False)
    for name in sought:
        np.testing.assert_array_equal(again[name].costs, sought[name].costs)


def test_the_cache_tells_plants_apart_and_replaces_a_damaged_file(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALWIRE_CACHE", str(tmp_path))
    made = []

    def kept(plant):
        def make():
            made.append(plant)
            return {"number": np.array([len(made)])}, {}

        monkeypatch.setattr(_cache, "_recent", {})
        return _cache.kept(plant, make, lambda arrays, _: arrays["number"].item())

    plant = dw.gallery.beacon()
    assert kept(plant) == 1
    (file,) = tmp_path.iterdir()
    assert kept(plant.replace(cost=lambda x, u, p: x.position**2)) == 2
    assert kept(dw.gallery.beacon()) == 1
    file.write_bytes(file.read_bytes()[:-3])
    assert [kept(plant), kept(plant)] == [3, 3]
