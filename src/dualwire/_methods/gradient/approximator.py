"""The function that gives the wires, the built-in one or a user's: checked, batched and recognised."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled
from dualwire._base.errors import InvalidType, InvalidValue, brief
from dualwire._base.numerics import Array
from dualwire._learner.network import Weights
from dualwire._methods.gradient import network

_PROBES = 4
_TOLERANCE = 1e-4
"""By this share of their size, the outputs of one approximator may differ between machines."""


class Approximator:
    """A pair (init, apply), or None for the built-in network. Its parameters become named matrices."""

    def __init__(self, pair: Any, features: int, wires: int, actions: int) -> None:
        self.own = pair is not None
        pair = pair if self.own else (network.init, network.apply)
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(map(callable, pair))):
            raise InvalidType(f"approximator must be two functions, (init, apply), but got {brief(pair)}.")
        self._init, self._apply, self._sizes = pair[0], pair[1], (features, wires, actions)
        leaves, self._structure = self._parameters(0)
        self._shapes = [leaf.shape for leaf in leaves]
        with jax.enable_x64(True):
            given = jax.tree.unflatten(self._structure, leaves), np.zeros(features, np.float32)
            outputs = _attempt("apply(parameters, x)", jax.eval_shape, self._apply, *given)
        parts = outputs if isinstance(outputs, tuple | list) else [outputs]
        shapes = [getattr(part, "shape", None) for part in parts]
        if shapes != [(wires, actions), (wires,)]:
            raise InvalidValue(
                f"The approximator's apply must return actions of shape {(wires, actions)} and heights of "
                f"shape {(wires,)}, for wires={wires}, but it returns shapes {shapes}."
            )

    def initial(self, seed: int) -> Weights:
        """Fresh weights."""
        return _named(self._parameters(seed)[0])

    def __call__(self, weights: Weights, x: Array) -> tuple[Array, Array]:
        """At `x` (batch, feature), the actions (batch, wire, action) from -1 to 1, and the raw heights."""
        leaves = [jnp.reshape(weights[f"wires {index}"], shape) for index, shape in enumerate(self._shapes)]
        actions, heights = jax.vmap(self._apply, (None, 0))(jax.tree.unflatten(self._structure, leaves), x)
        return jnp.tanh(actions.astype(jnp.float32)), heights.astype(jnp.float32)

    def fingerprint(self) -> dict[str, Any] | None:
        """Plain values by which a user's approximator is known again: its shapes and some outputs."""
        if not self.own:
            return None
        x, outputs = 2 * _pattern((_PROBES, self._sizes[0]), 0), []
        signed = [
            _pattern(shape, index + 1) / math.sqrt(math.prod(shape[:-1]) or 1)
            for index, shape in enumerate(self._shapes)
        ]
        # Some parameters, such as variances, give NaN unless they are positive.
        call = Compiled(self.__call__)
        for leaves in (signed, [abs(leaf) for leaf in signed]):
            outputs += [np.where(np.isfinite(part), part, 0).tolist() for part in call(_named(leaves), x)]
        return {"shapes": [list(shape) for shape in self._shapes], "outputs": outputs}

    def require(self, saved: dict[str, Any] | None) -> None:
        """Refuse to stand in for the approximator whose fingerprint is `saved`, unless this is the same."""
        mine = self.fingerprint()
        if saved is None and mine is not None:
            raise InvalidValue("This controller uses the built-in network. Load it without approximator.")
        if saved is None:
            return
        if mine is None:
            raise InvalidType(
                "This controller was trained with an approximator of your own, and a file holds no code. "
                "Give the same one again: dw.load(path, plant, approximator=(init, apply))."
            )
        other = "This controller was trained with a different approximator:"
        if mine["shapes"] != saved["shapes"]:
            raise InvalidValue(
                f"{other} its parameters had shapes {saved['shapes']}, and init gives {mine['shapes']}."
            )
        for now, before in zip(mine["outputs"], saved["outputs"], strict=True):
            if not np.allclose(now, before, rtol=0, atol=_TOLERANCE * np.abs(before).max()):
                raise InvalidValue(f"{other} with the same parameters, this apply gives other wires.")

    def _parameters(self, seed: int) -> tuple[list[Array], Any]:
        """The leaves, in float32, and the structure of what `init` gives."""
        with jax.enable_x64(True):
            tree = _attempt(
                "init(key, features, wires, actions)", self._init, jax.random.key(seed), *self._sizes
            )
        given, structure = jax.tree.flatten(tree)
        leaves = [np.asarray(leaf) for leaf in given]
        if not leaves or not all(leaf.dtype.kind == "f" and leaf.size for leaf in leaves):
            raise InvalidType(
                f"The approximator's init must return arrays of floats, in any pytree, but got {brief(tree)}."
            )
        if not all(np.isfinite(leaf).all() for leaf in leaves):
            raise InvalidValue("The approximator's init returns parameters that are NaN or infinite.")
        return [leaf.astype(np.float32) for leaf in leaves], structure


def _attempt(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise InvalidValue(f"The approximator's {what} raised {type(error).__name__}: {error}") from error


def _named(leaves: list[Array]) -> Weights:
    """The optimiser works on matrices."""
    return {
        f"wires {index}": leaf.reshape(math.prod(leaf.shape[:-1]), -1) for index, leaf in enumerate(leaves)
    }


def _pattern(shape: tuple[int, ...], phase: int) -> Array:
    """Irregular numbers that, unlike random ones, are the same in every version of every library."""
    return np.sin(np.arange(1.0, math.prod(shape) + 1) ** 2 + phase).astype(np.float32).reshape(shape)
