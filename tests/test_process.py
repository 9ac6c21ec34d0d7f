"""Threads, and the settings of JAX that a user's own code may have changed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import lag
import numpy as np
import untrained
from threadpoolctl import threadpool_info, threadpool_limits

import dualwire as dw
from dualwire import _store
from dualwire._base.process import one_blas_thread


def side_by_side(*jobs):
    together = threading.Barrier(len(jobs))

    def run(job):
        together.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


def test_two_controllers_in_two_threads_act_as_they_do_alone():
    first = untrained.on_plant(lag.declare(params={"gain": dw.Uniform(0.2, 1.0), "load": 0.0}))
    second = dw.Controller(first._agent, first._learned, first.training)
    readings = np.random.default_rng(0).uniform(-1, 1, (2, 300, 1))

    def run(controller, own):
        controller.reset()
        return [[*controller.step(reading), controller.belief["gain"].mean] for reading in own]

    jobs = lambda: run(first, readings[0]), lambda: run(second, readings[1])
    np.testing.assert_array_equal(side_by_side(*jobs), [job() for job in jobs])


def test_two_trainings_in_two_threads_give_one_file_whether_or_not_float64_is_on(tmp_path):
    def train(wide):
        with jax.enable_x64(wide):
            dw.train(plant, effort=0.02, progress=False).save(path := tmp_path / str(wide))
            assert jnp.ones(1).dtype == (np.float64 if wide else np.float32)
            return path.read_bytes(), dw.load(path, plant).step([1.0]).item()

    plant = lag.declare()
    narrow, wide = side_by_side(lambda: train(False), lambda: train(True))
    assert narrow == wide
    assert wide[1] < 0


def test_limits_on_blas_that_overlap_leave_it_as_it_was():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before = threads()
        for _ in range(2):
            one_blas_thread.__enter__()
        one_blas_thread.__exit__()
        assert threads() == {1}
        one_blas_thread.__exit__()
        assert threads() == before


def test_a_fingerprint_may_hold_nan_while_the_user_hunts_for_one(tmp_path):
    plant = lag.declare(cost=lambda x, u, p: jnp.sqrt(x.x + 2))
    with jax.debug_nans(True):
        _store.write(tmp_path / "file", plant, {}, {"kept": True})
        assert _store.read(tmp_path / "file", plant) == ({}, {"kept": True})


def test_strict_settings_of_the_users_change_no_action():
    plant = lag.declare(params={"gain": dw.Uniform(0.2, 1.0), "load": 0.0})

    def actions():
        controller = untrained.on_plant(plant)
        return [controller.step([reading]) for reading in (1.0, np.nan, 0.5)]

    usual = actions()
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.debug_nans(True):
        np.testing.assert_array_equal(actions(), usual)
    with jax.disable_jit(), jax.transfer_guard("disallow"), jax.default_prng_impl("rbg"):
        np.testing.assert_array_equal(actions(), usual)
