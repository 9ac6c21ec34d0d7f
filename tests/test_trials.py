"""Training's compiled trials meet the same episodes as the simulator's own loop."""

import functools

import lag
import numpy as np
import untrained

import dualwire as dw
from dualwire._trials.trial import Trials
from dualwire._trials.world import study


def test_a_trial_makes_the_simulators_draws():
    plant = lag.declare(
        params={"gain": 0.5, "load": dw.Choice([-0.1, 0.1], switch=0.2)},
        process_noise={"x": 0.2},
        sensor_noise={"x": dw.Sensor(0.1, dropout=0.2)},
        constraints=lambda x, u, p: {"high": x.x - 0.5},
        limits={"x": (-1.2, 1.2)},
    )
    controller, simulator = untrained.on_plant(plant), study(plant).simulator
    agent, learned = controller._agent, controller._learned
    # The decisions span two stretches, and end within the second.
    trials, seed, decisions, seen = Trials(agent, simulator), 3, 13, []
    trial = trials(learned, seed, decisions)
    policy = functools.partial(agent.act, learned)
    simulator.run(policy, trials.episodes, seed, decisions, lambda _, now: seen.append(now))

    assert 0 < np.mean(trial.survived < decisions) < 1
    np.testing.assert_array_equal(trial.survived, sum(~now.failed for now in seen))
    np.testing.assert_allclose(trial.costs, [now.cost for now in seen], atol=1e-4)
    np.testing.assert_allclose(trial.constraints, [now.constraints for now in seen], atol=1e-4)
