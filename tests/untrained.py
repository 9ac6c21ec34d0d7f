"""Controllers with random weights, for tests that need one but not a good one."""

import numpy as np

import dualwire as dw
from dualwire._agent import Agent
from dualwire._encoder import Ports
from dualwire._methods.critic.q import CriticQ
from dualwire._methods.critic.trainer import Trainer
from dualwire._model import Model
from dualwire._observer import Observer
from dualwire._prober import Prober
from dualwire._survey import survey
from dualwire._training import Training
from dualwire._window import Window


def on_plant(plant):
    model = Model(plant)
    return _controller(Observer(model, survey(Prober(model))))


def on_window(depth=1):
    """It fits the lag."""
    return _controller(Window(Ports(("x",), (), ("u",), (-2.0,), (2.0,), 20, False), depth, [[-1.0], [1.0]]))


def _controller(encoder):
    q, rng = CriticQ(encoder.view, supported=False), np.random.default_rng(0)
    learned = Trainer(q, 1, {}, {}, rng).learned | {"least": np.zeros(())}
    learned["wires 2"] = 0.1 * rng.standard_normal(learned["wires 2"].shape, np.float32)
    training = Training(1.0, 0.1, 0.0, {"high": 0.01}, "wires", 100, 1.0, [[100, 1.0, 0.1]])
    return dw.Controller(Agent(encoder, q), learned, training)
