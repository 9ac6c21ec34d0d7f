"""Controllers that are trained once and shared. A test that steps one resets it first."""

import jax
import pytest

import dualwire as dw
from dualwire import _baselines


@pytest.fixture(scope="session", autouse=True)
def quick_baselines(tmp_path_factory):
    """Baselines get little training, and stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DUALWIRE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(_baselines, "EFFORT", 0.2)
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """Many tests compile the same program."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(scope="session")
def car():
    return dw.train(dw.gallery.car(), effort=0.25, progress=False)


@pytest.fixture(scope="session")
def beacon():
    return dw.train(dw.gallery.beacon(), effort=0.7, progress=False)
