"""Each program is compiled once, whatever the plant's numbers, and still computes with those numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dualwire as dw
from dualwire._base.compiling import Compiled, held, holding


@pytest.fixture
def compilations():
    names = []

    def listen(event, _, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


def test_other_numbers_give_the_same_program_and_their_own_results(compilations):
    def program(table, weight, shift):
        def shared_by_all(x):
            return holding(lambda y: weight * y**2.5 + jnp.where(y > weight, weight, y))(x) @ table + held(
                shift
            )

        return Compiled(shared_by_all)

    x = np.array([0.5, 3.0])
    for table, weight, shift in ((np.array([1.0, 2.0]), 0.0, 1.0), (np.array([-3.0, 0.0]), 1.5, 1e-300)):
        wanted = (weight * x**2.5 + np.minimum(x, weight)) @ table + shift
        assert program(table, weight, shift)(x) == pytest.approx(wanted, rel=1e-14)
    assert compilations.count("jit(shared_by_all)") == 1


def test_each_shape_and_type_of_the_arguments_gets_its_own_program():
    double = Compiled(lambda tree: jax.tree.map(lambda leaf: 2 * leaf, tree))
    for tree in (np.ones(2), np.ones(3), np.ones(3, np.float32), 3, 1.5, [np.ones(3)], {"a": np.ones(3)}):
        np.testing.assert_equal(double(tree), jax.tree.map(lambda leaf: 2 * leaf, tree))
    assert double(np.ones(3, np.float32)).dtype == np.float32


def tank(k):
    return dw.Plant(
        states={"level": dw.Uniform(0.5 * k, k)},
        actions={"pump": dw.Action(0.0, k, max_change=0.4 * k)},
        params={"leak": dw.Uniform(0.1, 0.3 * k), "area": 2 * k},
        setpoints={"target": dw.Normal(k, 0.1 * k)},
        ode=lambda x, u, p: {"level": (u.pump - p.leak * x.level) / p.area},
        dt=0.2 * k,
        substeps=1,
        process_noise={"level": 0.01 * k},
        sensor_noise={"level": 0.02 * k},
        cost=lambda x, u, p: (x.level - p.target) ** 2 + 0.1 * k * u.pump**2,
        constraints=lambda x, u, p: {"brim": x.level - 2.5 * k},
        limits={"level": (-k, 4 * k)},
        horizon=20,
    )


def test_training_again_with_other_numbers_compiles_only_the_controllers_own_step(compilations):
    dw.train(tank(1.0), effort=0.02, progress=False)
    assert compilations.count("jit(backup)") == compilations.count("jit(_decisions)") == 1
    compilations.clear()
    again = dw.train(tank(1.2), effort=0.02, progress=False)
    assert compilations == ["jit(<lambda>)"]
    # That step has its numbers baked in, and the batch's program takes them as arguments.
    assert again.step([0.8, 1.2]) == pytest.approx(again.predict([0.8, 1.2])[0])
    assert again.step([0.0, 1.6], applied=[1.2]) > 1.0
