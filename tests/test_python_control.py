"""Plants from python-control, and controllers in its loops."""

import control
import numpy as np
import pytest
import untrained

import dualwire as dw

MOTOR = control.ss(
    [[0.0, 1.0], [0.0, -0.5]],
    [[0.0, 0.0], [2.0, -1.0]],
    [[1.0, 0.0]],
    [[0.0, 0.25]],
    states=["angle", "speed"],
    inputs=["volts", "load"],
    outputs=["encoder"],
    name="motor",
)
SAMPLED = control.sample_system(MOTOR, 0.2)
TASK = {
    "actions": {"volts": (-1.0, 1.0)},
    "setpoints": {"load": dw.Uniform(-0.3, 0.3)},
    "states": {"angle": 1.0},
    "cost": lambda x, u, p: x.angle**2 + u.volts**2,
    "horizon": 20,
    "finite": True,
}


@pytest.fixture(scope="module")
def controller():
    return untrained.on_plant(dw.from_control(SAMPLED, **TASK))


def test_a_continuous_and_a_sampled_model_move_as_python_control_says():
    x, inputs = np.array([0.3, -0.7]), np.array([0.5, 0.2])
    p = np.array([inputs[1], 0.0, 0.0])
    smooth, sampled = dw.from_control(MOTOR, dt=0.2, **TASK), dw.from_control(SAMPLED, **TASK)
    assert smooth.equations.derivative(x, inputs[:1], p) == pytest.approx(MOTOR.dynamics(0, x, inputs))
    assert sampled.equations.jump(x, inputs[:1], p) == pytest.approx(SAMPLED.dynamics(0, x, inputs))
    assert sampled.equations.read(x, p) == pytest.approx(SAMPLED.output(0, x, inputs))
    assert (sampled.dt, sampled.readings) == (0.2, ("encoder",))
    assert dict(sampled.states) == {"angle": 1.0, "speed": 0.0}


def test_in_a_loop_it_acts_as_step_does_and_starts_from_the_prior(controller):
    system = dw.to_control(controller)
    loop = control.interconnect([SAMPLED, system], inputs=["load"], outputs=["encoder", "volts"])
    load = np.where(np.arange(20) < 10, 0.0, 0.2)
    start = np.concatenate([[1.0], np.zeros(loop.nstates - 1)])
    encoder, volts = control.input_output_response(loop, 0.2 * np.arange(20), load, start).outputs
    assert volts == pytest.approx(
        [controller.step(each)[0] for each in zip(encoder, load, strict=True)], abs=1e-5
    )
    assert np.ptp(volts) > 0.1
    with pytest.raises(dw.InvalidValue, match="at most 20 points"):
        control.input_output_response(system, 0.2 * np.arange(21), 0.0)


def test_a_name_that_python_control_cannot_take_is_refused(controller):
    with pytest.raises(dw.InvalidValue, match="'my.loop'"):
        dw.to_control(controller, "my.loop")


@pytest.mark.parametrize(
    ("system", "changes", "words"),
    [
        (control.tf([1], [1, 1]), {}, r"control.ss\(system\)"),
        (MOTOR, {}, "give dt"),
        (control.ss(MOTOR, dt=None), {"dt": 0.2}, "continuous or discrete"),
        (SAMPLED, {"dt": 0.1}, "sampled every 0.2"),
        (SAMPLED, {"setpoints": None}, "inputs 'load'"),
        (SAMPLED, {"states": {"angel": 1.0}}, "Did you mean 'angle'"),
        (SAMPLED, {"actions": {"volts": (-1, 1), "load": (0, 1)}, "setpoints": None}, "D is not 0"),
        (SAMPLED, {"step": lambda x, u, p: x}, "leave that argument out"),
        (SAMPLED, {"horizn": 3}, "Did you mean 'horizon'"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(system, changes, words):
    with pytest.raises(dw.DualwireError, match=words):
        dw.from_control(system, **TASK | changes)
