"""Controllers with random weights, for tests that need one but not a good one."""

import numpy as np

import dualwire as dw
from dualwire._agent.agent import Agent
from dualwire._agent.encoder import Ports
from dualwire._agent.window import Window
from dualwire._learner.network import WIRES, Network, Scales
from dualwire._learner.network_q import NetworkQ, pack
from dualwire._methods.cases_q import CaseQ
from dualwire._methods.critic.q import CriticQ
from dualwire._methods.critic.trainer import Trainer
from dualwire._trials.world import study


def lively(learned):
    """With random weights added, so that every layer and every wire takes part."""
    rng = np.random.default_rng(0)
    return {
        name: array + np.float32(0.05 * rng.standard_normal(array.shape)) if "wires" in name else array
        for name, array in sorted(learned.items())
    }


def on_plant(plant):
    """A controller with the real filter and a random network."""
    world, actions = study(plant), len(plant.actions)
    network, ones = Network(world.features, list(range(world.features.count))), np.ones(world.features.count)
    low, high = world.view.low, world.view.high
    law = np.zeros((len(ones), actions), np.float32), np.zeros((WIRES, actions), np.float32)
    scales = Scales(
        0 * ones, ones, (low + high) / 2, (high - low) / 2, *law, 1.0, np.float32(np.outer([-9, 9], ones))
    )
    learned = lively(pack(network.initial(np.random.default_rng(0)), scales, 0.0))
    return dw.Controller(world.agent(NetworkQ(network)), learned, dw.Training(0, 0, 0, {}, "wires", 0, 0, []))


def on_window():
    """It fits the lag, and learns without a model."""
    encoder, rng = _window(), np.random.default_rng(0)
    q = CriticQ(encoder.view, supported=False)
    learned = lively(Trainer(q, 1, {}, {}, rng).learned) | {"least": np.zeros(())}
    return dw.Controller(Agent(encoder, q), learned, _training("wires"))


def with_cases():
    encoder, rng = _window(), np.random.default_rng(0)
    learned = {"centre": np.zeros(3), "gain": np.ones(3), "least": np.zeros(())}
    learned |= {"points": rng.random((3, 7), np.float32), "values": rng.random((5, 7), np.float32)}
    return dw.Controller(Agent(encoder, CaseQ(encoder.view, None, 5, 0.1, 0.99)), learned, _training("cases"))


def _window():
    return Window(Ports(("x",), (), ("u",), (-2.0,), (2.0,), 20, False), 1, [[-1.0], [1.0]])


def _training(method):
    return dw.Training(1.0, 0.1, 0.0, {"high": 0.01}, method, 100, 1.0, [[100, 1.0, 0.1]])
