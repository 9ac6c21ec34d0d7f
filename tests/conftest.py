"""Controllers that are trained once and shared. A test that steps one resets it first."""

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


@pytest.fixture(scope="session")
def car():
    return dw.train(dw.gallery.car(), effort=0.25, progress=False)


@pytest.fixture(scope="session")
def beacon():
    return dw.train(dw.gallery.beacon(), effort=0.4, progress=False)
