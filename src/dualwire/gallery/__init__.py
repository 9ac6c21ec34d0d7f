"""Built-in plants. Each is declared through the public interface alone, and reads as an example."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import dualwire as dw
from dualwire.gallery._beacon import beacon
from dualwire.gallery._bioreactor import bioreactor
from dualwire.gallery._buck import buck
from dualwire.gallery._car import car
from dualwire.gallery._cart_pole import cart_pole
from dualwire.gallery._heaters import heaters
from dualwire.gallery._quadrotor import quadrotor
from dualwire.gallery._tanks import tanks
from dualwire.gallery._unknown_gain import unknown_gain

__all__ = [
    "PLANTS",
    "beacon",
    "bioreactor",
    "buck",
    "car",
    "cart_pole",
    "heaters",
    "quadrotor",
    "tanks",
    "unknown_gain",
]

PLANTS: Mapping[str, Callable[[], dw.Plant]] = MappingProxyType(
    {
        f.__name__: f
        for f in (car, unknown_gain, beacon, cart_pole, heaters, tanks, buck, quadrotor, bioreactor)
    }
)
"""The function that declares each plant, by the name that the command knows it by."""
