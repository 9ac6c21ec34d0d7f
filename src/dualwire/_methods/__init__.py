"""The methods of training, by name. Each is a module with two functions.

`learn(world, rng, effort, steps, start, **options)` yields `Stage`s, where `world` is a plant's `World`, or a
`Source`. `restore(view, settings)` gives the `Q` of a saved controller. The keyword-only arguments of `learn`
are the method's options.
"""

from types import ModuleType

from dualwire._methods import advantage_wires, backprop_wires, cases, memory_wires, wires

METHODS: dict[str, ModuleType] = {
    "wires": wires,
    "backprop-wires": backprop_wires,
    "memory-wires": memory_wires,
    "advantage-wires": advantage_wires,
    "cases": cases,
}
