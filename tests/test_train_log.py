"""Training from logged decisions."""

import json

import lag
import numpy as np
import pytest
from typer.testing import CliRunner

import dualwire as dw
from dualwire._sources.logged import Logged
from dualwire.cli import app


def test_random_actions_are_enough_to_come_near_lqr():
    controller = dw.train(lag.log(lag.at_random), progress=False)
    assert lag.excess(controller) < 1.15
    assert controller.training.coverage > 0.95
    assert dw.evaluate(controller, lag.declare()).cost == pytest.approx(lag.VALUE / 3, rel=0.15)


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_it_stays_near_a_narrow_log_and_is_no_worse(noise):
    controller = dw.train(lag.log(lambda x, rng: rng.normal(-0.2 * x, noise)), progress=False)
    x = np.linspace(-0.8, 0.8, 9)
    assert controller.predict(x[:, None])[0].ravel() == pytest.approx(-0.2 * x, abs=0.02 + 2.5 * noise)
    logged = (1 + lag.EFFORT * 0.2**2) / (1 - (lag.POLE - 0.1) ** 2) / lag.VALUE
    assert lag.excess(controller) < (0.9 if noise else 1.01) * logged


def test_failing_does_not_pay():
    table = lag.frame(lag.at_random).reset_index(drop=True)
    table["cost"] = (table.x - 0.9) ** 2 + 0.5 * table.u**2 + 1
    table["failed"] = abs(lag.POLE * table.x + 0.5 * table.u) > 1.2
    table = table[abs(table.x) <= 1.2]
    controller = dw.train(dw.read_log(table, ["x"], {"u": (-2, 2)}, "cost", "run", "failed"), progress=False)
    assert dw.evaluate(controller, lag.declare(limits={"x": (-1.2, 1.2)})).failure_rate == 0


def test_a_log_with_the_newest_row_first_is_refused():
    table = lag.frame(lag.at_random, episodes=1).assign(Time=range(lag.HORIZON))[::-1]
    with pytest.raises(dw.InvalidValue, match="Time runs backwards"):
        dw.read_log(table, ["x"], {"u": (-2, 2)}, "cost")
    with pytest.raises(dw.InvalidValue, match="Time runs backwards"):
        dw.identify(lag.declare(params={"gain": dw.Uniform(0.1, 1), "load": 0}), table)


def test_a_method_that_leaves_the_log_is_told_so():
    log = lag.log(lambda x, rng: 1.5 + 0 * x, episodes=20)
    with pytest.warns(dw.TrainingWarning, match="log covers only"):
        dw.train(log, method="cases", steps=400, progress=False)


def test_no_transition_crosses_from_one_episode_to_the_next():
    table = lag.frame(lag.at_random, episodes=10).assign(failed=False).reset_index(drop=True)
    table.loc[lag.HORIZON - 1, "failed"] = True
    source = Logged(dw.read_log(table, ["x"], {"u": (-2, 2)}, "cost", "run", "failed"), None, None, 1)
    now, action, cost, after, terminal, _ = source.transitions(source.view)
    going = np.isfinite(cost) & ~terminal
    assert (going.sum(), np.isfinite(cost[terminal]).sum()) == (10 * (lag.HORIZON - 1), 1)
    np.testing.assert_allclose(after[going, 0], (lag.POLE * now[:, 0] + 0.5 * action[:, 0])[going])
    np.testing.assert_allclose(after[going, 2], action[going, 0])
    assert not now[:: lag.HORIZON, 1:].any()


def test_the_command_trains_from_a_file(tmp_path):
    lag.frame(lag.at_random, episodes=10).to_csv(tmp_path / "run.csv", index=False)
    command = [
        "train",
        str(tmp_path / "run.csv"),
        "-o",
        str(tmp_path / "saved"),
        "--effort",
        "0.02",
        "--json",
    ]
    refused = CliRunner().invoke(app, command)
    assert (refused.exit_code, "--action COLUMN=LOW:HIGH" in refused.stderr) == (2, True)
    columns = ["--reading", "x", "--action", "u=-2:2", "--cost", "cost", "--episode", "run"]
    shown = json.loads(CliRunner().invoke(app, command + columns).stdout)
    assert (shown["steps"], shown["cost"]) == (200, None)
    assert shown["coverage"] == dw.load(tmp_path / "saved").training.coverage


def test_a_log_that_is_too_short_is_refused():
    with pytest.raises(dw.InvalidValue, match="at least 100 decisions .* has 38"):
        dw.train(lag.log(lag.at_random, episodes=2), progress=False)
