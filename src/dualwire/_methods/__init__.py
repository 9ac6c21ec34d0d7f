"""The methods of training, by name. Each is a module with two functions.

`learn(world, rng, effort, steps, start, **options)` yields `Stage`s, where `world` is a plant's `World`, or a
`Source`. `restore(view, settings)` gives the `Q` of a saved controller. The keyword-only arguments of `learn`
are the method's options.
"""

from types import ModuleType

from dualwire._base.errors import unknown_name
from dualwire._methods import advantage_wires, backprop_wires, cases, memory_wires, wires

METHODS: dict[str, ModuleType] = {
    "wires": wires,
    "backprop-wires": backprop_wires,
    "memory-wires": memory_wires,
    "advantage-wires": advantage_wires,
    "cases": cases,
}


def method_name(given: object, default: str = "wires") -> str:
    """`given` if it names a method, or `default` if it is None."""
    if given is None:
        return default
    if not isinstance(given, str) or given not in METHODS:
        raise unknown_name("method", given, METHODS)
    return given
