"""Controllers that a release saved still open, and act as they did. Never change the files in saved/.

To add a release's own, run this file as a script.
"""

import json
import warnings
from importlib.metadata import version
from pathlib import Path

import lag
import numpy as np
import pytest

import dualwire as dw
from dualwire._methods import METHODS

FOLDER = Path(__file__).with_name("saved")
READINGS = [0.8, 0.5, np.nan, 0.3, -0.2, -0.4, 3.0, 0.1]
BUDGETS = {"wires": {"effort": 0.1}, "memory-wires": {"steps": 1024}, "cases": {"steps": 1024}}


def plant():
    """It has a part of each kind that a file depends on."""
    return dw.Plant(
        states={"x": dw.Uniform(-1.0, 1.0)},
        actions={"u": dw.Action(-2.0, 2.0, max_change=1.5)},
        params={"gain": dw.Choice([0.4, 0.8]), "load": dw.Normal(0.0, 0.1)},
        setpoints={"target": dw.Uniform(-0.5, 0.5)},
        step=lambda x, u, p: 0.9 * x.x + p.gain * u.u + p.load,
        sensor_noise={"x": 0.05},
        cost=lambda x, u, p: (x.x - p.target) ** 2 + 0.5 * u.u**2,
        horizon=20,
    )


def conduct(path):
    """Each action, its cost to go, and what the controller then believes."""
    modelled = path.stem.endswith("plant")
    controller, found = dw.load(path, plant() if modelled else None), []
    for reading in READINGS:
        action = controller.step([reading, 0.2] if modelled else [reading])
        believed = [each.mean for each in controller.belief.values()] if modelled else []
        found.append([*action.tolist(), controller.q(action), *believed])
    return found


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.safetensors")), ids=lambda p: f"{p.parent.name} {p.stem}"
)
def test_it_opens_and_acts_the_same(path):
    wanted = np.array(json.loads(path.with_suffix(".json").read_text()))
    assert np.ptp(wanted[:, 0]) > 0
    np.testing.assert_allclose(conduct(path), wanted, rtol=1e-3, atol=1e-4)


def test_every_method_has_a_file():
    assert {path.stem.removesuffix("-plant") for path in FOLDER.glob("*/*-plant.safetensors")} == set(METHODS)


def save_all():
    folder = FOLDER / version("dualwire")
    folder.mkdir(exist_ok=True)
    sources = [*((method, "plant", plant()) for method in METHODS), ("wires", "log", lag.log(lag.at_random))]
    for method, kind, source in sources:
        path = folder / f"{method}-{kind}.safetensors"
        if not path.exists():
            budget = BUDGETS.get(method, {"steps": 8192})
            with warnings.catch_warnings(action="ignore"):
                dw.train(source, method=method, **budget).save(path)
            path.with_suffix(".json").write_text(json.dumps(conduct(path)) + "\n")


if __name__ == "__main__":
    save_all()
