"""Going on from a trained controller."""

import lag
import numpy as np
import pytest

import dualwire as dw
from dualwire._agent.q import Start
from dualwire._learner.learner import learn
from dualwire._trials.world import study


def declare(low=0.3, high=0.7):
    return lag.declare(params={"gain": dw.Uniform(low, high), "load": 0.0}, sensor_noise={"x": 0.02})


@pytest.fixture(scope="module")
def start():
    return dw.train(declare(), effort=0.08, progress=False)


def test_more_effort_begins_where_it_ended_and_leaves_it_as_it_was(start, tmp_path):
    start.save(tmp_path / "before")
    more = dw.train(declare(), start=start, effort=0.03, progress=False)
    assert dw.evaluate(more, declare()).cost <= 1.005 * dw.evaluate(start, declare()).cost
    start.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_network_is_carried_over_to_a_narrowed_prior(start):
    # With its actions doubled, the start is far from the linear law that a fresh training begins with.
    odd = start._learned | {"scale of action_spread": 2 * start._learned["scale of action_spread"]}
    world = study(declare(0.55, 0.65))
    first = next(learn(world, np.random.default_rng(0), 0.01, None, Start(start._agent, odd)))
    x = np.linspace(-0.6, 0.6, 4)[:, None]
    carried = world.agent(first.q).act(first.learned, x, None)[0]
    assert carried == pytest.approx(start._agent.act(odd, x, None)[0], abs=0.15)
    assert abs(carried - -lag.GAIN * x).max() > 0.3


def test_live_experience_mends_what_the_model_left_out_through_its_filter(start, tmp_path):
    class Dear(lag.Lag):
        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward - 5 * float(action[0]) ** 2, *rest

    env = lag.gymnasium.make(lag.gymnasium.envs.registration.EnvSpec("Dear", Dear, max_episode_steps=20))
    dw.train(env, start=start, steps=4000, progress=False).save(tmp_path / "live")
    live = dw.load(tmp_path / "live", declare())
    assert dw.evaluate(live, env).cost < 0.8 * dw.evaluate(start, env).cost
    for reading, applied in ((0.8, None), (1.12, [0.8])):
        live.step([reading], applied)
    assert live.belief["gain"].mean == pytest.approx(0.5, abs=0.03)
    with pytest.raises(dw.InvalidValue, match="learned without a model"):
        dw.train(declare(), start=live, progress=False)


@pytest.mark.filterwarnings("ignore::dualwire.TrainingWarning")
def test_live_experience_keeps_the_constraints():
    plant = lag.declare(constraints=lambda x, u, p: {"gentle": u.u**2 - 0.04})
    before = dw.train(plant, effort=0.05, progress=False)
    after = dw.train(dw.to_gym(plant), start=before, steps=3000, progress=False)
    old, new = (dw.evaluate(each, plant).violations["gentle"] for each in (before, after))
    assert new <= max(old, 2 * plant.risk)


def test_a_log_that_tried_something_else_does_not_spoil_it(start):
    log = lag.log(lambda x, rng: rng.normal(0.1 * x, 0.02), episodes=30)
    with pytest.warns(dw.TrainingWarning, match="log covers only"):
        after = dw.train(log, start=start, effort=0.3, progress=False)
    assert lag.excess(after) < 1.02 * lag.excess(start)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (lambda: dw.gallery.car(), {}, r"readings of start are \['x'\]"),
        (lambda: "Pendulum-v1", {}, "has 1 readings .* environment has 3"),
        (declare, {"method": "cases"}, "cannot go on by 'cases'"),
        (lag.env, {"window": 2}, "keeps its own filter"),
        (declare, {"start": "saved.safetensors"}, "start must be what dw.train or dw.load gives"),
    ],
)
def test_mistakes_are_explained(start, source, options, message):
    with pytest.raises(dw.DualwireError, match=message):
        dw.train(source(), progress=False, **{"start": start} | options)
